"""Which settings a job runs with: those that it asks for, or those that its folder has stored."""

import pathlib
from collections.abc import Mapping
from typing import Any, NamedTuple

from vps_jax.config.fields import flatten, replace_leaves
from vps_jax.config.loading import as_config, cleared_by, find_recipe, load_config, settings_of
from vps_jax.config.run_settings import RunSettings
from vps_jax.errors import UserError, name_some
from vps_jax.io.files import any_path
from vps_jax.training.run_folder import CONFIG_FILE, Run, read_run, stored_run

# Settings that don't change what is learned, and so may differ when a run resumes.
_FREE = {
    "data.source",
    "data.dir",
    "data.threads",
    "log_every",
    "checkpoint_every",
    "checkpoint_minutes",
    "validate_every",
    "keep_checkpoints",
    "remat",
    "mesh.height",
    "mesh.shard_weights",
}
# Format 1 doesn't name its recipe. These fields tell one recipe from another.
_RECIPE_MARKS = {
    "model.family",
    "model.backbone",
    "model.frames",
    "model.video.attention",
    "model.video.past_frames",
    "data.name",
    "data.size",
    "tracker",
}


class Request(NamedTuple):
    """What a command line asks for."""

    run: Run
    insists_on: frozenset[str]  # The fields that it sets itself, and not through a recipe.


class Job(NamedTuple):
    run: Run  # What to train.
    stored: Run | None  # What the folder held.
    notice: str = ""  # How the recipe now differs from the run.


def read_request(spec: str, overrides: Mapping[str, str]) -> Request:
    """From a recipe's `FILE[:VARIANT]`, or from a run's config.json."""
    flags = frozenset(overrides) | cleared_by(overrides)
    if spec.endswith(".json"):
        run = read_run(any_path(spec))
        settings = settings_of(as_config(run.settings), overrides)
        return Request(
            Run(settings, run.recipe, run.overrides | flags), frozenset(_leaves(settings))
        )
    path, variant = find_recipe(spec)
    recipe = f"{path.absolute().parent.name}/{path.name}:{variant}".removesuffix(":")
    return Request(Run(load_config(spec, overrides), recipe, flags), flags)


def job_in(folder: pathlib.Path, request: Request) -> Job:
    """A stored run keeps its settings, whatever has become of its recipe since.

    Free settings follow the request, and a flag may change the length of the last stage.
    A request for another run is refused.
    """
    asked, stored = request.run, stored_run(folder)
    if stored is None:
        return Job(asked, None)
    old, new = _leaves(stored.settings), _leaves(asked.settings)
    *_, last = stored.settings.active_stages
    length = {f"stages.{last}.steps", f"stages.{last}.epochs"}
    taken = {field: new[field] for field in _FREE | (length & request.insists_on & new.keys())}
    differing = [x for x in old | new if old.get(x) != new.get(x) and x not in taken]

    if stored.recipe and stored.recipe != asked.recipe:
        conflicts = differing
    else:
        deliberate = request.insists_on | (stored.overrides - length)
        deliberate |= set() if stored.recipe else _RECIPE_MARKS
        conflicts = [field for field in differing if field in deliberate]

    def described(fields: list[str]) -> str:
        return name_some(
            [f"{x} is {old.get(x)!r} there and {new.get(x)!r} here" for x in fields], 3
        )

    if conflicts:
        raise UserError(
            f"{folder} holds a run of another config: {described(conflicts)}. Choose another "
            f"--workdir, or resume that run with --config={folder / CONFIG_FILE}. "
            "Nothing was changed."
        )
    settings = RunSettings.from_dict(replace_leaves(stored.settings.to_dict(), taken))
    if last not in settings.active_stages:
        raise UserError(f"{folder} ends with {last}, which can be made longer but not left out.")
    notice = differing and (
        f"{folder} keeps the settings that it was started with: {described(differing)}. "
        "To train the recipe as it is now, choose another --workdir."
    )
    recipe, overrides = stored.recipe or asked.recipe, stored.overrides | asked.overrides
    run = Run(settings, recipe, overrides, stored.data_digest)
    return Job(run, stored, notice or "")


def _leaves(settings: RunSettings) -> dict[str, Any]:
    return dict(flatten(settings.to_dict())) | {"stage order": tuple(settings.active_stages)}
