"""Writes predictions as each benchmark's scorer or server takes them."""

import collections
import json
import zipfile
from typing import Any

import numpy as np

from vps_jax.datasets.base import Submission
from vps_jax.datasets.waymo.submission import WaymoSubmission
from vps_jax.errors import UserError
from vps_jax.formats import label_files
from vps_jax.structures import VOID, Panoptic


class StepSubmission(Submission):
    """SEQUENCE/FRAME.png, with the class in R and the track id in G and B."""

    def write(self, sequence: str, frame: str, panoptic: Panoptic) -> None:
        self._save(f"{sequence}/{frame}.png", label_files.encode_step(panoptic))


class DvpsSubmission(Submission):
    """FRAME.png, with the class in R (void is one past the last) and an id of one byte in G."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self._numbers: dict[tuple[str, int], dict[int, int]] = collections.defaultdict(dict)

    def write(self, sequence: str, frame: str, panoptic: Panoptic) -> None:
        ids = np.zeros_like(panoptic.track_ids)
        for slot in np.flatnonzero(panoptic.track_ids):
            numbers = self._numbers[sequence, panoptic.classes[slot]]
            ids[slot] = numbers.setdefault(panoptic.track_ids[slot], len(numbers) + 1)
        if ids.max() > 255:
            raise UserError("over 255 objects of one class in a clip, which is DVPS's limit.")
        classes = np.where(panoptic.classes == VOID, len(self.labels), panoptic.classes)
        packed = panoptic._replace(classes=classes, track_ids=ids << 8)
        self._save(f"{frame}.png", label_files.encode_step(packed))


class _ListedSubmission(Submission):
    """PNGs of segment ids, and a JSON file that explains them."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self._annotations: dict[str, list[dict[str, Any]]] = collections.defaultdict(list)

    def _add(
        self, sequence: str, path: str, image_id: Any, panoptic: Panoptic, ids: Any = ()
    ) -> None:
        self._save(path, label_files.encode_rgb_ids(panoptic))
        segments = label_files.describe_segments(panoptic, ids or range(len(self.labels)))
        entry = {
            "image_id": image_id,
            "file_name": path.rpartition("/")[2],
            "segments_info": segments,
        }
        self._annotations[sequence].append(entry)

    def _save_json(self, name: str, annotations: list[Any] | None = None) -> None:
        in_order = [entry for entries in self._annotations.values() for entry in entries]
        self._save(name, json.dumps({"annotations": annotations or in_order}).encode())


class VpsnetSubmission(_ListedSubmission):
    """pan_pred/ID.png and pred.json, and both again as the server's submission.zip."""

    def write(self, sequence: str, frame: str, panoptic: Panoptic) -> None:
        self._add(sequence, f"pan_pred/{frame}.png", frame, panoptic)

    def finish(self) -> None:
        self._save_json("pred.json")
        partial = self.folder / ".submission.zip"
        with zipfile.ZipFile(partial, "w") as outer:
            outer.write(self.folder / "pred.json", "pred.json")
            with outer.open("pan_pred.zip", "w") as member, zipfile.ZipFile(member, "w") as inner:
                for path in sorted((self.folder / "pan_pred").iterdir()):
                    inner.write(path, path.name)
        partial.replace(self.folder / "submission.zip")


class VipsegSubmission(_ListedSubmission):
    """pan_pred/VIDEO/FRAME.png and pred.json."""

    def write(self, sequence: str, frame: str, panoptic: Panoptic) -> None:
        self._add(sequence, f"pan_pred/{sequence}/{frame}.png", frame, panoptic)

    def finish(self) -> None:
        videos = [{"video_id": k, "annotations": v} for k, v in self._annotations.items()]
        self._save_json("pred.json", videos)


class CocoSubmission(_ListedSubmission):
    """NAME/FRAME.png and NAME.json, with the data set's own category ids."""

    prefix = "panoptic"

    def write(self, sequence: str, frame: str, panoptic: Panoptic) -> None:
        path = f"{self.prefix}_{self.split}/{frame}.png"
        image_id = int(frame) if frame.isdecimal() else frame
        self._add(sequence, path, image_id, panoptic, self.labels.label_ids)

    def finish(self) -> None:
        self._save_json(f"{self.prefix}_{self.split}.json")


class CityscapesSubmission(CocoSubmission):
    prefix = "cityscapes_panoptic"


SUBMISSIONS: dict[str, type[Submission]] = {
    "step": StepSubmission,
    "dvps": DvpsSubmission,
    "vpsnet": VpsnetSubmission,
    "vipseg": VipsegSubmission,
    "waymo": WaymoSubmission,
    "coco": CocoSubmission,
    "cityscapes": CityscapesSubmission,
}
