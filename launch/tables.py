"""Trains the rows of one of the papers' tables, and prints our scores beside the paper's.

Flags of the form --config.FIELD=VALUE go to every run. The same command resumes.
"""

import argparse
import json
import pathlib
import shlex
import statistics
import subprocess
import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from vps_jax.config.deeplab import DEEPLAB2, vps_transformer
from vps_jax.config.fields import flatten
from vps_jax.config.loading import load_config
from vps_jax.display.tables import as_text
from vps_jax.errors import UserError
from vps_jax.training.resume import job_in, read_request


class Run(NamedTuple):
    config: str  # A file in configs/, with its variant if it has one.
    overrides: Mapping[str, Any] = {}
    start: str = ""  # The run whose stage 1 it takes.


class Row(NamedTuple):
    label: str
    run: str
    tracker: str | None  # None is the model's own.
    paper: tuple[float, ...] = ()  # Percent, one for each of the table's metrics.


class Table(NamedTuple):
    title: str
    metrics: tuple[str, ...]
    rows: Sequence[Row]
    seeds: int = 1


_NO_VIDEO = {"model.video.attention": "none"}
_STAGE1_ONLY = {
    **_NO_VIDEO,
    "model.flow.enabled": False,
    "tracker": "iou",
    "stages.stage2.steps": 0,
    "stages.stage3.steps": 0,
}
_SINGLE = {"model.single_decoder": True}
_PURE = {"model.video.pure": True, "model.video.heads": 8}
# The demo table's rows differ in their video method alone, so ViP-DeepLab gets the others' network.
_DEMO_MODEL = dict(flatten(vps_transformer("demo").model.to_dict()))
_SAME_NETWORK = {f"model.{field}": _DEMO_MODEL[field] for field, _ in flatten(DEEPLAB2)}

RUNS = {
    "image": Run("baseline.py", _STAGE1_ONLY),
    "image_os16": Run("baseline.py", _STAGE1_ONLY | {"model.output_stride": 16}),
    "image_single": Run("baseline.py", _STAGE1_ONLY | _SINGLE),
    "image_single_dense": Run(
        "baseline.py", _STAGE1_ONLY | _SINGLE | {"model.decoder.dense_aspp": True}
    ),
    "baseline": Run("baseline.py", start="image"),
    "space": Run("space.py", start="image"),
    "space_pure": Run("space.py", _PURE, "image"),
    **{f"space_d{d}": Run("space.py", {"model.video.width": d}, "image") for d in (512, 768)},
    **{
        f"local_s{s}": Run("local_s3.py", {"model.video.past_frames": s}, "image")
        for s in (1, 2, 3, 4)
    },
    **{
        f"global_s{s}": Run("global_s1.py", {"model.video.past_frames": s}, "image")
        for s in (1, 2, 3)
    },
    "hrnet_image": Run("global_s1_hrnet.py", _STAGE1_ONLY),
    "hrnet_baseline": Run("global_s1_hrnet.py", _NO_VIDEO, "hrnet_image"),
    "hrnet_global_s1": Run("global_s1_hrnet.py", start="hrnet_image"),
    "vip_deeplab": Run("vip_deeplab.py"),
    "waymo_vip_deeplab": Run("vip_deeplab_waymo.py"),
    "waymo_mask2former_iou": Run("mask2former_iou.py"),
    "waymo_mask2former_vps": Run("mask2former_vps.py"),
    "demo_image": Run("baseline.py:demo", _STAGE1_ONLY),
    **{
        f"demo_{name}": Run(f"{name}.py:demo", start="demo_image")
        for name in ("baseline", "space", "local_s3", "global_s1")
    },
    "demo_vip_deeplab": Run("vip_deeplab.py:demo", _SAME_NETWORK, "demo_image"),
}


def _pair(label: str, run: str, *paper: float) -> list[Row]:
    """One run without tracking and with it. `paper` is PQ, and then VPQ for each."""
    return [
        Row(label, run, "none", paper[:2]),
        Row(f"{label} + tracking", run, None, paper[::2]),
    ]


TABLES = {
    "1": Table(
        "Attention variants, on Cityscapes-VPS val",
        ("pq", "vpq"),
        [
            *_pair("Baseline", "baseline", 63.0, 52.0, 55.1),
            *_pair("Local, S = 1", "local_s1", 64.8, 53.7, 55.5),
            *_pair("Local, S = 2", "local_s2", 64.7, 53.8, 56.0),
            *_pair("Local, S = 3", "local_s3", 64.7, 53.8, 57.1),
            *_pair("Local, S = 4", "local_s4", 64.6, 53.8, 57.0),
            *_pair("Global, S = 1", "global_s1", 64.8, 54.0, 57.3),
            *_pair("Global, S = 2", "global_s2", 64.7, 53.9, 57.2),
            *_pair("Global, S = 3", "global_s3", 64.7, 54.0, 56.0),
            *_pair("Space, S = 0", "space", 64.5, 53.6, 56.8),
        ],
    ),
    "2": Table(
        "The image model, on Cityscapes val",
        ("pq", "miou"),
        [
            Row("Dual decoder, separable ASPP, stride 16", "image_os16", None, (60.5, 79.6)),
            Row("Single decoder, separable ASPP", "image_single", None, (59.8, 79.0)),
            Row("Single decoder, dense ASPP", "image_single_dense", None, (60.0, 79.0)),
            Row("Dual decoder, separable ASPP", "image", None, (60.7, 79.3)),
        ],
    ),
    "3": Table(
        "The Transformer's form, on Cityscapes-VPS val without tracking",
        ("pq", "vpq"),
        [
            Row("Pure Transformer", "space_pure", "none", (64.0, 53.3)),
            Row("Lightweight", "space", "none", (64.5, 53.6)),
        ],
    ),
    "4": Table(
        "The Transformer's width, on Cityscapes-VPS val without tracking",
        ("miou", "pq", "vpq"),
        [
            Row("d = 512", "space_d512", "none", (78.9, 63.8, 52.7)),
            Row("d = 768", "space_d768", "none", (79.1, 64.0, 52.9)),
            Row("d = 1024", "space", "none", (79.8, 64.5, 53.6)),
        ],
    ),
    "5": Table(
        "Methods and backbones, on Cityscapes-VPS val",
        ("pq", "vpq"),
        [
            Row("ViP-DeepLab, ResNet-50-Beta", "vip_deeplab", None, (60.6, 52.8)),
            Row("Baseline, ResNet-50", "baseline", "none", (63.0, 52.0)),
            Row("VPS-Transformer, ResNet-50", "global_s1", None, (64.8, 57.3)),
            Row("Baseline, HRNet-W48", "hrnet_baseline", "none", (66.1, 55.1)),
            Row("VPS-Transformer, HRNet-W48", "hrnet_global_s1", None, (67.6, 59.8)),
        ],
    ),
    "waymo": Table(
        "Mask2Former-VPS on Waymo. Ours are on val, and the paper's on test",
        ("wstq", "waq", "miou"),
        [
            Row("ViP-DeepLab", "waymo_vip_deeplab", None, (17.50, 10.62, 28.83)),
            Row("Mask2Former-IoU", "waymo_mask2former_iou", None, (24.28, 10.39, 56.72)),
            Row("Mask2Former-VPS", "waymo_mask2former_vps", None, (27.57, 14.66, 51.85)),
        ],
    ),
    "demo": Table(
        "Shrunken models with equal budgets, on generated scenes",
        ("pq", "vpq", "vpq_things", "stq"),
        [
            *_pair("Baseline", "demo_baseline"),
            *_pair("Space", "demo_space"),
            *_pair("Local, S = 3", "demo_local_s3"),
            *_pair("Global, S = 1", "demo_global_s1"),
            *_pair("ViP-DeepLab", "demo_vip_deeplab"),
        ],
        seeds=3,
    ),
}


class Job(NamedTuple):
    config: str
    folder: pathlib.Path
    overrides: dict[str, str]

    def flags(self) -> list[str]:
        changes = [f"--config.{field}={value}" for field, value in self.overrides.items()]
        return [f"--config={self.config}", f"--workdir={self.folder}", *changes]


def plan(
    table: Table, workdir: pathlib.Path, seeds: int, extra: Mapping[str, str], variant: str = ""
) -> dict[tuple[str, int], Job]:
    """By run and seed, with each shared stage 1 before the runs that start from it."""
    names = [name for row in table.rows for name in (RUNS[row.run].start, row.run) if name]
    jobs = {}
    for seed in range(seeds):
        folder = workdir / f"seed{seed}"
        for name in names:
            config, own, start = RUNS[name]
            overrides = {**own, **extra, "seed": seed}
            # `extra` may change a stage's length, and not which stages a run has.
            overrides |= {field: 0 for field in own if field.endswith(".steps") and not own[field]}
            if start:
                overrides |= {"init_from": folder / start, "stages.stage1.steps": 0}
            config = f"{config.partition(':')[0]}:{variant}" if variant else config
            texts = {field: str(value) for field, value in overrides.items()}
            jobs[name, seed] = Job(f"configs/{config}", folder / name, texts)
    return jobs


def _spread(fractions: Sequence[float | None]) -> str:
    values = [100 * fraction for fraction in fractions if fraction is not None]
    if len(values) < 2:
        return f"{values[0]:.1f}" if values else "n/a"
    return f"{statistics.mean(values):.1f} ± {statistics.stdev(values):.1f}"


def summarize(table: Table, jobs: Mapping[tuple[str, int], Job]) -> str:
    has_paper = any(row.paper for row in table.rows)
    header = [*table.metrics, *(f"paper's {metric}" for metric in table.metrics if has_paper)]
    lines = [["", *header]]
    for row in table.rows:
        folders = [job.folder for (name, _), job in jobs.items() if name == row.run]
        runs = [json.loads((folder / "metrics.json").read_text()) for folder in folders]
        runs = [run["trackers"][row.tracker] if row.tracker else run for run in runs]
        ours = [_spread([run.get(metric) for run in runs]) for metric in table.metrics]
        lines.append([row.label, *ours, *(f"{figure:.1f}" for figure in row.paper)])
    data = ", ".join(
        sorted({load_config(job.config, job.overrides).data.name for job in jobs.values()})
    )
    note = f"Percent. Ours were trained on {data}."
    if len(runs) > 1:
        note += f" Means and standard deviations are over {len(runs)} seeds."
    return f"{table.title}\n\n{as_text(lines)}\n\n{note}"


def _train(jobs: Sequence[Job]) -> None:
    # A mistake in the last run shouldn't wait for the first.
    found = [job_in(job.folder, read_request(job.config, job.overrides)) for job in jobs]
    for job, (run, stored, notice) in zip(jobs, found):
        if stored and run.settings == stored.settings and (job.folder / "metrics.json").is_file():
            print(notice, end="\n" if notice else "")
        else:
            command = [sys.executable, "-m", "vps_jax.main", *job.flags()]
            if subprocess.run(command, check=False).returncode:
                raise UserError(f"{job.folder} stopped, as said above. The same command resumes.")


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m launch.tables", description=__doc__)
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("--workdir", type=pathlib.Path, help="(default: runs/tables)")
    parser.add_argument("--seeds", type=int, help="how many (default: 1, or 3 for demo)")
    parser.add_argument("--variant", choices=("demo", "smoke"), default="", help="of each config")
    parser.add_argument("--dry_run", action="store_true", help="only print the commands")
    args, rest = parser.parse_known_args(argv)
    if wrong := [word for word in rest if not word.startswith("--config.") or "=" not in word]:
        parser.error(f"{wrong[0]} is no flag of this script, and no --config.FIELD=VALUE.")
    table = TABLES[args.table]
    seeds = table.seeds if args.seeds is None else args.seeds
    if seeds < 1:
        parser.error("--seeds must be 1 or more.")
    extra = dict(word.removeprefix("--config.").split("=", 1) for word in rest)
    if "seed" in extra:
        parser.error("seeds count from 0. Give their number as --seeds.")
    workdir = args.workdir or pathlib.Path(f"runs/tables_{args.variant}".rstrip("_"))
    jobs = plan(table, workdir, seeds, extra, args.variant)
    if args.dry_run:
        for job in jobs.values():
            print("python -m vps_jax.main", shlex.join(job.flags()))
        return 0
    try:
        _train(list(jobs.values()))
    except (UserError, OSError) as error:
        print(f"\nerror: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    print(f"\n{summarize(table, jobs)}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
