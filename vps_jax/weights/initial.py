"""Opens a model from any source, and gives the weights that a run starts from."""

import os
from collections.abc import Sequence

from vps_jax.config.run_settings import RunSettings
from vps_jax.errors import UserError, name_some
from vps_jax.io.files import PathLike, is_remote
from vps_jax.models.base import Model
from vps_jax.models.variables import Weights, init_weights, matches
from vps_jax.weights import hugging_face, timm
from vps_jax.weights.model_files import SavedModel, load_model


def open_model(source: PathLike, things: Sequence[str] | None = None) -> SavedModel:
    """A run's model, or a Mask2Former checkpoint with `things` as its thing classes."""
    if not is_remote(source) and hugging_face.is_checkpoint(os.fspath(source)):
        return hugging_face.load_checkpoint(os.fspath(source), things)
    if things:
        raise UserError(f"{source} has its own thing classes, so `things` can't be given.")
    return load_model(source)


def initial_weights(
    model: Model, config: RunSettings, parent: SavedModel | None, starts_on_video: bool
) -> Weights:
    """Random weights, under those of `parent` or else the pretrained backbone's."""
    weights = init_weights(model, config.seed)
    if parent is None:
        return weights | (
            timm.load_backbone(config.pretrained, weights) if config.pretrained else {}
        )

    taken = dict(parent.weights)
    if parent.labels.names != model.labels.names:
        taken = {path: x for path, x in taken.items() if not matches(path, model.class_heads())}
        print(f"{config.init_from} has other classes, so the class head is replaced.")
    # Parts are taken whole: an ablation shares the backbone, but may differ in its video module.
    for part in sorted({path.partition("/")[0] for path in weights | taken}):
        ours, theirs = (
            {p: x.shape for p, x in side.items() if p.startswith(f"{part}/")}
            for side in (weights, taken)
        )
        differing = sorted(
            path
            for path in ours.keys() | theirs.keys()
            if ours.get(path) != theirs.get(path) and not matches(path, model.class_heads())
        )
        optional = matches(part, model.optional_parts())
        if optional and not starts_on_video:
            continue  # An image stage trains the rest without it, and it would no longer fit.
        if not differing:
            weights |= {path: taken[path] for path in theirs}
        elif optional:
            print(f"The {part} part differs from {config.init_from}'s, and isn't taken from it.")
        else:
            raise UserError(
                f"{config.init_from} is another network than this config's: "
                f"{name_some(differing, 3)} don't fit."
            )
    return weights
