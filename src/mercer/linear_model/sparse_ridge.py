"""Ridge regression on a large sparse matrix, by its products alone."""

import warnings
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator, aslinearoperator, cg, lsqr
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.extmath import row_norms

from mercer._machine.memory import memory_budget
from mercer._machine.threads import check_cancelled, lazy, parallel_map, single_threaded_blas
from mercer.linalg import Centred, factorise
from mercer.linalg.data import projected
from mercer.linalg.rounding import CANCELLED, EPSILON, GRAM_RESOLUTION
from mercer.linalg.sparse_centring import SparseCentred

_LARGE = 30  # a column that is so many times as long as most would slow the iteration


class SparseRidge:
    """Two routes for a ``LeastSquares`` problem. Each gives a mask of the penalties that it solved, and the solutions.

    If the Gram matrix would fit in memory, they give up early and leave the other penalties to that.
    """

    def __init__(self, problem: Any) -> None:
        assert isinstance(problem.data, SparseCentred)
        self.problem, self.data, size = problem, problem.data, problem.data.short
        self.has_fallback = 24 * size**2 < 2 * memory_budget()
        self.most_steps = max(size // 2, 100) if self.has_fallback else 10 * size
        self.least_tol = 4 * EPSILON if self.has_fallback else EPSILON  # near there, LSQR's own rounding tells

    @lazy
    def _least_share(self) -> float:
        """The least row's or column's size beside the whole matrix, or the spread's if an offset is left in."""
        data = self.data
        spread = data if self.problem.fit_intercept else SparseCentred(data.X, data.weights, None, None, None)
        if spread is data or (varying := spread.squared_norm()) <= 0:
            return 1 / data.unevenness
        return min(1 / data.unevenness, np.sqrt(varying / data.squared_norm()) / spread.unevenness)

    def beside_large_columns(self, alphas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Factorise the few columns that dwarf the others, such as timestamps, and iterate on the rest alone.

        Whatever the rest leave of y, the best fit by the large columns costs ‖M·(y − Xw)‖², where M shrinks each of
        their left vectors by √(α/(s² + α)). So w is the ridge solution for MX and My, in which nothing is large.
        """
        data, problem = self.data, self.problem
        solved, solutions = np.zeros(len(alphas), bool), np.zeros((data.shape[1] + 1, len(alphas), problem.Y.shape[1]))
        pending = np.flatnonzero(alphas <= GRAM_RESOLUTION * data.squared_norm())
        if not len(pending) or not (parts := data.split(_LARGE)):
            return solved, solutions[:, solved]
        is_large, block, rest = parts
        large, others = np.flatnonzero(is_large), np.flatnonzero(~is_large)
        spectrum, total = factorise(block), rest.squared_norm()
        U, squares = spectrum.left_vectors(spectrum.rank), spectrum.values[: spectrum.rank] ** 2
        origin = np.zeros(data.shape[1]) if problem.origin is None else problem.origin

        def solve(at: int) -> None:
            alpha = alphas[at]
            if not total or _lsqr_tolerance(_penalty_share(rest, alpha, total)) < self.least_tol:
                return
            taken = aslinearoperator(U * (1 - np.sqrt(alpha / (squares + alpha)))) @ aslinearoperator(U.T)
            shrink = aslinearoperator(sp.eye_array(len(U))) - taken
            operator, targets = shrink @ rest.operator(), (shrink @ problem.targets).T
            found = [_by_lsqr(operator, alpha, target, EPSILON, self.most_steps) for target in targets]
            W, converged, gradients = (np.array(parts).T for parts in zip(*found, strict=True))
            unexplained = problem.Y - problem.target_mean - projected(rest.X, W, rest.mean)
            left = problem.with_data(block, unexplained, origin[large])
            left.spectrum = spectrum
            solutions[others, at], solutions[np.r_[large, -1], at] = W, left.ridge_by_spectrum(alphas[[at], None])[:, 0]
            solutions[-1, at] += problem.target_mean - (rest.mean - origin[others]) @ W
            # M leaves directions that only the penalty holds, along which the error is the gradient over α.
            is_bounded = (gradients <= GRAM_RESOLUTION * alpha * np.linalg.norm(W, axis=0)).all()
            solved[at] = converged.all() and (is_bounded or not self.has_fallback)

        with single_threaded_blas():
            parallel_map(solve, pending.tolist())
        return solved, solutions[:, solved]

    def on_all_columns(self, alphas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Minimise ‖y − Xw‖² + α‖w‖² by products with X alone: conjugate gradients, or LSQR for a small penalty."""
        data, problem = self.data, self.problem
        n_targets, total = problem.targets.shape[1], data.squared_norm()

        def solve(task: tuple[float, np.ndarray]) -> tuple[np.ndarray, bool]:
            alpha, target = task
            if alpha > GRAM_RESOLUTION * total:  # so the normal equations are accurate, and they are quicker
                return _solve_by_gradients(data, alpha, target, self.most_steps)
            tol = _lsqr_tolerance(max(_penalty_share(data, alpha, total), self._least_share) if total else 1)
            if tol < self.least_tol:
                return np.full(data.shape[1], np.nan), False
            found, converged, _ = _by_lsqr(data.operator(), alpha, target, tol, self.most_steps)
            # With no penalty, LSQR also fits a direction that is only rounding. The spectrum can tell if it is.
            return found, converged and not (self.has_fallback and not alpha and _cancels(data.operator(), found))

        with single_threaded_blas():
            results = parallel_map(solve, [(alpha, target) for alpha in alphas for target in problem.targets.T])
        solved: Any = np.array([converged for _, converged in results]).reshape(-1, n_targets).all(axis=1)
        solutions = np.array([solution for solution, _ in results]).T.reshape(-1, len(alphas), n_targets)
        if not self.has_fallback and (unfinished := ~solved & np.isfinite(solutions).all(axis=(0, 2))).any():
            message = "Ridge did not converge on this large sparse problem. Scale the features or raise alpha."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
            solved |= unfinished
        return solved, problem.with_intercepts(solutions[:, solved])


def _solve_by_gradients(data: SparseCentred, alpha: float, target: np.ndarray, limit: int) -> tuple[np.ndarray, bool]:
    """The coefficients by conjugate gradients on the smaller normal equations, and whether they converged."""

    def multiply(v: np.ndarray) -> np.ndarray:
        check_cancelled()
        return data.normal_times(v) + alpha * v

    system = LinearOperator((data.short,) * 2, multiply, dtype=np.float64)
    right_side = data.transposed_times(target[:, None])[:, 0] if data.tall else target
    unit = np.abs(right_side).max() or 1.0  # so that no square overflows or vanishes
    solution, unfinished = cg(system, right_side / unit, rtol=1e-13, maxiter=limit)
    return unit * (solution if data.tall else data.times(solution[:, None])[:, 0]), not unfinished


def _penalty_share(data: Centred, alpha: float, total: float) -> float:
    """√α beside the whole matrix. However great the penalty, the usual row must keep its digits too."""
    squares = row_norms(data.X.astype(np.float64, copy=False), squared=True) * data.root**2
    return np.sqrt(min(alpha, 100 * np.median(squares[squares > 0])) / total)


def _lsqr_tolerance(share: float) -> float:
    """It is relative to the whole matrix, and a row, column or penalty of this share of that must keep its digits."""
    return min(1e-13, 1e-8 * share)


def _cancels(operator: LinearOperator, coefficients: np.ndarray) -> bool:
    """Whether the fit rests on a near-dependence: with the columns' signs mixed up, it would be far larger."""
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (len(coefficients), 8))
    mixed = np.linalg.norm(operator @ (signs * coefficients[:, None]), axis=0).max()
    return bool(np.linalg.norm(operator @ coefficients) < CANCELLED * mixed)


def _by_lsqr(
    operator: LinearOperator, alpha: float, target: np.ndarray, tol: float, limit: int
) -> tuple[np.ndarray, bool, float]:
    """The coefficients, whether they converged, and the length of the gradient there."""
    found = lsqr(operator, target, np.sqrt(alpha), tol, tol, conlim=0, iter_lim=limit)
    return found[0], found[1] <= 5, found[7]
