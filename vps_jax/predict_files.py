"""The `predict` command: a video in, label maps, tracks and an overlay video out."""

import contextlib
import itertools
import pathlib
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
from tqdm import tqdm

from vps_jax.errors import UserError
from vps_jax.io.results import ResultWriter
from vps_jax.io.video import Video, VideoWriter
from vps_jax.parallel import read_ahead
from vps_jax.predict import Predictor
from vps_jax.structures import Panoptic
from vps_jax.visualize import overlay


def predict_video(
    predictor: Predictor, video: Video, output: pathlib.Path, label_format: str
) -> int:
    """Returns the number of frames. Decoding and writing run beside the network.

    Whatever ends the run, the files are valid for the frames that were done.
    """
    stream = predictor.stream(read_ahead(video), float(video.rate))
    first = next(stream)  # Input that fails at once leaves no output behind.
    results = ResultWriter(output, predictor.labels, label_format)
    movie = VideoWriter(output / "overlay.mp4", video.rate)

    def write_labels(panoptic: Panoptic) -> None:
        results.write(panoptic, video.files[results.count].name if video.files else None)

    def write_picture(frame: np.ndarray, panoptic: Panoptic) -> None:
        movie.write(overlay(frame, panoptic, predictor.labels))

    writing: list[Future[None]] = []
    try:
        with contextlib.closing(results), contextlib.closing(movie), ThreadPoolExecutor(2) as pool:
            for frame, panoptic in tqdm(itertools.chain([first], stream), "predict", video.length):
                for write in writing:
                    write.result()
                writing = [
                    pool.submit(write_labels, panoptic),
                    pool.submit(write_picture, frame, panoptic),
                ]
            for write in writing:
                write.result()
    except UserError as error:
        raise UserError(f"{error} The first {results.count} frames are in {output}.") from None
    return results.count
