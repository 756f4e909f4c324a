"""Text that waits on disk until a listing can be put together, so that memory stays flat."""

import json
import sqlite3
import weakref
from collections.abc import Iterable, Iterator


class Spool:
    """Pieces of text in named groups. They come back in the order in which they were added."""

    def __init__(self) -> None:
        # A database without a name is a temporary file.
        self._database = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self._database.close)
        self._database.execute("CREATE TABLE pieces (name, text)")
        self._database.execute("CREATE INDEX by_name ON pieces (name)")

    def add(self, group: object, text: str) -> None:
        self._database.execute("INSERT INTO pieces VALUES (?, ?)", (ascii(group), text))

    def read(self, group: object) -> Iterator[str]:
        query = "SELECT text FROM pieces WHERE name = ? ORDER BY rowid"
        return (text for (text,) in self._database.execute(query, (ascii(group),)))


def json_list(items: Iterable[str]) -> Iterator[str]:
    """The text of a JSON list, piece by piece, from that of its items."""
    yield "["
    for index, item in enumerate(items):
        yield f",\n{item}" if index else item
    yield "]"


def json_object(**fields: Iterable[str]) -> Iterator[str]:
    """The text of a JSON object, piece by piece, from that of its values."""
    for index, (name, pieces) in enumerate(fields.items()):
        yield f"{',' if index else '{'}\n{json.dumps(name)}: "
        yield from pieces
    yield "\n}\n"
