"""Make a model folder from a checkpoint of DeepLab2, or of transformers' Mask2Former."""

from absl import flags

from vps_jax.commands import shared_flags
from vps_jax.errors import UserError
from vps_jax.io.files import check_unused

REQUIRED = ("source", "output")


def define_flags(values: flags.FlagValues) -> None:
    shared_flags.define(values, "output", "dataset", "things")
    flags.DEFINE_string(
        "source",
        None,
        "DeepLab2's .tar.gz, folder or prefix; or a Mask2Former folder or hub name.",
        flag_values=values,
    )
    flags.DEFINE_enum(
        "output_stride",
        None,
        ["16", "32"],
        "DeepLab2's, unless the checkpoint's name has it.",
        flag_values=values,
    )


def run(args: flags.FlagValues) -> None:
    output = check_unused(args.output)
    from vps_jax.weights import deeplab2, hugging_face
    from vps_jax.weights.model_files import save_model

    if hugging_face.is_checkpoint(args.source):
        if args.dataset or args.output_stride:
            raise UserError(
                f"--dataset and --output_stride are for DeepLab2, unlike {args.source}."
            )
        model = hugging_face.load_checkpoint(args.source, args.things)
    elif args.things:
        raise UserError(f"--things is for a Mask2Former checkpoint, and {args.source} isn't one.")
    else:
        stride = int(args.output_stride) if args.output_stride else None
        model = deeplab2.load_checkpoint(args.source, args.dataset, stride)
    save_model(output, model)
    print(
        f"Wrote {output}: {len(model.weights)} tensors, {model.settings.backbone}, "
        f"{len(model.labels)} classes, tracker {model.tracker}."
    )
