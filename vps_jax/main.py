"""The command line: python -m vps_jax.main [COMMAND] FLAGS."""

import io
import os
import sys
import traceback
from collections.abc import Sequence

from absl import app, flags, logging

from vps_jax.commands.command_line import HelpWanted, Invocation, parse
from vps_jax.errors import Preempted, UserError
from vps_jax.runtime import process


def _leave_job() -> None:
    """An orderly exit would wait for the job's other processes, which may be waiting for us."""
    if (jax := sys.modules.get("jax")) and jax.distributed.is_initialized():
        if not isinstance(sys.exception(), UserError | OSError | KeyboardInterrupt):
            traceback.print_exc()
        sys.stdout.flush()
        os._exit(1)


def _run(invocation: Invocation) -> int:
    process.keep_compilations()
    process.list_buckets_afresh()
    try:
        if invocation.flags.log_dir:
            os.makedirs(invocation.flags.log_dir, exist_ok=True)
            logging.get_absl_handler().use_absl_log_file("vps_jax")
        invocation.run()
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


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command, by default that of `sys.argv`, and returns its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # A table mustn't fail on a narrow encoding.
        sys.stdout.reconfigure(errors="replace")
    try:
        invocation = parse(sys.argv[1:] if argv is None else argv)
    except HelpWanted as text:
        print(text)
        return 0
    except (flags.Error, ValueError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    if argv is None:
        process.restart_with_huge_pages()
    try:
        app.run(_run, flags_parser=lambda _: invocation)
    except SystemExit as end:
        return end.code if isinstance(end.code, int) else 1


if __name__ == "__main__":
    sys.exit(main())
