"""Rematerialisation: a block's activations are computed again for its gradient, and not kept."""

import contextlib
from collections.abc import Callable
from typing import Any

import flax.linen as nn


class Unit(nn.Module):
    """A block that is recomputed as a whole."""


def recomputing() -> contextlib.AbstractContextManager[None]:
    """While it is active, the outermost Units are rematerialised."""
    inside = False

    def intercept(method: Callable, args: tuple, kwargs: dict, context: Any) -> Any:
        nonlocal inside
        if inside or context.method_name != "__call__" or not isinstance(context.module, Unit):
            return method(*args, **kwargs)
        inside = True
        try:
            return nn.remat(lambda module: module(*args, **kwargs))(context.module)
        finally:
            inside = False

    return nn.intercept_methods(intercept)
