import jax
import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from vps_jax.ops.assignment import cheapest_assignment


@pytest.mark.parametrize("shape", [(1, 1), (12, 12), (9, 20)])
def test_a_batch_of_problems_costs_what_scipys_solutions_do(shape):
    rng = np.random.default_rng(0)
    costs = rng.normal(size=(200, *shape)).astype("f4")
    costs[50:100] = costs[50:100].round()  # Many ties.
    costs[100:150] += 5 * rng.normal(size=(50, 1, shape[1]))  # Every row wants the same columns.
    wanted = rng.random((200, shape[0])) < rng.choice([0, 0.5, 1], (200, 1))
    solutions = np.array(jax.jit(jax.vmap(cheapest_assignment))(costs, wanted))
    for problem, rows, columns in zip(costs, wanted, solutions):
        assert (columns[~rows] == shape[1]).all()
        assert len(set(columns[rows])) == rows.sum()
        best = problem[rows][linear_sum_assignment(problem[rows])].sum()
        assert problem[rows, columns[rows]].sum() == pytest.approx(best, abs=1e-3)
