"""Machines whose margin is not known beforehand, and may be zero: those of ν-SVC, and the hard margin."""

from typing import Any

import numpy as np

from mercer.dual import PrecisionError, Problem, Settings, Solution
from mercer.dual.descent import LARGEST_SET
from mercer.dual.problem import nearest_start
from mercer.dual.solver import rewritten, warn_unreached
from mercer.svm.machines import Machine, machine_of, solve_costs
from mercer.svm.problems import c_svc
from mercer.svm.spaces import LinearSpace, Space

# Hulls closer than this share of the data's squared size touch, as far as float64 can tell.
_TOUCHING = 1e-12
_THIN_STEPS = 1000  # for each row, within which a usable margin shows itself
_TOO_THIN = "If this kernel leaves a hard margin between the classes, it is too thin for float64. Use a finite C."


class NotSeparableError(ValueError):
    """No hard margin exists, because the two classes' convex hulls meet in feature space.

    Attributes
    ----------
    rows : ndarray
        The training rows that prove it, the weightiest first.
    weights : ndarray
        Positive for the rows of one class and negative for the other's, each summing to 1 in size.
        The two weighted means coincide.
    """

    def __init__(self, rows: np.ndarray, weights: np.ndarray) -> None:
        super().__init__(rows, weights)
        self.rows, self.weights = rows, weights

    def renumber(self, numbers: Any) -> None:
        """The fit was on some rows of larger data, of which the i-th is ``numbers[i]``."""
        if self.rows.max() < len(numbers):  # A pipeline may have added rows, which have no number.
            self.rows = np.asarray(numbers)[self.rows]
        self.args = self.rows, self.weights

    def __str__(self) -> str:
        first, second = (_listed(self.rows[side]) for side in (self.weights > 0, self.weights < 0))
        return (
            f"The classes are not separable with this kernel, so C=inf has no solution: a weighted mean of rows "
            f"{first} of one class coincides with one of rows {second} of the other. Use a finite C."
        )


def _listed(rows: np.ndarray) -> str:
    return str(rows[:8].tolist()) + (f" and {len(rows) - 8} more" if len(rows) > 8 else "")


def _half_margin(solution: Solution) -> float:
    return float(solution.levels[1] - solution.levels[0]) / 2


def _with_central_levels(solution: Solution) -> Solution:
    """Each level within half the gap of its group's limits, so that the two groups together violate by no more."""
    if solution.cut_short:
        return solution
    slack = max(solution.gap, 0) / 2
    top, bottom = solution.limits.T
    return solution._replace(levels=np.minimum(np.maximum(solution.levels, top - slack), bottom + slack))


def _solve_to_margin(space: Space, problem: Problem, settings: Settings, tol: float) -> tuple[Solution, bool, bool]:
    """Solve a ν-SVC problem until the gap is ``tol`` of its margin ρ.

    LIBSVM stops at an absolute gap, which means nothing once ρ is small. Say whether ρ is usable, and whether it is
    zero; it is neither if it is too thin to find.
    """
    assert problem.start is not None
    size = space.magnitude(problem.rows) * np.abs(problem.start).sum() / 2
    touching, settings = _TOUCHING * size, settings._replace(settle=False, relative=np.inf)
    first = 0.01 * size if tol >= 0.1 else min(1.0, 0.01 * size) * max(tol, 1e-6)
    # Far rows can make the margin, and the rounding errors with it, much larger than the usual points suggest.
    goals = sorted({first, 0.01 * size, 1e4 * size, 1e10 * size})
    for goal in goals:
        try:
            solution = _with_central_levels(space.solve(problem, [1.0], settings._replace(tol=goal))[0])
            break
        except PrecisionError:
            if goal == goals[-1]:
                raise
    # With too many rows for the interior-point method, descent could crawl towards a margin of zero for hours.
    patience = 10 * solution.n_iter + _THIN_STEPS * len(problem.rows) if len(problem.rows) > LARGEST_SET else -1
    limit = settings.max_iter if settings.max_iter >= 0 else patience
    while not solution.cut_short:
        margin, gap = _half_margin(solution), solution.gap
        if margin > touching and gap <= 2 * tol * margin:
            return solution, True, False
        # The goal at least halves, and has a floor, so the loop ends.
        goal = min(0.5 * goal, 0.9 * tol * margin if margin > gap else 0.01 * gap)
        if max(margin, gap) <= touching or not goal > 1e-6 * touching:
            break
        left = limit if limit < 0 else max(limit - solution.n_iter, 0)
        try:
            finer = settings._replace(tol=goal, max_iter=left)
            refined = space.solve(problem._replace(start=solution.beta), [1.0], finer)[0]
        except PrecisionError:
            if tol < 1e-3 and gap > 2e-3 * margin:  # what is out of reach may be only the last few digits
                solution = _solve_to_margin(space, problem._replace(start=solution.beta), settings, 1e-3)[0]
            break
        if refined.cut_short and settings.max_iter < 0:
            raise PrecisionError(
                "If this kernel leaves any margin between the classes, it is too thin to find. "
                "Raise nu, or use a finite C."
            )
        solution = _with_central_levels(refined._replace(n_iter=solution.n_iter + refined.n_iter))
    margin, gap = _half_margin(solution), solution.gap
    if solution.cut_short:
        return solution, margin > 0, False
    if usable := margin > touching and gap <= 2e-3 * margin:
        warn_unreached(tol, gap / margin)
    return solution, usable, max(margin, gap) < 100 * touching


def train_nu_svc(space: Space, problem: Problem, settings: Settings, guess: np.ndarray | None = None) -> Machine:
    if guess is not None and guess.any():
        assert problem.start is not None
        problem = problem._replace(
            start=nearest_start(problem, guess * np.abs(problem.start).sum() / np.abs(guess).sum())
        )
    solution, has_margin, _ = _solve_to_margin(space, problem, settings, settings.tol)
    if has_margin:
        unit = _half_margin(solution)
        return machine_of(rewritten(solution, solution.beta / unit, space.offset, unit), True, space.offset)
    # The optimum is w = 0. All that such a machine can say is which class is heavier.
    normal = None if solution.normal is None else 0 * solution.normal
    return Machine(0 * solution.beta, np.sign(problem.bound.sum()), solution.n_iter, solution.cut_short, normal, 0.0)


def train_hard_margin(space: Space, rows: np.ndarray, signs: np.ndarray, settings: Settings) -> Machine:
    """Find the nearest points of the classes' convex hulls: they either coincide, or give the margin."""
    start = np.zeros(len(rows))
    start[[signs.argmax(), signs.argmin()]] = 1, -1
    hulls = Problem(rows, np.zeros(len(rows)), 2 * signs, start, per_sign=True)
    testing = space.standardised(rows) if isinstance(space, LinearSpace) else space
    nearest, apart, touch = _solve_to_margin(testing, hulls, settings._replace(max_iter=-1), tol=0.25)
    if not apart and not touch:
        raise PrecisionError(_TOO_THIN)
    if not apart:
        witness = np.argsort(-np.abs(nearest.beta), kind="stable")[: np.count_nonzero(np.abs(nearest.beta) > 1e-9)]
        raise NotSeparableError(rows[witness], nearest.beta[witness])
    guess = None if testing is not space else nearest.beta / _half_margin(nearest)
    try:
        return solve_costs(space, c_svc(rows, signs, np.full(len(rows), np.inf)), [1.0], settings, guess)[0]
    except PrecisionError as error:
        raise PrecisionError(_TOO_THIN) from error
