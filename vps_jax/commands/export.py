"""Write the streaming step as a jax.export artifact, which runs with JAX alone."""

import dataclasses
import json
import re

from absl import flags

from vps_jax.commands import shared_flags
from vps_jax.errors import UserError
from vps_jax.io.files import local_path, write_atomically

FORMAT_VERSION = 1
# File name endings that tell people and programs to expect something else.
_OTHER_FORMATS = re.compile(
    r"\.(onnx|ort|tflite|litert|pb|savedmodel|h5|keras|ckpt|pt[he2l]?|ts|torchscript|engine|trt|plan"
    r"|mlmodel|mlpackage|xml|mlir|gguf|safetensors|np[yz]|pkl|json|zip|tar|gz)",
    re.IGNORECASE,
)


REQUIRED = ("model", "output")


def define_flags(values: flags.FlagValues) -> None:
    shared_flags.define(values, "model", "tracker", "size", "things")
    flags.DEFINE_string(
        "output", None, "A new file, such as step.jax. PATH.json describes it.", flag_values=values
    )
    flags.DEFINE_string(
        "frame",
        "2048x1024",
        "The size of your video's frames, as WIDTHxHEIGHT.",
        flag_values=values,
    )
    flags.DEFINE_enum(
        "platform",
        None,
        ["cpu", "cuda", "tpu"],
        "Where it will run. The default is this machine's.",
        flag_values=values,
    )


def run(args: flags.FlagValues) -> None:
    paths = local_path(args.output), local_path(f"{args.output}.json")
    if _OTHER_FORMATS.fullmatch(paths[0].suffix):
        raise UserError(
            f"{paths[0].name} would be a jax.export artifact, and no {paths[0].suffix} file. "
            f"Name it {paths[0].stem}.jax."
        )
    if taken := [path for path in paths if path.exists()]:
        raise UserError(f"{taken[0]} exists. Name another --output, or remove it.")
    if not (sides := re.fullmatch(r"([1-9]\d{0,4})[x×]([1-9]\d{0,4})", args.frame.lower())):
        raise UserError(f"write --frame like 1920x1080, not {args.frame!r}.")
    from vps_jax.inference.export import export
    from vps_jax.inference.predictor import Predictor
    from vps_jax.weights.initial import open_model

    precision = {None: "auto", "cpu": "float32"}.get(args.platform, "bfloat16")
    predictor = Predictor(open_model(args.model, args.things), args.tracker, args.size, precision)
    size = int(sides[2]), int(sides[1])
    write_atomically(paths[0], export(predictor, size, args.platform and [args.platform]))
    about = {
        "format_version": FORMAT_VERSION,
        "height": size[0],
        "width": size[1],
        "tracker": predictor.tracker,
        "labels": dataclasses.asdict(predictor.labels),
    }
    write_atomically(paths[1], json.dumps(about, indent=2))
    print(f"Wrote {paths[0]} and {paths[1].name}, for frames of {size[1]}×{size[0]}.")
