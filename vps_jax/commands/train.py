"""Run every stage, then evaluate. The same command resumes.

Change a setting with --config.FIELD=VALUE.
"""

import os
import re

from absl import flags

from vps_jax.errors import UserError
from vps_jax.io.files import any_path

REQUIRED = ("config",)
OPERANDS = "[--config.FIELD=VALUE ...]"


def define_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string(
        "config",
        None,
        "A recipe such as configs/global_s1.py[:demo|:smoke], or a run's config.json.",
        flag_values=values,
    )
    flags.DEFINE_string(
        "workdir",
        None,
        "The run folder. The default is runs/CONFIG, or the run of a config.json.",
        flag_values=values,
    )
    flags.DEFINE_bool(
        "dry_run",
        False,
        "Compile each stage without data, and print its costs.",
        flag_values=values,
    )
    flags.DEFINE_bool(
        "profile", False, "Trace a few steps of each stage for TensorBoard.", flag_values=values
    )


def _default_workdir(spec: str) -> str:
    from vps_jax.training.run_folder import CONFIG_FILE, is_run

    folder, name = os.path.split(spec)
    if name == CONFIG_FILE and is_run(any_path(folder or ".")):
        return folder or "."
    return "runs/" + re.sub(r"\.py:?|\.json$", "_", name).rstrip("_")


def run(args: flags.FlagValues, *overrides: str) -> None:
    from vps_jax.pipeline.prepared import NoData
    from vps_jax.runtime import hosts
    from vps_jax.training.plan import stage_datasets
    from vps_jax.training.resume import job_in, read_request

    request = read_request(args.config, dict(word.split("=", 1) for word in overrides))
    if args.dry_run:
        from vps_jax.training.dry_run import dry_run

        hosts.join()
        dry_run(request.run.settings)
        return
    workdir = any_path(args.workdir or _default_workdir(args.config))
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
