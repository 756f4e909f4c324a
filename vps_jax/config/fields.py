"""Typed settings: frozen dataclasses whose annotations carry each field's limits."""

import dataclasses
import difflib
import math
import typing
from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Any, NamedTuple

from vps_jax.errors import UserError


class Within(NamedTuple):
    """Limits of a number, both included."""

    low: float
    high: float = math.inf

    def allows(self, number: float) -> bool:
        return self.low <= number <= self.high

    def __str__(self) -> str:
        if self.high < math.inf:
            return f"from {self.low} to {self.high}"
        return "positive" if self.low > 0 else "0 or more"


Count = Annotated[int, Within(1)]
CountOrZero = Annotated[int, Within(0)]
Positive = Annotated[float, Within(math.ulp(0))]
NonNegative = Annotated[float, Within(0)]
Fraction = Annotated[float, Within(0, 1)]


@typing.dataclass_transform(frozen_default=True, kw_only_default=True)
class Settings:
    """Each subclass is a frozen dataclass.

    A stored file that lacks a field gets the default. So a new field's default must give the
    behaviour that there was before it, and no default ever changes: recipes set what they need.
    """

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(frozen=True, kw_only=True)(cls)

    def to_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)  # type: ignore[call-overload]

    @classmethod
    def from_dict(cls, values: Mapping[str, Any], path: str = "config") -> typing.Self:
        """Checks each value against its annotation. `path` names the section in messages."""
        kinds = typing.get_type_hints(cls, include_extras=True)
        for name in values:
            if name not in kinds:
                raise UserError(f"{path}.{name}: {no_such_field(name, kinds)}")
        fields = {name: _checked(kinds[name], x, f"{path}.{name}") for name, x in values.items()}
        for field in dataclasses.fields(cls):  # type: ignore[arg-type]
            if field.name not in fields and field.default is dataclasses.MISSING:
                raise UserError(f"{path}.{field.name} is missing.")
        return cls(**fields)


def no_such_field(name: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(name, list(known), n=3)
    return "no such field." + (f" Did you mean {' or '.join(close)}?" if close else "")


def flatten(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """('a.b.c', value) for each leaf of nested dicts."""
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def replace_leaves(
    values: Mapping[str, Any], changes: Mapping[str, Any], prefix: str = ""
) -> dict[str, Any]:
    """A copy of nested dicts, with `changes` by the names that `flatten` gives."""
    return {
        key: replace_leaves(value, changes, f"{prefix}{key}.")
        if isinstance(value, Mapping)
        else changes.get(prefix + key, value)
        for key, value in values.items()
    }


def _checked(kind: Any, value: Any, path: str) -> Any:
    """`value` as a `kind`: lists become tuples, and dicts become the Settings that they spell."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is Annotated:
        value, limits = _checked(arguments[0], value, path), arguments[1]
        if not limits.allows(value):
            raise UserError(f"{path} must be {limits}, not {value}.")
        return value
    if origin is typing.Union:  # Only ever `KIND | None`.
        return None if value is None else _checked(arguments[0], value, path)
    if origin is typing.Literal:
        if value not in arguments or type(value) is not type(arguments[0]):
            choices = ", ".join(map(str, arguments))
            raise UserError(f"{path} can't be {value!r}. Choose from: {choices}.")
        return value
    if origin is tuple and isinstance(value, list | tuple):
        kinds = arguments[:1] * len(value) if arguments[-1] is ... else arguments
        if len(kinds) != len(value):
            raise UserError(f"{path} must have {len(kinds)} values, not {value}.")
        return tuple(_checked(each, item, path) for each, item in zip(kinds, value))
    if origin is dict and isinstance(value, Mapping):
        return {key: _checked(arguments[1], item, f"{path}.{key}") for key, item in value.items()}
    if origin is None and issubclass(kind, Settings):
        if isinstance(value, Mapping):
            return kind.from_dict(value, path)
        if isinstance(value, kind):
            return value
    if kind is float and isinstance(value, int | float) and math.isfinite(value):
        return float(value)
    if kind is not float and type(value) is kind:
        return value
    wanted = _KIND_NAMES.get(origin or kind, "a section of fields")
    raise UserError(f"{path} must be {wanted}, not {value!r}.")


_KIND_NAMES = {
    bool: "true or false",
    int: "a whole number",
    float: "a finite number",
    str: "text",
    tuple: "a tuple",
}
