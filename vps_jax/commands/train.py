"""Run every stage, then evaluate. The same command resumes.

Change a setting with --config.FIELD=VALUE.
"""

import pathlib
import re
from argparse import ArgumentParser, Namespace

from vps_jax.errors import UserError
from vps_jax.io.files import any_path


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--config",
        required=True,
        metavar="FILE[:demo|:smoke]",
        help="a recipe, such as configs/global_s1.py",
    )
    parser.add_argument("--workdir", metavar="DIR", help="the run folder (default: runs/CONFIG)")
    parser.add_argument(
        "--dry_run", action="store_true", help="compile each stage without data; print its costs"
    )
    parser.add_argument(
        "--profile", action="store_true", help="trace a few steps of each stage for TensorBoard"
    )


def run(args: Namespace) -> None:
    from vps_jax import hosts
    from vps_jax.config_files import load_config
    from vps_jax.datasets.prepared import NoData
    from vps_jax.training.plan import stage_datasets

    config = load_config(args.config, args.overrides)
    if args.dry_run:
        from vps_jax.training.dry_run import dry_run

        hosts.join()
        dry_run(config)
        return
    try:
        stage_datasets(config)
    except NoData as error:
        raise UserError(
            f"{error}\nOr add --config.data.source=DOWNLOADS to this command. To see it learn "
            "generated scenes, with no download:\n"
            f"  python -m vps_jax.main --config={args.config}:demo"
        ) from None
    from vps_jax.training import trainer

    name = re.sub(r"\.py:?", "_", pathlib.Path(args.config).name).rstrip("_")
    hosts.join()
    trainer.train(config, any_path(args.workdir or f"runs/{name}"), args.profile)
