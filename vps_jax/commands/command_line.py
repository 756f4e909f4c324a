"""From the words of a command line to a command and its absl flags."""

import importlib
import inspect
from collections.abc import Sequence
from types import ModuleType
from typing import NamedTuple

from absl import app, flags, logging

from vps_jax.errors import UserError, choose

# Each is a module of this package.
COMMANDS = (
    "train",
    "prepare",
    "evaluate",
    "predict",
    "score",
    "track",
    "compare",
    "convert",
    "import",
    "export",
)
_HELP = {"-h", "--help", "--helpshort", "--helpfull"}
_PROGRAM = "python -m vps_jax.main"


class HelpWanted(Exception):
    """Carries the text to show."""


class Invocation(NamedTuple):
    command: ModuleType
    flags: flags.FlagValues
    operands: list[str]  # The words that aren't the command's own flags.

    def run(self) -> None:
        self.command.run(self.flags, *self.operands)


def parse(argv: Sequence[str]) -> Invocation:
    """Without a command's name in front, the command is `train`."""
    words = list(argv)
    if not words or words[0] in _HELP:
        raise HelpWanted(_overview())
    name = "train" if words[0].startswith("-") else words.pop(0)
    choose("command", name, dict.fromkeys(COMMANDS))
    command, values = _module(name), flags.FlagValues()
    command.define_flags(values)
    try:
        words = values.read_flags_from_files(words)
    except UnicodeError as error:
        raise UserError(f"a --flagfile isn't text in this system's encoding: {error}") from None
    if _HELP & {*words}:
        usage = f"Usage: {_PROGRAM} {name} FLAGS {getattr(command, 'OPERANDS', '')}".strip()
        more = "--flagfile=FILE reads flags from a file. --helpfull also lists absl's own flags."
        if "--helpfull" in words:
            _add_absl_flags(values)
        raise HelpWanted(f"{usage}\n\n{inspect.getdoc(command)}\n\n{_describe(values)}\n\n{more}")
    _add_absl_flags(values)
    words, overrides = _split_overrides(words) if name == "train" else (words, [])
    # At absl's default verbosity, Orbax prints pages for each save.
    words = [f"--verbosity={logging.WARNING}", *words]
    _, *operands = values([name, *words])
    if operands and (name == "train" or not hasattr(command, "OPERANDS")):
        raise UserError(f"{operands[0]!r} is no flag of {name}. Write flags as --NAME=VALUE.")
    if missing := [f"--{flag}" for flag in command.REQUIRED if values[flag].value is None]:
        raise UserError(f"{name} needs {' and '.join(missing)}. See {name} --help.")
    flags.FLAGS.mark_as_parsed()
    return Invocation(command, values, operands + overrides)


def _module(name: str) -> ModuleType:
    return importlib.import_module(f"vps_jax.commands.{name}")


def _add_absl_flags(values: flags.FlagValues) -> None:
    """Those of logging, debugging and profiling, and none that a calling program has defined."""
    for module in logging, app:
        for flag in flags.FLAGS.get_flags_for_module(module):
            values[flag.name] = flag


def _split_overrides(words: list[str]) -> tuple[list[str], list[str]]:
    """Takes out the `--config.FIELD` flags, which exist only once the config has been loaded.

    They come back as FIELD=VALUE.
    """
    kept, overrides, waiting = [], [], list(reversed(words))
    while waiting:
        word = waiting.pop()
        if word.startswith("--noconfig."):
            overrides.append(f"{word.removeprefix('--noconfig.')}=false")
        elif word.startswith("--config."):
            field, equals, value = word.removeprefix("--config.").partition("=")
            if not equals:
                value = waiting.pop() if waiting and not waiting[-1].startswith("--") else "true"
            overrides.append(f"{field}={value}")
        else:
            kept.append(word)
    return kept, overrides


def _describe(values: flags.FlagValues) -> str:
    lines = []
    for flag in dict.fromkeys(values[name] for name in values):
        default = f" (default: {flag.default})" if flag.default and not flag.boolean else ""
        text = flags.text_wrap(f"{flag.help}{default}", indent=" " * 6)
        lines.append(f"  --{flag.name}\n{text}")
    return "\n".join(lines)


def _overview() -> str:
    summaries = ((name, (_module(name).__doc__ or "").partition("\n")[0]) for name in COMMANDS)
    lines = "\n".join(f"  {name:10}{summary}" for name, summary in summaries)
    return (
        f"Usage: {_PROGRAM} [COMMAND] FLAGS\n\n"
        f"Video panoptic segmentation. Without a command, it trains.\n\n{lines}\n\n"
        "COMMAND --help lists a command's flags."
    )
