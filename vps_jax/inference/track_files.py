"""The `track` command: prediction files in, and the same files with lasting ids out."""

import io
import itertools
import json
import os
import pathlib
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from vps_jax.datasets.base import Dataset
from vps_jax.datasets.pairing import Key, Pairing
from vps_jax.datasets.predictions import Predictions
from vps_jax.errors import UserError, about, name_some
from vps_jax.formats import label_files
from vps_jax.inference.track import track
from vps_jax.io.files import File, FileTree, local_path, write_atomically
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


def _encode(predictions: Predictions, key: Key, panoptic: Panoptic) -> bytes:
    """The frame's new file. Its entry in the listing, if there is one, changes too."""
    numbers = np.arange(256)
    for number, label in predictions.numbering.items():
        numbers[label] = number
    if predictions.listing:
        segments = label_files.describe_segments(panoptic, numbers.tolist())
        predictions.listing.entries[key]["segments_info"] = segments
        return label_files.encode_rgb_ids(panoptic)
    panoptic, name = panoptic._replace(classes=numbers[panoptic.classes]), predictions.format
    if name.startswith("two_channel_numpy_array"):
        content = io.BytesIO()
        table = np.stack([panoptic.classes, panoptic.track_ids, 0 * panoptic.classes], -1)
        np.save(content, table.astype(np.int32)[panoptic.slots])
        return content.getvalue()
    if name.startswith("two_channel_png"):
        if panoptic.track_ids.max() > 255:
            raise UserError("over 255 tracks don't fit two_channel_png. Use three_channel_png.")
        panoptic = panoptic._replace(track_ids=panoptic.track_ids << 8)
    return label_files.encode_step(panoptic)


def _rate(dataset: Dataset, keys: list[Key], frames: object) -> float | None:
    """Frames a second, or None for a video. Cityscapes' frame numbers may skip some."""
    if isinstance(frames, Video) and not frames.files:
        return None
    numbers = [name.rpartition("_")[2] for _, name in keys[:2]]
    if dataset.clip_in_name and keys[1:] and all(map(str.isdecimal, numbers)):
        return dataset.rate * dataset.spacing / max(1, int(numbers[1]) - int(numbers[0]))
    return dataset.rate


def track_files(
    predictions: Predictions,
    dataset: Dataset,
    labels: LabelSpace,
    source: str,
    output: pathlib.Path,
    tracker: str,
    frames: str | None,
    rate: float | None,
) -> None:
    """Each file under `source` gets its twin under `output`. The listing comes last."""
    root = os.path.abspath(os.path.expanduser(source))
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

    def twin(file: File) -> pathlib.Path:
        inside = os.path.relpath(file.path, root)
        if inside.startswith(".."):
            raise UserError(f"{file.path} would lie outside {output}.")
        return output / inside.replace(".zip/", "/")

    def write(item: tuple[Key, Panoptic]) -> None:
        file = predictions.files[item[0]]
        with about(file.path):
            write_atomically(twin(file), _encode(predictions, *item))

    for _ in progress(thread_map(write, tracked()), "track", len(predictions.frames), leave=False):
        pass
    if predictions.listing:
        write_atomically(twin(predictions.listing.file), json.dumps(predictions.listing.content))
