"""Loads a config file, applies command-line overrides, and checks the result."""

import ast
import difflib
import json
import math
import pathlib
import runpy
from collections.abc import Iterator, Mapping
from importlib import resources
from typing import Any

from ml_collections import ConfigDict

from vps_jax.errors import UserError, about

# Inclusive limits by field name, for a number or for each number of a tuple.
_LIMITS = {
    **dict.fromkeys(("holdout", "dropout"), (0, 0.9)),
    **dict.fromkeys(
        ("balance", "focus", "color_jitter", "top_fraction", "center_threshold"), (0, 1)
    ),
    **dict.fromkeys(("size", "crop", "data.synthetic.height"), (32, 8192)),
    "cameras": (1, 8),
    "scale": (0.05, 20),
    "max_centers": (1, 2048),
    "seed": (0, 2**31 - 1),
}
# Fields that may be 0. Every other number must be positive.
_MAY_BE_ZERO = (
    "steps",
    "epochs",
    "_weight",
    "_area",
    "radii",
    "paste",
    "_decay",
    "final_rate",
    "gradient_norm",
)
_ANY_LENGTH = ("frozen", "no_decay", "photometric_strides")


def load_config(spec: str, overrides: Mapping[str, str] | None = None) -> ConfigDict:
    """From `FILE[:VARIANT]`. `configs/NAME.py` names a packaged config unless that file exists."""
    name, colon, variant = spec.rpartition(".py:")
    path = pathlib.Path(f"{name}.py" if colon else spec)
    if not path.is_file():
        folder = pathlib.Path(str(resources.files("vps_jax.configs")))
        packaged = sorted(file.name for file in folder.glob("[!_]*.py"))
        if path.parent.as_posix() not in ("configs", ".") or path.name not in packaged:
            raise UserError(
                f"{path}: no such config. In configs/ there are: {', '.join(packaged)}."
            )
        path = folder / path.name
    try:
        config = runpy.run_path(str(path))["get_config"](variant if colon else "")
    except (AttributeError, KeyError, NameError, SyntaxError, TypeError) as error:
        raise UserError(
            f"{path}: get_config(variant) failed with {type(error).__name__}: {error}"
        ) from None
    for field, text in (overrides or {}).items():
        with about(f"--config.{field}"):
            _override(config, field, text)
    _check(config)
    return config


def flatten(
    settings: Mapping[str, Any] | ConfigDict, prefix: str = ""
) -> Iterator[tuple[str, Any]]:
    """('a.b.c', value) for each leaf."""
    for key, value in settings.items():
        if isinstance(value, Mapping | ConfigDict):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def from_json(text: str) -> ConfigDict:
    """The inverse of `ConfigDict.to_json`."""

    def with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
        return {k: tuple(v) if isinstance(v, list) else v for k, v in fields.items()}

    return ConfigDict(json.loads(text, object_hook=with_tuples))


def _override(config: ConfigDict, field: str, text: str) -> None:
    fields = dict(flatten(config))
    if field not in fields:
        close = difflib.get_close_matches(field, fields, n=3)
        raise UserError(
            "no such field." + (f" Did you mean {' or '.join(close)}?" if close else "")
        )
    old = fields[field]
    try:
        value = text if isinstance(old, str) else _parse(text, old, field)
        config.update_from_flattened_dict({field: value})
        if field.endswith(".epochs"):  # Which count only where `steps` doesn't.
            config.update_from_flattened_dict({field.removesuffix("epochs") + "steps": None})
    except (SyntaxError, TypeError, ValueError):
        example = 100 if old is None else old
        raise UserError(f"{text!r} doesn't fit this field. Write it like {example!r}.") from None


def _parse(text: str, old: Any, field: str) -> Any:
    value = ast.literal_eval(text.capitalize() if text.lower() in ("true", "false") else text)
    if isinstance(old, tuple):
        value = tuple(value) if isinstance(value, list | tuple) else (value,)
        kind = type(old[0]) if old else str
        if not field.endswith(_ANY_LENGTH) and len(value) != len(old):
            raise ValueError
        if not all(type(item) is kind or (kind, type(item)) == (float, int) for item in value):
            raise TypeError
    elif value is None and not field.endswith(".steps"):
        raise TypeError
    return value


def _check(config: ConfigDict) -> None:
    for field, value in flatten(config):
        name = field if field in _LIMITS else field.rpartition(".")[2]
        low, high = _LIMITS.get(name, (0 if name.endswith(_MAY_BE_ZERO) else 1e-30, 1e30))
        for number in value if isinstance(value, tuple) else (value,):
            if type(number) in (int, float) and (math.isnan(number) or not low <= number <= high):
                rule = "positive" if low else "0 or more"
                rule = f"from {low} to {high}" if name in _LIMITS else rule
                raise UserError(f"config.{field} must be {rule}, not {value}.")
    if any(side % 32 for side in config.data.crop):
        raise UserError(f"config.data.crop must be multiples of 32, not {config.data.crop}.")
    if config.batch_size % config.accumulate:
        raise UserError(f"config.accumulate must divide the batch of {config.batch_size}.")
    if config.data.crop[0] % config.mesh.height:
        raise UserError(f"config.mesh.height must divide the crop's {config.data.crop[0]} rows.")
    if config.precision not in ("auto", "float32", "bfloat16"):
        raise UserError(f"config.precision is auto, float32 or bfloat16, not {config.precision!r}.")
