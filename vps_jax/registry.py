"""Parts by name: those that are built in, and those that installed packages add."""

import functools
from collections.abc import Callable, Iterator, Mapping
from importlib import metadata
from typing import Any

from vps_jax.errors import UserError


class Registry[T](Mapping[str, T]):
    """A table of built-in parts, and after them the entry points of the group `vps_jax.GROUP`.

    A plug-in is imported only when its name is asked for. So a saved model, which only names its
    parts, can reach no code but what the user has installed as such a part.
    """

    def __init__(
        self,
        group: str,
        built_in: Mapping[str, T],
        adapt: Callable[[Any], T] = lambda part: part,
    ) -> None:
        """`adapt` checks what an entry point gives, and makes a part of it."""
        self.group, self.built_in, self._adapt = f"vps_jax.{group}", built_in, adapt
        self._loaded: dict[str, T] = {}

    def __getitem__(self, name: str) -> T:
        if name in self.built_in:
            return self.built_in[name]
        if name not in self._loaded:
            self._loaded[name] = self._load(name)
        return self._loaded[name]

    def __contains__(self, name: object) -> bool:
        return name in self.built_in or name in self._entry_points.names

    def __iter__(self) -> Iterator[str]:
        yield from self.built_in
        yield from sorted(self._entry_points.names - self.built_in.keys())

    def __len__(self) -> int:
        return sum(1 for _ in self)

    @functools.cached_property
    def _entry_points(self) -> metadata.EntryPoints:
        return metadata.entry_points(group=self.group)

    def _load(self, name: str) -> T:
        targets = {entry.value: entry for entry in self._entry_points.select(name=name)}
        if not targets:
            raise KeyError(name)
        if len(targets) > 1:
            raise UserError(
                f"two packages add {name!r} to {self.group}: {' and '.join(sorted(targets))}. "
                "Uninstall one."
            )
        (entry,) = targets.values()
        try:
            return self._adapt(entry.load())
        except Exception as error:  # Another package's import can raise anything.
            raise UserError(
                f"the plug-in {name!r} of {self.group}, at {entry.value}, doesn't load: "
                f"{type(error).__name__}: {error}"
            ) from error


def instance_of[T](kind: type[T]) -> Callable[[Any], T]:
    """An `adapt` for groups whose entry points give the parts themselves."""

    def checked(part: Any) -> T:
        if not isinstance(part, kind):
            raise TypeError(f"it must be a {kind.__name__}, not {part!r}")
        return part

    return checked
