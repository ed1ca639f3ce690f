"""The last resort: Mehrotra's interior-point method, on rows whose kernel values are all in memory.

It is slower than descent on most problems, but needs a few dozen factorisations whatever the conditioning. Each
variable is held as its distances ``ends`` from zero and from its bound, with a multiplier in ``prices`` for each.
Newton's method drives the products of the two towards zero, all at one pace.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg.lapack import dgesv, dpotrf, dpotrs

from mercer.dual.effort import Effort, factor_nanoseconds
from mercer.dual.problem import Problem, nearest_start

USUAL_ITERATIONS, _MOST_ITERATIONS = 40, 90
_LARGEST = 1e14  # that a variable adds to a residual, in units of the target: far past what float64 resolves
_SIDES = np.array([1.0, -1.0])[:, None, None]  # how the two distances grow with |β|


def _make_definite(K: np.ndarray) -> np.ndarray:
    """Move the origin to a central point, in place, which changes nothing while Σβ is fixed. Return each row's size."""
    diagonal, some = K.diagonal().copy(), slice(None, None, -(-len(K) // 16))
    distances = np.median(np.abs(diagonal[:, None] + diagonal[some] - 2 * K[:, some]), axis=1)
    centre = distances.argmin()
    shift = K[centre] - (diagonal[centre] + (distances[centre] or distances.max() or 1.0)) / 2
    K -= shift
    K -= shift[:, None]
    return np.abs(K.diagonal()) + np.abs(diagonal)


class _Newton:
    """Solves (K + D) x = b, where rows of K may serve twice and D is diagonal."""

    def __init__(self, K: np.ndarray, sizes: np.ndarray, effort: Effort) -> None:
        self.K, self.sizes, self.effort = K, sizes, effort
        self.ridge, self.factor = 1e-15, np.empty(K.shape, order="F")

    def solver(self, D: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        # Two variables of a row are springs in series.
        shares = D[::-1] / D.sum(axis=0) if len(D) == 2 else np.ones(D.shape)
        failed = True
        while failed:  # the ridge covers K's own rounding, and an indefinite kernel
            self.effort.spend(factor_nanoseconds(len(self.K)))
            np.copyto(self.factor, self.K.T)
            self.factor[np.diag_indices(len(self.K))] += shares[0] * D[0] + self.ridge * self.sizes
            failed = dpotrf(self.factor, lower=True, clean=False, overwrite_a=True)[1]
            self.ridge *= 8 if failed else 1

        def solve(right: np.ndarray) -> np.ndarray:
            merged = dpotrs(self.factor, (shares * right).sum(axis=0), lower=True)[0]
            return shares * merged + (right - right[::-1]) / D.sum(axis=0)

        return solve


@np.errstate(all="ignore")  # a step that is not finite ends the method, and the caller judges what it gives
def interior_point(K: np.ndarray, problem: Problem, tol: float, unit: float, effort: Effort) -> np.ndarray:
    """A feasible β near the minimum, or ``problem.start`` if that is no worse. ``K`` is overwritten.

    ``problem.target`` is the residual at the start, and ``unit`` the size of the true targets, if there are any.
    """
    start, signs = np.asarray(problem.start), np.sign(problem.bound)
    # The sums that are held: of all variables, and of their sizes. Those of each sign apart can be all but parallel.
    groups = np.array([signs * signs, signs] if problem.per_sign and np.ptp(signs) else [signs * signs])
    sizes = _make_definite(K)
    width = np.minimum(np.abs(problem.bound), np.maximum(_LARGEST * (unit or np.inf) / sizes, 2 * np.abs(start)))
    ends, newton = np.array([width, width]) / 2, _Newton(K, sizes, effort)
    levels, prices, refreshed_at = np.zeros(len(groups)), None, np.inf
    for _ in range(_MOST_ITERATIONS):
        change = signs * ends[0] - start
        if prices is None or ends[0].sum() < refreshed_at / 10:  # else it is updated, so that its errors hold still
            residual = problem.target - K @ change.sum(axis=0) - np.tensordot(levels, groups, 1)
            refreshed_at = ends[0].sum()
        if prices is None:
            prices = np.mean(ends[0] * (np.abs(residual) + ends[0] * sizes)) / ends
        elif np.minimum(ends * sizes, prices).max() < 1e-3 * tol:
            break
        solve = newton.solver((prices / ends).sum(axis=0))
        pulls, wanted = np.array([solve(group) for group in groups]), np.zeros(ends.shape)
        coupling = np.tensordot(groups, pulls, ((1, 2), (1, 2)))
        for _ in ("predict", "correct"):
            move = solve(residual + signs * (_SIDES * wanted / ends).sum(axis=0))
            shift = dgesv(coupling, np.tensordot(groups, move + change))[2]
            move -= np.tensordot(shift, pulls, 1)
            to_ends = _SIDES * signs * move
            to_prices = (wanted - prices * to_ends) / ends - prices
            step = 0.995 / max(0.995, (-to_ends / ends).max(), (-to_prices / prices).max())
            now, after = np.mean(ends * prices), np.mean((ends + step * to_ends) * (prices + step * to_prices))
            wanted = (after / now) ** 3 * now - to_ends * to_prices
        if not (step > 1e-8 and np.isfinite(after)):
            break
        ends, prices, levels = ends + step * to_ends, prices + step * to_prices, levels + step * shift
        residual -= step * (K @ move.sum(axis=0) + np.tensordot(shift, groups, 1))
    at_zero, at_bound = (ends * sizes < prices) & (ends <= ends[::-1])
    beta = signs * np.where(at_zero, 0, np.where(at_bound, width, ends[0]))
    if len(beta) == 2 and not problem.per_sign:  # a row's two variables need not pull against each other
        beta = np.where(beta.sum(axis=0) * signs > 0, beta.sum(axis=0), 0)
    beta = nearest_start(problem, beta)
    change = (beta - start).sum(axis=0)
    return beta if np.vdot(beta - start, problem.target) > change @ K @ change / 2 else start
