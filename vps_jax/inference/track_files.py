"""The `track` command: prediction files in, and the same files with lasting ids out."""

import itertools
import pathlib
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from vps_jax.datasets.base import Dataset
from vps_jax.errors import UserError, about, name_some
from vps_jax.formats import Destination, Masks, get_format
from vps_jax.formats.pairing import Key, Pairing
from vps_jax.inference.track import track
from vps_jax.io.files import File, FileTree, local_path
from vps_jax.io.images import IMAGE_SUFFIX, decode_image
from vps_jax.io.video import Video, read_video
from vps_jax.runtime.progress import progress
from vps_jax.runtime.threads import thread_map
from vps_jax.structures import LabelSpace, Panoptic


def find_frames(path: str, sequences: Mapping[str, list[Key]]) -> dict[str, Iterable[np.ndarray]]:
    """By sequence: images that are named as the predictions are or, for one sequence, any video."""
    files: dict[Key, File] = {}
    keys = [key for group in sequences.values() for key in group]
    if local_path(path).is_dir() or path.lower().endswith(".zip"):
        found = FileTree([path]).find(rf"([^/]+/[^/]+){IMAGE_SUFFIX}").values()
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


def track_files(
    predictions: Masks,
    dataset: Dataset,
    labels: LabelSpace,
    output: pathlib.Path,
    tracker: str,
    frames: str | None,
    rate: float | None,
) -> None:
    """Writes the predictions to `output` with new ids, in the format and layout they came in."""
    sequences = {k: list(g) for k, g in itertools.groupby(predictions.frames, lambda key: key[0])}
    videos = find_frames(frames, sequences) if frames else {}

    def read(key: Key) -> Panoptic:
        panoptic = predictions.frames[key]()
        is_thing = labels.thing_table[panoptic.classes]
        return panoptic._replace(track_ids=panoptic.track_ids * is_thing)

    def tracked() -> Iterator[tuple[Key, Panoptic]]:
        for name, keys in sequences.items():
            video = videos.get(name)
            with about(name):
                results = track(
                    thread_map(read, keys),
                    video,
                    tracker,
                    _rate(dataset, keys, video) if rate is None else rate,
                )
                yield from zip(keys, results, strict=True)

    def write(item: tuple[Key, Panoptic]) -> None:
        (sequence, frame), panoptic = item
        writer.write(sequence, frame, panoptic)

    open_writer = predictions.rewriter or get_format(predictions.format).writer
    writer = open_writer(Destination(output, labels, frames=list(predictions.frames)))
    written = thread_map(write, tracked(), threads=0 if writer.thread_safe else 1)
    for _ in progress(written, "track", len(predictions.frames), leave=False):
        pass
    writer.finish()
