"""The solver's entry points, and its choice of precision."""

import warnings
from collections.abc import Sequence

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from mercer.dual.descent import Descent
from mercer.dual.one_tile import ONE_TILE, solve_in_one_tile
from mercer.dual.optimality import LEVEL
from mercer.dual.problem import Problem, Settings, Solution
from mercer.kernels.gram import Gram

_PROBES = 32
_DEFAULTS = Settings()


class PrecisionError(ValueError):
    """Float64 cannot resolve the problem."""


def solve(gram: Gram, problem: Problem, settings: Settings = _DEFAULTS) -> Solution:
    """Solve to a KKT violation that, recomputed in float64, is within twice ``settings.tol``."""
    return solve_path(gram, problem, [1.0], settings)[0]


def solve_path(gram: Gram, problem: Problem, scales: Sequence[float], settings: Settings = _DEFAULTS) -> list[Solution]:
    """Solve with the bounds and the start times each of the rising ``scales``, each from the one before."""
    if not np.isfinite(gram.magnitude) and not np.isfinite(gram.row_rounding(problem.rows, np.float64)).all():
        raise PrecisionError("The kernel's values overflow. Scale the data, or lower gamma or the degree.")
    must_scale = problem.start is not None
    start = np.zeros(problem.bound.shape) if problem.start is None else problem.start * scales[0]
    solutions: list[Solution] = []
    if problem.bound.size <= ONE_TILE:
        solutions, start = solve_in_one_tile(gram, problem, start, np.asarray(scales, float), settings)
    descent = None
    for stage in range(len(solutions), len(scales)):
        bound = problem.bound * scales[stage]
        if descent:
            descent.widen(bound, scales[stage] / scales[stage - 1], must_scale)
        else:
            single = problem.bound.size > ONE_TILE and gram.suits_float32
            dtype = np.float32 if single else np.float64
            descent = Descent(gram, problem._replace(bound=bound, start=start), settings, dtype)
        _descend(descent, settings.tol)
        gap, beta = descent.gap, descent.beta.reshape(bound.shape).copy()
        levels = descent.marks[:, LEVEL] - gram.offset * beta.sum()
        cut_short = descent.n_iter == settings.max_iter and gap >= settings.tol
        solutions.append(Solution(beta, levels, gap, descent.n_iter, cut_short))
    return solutions


def _descend(descent: Descent, tol: float) -> None:
    if descent.dtype is np.float32 and not _descend_in_float32(descent, tol):
        descent.restart(np.float64)
    if descent.dtype is np.float64:
        descent.run(tol, noise_share=0.5)
        if descent.noise() > tol:  # earlier moves may have been much larger than the answer
            descent.restart(np.float64)
            descent.run(tol, noise_share=0.5)
        if descent.n_iter != descent.settings.max_iter:
            _check_reached(descent, tol)


def _descend_in_float32(descent: Descent, tol: float) -> bool:
    """Converge on float32 kernel values, recomputing in float64 each residual whose error could matter.

    Return False if float32 proves too coarse.
    """
    exact_at = np.zeros(len(descent.rows))  # the variance when each residual was last exact
    rate = None  # the measured error, as a share of the estimated
    while True:
        descent.run(tol, noise_share=2e-4)
        if descent.n_iter == descent.settings.max_iter:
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
        descent.residual[:, suspects] = descent.target[:, suspects] - descent.fitted(suspects, np.float64)
        exact_at[suspects] = descent.variance


def _measure_error(descent: Descent, clearance: np.ndarray) -> float:
    """A bound on the residuals' error, from exact values at a sample of the rows near the margin."""
    near = np.flatnonzero(clearance < descent.noise())
    probes = np.argsort(descent.rounding[near])[-_PROBES // 2 :]
    probes = near[np.union1d(probes, np.arange(0, len(near), -(-2 * len(near) // _PROBES) or 1))]
    exact = descent.target[0, probes] - descent.fitted(probes, np.float64)
    return 4 * float(np.abs(exact - descent.residual[0, probes]).max(initial=0))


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
