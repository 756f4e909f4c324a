"""The `track` command: prediction files in, and the same files with lasting ids out."""

import functools
import itertools
import pathlib
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from vps_jax.datasets.base import Dataset
from vps_jax.errors import UserError, about, name_some
from vps_jax.formats import Destination, Masks, get_format
from vps_jax.formats.conversion import write_all
from vps_jax.formats.pairing import Key, Pairing
from vps_jax.inference.track import track
from vps_jax.io.clock import Pairs, with_seconds
from vps_jax.io.files import File, FileTree, local_path
from vps_jax.io.images import IMAGE_SUFFIX, decode_image
from vps_jax.io.video import Video, read_video
from vps_jax.runtime.threads import thread_map
from vps_jax.structures import VOID, LabelSpace, Panoptic


def find_frames(path: str, sequences: Mapping[str, list[Key]]) -> dict[str, Iterable[np.ndarray]]:
    """By sequence: images that are named as the predictions are or, for one sequence, any video."""
    files: dict[Key, File] = {}
    keys = [key for group in sequences.values() for key in group]
    if local_path(path).is_dir() or path.lower().endswith(".zip"):
        found = FileTree([path]).find(rf"(.+){IMAGE_SUFFIX}").values()
        files = Pairing(keys).match(((file.path, file) for file in found), "image")[0]
    if not (missing := ["/".join(key) for key in keys if key not in files]):

        def images(group: list[Key]) -> Iterator[np.ndarray]:
            return thread_map(lambda key: files[key].decode(decode_image), group)

        return {name: images(group) for name, group in sequences.items()}
    if len(sequences) > 1:
        raise UserError(f"{path} has no image for {name_some(missing, 3)}.")
    video = read_video(path)
    if video.files and video.length != len(keys):
        raise UserError(f"{path} has {video.length} frames, for {len(keys)} predictions.")
    return dict.fromkeys(sequences, video)


def _rate(dataset: Dataset, keys: list[Key], frames: object) -> float | None:
    """Frames a second, or None for a video. Cityscapes' frame numbers may skip some."""
    if isinstance(frames, Video) and not frames.files:
        return None
    numbers = [name.rpartition("_")[2] for _, name in keys[:2]]
    if dataset.clip_in_name and keys[1:] and all(map(str.isdecimal, numbers)):
        return dataset.rate * dataset.spacing / max(1, int(numbers[1]) - int(numbers[0]))
    return dataset.rate


def _steps(keys: list[Key]) -> list[int]:
    """How many frames each one comes after the last, by the numbers that end their names."""
    numbers = [int(match[0]) for _, name in keys if (match := re.search(r"\d{1,18}$", name))]
    gaps = np.diff(numbers)
    if len(numbers) < len(keys) or not gaps.size or gaps.min() < 1:
        return [1] * len(keys)
    usual = np.quantile(gaps, 0.25, method="lower")
    return [1, *(max(1, round(gap / usual)) for gap in gaps)]


def _track_over_gaps(
    results: Iterable[Panoptic],
    steps: list[int],
    images: Iterable[np.ndarray] | None,
    rate: float | None,
    run: Callable[..., Iterator[Panoptic]],
) -> Iterator[Panoptic]:
    """The frames that are missing before a result are one empty frame, as long as all of them."""
    if max(steps) == 1:
        return run(results, images, rate=rate)

    def filled() -> Iterator[tuple[Panoptic, tuple[Any, float]]]:
        timed = with_seconds(itertools.repeat(None) if images is None else images, rate)
        for result, step, (image, seconds) in zip(results, steps, timed):
            if step > 1:
                empty = result._replace(
                    slots=np.zeros_like(result.slots),
                    classes=np.full_like(result.classes, VOID),
                    track_ids=0 * result.track_ids,
                )
                yield empty, (image, (step - 1) * seconds)
            yield result, (image, seconds)

    first, second = itertools.tee(filled())
    tracked = run((result for result, _ in first), Pairs(item for _, item in second))
    return itertools.compress(tracked, (x for step in steps for x in [False, True][step == 1 :]))


def track_files(
    predictions: Masks,
    dataset: Dataset,
    labels: LabelSpace,
    output: pathlib.Path,
    tracker: str,
    frames: str | None,
    rate: float | None,
    output_format: str | None = None,
    offline: bool = False,
) -> None:
    """Writes the predictions with new ids: by default in the format and layout they came in."""
    sequences = {k: list(g) for k, g in itertools.groupby(predictions.frames, lambda key: key[0])}
    videos = find_frames(frames, sequences) if frames else {}

    run = functools.partial(track, tracker=tracker, offline=offline)

    def read(key: Key) -> Panoptic:
        panoptic = predictions.frames[key]()
        is_thing = labels.thing_table[panoptic.classes]
        return panoptic._replace(track_ids=panoptic.track_ids * is_thing)

    def tracked() -> Iterator[tuple[Key, Panoptic]]:
        for name, keys in sequences.items():
            video = videos.get(name)
            own_rate = _rate(dataset, keys, video) if rate is None else rate
            steps = [1] * len(keys) if isinstance(video, Video) else _steps(keys)
            with about(name):
                results = thread_map(read, keys)
                yield from zip(
                    keys, _track_over_gaps(results, steps, video, own_rate, run), strict=True
                )

    open_writer = None if output_format else predictions.rewriter
    open_writer = open_writer or get_format(output_format or predictions.format).writer
    destination = Destination(
        output, labels, frames=list(predictions.frames), origins=predictions.origins
    )
    write_all(open_writer(destination), tracked(), "track")
