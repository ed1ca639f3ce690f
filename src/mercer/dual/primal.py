"""The linear kernel, solved through w so that the columns' scales do not matter.

Each outer step adds ‖β − centre‖² / 2σ to the dual. Its primal is then smooth and piecewise quadratic in
θ = (w, levels), with β = clip(centre + σ (target − Aθ)), so Newton's method solves it exactly. The clip puts
every settled variable exactly on its bound, and |β − centre| / σ is the KKT violation that is left.
"""

from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from mercer._machine.jit import jit
from mercer.dual.design import Design
from mercer.dual.effort import REMEDY, Effort, PrecisionError
from mercer.dual.optimality import BOTTOM, TOP, drop_crumbs, survey
from mercer.dual.problem import Problem, Settings, Solution
from mercer.dual.solver import proved_by_normal

_STIFFENING = 4.0
_MAX_OUTER, _MAX_NEWTON = 60, 100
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
def _clipped_sums(pull: np.ndarray, slope: np.ndarray, low: np.ndarray, high: np.ndarray, shift: float) -> tuple:
    first = second = 0.0
    for k in range(len(pull)):
        moved = pull[k] - shift * slope[k]
        first += slope[k] * min(max(moved, low[k]), high[k])
        second += slope[k] * slope[k] if (moved > low[k]) & (moved < high[k]) else 0.0
    return first, second


class _Subproblem:
    """Some of the variables, with the others frozen into a constant force on θ."""

    def __init__(self, A: Design, low: np.ndarray, high: np.ndarray, force: np.ndarray, ridge: np.ndarray) -> None:
        self.A, self.low, self.high, self.force, self.ridge = A, low, high, force, ridge

    def minimise(
        self, theta: np.ndarray, pull: np.ndarray, sigma: float, floor: np.ndarray, slack: float, effort: Effort
    ) -> int:
        """Newton's method, in place on θ and on pull = centre + σ·residual, until no step moves a residual
        by ``slack``. Return the number of steps."""
        newton = self.A.newton_solver(self.ridge + sigma * floor, sigma, effort)
        for steps in range(1, _MAX_NEWTON + 1):  # noqa: B007
            beta = np.minimum(np.maximum(pull, self.low), self.high)
            own = self.ridge * theta - self.force
            direction = newton((pull > self.low) & (pull < self.high), self.A.transposed(beta) - own)
            slope = self.A @ direction
            rate = direction @ (self.ridge * direction)
            length = _line_search(pull, slope, self.low, self.high, sigma, own @ direction, rate)
            theta += length * direction
            pull -= sigma * length * slope
            if max(length, 1) * max(slope.max(), -slope.min()) < slack:
                break
        return steps


def solve_primal(X: Any, problem: Problem, settings: Settings, aim: float = np.inf) -> Solution:
    """Solve a problem on K = XXᵀ. ``X`` has one row for each of the problem's rows, and is best centred."""
    points, axes = _in_their_span(X)
    second = problem.bound.ravel() < 0 if problem.per_sign else None
    descent = _Proximal(Design(points, second, problem.bound.ndim), problem)
    gap = descent.run(min(aim, settings.tol), settings.max_iter)
    cut_short = 0 <= settings.max_iter <= descent.n_iter and gap >= settings.tol
    if gap == np.inf and not cut_short:
        raise PrecisionError(
            f"Float64 cannot resolve this problem: the KKT violation stays at {descent.violation:.1e}. {REMEDY}"
        )
    tidied = descent.beta.copy()
    if drop_crumbs(tidied, descent.bound, problem.per_sign, 0.0):
        crumbs = (descent.beta - tidied).reshape(-1, X.shape[0]).sum(axis=0)
        descent.beta = tidied if np.ptp(X @ (crumbs @ X)) < settings.tol / 100 else descent.beta
    normal = descent.theta[: points.shape[1]]
    beta, normal = descent.beta.reshape(problem.bound.shape), normal if axes is None else axes @ normal
    return proved_by_normal(X, problem, beta, normal, descent.n_iter, cut_short, settings)


def _in_their_span(X: Any) -> tuple[Any, np.ndarray | None]:
    """Fewer rows than columns, in orthonormal axes of their own. Sorting and pivoting keep small columns' digits."""
    if sp.issparse(X) or X.shape[1] <= X.shape[0]:
        return X, None
    order = np.argsort(-np.abs(X).max(axis=0), kind="stable")
    axes, triangle, pivots = scipy.linalg.qr(X.T[order], overwrite_a=True, mode="economic", pivoting=True)
    return triangle.T[np.argsort(pivots)], axes[np.argsort(order)]


class _Proximal:
    """The outer steps, each stiffer than the last and on fewer variables."""

    def __init__(self, A: Design, problem: Problem) -> None:
        n_features = A.X.shape[1]
        self.A, self.per_sign = A, problem.per_sign
        self.target, self.bound = problem.target.ravel(), problem.bound.ravel()
        self.low, self.high = np.minimum(self.bound, 0), np.maximum(self.bound, 0)
        self.ridge = (np.arange(A.width) < n_features).astype(float)
        self.beta = np.zeros(len(self.bound)) if problem.start is None else problem.start.ravel().copy()
        self.sums = self._group_sums(self.beta)
        self.force = np.concatenate([np.zeros(n_features), -self.sums])  # what holds the sums where they start
        self.theta, self.residual = np.zeros(A.width), self.target.copy()
        self.thresholds, self.n_iter, self.effort = np.zeros((2, 3)), 0, Effort(A.X.shape[0], A.X.size)
        squares = A.column_squares()
        self.floor = 1e-13 * squares
        self.spread = self.violation = np.ptp(self.target) or np.ptp(A @ (self.ridge * A.transposed(self.beta))) or 1.0
        # At first the band of free variables spans the residuals, or for a very large C the data's own scale.
        natural = 1e3 * self.spread * len(self.bound) / max(squares[:n_features].mean(), 1e-300)
        self.sigma = min(np.abs(self.bound).mean(), natural) / self.spread

    def _group_sums(self, values: np.ndarray) -> np.ndarray:
        negative = values[self.bound < 0].sum() if self.per_sign else 0.0
        return np.array([values.sum() - negative, negative][: 1 + self.per_sign])

    def _subproblem(self, cutoff: float) -> tuple[_Subproblem, np.ndarray | slice]:
        """A variable that its residual presses on a bound by more than ``cutoff`` sits the step out."""
        beta = self.beta
        near = ((beta < self.high) & (self.residual > -cutoff)) | ((beta > self.low) & (self.residual < cutoff))
        if len(beta) > _SMALLEST_SUBSET and np.count_nonzero(near) < 0.5 * len(beta):
            least, most = (self._group_sums(np.where(near, limit, beta)) for limit in (self.low, self.high))
            if np.all((least < self.sums) & (self.sums < most)):
                active, force = np.flatnonzero(near), self.force + self.A.transposed(np.where(near, 0, beta))
                return _Subproblem(self.A.take(active), self.low[active], self.high[active], force, self.ridge), active
        return _Subproblem(self.A, self.low, self.high, self.force, self.ridge), slice(None)

    def _step(self, slack: float) -> None:
        cutoff = 2 * self.violation
        while True:
            part, active = self._subproblem(cutoff)
            theta, pull = self.theta.copy(), self.beta[active] + self.sigma * self.residual[active]
            self.n_iter += part.minimise(theta, pull, self.sigma, self.floor, slack, self.effort)
            residual = self.target - self.A @ theta
            # Without the others' pull θ can run away. Then more of them must take part.
            if part.A is self.A or np.abs(residual - self.residual).max() < 10 * max(cutoff, 0.1 * self.spread):
                break
            cutoff = 4 * max(cutoff, 0.01 * self.spread)
        self.theta, self.residual, self.beta[active] = theta, residual, np.clip(pull, part.low, part.high)

    def run(self, tol: float, max_iter: int) -> float:
        """Return the KKT gap, or infinity if the point reached is not feasible."""
        for _ in range(_MAX_OUTER):
            # Only the last steps need be exact, and those in β as well as in the residuals.
            final = self.violation < 4 * tol
            slack = min(1e-3 * tol, 1e-7 * np.abs(self.beta).max() / self.sigma) if final else 0.1 * self.violation
            self._step(max(slack, 1e-14 * self.spread))
            gap = survey(self.residual, self.beta, self.bound, self.per_sign, self.thresholds)[0]
            self.violation = max(self.thresholds[:, TOP].max(), -self.thresholds[:, BOTTOM].min(), 0)
            size = np.abs(self.beta).max()
            # Without targets the residuals set the scale, and it falls as w sheds its large columns.
            self.spread = np.ptp(self.target) or max(np.ptp(self.residual), tol)
            feasible = final and np.abs(self._group_sums(self.beta) - self.sums).max() <= 1e-6 * size
            if 0 <= max_iter <= self.n_iter or (gap < tol and feasible):
                return gap if feasible else np.inf
            if gap >= tol and self.sigma * self.spread < 1e8 * size:
                self.sigma *= _STIFFENING
        return gap if feasible else np.inf
