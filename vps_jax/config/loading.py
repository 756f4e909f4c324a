"""Loads a recipe, applies command-line overrides, and checks the result."""

import copy
import inspect
import pathlib
import runpy
from collections.abc import Iterable, Mapping
from importlib import resources
from typing import Any

from absl import flags
from ml_collections import ConfigDict, FieldReference, config_flags

from vps_jax.config.fields import flatten, no_such_field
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
        get_config = runpy.run_path(str(path))["get_config"]
        has_variants = bool(inspect.signature(get_config).parameters)
        if variant and not has_variants:
            raise UserError(f"{path} has no ':{variant}', as its get_config takes no argument.")
        config = get_config(variant) if has_variants else get_config()
    except UserError:
        raise
    except Exception as error:  # A user's recipe can raise anything.
        raise UserError(f"{path}: get_config failed with {type(error).__name__}: {error}") from None
    if not isinstance(config, ConfigDict):
        raise UserError(f"{path}: get_config must return a ConfigDict, not {config!r}.")
    return settings_of(config, overrides)


def settings_of(config: ConfigDict, overrides: Mapping[str, str] | None = None) -> RunSettings:
    """The checked settings that a config spells, with `--config.FIELD=TEXT` flags applied."""
    config = copy.deepcopy(config)
    for field, text in (overrides or {}).items():
        with about(f"--config.{field}"):
            _override(config, field, text)
    return RunSettings.from_dict(as_written(config))


def as_config(settings: RunSettings) -> ConfigDict:
    """The inverse of `settings_of`."""
    values = settings.to_dict()
    for stage in values["stages"].values():
        stage["steps"] = FieldReference(stage["steps"], int)
    return ConfigDict(values)


def as_written(config: ConfigDict) -> dict[str, Any]:
    """Nested dicts in the order of writing. A ConfigDict's public methods all sort their keys."""
    values = {key: config[key] for key in vars(config)["_fields"]}
    return {key: as_written(x) if isinstance(x, ConfigDict) else x for key, x in values.items()}


def cleared_by(fields: Iterable[str]) -> set[str]:
    """The fields that setting these makes None: a stage's `epochs` count only without `steps`."""
    return {field.removesuffix("epochs") + "steps" for field in fields if field.endswith(".epochs")}


def _override(config: ConfigDict, field: str, text: str) -> None:
    fields = dict(flatten(as_written(config)))
    if field not in fields:
        raise UserError(no_such_field(field, fields))
    if text == "None" and field.endswith(".steps"):  # The stage goes by its epochs.
        config.update_from_flattened_dict({field: None})
        return
    argv, values = ["", f"--config.{field}={text}"], flags.FlagValues()
    try:
        config_flags.DEFINE_config_dict("config", config, flag_values=values, sys_argv=argv)
        values(argv)
    except flags.Error, SyntaxError, TypeError, ValueError:
        example = 100 if fields[field] is None else fields[field]
        raise UserError(f"{text!r} doesn't fit this field. Write it like {example!r}.") from None
    config.update_from_flattened_dict(dict.fromkeys(cleared_by([field])))
