"""Loads a recipe, applies command-line overrides, and checks the result."""

import ast
import pathlib
import runpy
from collections.abc import Mapping
from importlib import resources
from typing import Any

from ml_collections import ConfigDict

from vps_jax.config.fields import flatten, no_such_field, replace_leaves
from vps_jax.config.run_settings import RunSettings
from vps_jax.errors import UserError, about


def find_recipe(spec: str) -> tuple[pathlib.Path, str]:
    """The file and variant of `FILE[:VARIANT]`.

    `configs/NAME.py` names a packaged recipe unless that file exists.
    """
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
    return path, variant if colon else ""


def load_config(spec: str, overrides: Mapping[str, str] | None = None) -> RunSettings:
    path, variant = find_recipe(spec)
    try:
        config = runpy.run_path(str(path))["get_config"](variant)
    except (AttributeError, KeyError, NameError, SyntaxError, TypeError) as error:
        raise UserError(
            f"{path}: get_config(variant) failed with {type(error).__name__}: {error}"
        ) from None
    return settings_of(config, overrides)


def settings_of(config: ConfigDict, overrides: Mapping[str, str] | None = None) -> RunSettings:
    """The checked settings that a config spells, with `--config.FIELD=TEXT` flags applied."""
    values = as_written(config)
    fields, changes = dict(flatten(values)), dict[str, Any]()
    for field, text in (overrides or {}).items():
        with about(f"--config.{field}"):
            if field not in fields:
                raise UserError(no_such_field(field, fields))
            changes[field] = _parse(text, fields[field])
        if field.endswith(".epochs"):  # Which count only where `steps` doesn't.
            changes[field.removesuffix("epochs") + "steps"] = None
    return RunSettings.from_dict(replace_leaves(values, changes))


def as_written(config: ConfigDict) -> dict[str, Any]:
    """Nested dicts in the order of writing. A ConfigDict's public methods all sort their keys."""
    values = {key: config[key] for key in vars(config)["_fields"]}
    return {key: as_written(x) if isinstance(x, ConfigDict) else x for key, x in values.items()}


def _parse(text: str, old: Any) -> Any:
    if isinstance(old, str):
        return text
    try:
        value = ast.literal_eval(text.capitalize() if text.lower() in ("true", "false") else text)
    except SyntaxError, TypeError, ValueError:
        example = 100 if old is None else old
        raise UserError(f"{text!r} doesn't fit this field. Write it like {example!r}.") from None
    return (value,) if isinstance(old, tuple) and not isinstance(value, list | tuple) else value
