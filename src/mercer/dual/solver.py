"""The solver's entry points, and its choice of precision."""

import math
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from mercer.dual.descent import Descent
from mercer.dual.merging import Merger
from mercer.dual.one_tile import ONE_TILE, Attempt, accept, attempt_tiles
from mercer.dual.optimality import BETA, LEVEL
from mercer.dual.problem import Problem, Settings, Solution
from mercer.dual.tile import LEVELS, STEPS
from mercer.kernels.gram import Gram
from mercer.threads import parallel_map

_PROBES, _RECHECKS = 16, 6
_DEFAULTS = Settings()


class PrecisionError(ValueError):
    """Float64 cannot resolve the problem."""


def solve(gram: Gram, problem: Problem, settings: Settings = _DEFAULTS) -> Solution:
    """Solve to a KKT violation that, recomputed in float64, is within twice ``settings.tol``."""
    return solve_path(gram, problem, [1.0], settings)[0]


def solve_path(gram: Gram, problem: Problem, scales: Sequence[float], settings: Settings = _DEFAULTS) -> list[Solution]:
    """Solve with the bounds and the start times each of the rising ``scales``, each from the one before."""
    _check_finite(gram, problem)
    stages = np.asarray(scales, float)
    if problem.bound.size <= ONE_TILE or gram.twins is None:
        return _solve_distinct(gram, problem, stages, settings)
    merger = Merger(problem, gram.twins)
    solutions = _solve_distinct(gram, merger.merged, stages, settings)
    return [one._replace(beta=merger.spread(one.beta, scale)) for one, scale in zip(solutions, stages, strict=True)]


def _solve_distinct(gram: Gram, problem: Problem, stages: np.ndarray, settings: Settings) -> list[Solution]:
    if problem.bound.size > ONE_TILE:
        start = None if problem.start is None else problem.start * stages[0]
        return _descend_path(gram, problem, start, stages, settings)
    attempt = attempt_tiles(gram, problem, np.array((0, problem.bound.size)), [0, 1], stages, settings)
    return _finish_path(gram, problem, stages, settings, attempt)


class Paths(NamedTuple):
    """The solutions of problems laid end to end. Each array has a line for each scale."""

    beta: np.ndarray
    level: np.ndarray
    n_iter: np.ndarray
    cut_short: bool


def solve_many(
    gram: Gram, problem: Problem, edges: np.ndarray, blocks: list[int], scales: Sequence[float], settings: Settings
) -> Paths:
    """``solve_path`` for many problems that start from zero and fit a tile each, at little cost for each.

    They lie end to end in ``problem``, between the ``edges``. Those between two of the ``blocks`` have
    few rows in all, whose kernel values they share.
    """
    _check_finite(gram, problem)
    stages = np.asarray(scales, float)
    attempt = attempt_tiles(gram, problem, edges, blocks, stages, settings)
    betas, levels, steps = attempt.results[BETA], attempt.reports[..., LEVELS].T, attempt.reports[..., STEPS].T

    def finish(number: int) -> bool:
        own = slice(edges[number], edges[number + 1])
        one = Problem(problem.rows[own], problem.target[own], problem.bound[own])
        solutions = _finish_path(gram, one, stages, settings, attempt.only(number, own))
        for stage, solution in enumerate(solutions):
            betas[stage, own] = solution.beta
            levels[stage, number], steps[stage, number] = solution.levels[0], solution.n_iter
        return any(solution.cut_short for solution in solutions)

    unsettled = np.flatnonzero(~attempt.trusted(settings.tol).all(axis=1)).tolist()
    return Paths(betas, levels, steps, bool(unsettled) and any(parallel_map(finish, unsettled)))


def _check_finite(gram: Gram, problem: Problem) -> None:
    if not math.isfinite(gram.magnitude) and not np.isfinite(gram.row_rounding(problem.rows, np.float64)).all():
        raise PrecisionError("The kernel's values overflow. Scale the data, or lower gamma or the degree.")


def _finish_path(
    gram: Gram, problem: Problem, scales: np.ndarray, settings: Settings, attempt: Attempt
) -> list[Solution]:
    """Keep what is sound of an attempt in one tile, and solve the other stages by descent."""
    solutions, start = accept(gram, problem, scales, settings, attempt)
    if len(solutions) < len(scales):
        solutions += _descend_path(gram, problem, start, scales[len(solutions) :], settings)
    return solutions


@np.errstate(over="ignore", invalid="ignore")  # an unbounded problem overflows, and is then refused
def _descend_path(
    gram: Gram, problem: Problem, start: np.ndarray | None, scales: np.ndarray, settings: Settings
) -> list[Solution]:
    dtype = np.float32 if problem.bound.size > ONE_TILE and gram.suits_float32 else np.float64
    descent = Descent(gram, problem._replace(bound=problem.bound * scales[0], start=start), settings, dtype)
    solutions = []
    for stage, scale in enumerate(scales):
        if stage:
            descent.widen(problem.bound * scale, scale / scales[stage - 1], must_scale=problem.start is not None)
        _descend(descent, settings.tol)
        beta = descent.beta.reshape(problem.bound.shape).copy()
        levels = descent.marks[:, LEVEL] - gram.offset * beta.sum()
        cut_short = descent.n_iter == settings.max_iter and descent.gap >= settings.tol
        solutions.append(Solution(beta, levels, descent.gap, descent.n_iter, cut_short))
    return solutions


def _descend(descent: Descent, tol: float) -> None:
    if descent.dtype is np.float32 and not _descend_in_float32(descent, tol):
        descent.restart(np.float64)
    if descent.dtype is np.float64:
        descent.run(tol, noise_share=0.5)
        if descent.noise() > tol:  # earlier moves may have been much larger than the answer
            descent.restart(np.float64)
            descent.run(tol, noise_share=0.5)
        if descent.n_iter != descent.settings.max_iter or descent.gap == np.inf:
            _check_reached(descent, tol)


def _descend_in_float32(descent: Descent, tol: float) -> bool:
    """Converge on float32 kernel values, recomputing in float64 each residual whose error could matter.

    Return False if float32 proves too coarse.
    """
    exact_at = np.zeros(len(descent.rows))  # the variance when each residual was last exact
    rate = None  # the measured error, as a share of the estimated
    # Along flat directions, mending the errors can take moves so long that they bring as many new ones.
    for _ in range(_RECHECKS):
        descent.run(tol, noise_share=2e-4)
        if descent.n_iter == descent.settings.max_iter and descent.gap < np.inf:
            return True
        if not descent.gap < tol:
            return False
        if descent.noise() < tol / 2:
            return True
        clearance = descent.clearance()
        if rate is None:
            rate = _measure_error(descent, clearance) / descent.variance**0.5
        doubt = rate * np.sqrt(descent.variance - exact_at)
        if not np.any((doubt > tol / 2) & (clearance < doubt)):
            return True
        if doubt.max() > 0.2 * np.abs(descent.target).max():
            return False
        suspects = np.flatnonzero((doubt > tol / 4) & (clearance < 2 * doubt))
        exact = descent.target[:, suspects] - descent.fitted(suspects, np.float64)
        # The sample may have missed the worst, which these then show.
        rate *= max(1.0, 2 * float((np.abs(exact[0] - descent.residual[0, suspects]) / doubt[suspects]).max()))
        descent.residual[:, suspects], exact_at[suspects] = exact, descent.variance
    return False


def _measure_error(descent: Descent, clearance: np.ndarray) -> float:
    """A bound on the residuals' error, from exact values at a sample of the rows near the margin."""
    near = np.flatnonzero(clearance < descent.noise())
    # Errors are largest at rows far from the origin and, under a narrow kernel, at the weightiest ones.
    rounding, weights = descent.rounding[near], np.abs(descent.beta[:, near]).sum(axis=0)
    likely = [np.argsort(size)[-_PROBES:] for size in (rounding, rounding * weights)]
    probes = near[np.unique(np.concatenate([*likely, np.arange(0, len(near), -(-len(near) // _PROBES) or 1)]))]
    exact = descent.target[0, probes] - descent.fitted(probes, np.float64)
    # No sample is sure to hold the close neighbour of one weighty row.
    weightiest = float(np.abs(descent.beta.sum(axis=0) * descent.rounding).max())
    return max(4 * float(np.abs(exact - descent.residual[0, probes]).max(initial=0)), weightiest / 4)


def _check_reached(descent: Descent, tol: float) -> None:
    reached = max(descent.gap, descent.noise() / 4)
    if reached < tol:
        return
    if not descent.settings.settle or not reached < 1e-3 * (
        np.abs(descent.target).max() or descent.gram.magnitude * np.abs(descent.beta).max()
    ):
        raise PrecisionError(
            f"Float64 cannot resolve this problem: with kernel values up to {descent.gram.magnitude:.1e} and dual "
            f"coefficients up to {np.abs(descent.beta).max():.1e}, rounding errors reach {reached:.1e}. "
            "Standardise the columns, use a milder kernel, or lower C if there is one."
        )
    warn_unreached(tol, reached)


def warn_unreached(tol: float, reached: float) -> None:
    message = f"tol={tol:.1e} is finer than float64 can resolve here. The KKT violation is about {reached:.1e}."
    warnings.warn(message, ConvergenceWarning, stacklevel=2)
