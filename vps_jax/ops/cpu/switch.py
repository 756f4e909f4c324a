"""The one switch between an operation's plain form and its form for the CPU."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, cast

import jax
from jax import lax

SCOPE = "tuned_for_cpu"  # Marks these forms in profiles and in lowered programs.


def cpu_form[F: Callable[..., Any]](tuned: Callable[..., Any]) -> Callable[[F], F]:
    """Decorates a plain form, so that programs which are lowered for a CPU run `tuned` instead.

    Both forms take arrays by position, and static options by keyword only. The choice is made at
    lowering, not by the machine that traces, so a CPU can export a program for a TPU.
    """

    def decorate(plain: F) -> F:
        @functools.wraps(plain)
        def switched(*arrays: Any, **options: Any) -> Any:
            return lax.platform_dependent(
                *arrays,
                cpu=jax.named_scope(SCOPE)(functools.partial(tuned, **options)),
                default=functools.partial(plain, **options),
            )

        # Both forms are traced. Under jit, that happens once for each shape and not for each layer.
        parameters = inspect.signature(plain).parameters.values()
        static = [p.name for p in parameters if p.kind is p.KEYWORD_ONLY]
        return cast(F, jax.jit(switched, static_argnames=static))

    return decorate
