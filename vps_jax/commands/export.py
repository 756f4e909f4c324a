"""Write the streaming step as a jax.export artifact, which runs with JAX alone."""

import dataclasses
import json
import re
from argparse import ArgumentParser, Namespace

from vps_jax.commands import flags
from vps_jax.errors import UserError
from vps_jax.io.files import local_path, write_atomically

FORMAT_VERSION = 1


def add_flags(parser: ArgumentParser) -> None:
    flags.add(parser, required="model", optional="tracker size things")
    parser.add_argument(
        "--output", required=True, metavar="PATH", help="a new file; PATH.json describes it"
    )
    parser.add_argument(
        "--frame", default="2048x1024", metavar="WxH", help="your video's size (default: 2048x1024)"
    )
    parser.add_argument(
        "--platform", choices=("cpu", "cuda", "tpu"), help="where it will run (default: as here)"
    )


def run(args: Namespace) -> None:
    paths = local_path(args.output), local_path(f"{args.output}.json")
    if taken := [path for path in paths if path.exists()]:
        raise UserError(f"{taken[0]} exists. Name another --output, or remove it.")
    if not (sides := re.fullmatch(r"([1-9]\d{0,4})[x×]([1-9]\d{0,4})", args.frame.lower())):
        raise UserError(f"write --frame like 1920x1080, not {args.frame!r}.")
    from vps_jax.export import export
    from vps_jax.ops.frames import scaled_size
    from vps_jax.predict import Predictor
    from vps_jax.weights.initial import open_model

    precision = {None: "auto", "cpu": "float32"}.get(args.platform, "bfloat16")
    predictor = Predictor(open_model(args.model, args.things), args.tracker, args.size, precision)
    size = scaled_size((int(sides[2]), int(sides[1])), predictor.size, predictor.saved.stretch)
    write_atomically(paths[0], export(predictor, size, args.platform and [args.platform]))
    about = {
        "format_version": FORMAT_VERSION,
        "height": size[0],
        "width": size[1],
        "tracker": predictor.tracker,
        "labels": dataclasses.asdict(predictor.labels),
    }
    write_atomically(paths[1], json.dumps(about, indent=2))
    print(f"Wrote {paths[0]} and {paths[1].name}. Scale frames to {size[1]}×{size[0]} for it.")
