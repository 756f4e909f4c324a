"""Rematerialisation: a block's activations are computed again for its gradient, and not kept."""

import contextlib
import contextvars
from collections.abc import Callable
from typing import Any

import flax.linen as nn


class Unit(nn.Module):
    """A block that is recomputed as a whole."""


_recomputed: contextvars.ContextVar[Unit | None] = contextvars.ContextVar("unit", default=None)


def outermost(module: nn.Module) -> nn.Module:
    """The model that `module` is a part of. Flax recomputes a copy of a Unit, with no parent."""
    module = _recomputed.get() or module
    while isinstance(module.parent, nn.Module):
        module = module.parent
    return module


def recomputing() -> contextlib.AbstractContextManager[None]:
    """While it is active, the outermost Units are rematerialised."""

    def intercept(method: Callable, args: tuple, kwargs: dict, context: Any) -> Any:
        is_unit = context.method_name == "__call__" and isinstance(context.module, Unit)
        if not is_unit or _recomputed.get():
            return method(*args, **kwargs)
        with _recomputed.set(context.module):
            return nn.remat(lambda module: module(*args, **kwargs))(context.module)

    return nn.intercept_methods(intercept)
