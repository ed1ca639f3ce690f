"""The linear kernel on few columns, solved through w so that the columns' scales do not matter.

Each outer step adds ‖β − centre‖² / 2σ to the dual. Its primal is then smooth and piecewise quadratic in
θ = (w, levels), with β = clip(centre + σ (target − Aθ)), so Newton's method solves it exactly. The clip puts
every settled variable exactly on its bound, and |β − centre| / σ is the KKT violation that is left.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.linalg.lapack import dposv

from mercer.dual.optimality import LEVEL, survey
from mercer.dual.problem import Problem, Settings, Solution
from mercer.dual.solver import PrecisionError
from mercer.jit import jit
from mercer.threads import check_cancelled

_STIFFENING = 4.0
_MAX_OUTER, _MAX_NEWTON = 80, 200
_SMALLEST_SUBSET = 1000  # variables


@jit
def _line_search(
    pull: np.ndarray,
    slope: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    sigma: float,
    value: float,
    rate: float,
) -> float:
    """The root of the rising function value + rate·t − Σ slope·clip(pull − σ·t·slope)."""
    below, above, length = 0.0, np.inf, 1.0
    for _ in range(100):
        derivative, curvature = _clipped_sums(pull, slope, low, high, sigma * length)
        derivative, curvature = value + rate * length - derivative, rate + sigma * curvature
        if derivative < 0:
            below = length
        else:
            above = length
        guess = length - derivative / curvature
        if derivative == 0 or abs(guess - length) < 1e-2 * length or above - below < 1e-3 * below:
            return guess if below <= guess <= above else length
        length = guess if below < guess < above else (below + above) / 2 if above < np.inf else 4 * length
    return below


@jit(fastmath={"reassoc", "nnan", "nsz"})
def _clipped_sums(
    pull: np.ndarray, slope: np.ndarray, low: np.ndarray, high: np.ndarray, shift: float
) -> tuple:
    first = second = 0.0
    for k in range(len(pull)):
        moved = pull[k] - shift * slope[k]
        first += slope[k] * min(max(moved, low[k]), high[k])
        second += slope[k] * slope[k] if (moved > low[k]) & (moved < high[k]) else 0.0
    return first, second


class _Subproblem:
    """Some of the variables, with the others frozen into a constant force on θ."""

    def __init__(
        self, A: Any, low: np.ndarray, high: np.ndarray, force: np.ndarray, ridge: np.ndarray
    ) -> None:
        self.A, self.low, self.high, self.force, self.ridge = A, low, high, force, ridge

    def _gram(self, rows: np.ndarray) -> np.ndarray:
        part = self.A[rows]
        return (part.T @ part).toarray() if sp.issparse(part) else part.T @ part

    def minimise(
        self, theta: np.ndarray, pull: np.ndarray, sigma: float, floor: np.ndarray, slack: float
    ) -> int:
        """Newton's method, in place on θ and on pull = centre + σ·residual, until no step moves a residual
        by ``slack``. Return the number of steps."""
        was_free = np.zeros(len(pull), bool)
        curvature = np.zeros((len(theta), len(theta)))
        for steps in range(1, _MAX_NEWTON + 1):  # noqa: B007
            check_cancelled()
            beta = np.minimum(np.maximum(pull, self.low), self.high)
            free = (pull > self.low) & (pull < self.high)
            changed = np.flatnonzero(free != was_free)
            if 2 * len(changed) < np.count_nonzero(free):
                curvature += self._gram(changed[free[changed]]) - self._gram(changed[~free[changed]])
            else:
                curvature = self._gram(np.flatnonzero(free))
            was_free = free
            own = self.ridge * theta - self.force
            hessian = sigma * curvature
            hessian.flat[:: len(theta) + 1] += self.ridge + sigma * floor
            _, direction, failed = dposv(hessian, beta @ self.A - own)
            if failed:
                raise PrecisionError(
                    "The columns are too large or too nearly equal for float64. Standardise them."
                )
            slope = self.A @ direction
            rate = direction @ (self.ridge * direction)
            length = _line_search(pull, slope, self.low, self.high, sigma, own @ direction, rate)
            theta += length * direction
            pull -= sigma * length * slope
            if max(length, 1) * max(slope.max(), -slope.min()) < slack:
                break
        return steps


def _design(X: Any, problem: Problem) -> Any:
    """A row for each variable: its point, then a one in the column of its level."""
    negative = problem.bound.ravel() < 0
    ones = np.column_stack([~negative, negative]) if problem.per_sign else np.ones((len(negative), 1))
    if sp.issparse(X):
        return sp.hstack([sp.vstack([X] * problem.bound.ndim), sp.csr_array(ones, dtype=float)], format="csr")
    A = np.empty((len(ones), X.shape[1] + ones.shape[1]))
    A.reshape(problem.bound.ndim, -1, A.shape[1])[:, :, : X.shape[1]] = X
    A[:, X.shape[1] :] = ones
    return A


def solve_narrow(X: Any, problem: Problem, settings: Settings) -> Solution:
    """Solve a problem on K = XXᵀ. ``X`` has one row for each of the problem's rows, and is best centred."""
    A, target, bound = _design(X, problem), problem.target.ravel(), problem.bound.ravel()
    low, high = np.minimum(bound, 0), np.maximum(bound, 0)
    beta = np.zeros(len(bound)) if problem.start is None else problem.start.ravel().copy()
    ridge = (np.arange(A.shape[1]) < X.shape[1]).astype(float)
    moment = beta @ A
    force = (ridge - 1) * moment  # what holds each group's sum at its starting value
    squares = (A * A).sum(axis=0) if sp.issparse(A) else np.einsum("ij,ij->j", A, A)
    floor = 1e-13 * squares
    theta, residual = np.zeros(A.shape[1]), target.copy()
    spread = np.ptp(target) or np.ptp(A @ (ridge * moment)) or 1.0
    # At first the band of free variables spans the residuals, or for a very large C the data's own scale.
    sigma = min(np.abs(bound).mean(), 1e3 * spread / max(squares[:-1].mean() / len(bound), 1e-300)) / spread
    active, marks, n_iter, violation = np.arange(len(bound)), np.zeros((2, 3)), 0, spread
    whole = part = _Subproblem(A, low, high, force, ridge)
    for _ in range(_MAX_OUTER):
        centre = beta[active]
        pull = centre + sigma * residual[active]
        final = violation < 2 * settings.tol
        n_iter += part.minimise(theta, pull, sigma, floor, 1e-3 * settings.tol if final else 0.05 * violation)
        beta[active] = np.clip(pull, part.low, part.high)
        residual = target - A @ theta
        gap = survey(residual, beta, bound, problem.per_sign, marks)[0]
        violation = max(marks[:, 0].max(), -marks[:, 1].min(), 0)
        cut_short = 0 <= settings.max_iter <= n_iter
        if (final and gap < settings.tol and _balanced(beta, A, force, ridge)) or cut_short:
            levels = marks[:, LEVEL]
            levels[: 1 + problem.per_sign] += theta[X.shape[1] :]
            return Solution(
                beta.reshape(problem.bound.shape), levels, gap, n_iter, cut_short, theta[: X.shape[1]]
            )
        if sigma * spread < 1e8 * np.abs(beta).max():
            sigma *= _STIFFENING
        # A variable that its residual presses firmly on a bound sits the next step out.
        reach = 2 * violation
        near = ((beta < high) & (residual > -reach)) | ((beta > low) & (residual < reach))
        active, part = np.arange(len(bound)), whole
        if (
            len(bound) > _SMALLEST_SUBSET
            and 0 < near.mean() < 0.5
            and _can_balance(beta, near, bound, problem)
        ):
            active = np.flatnonzero(near)
            part = _Subproblem(
                A[active], low[active], high[active], force + np.where(near, 0, beta) @ A, ridge
            )
    raise PrecisionError(
        f"Float64 cannot resolve this problem: the KKT violation stays at {gap:.1e}. Lower C, or raise tol."
    )


def _balanced(beta: np.ndarray, A: Any, force: np.ndarray, ridge: np.ndarray) -> bool:
    levels = ridge == 0
    return bool(np.all(np.abs(beta @ A[:, levels] + force[levels]) <= 1e-6 * np.abs(beta).max()))


def _can_balance(beta: np.ndarray, near: np.ndarray, bound: np.ndarray, problem: Problem) -> bool:
    """Whether each level still has a free variable to hold it."""
    free = near & (beta != 0) & (beta != bound)
    return bool(free[bound > 0].any() and free[bound < 0].any()) if problem.per_sign else bool(free.any())
