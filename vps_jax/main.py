"""The command line: python -m vps_jax.main [COMMAND] FLAGS."""

import argparse
import importlib
import io
import os
import sys
import traceback
from collections.abc import Sequence

from vps_jax import process
from vps_jax.errors import Preempted, UserError

# Each is a module of vps_jax.commands.
COMMANDS = (
    "train",
    "prepare",
    "evaluate",
    "predict",
    "score",
    "track",
    "compare",
    "import",
    "export",
)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "vps-jax", description="Video panoptic segmentation. Without a command, it trains."
    )
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name in COMMANDS:
        module = importlib.import_module(f"vps_jax.commands.{name}")
        summary = (module.__doc__ or "").partition("\n")[0]
        command = subparsers.add_parser(
            name, help=summary, description=module.__doc__, allow_abbrev=False
        )
        command.set_defaults(run=module.run)
        module.add_flags(command)
    return parser


def parse(argv: Sequence[str]) -> argparse.Namespace:
    words = list(argv) or ["--help"]
    if words[0].startswith("-") and words[0] not in ("-h", "--help"):
        words.insert(0, "train")
    kept, overrides = [], {}
    remaining = iter(words)
    for word in remaining:
        if words[0] == "train" and word.startswith("--config."):
            field, equals, value = word.removeprefix("--config.").partition("=")
            overrides[field] = value if equals else next(remaining, "")
        else:
            kept.append(word)
    return _parser().parse_args(kept, argparse.Namespace(overrides=overrides))


def _leave_job() -> None:
    """An orderly exit would wait for the job's other processes, which may be waiting for us."""
    if (jax := sys.modules.get("jax")) and jax.distributed.is_initialized():
        if not isinstance(sys.exception(), UserError | OSError | KeyboardInterrupt):
            traceback.print_exc()
        sys.stdout.flush()
        os._exit(1)


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # A table mustn't fail on a narrow encoding.
        sys.stdout.reconfigure(errors="replace")
    args = parse(sys.argv[1:] if argv is None else argv)
    if argv is None:
        process.restart_with_huge_pages()
    process.keep_compilations()
    process.list_buckets_afresh()
    try:
        args.run(args)
    except Preempted as notice:
        print(f"\n{notice}", file=sys.stderr)
        return 143
    except (UserError, OSError) as error:
        print(f"\nerror: {error}", file=sys.stderr)
        _leave_job()
        return 1
    except KeyboardInterrupt:
        print("\nInterrupted.", file=sys.stderr)
        _leave_job()
        return 130
    except Exception:
        _leave_job()
        raise
    return 0


if __name__ == "__main__":
    sys.exit(main())
