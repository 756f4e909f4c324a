"""The `predict` command: videos in; label maps, tracks and an overlay video out."""

import collections
import contextlib
import itertools
import pathlib
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from vps_jax.cameras.calibration import Calibration
from vps_jax.cameras.panorama import panorama
from vps_jax.display.overlays import overlay
from vps_jax.errors import UserError
from vps_jax.formats.result_folder import SEQUENCE, ResultWriter
from vps_jax.inference.predictor import Predictor
from vps_jax.io.clock import Pairs
from vps_jax.io.video import Video
from vps_jax.io.video_writer import VideoWriter
from vps_jax.runtime.progress import progress
from vps_jax.runtime.threads import read_ahead
from vps_jax.structures import Panoptic


def _moments(videos: Sequence[Video]) -> Iterator[tuple[list[np.ndarray], float]]:
    """A frame of each video at a time, with the first one's seconds since its last."""
    for items in itertools.zip_longest(*(video.timed() for video in videos)):
        for video, item in zip(videos, items):
            if item is None:
                raise UserError(f"{video.path} ends before the other videos do.")
        yield [frame for frame, _ in items], items[0][1]


def check_synchronised(videos: Sequence[Video]) -> None:
    for first, second in itertools.combinations(videos, 2):
        if first.length and second.length and first.length != second.length:
            difference = f"{first.length} and {second.length} frames"
        elif not (first.files or second.files) and abs(first.rate / second.rate - 1) > 0.02:
            difference = f"{float(first.rate):g} and {float(second.rate):g} frames a second"
        else:
            continue
        raise UserError(
            f"{first.path} and {second.path} aren't synchronised: they have {difference}."
        )


def predict_videos(
    predictor: Predictor,
    videos: Sequence[Video],
    output: pathlib.Path,
    formats: Sequence[str] = ("coco",),
    rig: Sequence[Calibration] | None = None,
    stitching: str | None = None,
) -> int:
    """Returns the number of frames in each video. Decoding and writing run beside the network.

    Whatever ends the run, the files are valid for the frames that were done.
    """
    gaps: collections.deque[float] = collections.deque()  # Of the moments that aren't drawn yet.

    def moments() -> Iterator[tuple[list[np.ndarray], float]]:
        for frames, seconds in read_ahead(_moments(videos)):
            gaps.append(seconds)
            yield frames, seconds

    stream = predictor.stream_rig(Pairs(moments()), rig, stitching)
    first = next(stream)  # Input that fails at once leaves no output behind.
    folders = [output / f"camera{i}" for i in range(len(videos))] if videos[1:] else [output]

    def open_writer(folder: pathlib.Path, video: Video) -> ResultWriter:
        path, names = video.path.resolve(), [file.name for file in video.files]
        name = (path.name if path.is_dir() else path.stem).lstrip(".") or SEQUENCE
        return ResultWriter(folder, predictor.labels, formats, names, name)

    def write_picture(views: list[tuple[np.ndarray, Panoptic]]) -> None:
        picture = panorama([overlay(*view, predictor.labels) for view in views], rig)
        movie.write(picture, gaps.popleft())

    def write(views: list[tuple[np.ndarray, Panoptic]]) -> None:
        """One task, so that Ctrl-C can't come between a frame's labels and its picture."""
        painted = painter.submit(write_picture, views)
        for writer, (_, panoptic) in zip(writers, views):
            writer.write(panoptic)
        painted.result()

    with contextlib.ExitStack() as files:
        writers = [
            files.enter_context(contextlib.closing(open_writer(*each)))
            for each in zip(folders, videos)
        ]
        movie = files.enter_context(
            contextlib.closing(VideoWriter(output / "overlay.mp4", videos[0].rate))
        )
        writing: Future[None] | None = None
        try:
            with ThreadPoolExecutor(1) as painter, ThreadPoolExecutor(1) as pool:
                for views in progress(
                    itertools.chain([first], stream), "predict", videos[0].length
                ):
                    if writing:
                        writing.result()
                    writing = pool.submit(write, views)
                if writing:
                    writing.result()
        except UserError as error:
            raise UserError(
                f"{error} The first {writers[-1].count} frames are in {output}."
            ) from None
    return writers[0].count
