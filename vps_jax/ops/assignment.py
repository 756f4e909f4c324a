"""The linear assignment problem, by Jonker and Volgenant's shortest augmenting paths.

On an accelerator each pass of a loop waits for the host. So every row first takes its cheapest
column at once, and only those that clash are solved one by one.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Integer


class _Solution(NamedTuple):
    """Of some rows. No cost is below the sum of its row's and its column's price."""

    columns: Integer[Array, "N"]  # M for a row that has none.
    row_prices: Float[Array, "N"]
    column_prices: Float[Array, "M"]


class _Search(NamedTuple):
    """Dijkstra's, from one row to the nearest free column."""

    distances: Float[Array, "M"]
    via: Integer[Array, "M"]  # The row from which each column is best reached.
    passed: Bool[Array, "M"]
    nearest: Integer[Array, ""]


def _add_row(costs: Float[Array, "N M"], solved: _Solution, waiting: Bool[Array, "N"]) -> _Solution:
    """Gives the first waiting row a column, and moves others aside at the least cost."""
    # Under vmap this runs for problems that are done, too. Their loops must end at once.
    row, active, count = waiting.argmax(), waiting.any(), costs.shape[1]
    reduced = costs - solved.row_prices[:, None] - solved.column_prices

    def pass_column(search: _Search) -> _Search:
        distances, via, passed, nearest = search
        owner = (solved.columns == nearest).argmax()
        passed |= jnp.arange(count) == nearest
        onward = distances[nearest] + reduced[owner]
        shorter = ~passed & (onward < distances)
        distances, via = jnp.where(shorter, onward, distances), jnp.where(shorter, owner, via)
        return _Search(distances, via, passed, jnp.where(passed, jnp.inf, distances).argmin())

    distances, via, passed, end = lax.while_loop(
        lambda search: active & (solved.columns == search.nearest).any(),
        pass_column,
        _Search(reduced[row], jnp.full(count, row), jnp.zeros(count, bool), reduced[row].argmin()),
    )

    def move_row(path: tuple[Array, Array]) -> tuple[Array, Array]:
        columns, column = path
        return columns.at[via[column]].set(column), columns[via[column]]

    columns, _ = lax.while_loop(lambda path: active & (path[1] < count), move_row, (solved[0], end))
    slack = (distances[end] - distances) * passed
    raised = jnp.append(slack, 0)[solved.columns].at[row].set(distances[end])
    return _Solution(columns, solved.row_prices + raised, solved.column_prices - slack)


def cheapest_assignment(
    costs: Float[Array, "N M"], wanted: Bool[Array, "N"]
) -> Integer[Array, "N"]:
    """A column of its own for each `wanted` row, at the least total cost, and M for the others.

    The costs must be finite, and no more rows may be wanted than there are columns.
    """
    count, cheapest = costs.shape[1], costs.argmin(1)
    taken = jnp.tril((cheapest[:, None] == cheapest) & wanted, -1).any(1)
    start = _Solution(jnp.where(wanted & ~taken, cheapest, count), costs.min(1), jnp.zeros(count))

    def waiting(solved: _Solution) -> Array:
        return wanted & (solved.columns == count)

    return lax.while_loop(
        lambda solved: waiting(solved).any(),
        lambda solved: _add_row(costs, solved, waiting(solved)),
        start,
    ).columns
