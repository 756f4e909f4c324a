"""The one overlap table, behind voting, targets, tracking and every metric."""

import functools

import jax
import jax.numpy as jnp

from vps_jax.structures import Array


@functools.partial(jax.jit, static_argnames="shape")
def overlap_table(
    rows: Array, columns: Array, shape: tuple[int, int], weights: Array | None = None
) -> Array:
    """Entry (i, j) counts the pixels, or sums the weights, where `rows` is i and `columns` is j.

    The two maps broadcast against each other.
    """
    pairs = (rows.astype(jnp.int32) * shape[1] + columns.astype(jnp.int32)).ravel()
    amounts = jnp.int32(1) if weights is None else weights.ravel()
    table = jnp.zeros(shape[0] * shape[1], amounts.dtype)
    return table.at[pairs].add(amounts, mode="drop", wrap_negative_indices=False).reshape(shape)


def table_iou(table: Array) -> Array:
    """The IoU of each pair of slots in an overlap table; 0 for empty ones."""
    union = table.sum(1, keepdims=True) + table.sum(0, keepdims=True) - table
    return table / jnp.maximum(union, 1)
