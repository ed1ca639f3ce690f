"""From a dual problem to the machine that its solution gives."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mercer.dual import Problem, Settings, Solution
from mercer.dual.problem import nearest_start
from mercer.dual.solver import rewritten
from mercer.svm.spaces import Space


class Machine(NamedTuple):
    """The decision function Σ coef[i] k(xᵢ, x) + intercept, over the rows that it was trained on."""

    coef: np.ndarray
    intercept: float
    n_iter: int
    cut_short: bool
    normal: Any  # w, for the linear kernel
    headroom: float  # the most by which a variable that can rise has its residual above the intercept


def machine_of(solution: Solution, per_sign: bool, offset: float) -> Machine:
    if solution.beta.ndim == 2:
        solution = rewritten(solution, solution.beta[0] + solution.beta[1], offset)
    level = solution.levels.mean() if per_sign else solution.levels[0]
    headroom = max(solution.limits[0, 0] - level, 0.0)
    return Machine(solution.beta, level, solution.n_iter, solution.cut_short, solution.normal, headroom)


def solve_costs(
    space: Space,
    problem: Problem,
    costs: Sequence[float],
    settings: Settings,
    guess: np.ndarray | None = None,
) -> list[Machine]:
    """A machine for each of the rising ``costs``. ``guess`` holds coefficients to start the first from."""
    if len(costs) > 1 and costs[-1] == np.inf:  # no finite solution scales to it
        return solve_costs(space, problem, costs[:-1], settings) + solve_costs(space, problem, costs[-1:], settings)
    if guess is not None and costs[0] < np.inf:
        if problem.bound.ndim == 2:
            guess = np.array([guess, guess])
        start = nearest_start(problem.scaled(costs[0]), guess)
        problem, costs = problem.scaled(costs[0])._replace(start=start), [cost / costs[0] for cost in costs]
    return [machine_of(solution, problem.per_sign, space.offset) for solution in space.solve(problem, costs, settings)]
