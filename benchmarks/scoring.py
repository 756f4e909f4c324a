"""Our metrics beside the official code. Each benchmark also checks that the scores agree."""

import json
import os
import pathlib
import sys
import tempfile
from typing import Any

import numpy as np
from PIL import Image

from benchmarks import scenes
from benchmarks.timing import median_seconds, peer_file, peer_module, run_command
from vps_jax.datasets.label_spaces import CITYSCAPES
from vps_jax.formats import segment_ids
from vps_jax.formats.categories import coco_categories
from vps_jax.io.images import decode_image
from vps_jax.metrics import STQ, VPQ
from vps_jax.metrics.base import Metric
from vps_jax.structures import Panoptic, find_runs

VPSNET = ("VPSNET", "tools/eval_vpq.py")
DEEPLAB2 = ("DEEPLAB2", "evaluation/numpy/segmentation_and_tracking_quality.py")
_CLIPS = 50
_DISTINCT_CLIPS = 5

# VPSNet's script builds a ragged array, which NumPy has refused since 1.24 unless it is told to.
_RUN_VPSNET = """
import runpy, sys, numpy as np
split = np.array_split
np.array_split = lambda items, n: split(np.fromiter(items, object), n)
sys.argv = sys.argv[1:]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def vpsnet_command(truth: pathlib.Path, predictions: pathlib.Path) -> list[str]:
    return [
        *(sys.executable, "-c", _RUN_VPSNET, str(peer_file(*VPSNET))),
        f"--submit_dir={predictions}",
        f"--truth_dir={truth / 'val/panoptic_video'}",
        f"--pan_gt_json_file={truth / 'panoptic_gt_val_city_vps.json'}",
    ]


def vpsnet_score(predictions: pathlib.Path) -> float:
    """The VPQ that the script left in the predictions' folder, as a fraction."""
    return float((predictions / "vpq-final.txt").read_text().split()[0].partition(":")[2]) / 100


def _as_vpsnet(frame: Panoptic) -> tuple[dict[str, Any], np.ndarray]:
    segments = segment_ids.describe_segments(frame, range(len(CITYSCAPES)))
    return {"segments_info": segments}, decode_image(segment_ids.encode_rgb_ids(frame))


def _feed(metric: Metric, clip: list[tuple[Panoptic, Panoptic]]) -> dict[str, Any]:
    for truth, prediction in clip:
        metric.update(truth, prediction)
    return metric.result()


def _compare(ours: Any, peer: Any, key: str, clip: Any, integer_maps: Any) -> dict[str, Any]:
    """`ours` makes a metric, and `peer` gives the score. Ours is also timed from integer maps."""

    def from_integer_maps() -> Any:
        def wrap(codes: np.ndarray) -> Panoptic:
            return Panoptic.from_codes(codes, lambda code: (code >> 16, code & 0xFFFF))

        return _feed(
            ours(), [(wrap(truth), wrap(prediction)) for truth, prediction in integer_maps]
        )

    np.testing.assert_allclose(
        [_feed(ours(), clip)[key], from_integer_maps()[key]], peer(), atol=1e-6
    )
    times = median_seconds(lambda: _feed(ours(), clip), peer, from_integer_maps, rounds=5)
    return {
        **dict(zip(("ours", "peer", "ours_from_integer_maps"), times)),
        "segments_a_frame": len(clip[0][0].classes),
        "runs_a_frame": len(find_runs(clip[0][0].slots)[0]),
    }


def _packed(clip: list[tuple[Panoptic, Panoptic]]) -> list[list[np.ndarray]]:
    return [[frame.semantic << 16 | frame.instance for frame in pair] for pair in clip]


def vpq_arrays() -> dict[str, Any]:
    """One decoded clip of six frames, windows of 1 to 4."""
    vpsnet, clip = peer_module(*VPSNET), scenes.clip(0)
    categories = {category["id"]: category for category in coco_categories(CITYSCAPES)}
    sides = [tuple(zip(*map(_as_vpsnet, pair))) for pair in clip]
    frames = [(*listings, *pictures, None) for listings, pictures in sides]

    def peer() -> float:
        counts = (vpsnet["vpq_compute_single_core"](frames, categories, n) for n in (1, 2, 3, 4))
        return np.mean([count.pq_average(categories, None)[0]["pq"] for count in counts])

    return _compare(lambda: VPQ(CITYSCAPES), peer, "vpq", clip, _packed(clip))


def stq_arrays() -> dict[str, Any]:
    """One decoded clip of six frames."""
    deeplab2, clip = peer_module(*DEEPLAB2), scenes.clip(0)
    packed = _packed(clip)

    def peer() -> float:
        metric = deeplab2["STQuality"](19, list(range(11, 19)), 255, 16, 2**24)
        for truth, prediction in packed:
            metric.update_state(truth, prediction)
        return metric.result()["STQ"]

    return _compare(lambda: STQ(CITYSCAPES), peer, "stq", clip, packed)


def write_clips(folder: pathlib.Path, count: int) -> None:
    """truth/ and predictions/ in VPSNet's layout. A few distinct clips repeat under new names."""
    maps = folder / "truth/val/panoptic_video", folder / "predictions/pan_pred"
    for path in maps:
        path.mkdir(parents=True)
    images, annotations = [], {side: [] for side in maps}  # type: ignore[var-annotated]
    drawn: dict[tuple[int, int, pathlib.Path], tuple[dict[str, Any], pathlib.Path]] = {}
    for number in range(count):
        clip = scenes.clip(number) if number < _DISTINCT_CLIPS else None
        for index in range(6):
            name = f"{number + 1:04}_{len(images) + 1:04}_munster_{number:06}_{5 * index + 4:06}"
            images.append({"id": name, "file_name": f"{name}_newImg8bit.png"})
            for which, (side, suffix) in enumerate(zip(maps, ("_final_mask.png", ".png"))):
                key, path = (number % _DISTINCT_CLIPS, index, side), side / f"{name}{suffix}"
                if clip:
                    listing, picture = _as_vpsnet(clip[index][which])
                    Image.fromarray(picture).save(path)  # As VPSNet's own writers save.
                    drawn[key] = listing, path
                else:
                    os.link(drawn[key][1], path)
                annotations[side].append({"image_id": name, **drawn[key][0]})
    truth = {
        "images": images,
        "annotations": annotations[maps[0]],
        "categories": coco_categories(CITYSCAPES),
    }
    (folder / "truth/panoptic_gt_val_city_vps.json").write_text(json.dumps(truth))
    (folder / "predictions/pred.json").write_text(json.dumps({"annotations": annotations[maps[1]]}))


def _score_command(folder: pathlib.Path) -> list[str]:
    paths = (
        f"--truth={folder}/truth",
        f"--predictions={folder}/predictions",
        f"--json={folder}/s.json",
    )
    return [sys.executable, "-m", "vps_jax.main", "score", "--dataset=cityscapes_vps", *paths]


def vpq_files() -> dict[str, Any]:
    """Both whole commands on 50 clips of PNGs, and ours on a tenth of them for its memory."""
    peer_file(*VPSNET)
    with tempfile.TemporaryDirectory() as scratch:
        whole, tenth = pathlib.Path(scratch, "whole"), pathlib.Path(scratch, "tenth")
        write_clips(whole, _CLIPS)
        write_clips(tenth, _CLIPS // 10)
        _, small_peak = run_command(_score_command(tenth))
        ours, peak = run_command(_score_command(whole))
        peer, peer_peak = run_command(vpsnet_command(whole / "truth", whole / "predictions"))
        vpq = json.loads((whole / "s.json").read_text())["vpq"]
        np.testing.assert_allclose(vpq, vpsnet_score(whole / "predictions"), atol=1e-6)
    memory = {"ours_mib": peak, "ours_mib_at_a_tenth": small_peak, "peer_mib": peer_peak}
    return {"ours": ours, "peer": peer, **memory}
