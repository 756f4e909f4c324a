"""The `predict` command: runs a model on a video, or on those of a rig's cameras."""

import collections
import itertools
import pathlib
from collections.abc import Iterator, Sequence

import numpy as np

from vps_jax.cameras.calibration import Calibration
from vps_jax.errors import UserError
from vps_jax.inference.offline import Hindsight, check_offline
from vps_jax.inference.output_options import OutputOptions
from vps_jax.inference.predictor import Predictor
from vps_jax.inference.write_results import Moment, Summary, write_results
from vps_jax.io.clock import Pairs
from vps_jax.io.files import replacing_entries
from vps_jax.io.video import Video
from vps_jax.runtime.progress import notify
from vps_jax.runtime.threads import read_ahead

_NO_FRAME = np.zeros((1, 1, 3), np.uint8)  # Only the overlay needs pixels.


def frames_together(videos: Sequence[Video]) -> Iterator[tuple[list[np.ndarray], float]]:
    """A frame of each video at a time, with the first one's seconds since its last."""

    def read() -> Iterator[tuple[list[np.ndarray], float]]:
        for items in itertools.zip_longest(*(video.timed() for video in videos)):
            for video, item in zip(videos, items):
                if item is None:
                    raise UserError(f"{video.path} ends before the other videos do.")
            yield [frame for frame, _ in items], items[0][1]

    # Live frames would go stale in a queue, and a thread that waits on a pipe can't be stopped.
    return read_ahead(read()) if all(video.can_repeat for video in videos) else read()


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


def predictions(
    predictor: Predictor,
    videos: Sequence[Video],
    rig: Sequence[Calibration] | None = None,
    stitching: str | None = None,
) -> Iterator[Moment]:
    """Each moment's frames and results, with the seconds since the last."""
    gaps: collections.deque[float] = collections.deque()  # Of the moments that the model holds.

    def moments() -> Iterator[tuple[list[np.ndarray], float]]:
        for frames, seconds in frames_together(videos):
            gaps.append(seconds)
            yield frames, seconds

    for views in predictor.stream_rig(Pairs(moments()), rig, stitching):
        yield views, gaps.popleft()


def _write_twice(
    predictor: Predictor,
    moments: Iterator[Moment],
    videos: Sequence[Video],
    output: pathlib.Path,
    options: OutputOptions,
) -> Summary:
    """First with the tracker's ids, which a run that stops early leaves. Then with offline ones."""
    check_offline(predictor.tracker)
    if videos[1:]:
        raise UserError("--offline takes one camera. For several, leave it out.")
    (video,), has_overlay = videos, "overlay" in options.outputs
    hindsight = Hindsight(keeps_images=has_overlay and not video.can_repeat)

    def noted() -> Iterator[Moment]:
        for views, seconds in moments:
            hindsight.add(views[0][1], views[0][0], seconds)
            yield views, seconds

    def settled() -> Iterator[Moment]:
        frames = (
            read_ahead(video) if has_overlay and video.can_repeat else itertools.repeat(_NO_FRAME)
        )
        for (panoptic, kept, seconds), frame in zip(hindsight.replay(), frames):
            yield [(frame if kept is None else kept, panoptic)], seconds

    write_results(noted(), videos, output, predictor.labels, options)
    with replacing_entries(output) as staging:
        try:
            return write_results(settled(), videos, staging, predictor.labels, options)
        except UserError, OSError, KeyboardInterrupt:
            notify(f"{output} keeps every frame, with the ids from before offline tracking.")
            raise


def predict_videos(
    predictor: Predictor,
    videos: Sequence[Video],
    output: pathlib.Path,
    options: OutputOptions,
    rig: Sequence[Calibration] | None = None,
    stitching: str | None = None,
    offline: bool = False,
) -> Summary:
    """Decoding and writing run beside the network."""
    moments = predictions(predictor, videos, rig, stitching)
    try:
        if offline:
            return _write_twice(predictor, moments, videos, output, options)
        return write_results(moments, videos, output, predictor.labels, options, rig)
    finally:
        for video in videos:
            if video.is_live:
                notify(f"{video.path}: dropped {video.dropped} frames to keep up.")
