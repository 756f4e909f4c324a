"""Writes a stream of frames and their results as result folders and an overlay video."""

import collections
import contextlib
import itertools
import pathlib
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from jaxtyping import UInt8

from vps_jax.cameras.calibration import Calibration
from vps_jax.cameras.panorama import panorama
from vps_jax.display.captions import Captions
from vps_jax.display.overlays import overlay
from vps_jax.errors import UserError
from vps_jax.formats.result_folder import PARTS, ResultWriter
from vps_jax.inference.output_options import OutputOptions
from vps_jax.io.video import Video
from vps_jax.io.video_writer import VideoWriter
from vps_jax.runtime.progress import notify, progress
from vps_jax.structures import LabelSpace, Panoptic

OVERLAY = "overlay.mp4"
Views = Sequence[tuple[np.ndarray, Panoptic]]  # A frame and its result, for each camera.
Moment = tuple[Views, float]  # With the seconds since the last.


class Summary(NamedTuple):
    frames: int
    tracks: dict[str, int]  # By name, for each thing class that is kept.

    def describe_tracks(self) -> str:
        found = collections.Counter(self.tracks).most_common()
        return f"Tracks: {', '.join(f'{name} {n}' for name, n in found if n) or 'none'}."


class _Outputs:
    """The open files of one run. `files` closes them."""

    def __init__(
        self,
        videos: Sequence[Video],
        output: pathlib.Path,
        labels: LabelSpace,
        options: OutputOptions,
        rig: Sequence[Calibration] | None,
    ) -> None:
        self._labels, self._options, self._rig = labels, options, rig
        folders = [output / f"camera{i}" for i in range(len(videos))] if videos[1:] else [output]
        parts = [part for part in PARTS if part in options.outputs]
        self._writers: list[ResultWriter] = []
        self._movie: VideoWriter | None = None
        self._time: float | None = None
        self._start_time = videos[0].start_time
        with contextlib.ExitStack() as files:
            for folder, video in zip(folders, videos):
                names = [file.name for file in video.files]
                writer = ResultWriter(folder, labels, options.formats, names, video.name, parts)
                self._writers.append(files.enter_context(contextlib.closing(writer)))
            if "overlay" in options.outputs:
                output.mkdir(parents=True, exist_ok=True)
                movie = VideoWriter(output / OVERLAY, videos[0].rate)
                self._movie = files.enter_context(contextlib.closing(movie))
                self._captions = [Captions(labels) for _ in videos]
            self._painter = files.enter_context(ThreadPoolExecutor(1))
            self.files = files.pop_all()

    def _picture(
        self, captions: Captions, frame: UInt8[np.ndarray, "H W 3"], panoptic: Panoptic
    ) -> UInt8[np.ndarray, "H W 3"]:
        picture = overlay(frame, panoptic, self._labels)
        captions.draw(picture, panoptic)
        return picture

    def _paint(self, views: Views, seconds: float) -> None:
        if self._movie:
            pictures = [self._picture(each, *view) for each, view in zip(self._captions, views)]
            self._movie.write(panorama(pictures, self._rig), seconds)

    def write(self, views: Views, seconds: float) -> None:
        views = [(frame, self._options.filtered(result, self._labels)) for frame, result in views]
        self._time = float(self._start_time if self._time is None else self._time + seconds)
        painted = self._painter.submit(self._paint, views, seconds)
        for writer, (_, panoptic) in zip(self._writers, views, strict=True):
            writer.write(panoptic, self._time)
        painted.result()

    def summary(self) -> Summary:
        """An object that several cameras see counts once."""
        classes = collections.ChainMap(*(writer.track_classes for writer in self._writers))
        counts, labels = collections.Counter(classes.values()), self._labels
        things = (x for x in self._options.classes(labels) if labels.is_thing[x])
        return Summary(self._writers[-1].count, {labels.names[x]: counts[x] for x in things})


def write_results(
    moments: Iterable[Moment],
    videos: Sequence[Video],
    output: pathlib.Path,
    labels: LabelSpace,
    options: OutputOptions,
    rig: Sequence[Calibration] | None = None,
) -> Summary:
    """Filters and writes each moment, beside whatever computes the next.

    `videos` only give their names, rate, length and start time. Whatever ends the run, the files
    are valid for the frames that were done.
    """
    options.classes(labels)
    moments = iter(moments)
    if (first := next(moments, None)) is None:  # Input that fails at once leaves no output behind.
        raise UserError(f"{videos[0].path} has no frames.")
    outputs = _Outputs(videos, output, labels, options, rig)
    writing: Future[None] | None = None
    try:
        # Signals only reach the main thread, so they can't break off a frame, or the closing.
        with ThreadPoolExecutor(1) as pool:
            try:
                for moment in progress(
                    itertools.chain([first], moments), "predict", videos[0].length
                ):
                    if writing:
                        writing.result()
                    writing = pool.submit(outputs.write, *moment)
            finally:
                closing = pool.submit(outputs.files.close)
        if writing:
            writing.result()
        closing.result()
    except (UserError, OSError, KeyboardInterrupt) as error:
        summary = outputs.summary()
        done = f"The first {summary.frames} frames are in {output}. {summary.describe_tracks()}"
        if isinstance(error, OSError):
            raise OSError(error.errno, f"{error.strerror or error}. {done}") from None
        if isinstance(error, UserError):
            raise UserError(f"{error} {done}") from None
        notify(f"\n{done}")
        raise
    return outputs.summary()
