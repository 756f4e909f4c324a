"""Rig files: the calibration of a user's cameras, as JSON."""

from typing import Any

import numpy as np

from vps_jax.cameras.calibration import Calibration, yaw_rotation
from vps_jax.errors import UserError, about
from vps_jax.io.files import File, PathLike, local_path
from vps_jax.io.json_files import json_fields

_FIELDS = ("name", "width", "height", "intrinsic", "yaw", "extrinsic")


def read_rig(path: PathLike) -> list[Calibration]:
    """From a list of {width, height, intrinsic, and yaw or extrinsic}, one for each camera."""
    rig = []
    with json_fields(File.at(local_path(path))) as content:
        for number, entry in enumerate(
            content["cameras"] if isinstance(content, dict) else content
        ):
            with about(f"camera {number}"):
                rig.append(_camera(entry))
        if not rig:
            raise UserError("lists no camera.")
    return rig


def _numbers(entry: dict[str, Any], key: str, *counts: int) -> np.ndarray:
    try:
        values = np.array(entry.get(key), float).ravel()
    except ValueError:
        values = np.array([])
    if len(values) not in counts or not np.isfinite(values).all():
        amount = "a number" if counts == (1,) else f"{' or '.join(map(str, counts))} numbers"
        raise UserError(f"`{key}` must be {amount}.")
    return values


def _camera(entry: dict[str, Any]) -> Calibration:
    if unknown := [key for key in entry.keys() if key not in _FIELDS]:  # noqa: SIM118
        raise UserError(f"unknown field {unknown[0]!r}. The fields are: {', '.join(_FIELDS)}.")
    if ("yaw" in entry) == ("extrinsic" in entry):
        raise UserError("give either `yaw` or `extrinsic`.")
    if "yaw" in entry:
        rotation = yaw_rotation(_numbers(entry, "yaw", 1)[0])
    else:
        rotation = _numbers(entry, "extrinsic", 16).reshape(4, 4)[:3, :3]
        if abs(rotation @ rotation.T - np.eye(3)).max() > 0.02 or np.linalg.det(rotation) < 0:
            raise UserError("the top left 3×3 of `extrinsic` isn't a rotation.")
        if rotation[2, 2] < 0.5:
            raise UserError(
                "by `extrinsic`, it isn't upright. Its axes are x forward, y left and z up."
            )
    size = [int(_numbers(entry, key, 1)[0]) for key in ("height", "width")]
    intrinsic = _numbers(entry, "intrinsic", 4, 9)
    # A 3×3 camera matrix has nine numbers too, but its second is 0.
    if min(*size, *intrinsic[:2]) < 1:
        raise UserError(
            "`width`, `height` and the focal lengths must be positive, in pixels. `intrinsic` is "
            "f_u, f_v, c_u, c_v, and then optionally k1, k2, p1, p2, k3."
        )
    return Calibration.of(size, np.pad(intrinsic, (0, 9 - len(intrinsic))), rotation)
