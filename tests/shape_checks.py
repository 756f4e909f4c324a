"""Checks the package's shape annotations on every call, through jaxtyping's import hook.

The hook evaluates annotations when a function is defined, so in these modules a class that names
itself in its own methods does so in quotes. The fields of a NamedTuple aren't checked.
"""

import typing

import jaxtyping
from beartype import BeartypeConf, beartype

_CHECKED = """structures ops nn models tracking metrics cameras display io.images io.scaling
io.video runtime.mesh weights training.step""".split()  # noqa: SIM905


def _has_shape(hint):
    is_array = isinstance(hint, type) and issubclass(hint, jaxtyping.AbstractArray)
    return is_array or any(map(_has_shape, typing.get_args(hint)))


def _shapes_only(hint):
    """beartype refuses a generic NamedTuple, even as one item of a tuple."""
    if typing.get_origin(hint) is tuple and ... not in typing.get_args(hint):
        return tuple[*map(_shapes_only, typing.get_args(hint))]
    return hint if _has_shape(hint) else typing.Any


def check_arrays(function):
    """beartype, for just the annotations that hold a shape. The others are left to mypy."""
    hints = function.__annotations__
    if not any(map(_has_shape, hints.values())):
        return function
    function.__annotations__ = {name: _shapes_only(hint) for name, hint in hints.items()}
    return beartype(function, conf=BeartypeConf(is_pep484_tower=True))


def install():
    """Call it before any of those modules is imported."""
    # JAX takes NumPy arrays and Python scalars wherever it takes its own arrays, and so do we.
    jaxtyping.Array = jaxtyping.ArrayLike
    modules = [f"vps_jax.{name}" for name in _CHECKED]
    jaxtyping.install_import_hook(modules, f"{__name__}.{check_arrays.__name__}")
