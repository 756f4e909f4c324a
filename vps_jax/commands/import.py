"""Make a model folder from a checkpoint of DeepLab2, or of transformers' Mask2Former."""

from argparse import ArgumentParser, Namespace

from vps_jax.commands import flags
from vps_jax.errors import UserError
from vps_jax.io.files import check_unused


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--source",
        required=True,
        metavar="CHECKPOINT",
        help="DeepLab2's .tar.gz, folder or prefix; or a Mask2Former folder or hub name",
    )
    flags.add(parser, required="output", optional="dataset things")
    parser.add_argument(
        "--output_stride", type=int, choices=(16, 32), help="DeepLab2's, unless the name has it"
    )


def run(args: Namespace) -> None:
    output = check_unused(args.output)
    from vps_jax.model_files import save_model
    from vps_jax.weights import deeplab2, hugging_face

    if hugging_face.is_checkpoint(args.source):
        if args.dataset or args.output_stride:
            raise UserError(
                f"--dataset and --output_stride are for DeepLab2, unlike {args.source}."
            )
        model = hugging_face.load_checkpoint(args.source, args.things)
    elif args.things:
        raise UserError(f"--things is for a Mask2Former checkpoint, and {args.source} isn't one.")
    else:
        model = deeplab2.load_checkpoint(args.source, args.dataset, args.output_stride)
    save_model(output, model)
    print(
        f"Wrote {output}: {len(model.weights)} tensors, {model.settings.backbone}, "
        f"{len(model.labels)} classes, tracker {model.tracker}."
    )
