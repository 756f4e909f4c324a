"""The overlap table behind voting, targets and tracking."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Real


@functools.partial(jax.jit, static_argnames="shape")
def overlap_table(
    rows: Real[Array, "*#P"],
    columns: Real[Array, "*#P"],
    shape: tuple[int, int],
    weights: Real[Array, "*#P"] | None = None,
) -> Real[Array, "rows columns"]:
    """Entry (i, j) counts the pixels, or sums the weights, where `rows` is i and `columns` is j.

    The two maps broadcast against each other.
    """
    pairs = (rows.astype(jnp.int32) * shape[1] + columns.astype(jnp.int32)).ravel()
    amounts = jnp.int32(1) if weights is None else weights.ravel()
    table = jnp.zeros(shape[0] * shape[1], amounts.dtype)
    return table.at[pairs].add(amounts, mode="drop", wrap_negative_indices=False).reshape(shape)


def table_iou(table: Real[Array, "rows columns"]) -> Float[Array, "rows columns"]:
    """The IoU of each pair of slots in an overlap table; 0 for empty ones."""
    union = table.sum(1, keepdims=True) + table.sum(0, keepdims=True) - table
    return table / jnp.maximum(union, 1)
