"""The exceptions that commands show without a traceback."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence


class UserError(ValueError):
    """A problem that the user can cure. The message names the file, the cause and the cure."""


@contextlib.contextmanager
def about(subject: object) -> Iterator[None]:
    """Puts `subject`, usually a file, in front of any UserError raised inside."""
    try:
        yield
    except UserError as error:
        raise UserError(f"{subject}: {error}") from None


def name_some(items: Sequence[object], limit: int = 5) -> str:
    """'a, b, c and 7 more', for messages."""
    names = ", ".join(str(item) for item in items[:limit])
    return names if len(items) <= limit else f"{names} and {len(items) - limit} more"


def choose[T](kind: str, name: str, table: Mapping[str, T]) -> T:
    """`table[name]`, or an error that lists the choices."""
    if name not in table:
        raise UserError(f"unknown {kind} {name!r}. Choose from: {', '.join(table)}.")
    return table[name]


class Preempted(Exception):
    """Training was asked to stop, and has saved."""
