"""The heaviest one-to-one matching in a sparse table of weights.

SciPy's solvers would take longer to import than a benchmark takes to score.
"""

import collections
import heapq

import numpy as np
from jaxtyping import Bool, Integer, Real


def heaviest_matching(
    rows: Integer[np.ndarray, "N"],
    columns: Integer[np.ndarray, "N"],
    weights: Real[np.ndarray, "N"],
) -> Bool[np.ndarray, "N"]:
    """Which of these distinct cells to take, at most one in each row and column.

    Weights are positive. Rows and columns count from 0.
    """
    # A cell that outweighs both of the cells it could displace is in every best matching.
    taken = weights > _heaviest_rival(rows, weights) + _heaviest_rival(columns, weights)
    settled = np.bincount(rows, taken)[rows] + np.bincount(columns, taken)[columns]
    contested = np.flatnonzero(settled == 0)
    cells = list(zip(rows[contested].tolist(), columns[contested].tolist()))
    column_of = _solve(cells, weights[contested].tolist())
    taken[contested] = [column_of[row] == column for row, column in cells]
    return taken


def _heaviest_rival(
    groups: Integer[np.ndarray, "N"], weights: Real[np.ndarray, "N"]
) -> Real[np.ndarray, "N"]:
    """For each entry, the largest weight among the others of its group, or 0."""
    best, second = np.zeros((2, groups.max(initial=0) + 1), weights.dtype)
    np.maximum.at(best, groups, weights)
    leads = weights == best[groups]
    leads &= np.bincount(groups, leads)[groups] == 1
    np.maximum.at(second, groups[~leads], weights[~leads])
    return np.where(leads, second[groups], best[groups])


def _solve(cells: list[tuple[int, int]], weights: list[float]) -> dict[int, int]:
    """Each row's column, by shortest augmenting paths. A search stays in its connected part."""
    options: dict[int, dict[int, float]] = {}
    for (row, column), weight in zip(cells, weights):
        options.setdefault(row, {~row: 0})[column] = weight  # Column ~row stands for no match.
    price: dict[int, float] = collections.defaultdict(float)
    column_of: dict[int, int] = {}
    row_of: dict[int, int] = {}
    for start in options:
        reached: dict[int, tuple[float, int]] = {}  # A column's distance, and the row before it.
        queue: list[tuple[float, bool, int, int]] = []
        row, offset = start, 0.0
        while True:
            for column, weight in options[row].items():
                if column not in reached:  # At equal distance a free column ends the search.
                    entry = offset + price[column] - weight, column in row_of, column, row
                    heapq.heappush(queue, entry)
            while queue[0][2] in reached:
                heapq.heappop(queue)
            distance, held, column, row = heapq.heappop(queue)
            reached[column] = distance, row
            if not held:
                break
            row = row_of[column]
            offset = distance - price[column] + options[row][column]
        for passed, (its_distance, _) in reached.items():
            price[passed] += distance - its_distance
        while True:
            row = row_of[column] = reached[column][1]
            column_of[row], column = column, column_of.get(row, column)
            if row == start:
                break
    return column_of
