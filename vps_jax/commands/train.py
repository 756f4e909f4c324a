"""Run every stage, then evaluate. The same command resumes.

Change a setting with --config.FIELD=VALUE.
"""

import os
import re
from argparse import ArgumentParser, Namespace

from vps_jax.errors import UserError
from vps_jax.io.files import any_path


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--config",
        required=True,
        metavar="FILE[:demo|:smoke]",
        help="a recipe, such as configs/global_s1.py, or a run's config.json",
    )
    parser.add_argument("--workdir", metavar="DIR", help="the run folder (default: runs/CONFIG)")
    parser.add_argument(
        "--dry_run", action="store_true", help="compile each stage without data; print its costs"
    )
    parser.add_argument(
        "--profile", action="store_true", help="trace a few steps of each stage for TensorBoard"
    )


def default_workdir(spec: str) -> str:
    if spec.endswith(".json"):
        return os.path.dirname(spec) or "."
    return "runs/" + re.sub(r"\.py:?", "_", os.path.basename(spec)).rstrip("_")


def run(args: Namespace) -> None:
    from vps_jax import hosts
    from vps_jax.datasets.prepared import NoData
    from vps_jax.training.plan import stage_datasets
    from vps_jax.training.resume import job_in, read_request

    request = read_request(args.config, args.overrides)
    if args.dry_run:
        from vps_jax.training.dry_run import dry_run

        hosts.join()
        dry_run(request.run.settings)
        return
    workdir = any_path(args.workdir or default_workdir(args.config))
    job = job_in(workdir, request)
    try:
        stage_datasets(job.run.settings)
    except NoData as error:
        demo = args.config if args.config.endswith(".py") else "configs/global_s1.py"
        raise UserError(
            f"{error}\nOr add --config.data.source=DOWNLOADS to this command. To see it learn "
            "generated scenes, with no download:\n"
            f"  python -m vps_jax.main --config={demo}:demo"
        ) from None
    from vps_jax.training import trainer

    hosts.join()
    trainer.train(job, workdir, args.profile)
