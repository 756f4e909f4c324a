"""Brings the JSON header of a stored file up to today's version of its format."""

from collections.abc import Callable, Sequence
from typing import Any

from vps_jax.errors import UserError
from vps_jax.io.json_files import whole_number

type Header = dict[str, Any]


class Format:
    """Version 1, and a later one for each migration. Each takes the header one version on.

    A new field that has a default needs no migration. One whose meaning changes does.
    """

    def __init__(self, migrations: Sequence[Callable[[Header], Header]] = ()) -> None:
        self._migrations = migrations
        self.version = 1 + len(migrations)

    def stamped(self, header: Header) -> Header:
        return {"format_version": self.version, **header}

    def migrated(self, header: Header) -> Header:
        """Without its `format_version`."""
        header = dict(header)
        version = whole_number(header.pop("format_version"))
        if version > self.version:
            raise UserError("saved by a newer vps_jax. Upgrade to open it.")
        for migrate in self._migrations[max(version, 1) - 1 :]:
            header = migrate(header)
        return header
