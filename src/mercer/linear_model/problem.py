"""A weighted least-squares problem, factorised once and solved for any regularisation."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from mercer._machine.threads import lazy
from mercer.linalg import Centred, Spectrum, factorise
from mercer.linalg.data import centred_as_checked
from mercer.linalg.interruption import matmul
from mercer.linalg.lapack import blas, blas_threads_for, lapack, mirrored
from mercer.linalg.rounding import GRAM_RESOLUTION
from mercer.linalg.sparse_centring import SparseCentred
from mercer.linalg.tridiagonal import Tridiagonal
from mercer.linear_model.sparse_ridge import SparseRidge

_ITERATE_FROM = 1500  # the size of a sparse problem's Gram matrix from which iterating is tried first
_BATCH_UP_TO = 16  # the size of system that costs less than the call to solve it
_REDUCE_FROM = 5  # the number of penalties from which one tridiagonal form beats a Cholesky factor for each


class LeastSquares:
    """The problem of minimising Σwᵢ‖yᵢ − xᵢᵀW − b‖², with the intercept b taken out by centring.

    Its solvers give *solutions* of shape (n_features + 1, n_settings, n_targets): the coefficients, and then b.

    Parameters
    ----------
    data : Centred
    Y : ndarray of shape (n_rows, n_targets)
    fit_intercept : bool
        Whether ``data`` is centred on its mean.
    origin : ndarray of shape (n_features,), optional
        Where x is measured from, so that b is the prediction there. Zero by default.
    """

    def __init__(self, data: Centred, Y: np.ndarray, fit_intercept: bool, origin: np.ndarray | None = None) -> None:
        self.data, self.Y, self.fit_intercept, self.origin = data, Y, fit_intercept, origin
        self.targets, self.target_mean = centred_targets(Y, data.weights, fit_intercept)

    @classmethod
    def of(cls, X: Any, Y: np.ndarray, weights: np.ndarray | None, fit_intercept: bool) -> "LeastSquares":
        """The problem for a checked array or sparse matrix."""
        return cls(centred_as_checked(X, weights, fit_intercept), Y, fit_intercept)

    def with_data(self, data: Centred, Y: np.ndarray, origin: np.ndarray | None = None) -> "LeastSquares":
        """A problem of the same kind, with or without an intercept, on other data."""
        return LeastSquares(data, Y, self.fit_intercept, origin)

    @property
    def iterates(self) -> bool:
        """Whether products with the data are cheaper than their Gram matrix."""
        return isinstance(self.data, SparseCentred) and self.data.short >= _ITERATE_FROM

    @lazy
    def normal(self) -> tuple[np.ndarray, Any, np.ndarray]:
        """The smaller Gram matrix, XᵀY if that is the features', and the size of what was summed for each of
        its diagonal entries, which sets its rounding error."""
        gram, cross = self.data.gram(self.targets if self.data.tall else None)
        return gram, cross, gram.diagonal()

    @lazy
    def lifted_normal(self) -> tuple[np.ndarray, np.ndarray]:
        """The Gram matrix and those sizes, without the zero eigenvalue that centring gives wide data."""
        data, (gram, _, sizes) = self.data, self.normal
        if data.tall or not self.fit_intercept:
            return gram, sizes
        # Its vector is √w. The targets have none of that, so any eigenvalue will do there.
        lift, gram = data.root * np.sqrt(gram.trace() / data.short / data.weight), gram.copy("F")
        with blas_threads_for(data.short):
            blas("dsyr", "L", data.short, 1.0, lift, 1, gram, data.short)
        return gram, sizes + lift**2

    @lazy
    def reduced(self) -> Tridiagonal:
        """That matrix in the form in which each further penalty is cheap."""
        return Tridiagonal(self.lifted_normal[0])

    def is_resolved(self, alphas: np.ndarray) -> np.ndarray:
        """Whether `reduced` is accurate with each penalty."""
        least, greatest = self.reduced.extremes
        return least + alphas > GRAM_RESOLUTION * max(greatest, self.lifted_normal[1].max())

    def leading(self, count: int | None) -> Spectrum:
        """At least ``count`` singular triplets of the data."""
        return factorise(self.data, count, None if self.iterates else self.normal[0])

    @lazy
    def spectrum(self) -> Spectrum:
        """All the singular triplets."""
        return self.leading(None)

    def coordinates(self, spectrum: Spectrum) -> np.ndarray:
        """UᵀY."""
        return spectrum.coordinates(self.targets, None if self.iterates else self.normal[1])

    def with_intercepts(self, coefficients: np.ndarray) -> np.ndarray:
        """The solutions that have these coefficients."""
        mean = self.data.mean if self.origin is None else self.data.mean - self.origin + self.data.remainder
        intercepts = self.target_mean - np.einsum("i,ijk->jk", mean, coefficients)
        return np.concatenate((coefficients, intercepts[None]))

    def filtered(self, spectrum: Spectrum, factors: np.ndarray) -> np.ndarray:
        """Σfᵢ(uᵢᵀy/sᵢ)vᵢ, for filter factors of shape (rank, n_settings, 1 or n_targets)."""
        data, fitted = self.data, factors * self.coordinates(spectrum)[:, None]
        coefficients = _along_first_axis(spectrum.combine, fitted / spectrum.values[: spectrum.rank, None, None])
        solutions = self.with_intercepts(coefficients)
        if self.fit_intercept and spectrum.n_strong < spectrum.rank:
            # A huge row drags the mean so far that μᵀw cancels. Go by the fitted value of an ordinary row.
            level = self.target_mean + np.einsum("i,ijk->jk", spectrum.left_row(data.anchor), fitted)
            anchor = data.row(data.anchor) - (0 if self.origin is None else self.origin)
            solutions[-1] = level - np.einsum("i,ijk->jk", anchor, coefficients)
        return solutions

    def ridge(self, alphas: np.ndarray) -> np.ndarray:
        """The ridge solution for each penalty, each by the cheapest route that is accurate for it."""
        found = np.empty((self.data.shape[1] + 1, len(alphas), self.targets.shape[1]))
        pending, routes = np.arange(len(alphas)), [self._by_normal_equations]
        if self.iterates:
            iteration = SparseRidge(self)
            routes = [iteration.beside_large_columns, iteration.on_all_columns, *routes]
        for route in routes:
            solved, solutions = route(alphas[pending])
            if solutions.shape == found.shape:
                return solutions
            found[:, pending[solved]] = solutions
            if not len(pending := pending[~solved]):
                return found
        found[:, pending] = self.ridge_by_spectrum(alphas[pending, None])
        return found

    def ridge_by_spectrum(self, alphas: np.ndarray) -> np.ndarray:
        """The filter s²/(s² + α), which is accurate for any penalties, of shape (n_settings, 1 or n_targets)."""
        squares = self.spectrum.values[: self.spectrum.rank, None, None] ** 2
        return self.filtered(self.spectrum, squares / (squares + alphas))

    def _by_normal_equations(self, alphas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """w = (XᵀX + αI)⁻¹Xᵀy for tall data, and Xᵀ(XXᵀ + αI)⁻¹y for wide. A route says which penalties it solved."""
        data, (gram, sizes) = self.data, self.lifted_normal
        right_side = self.normal[1] if data.tall else self.targets
        solutions = np.empty((data.short, len(alphas), right_side.shape[1]))
        solved = np.zeros(len(alphas), bool)
        if data.short <= _BATCH_UP_TO:
            solved, solutions = _solve_together(gram, sizes, alphas, right_side)
        elif len(alphas) >= _REDUCE_FROM or "reduced" in vars(self):
            solved = self.is_resolved(alphas)
            solutions[:, solved] = self.reduced.solve_shifted(right_side, alphas[solved])
            solutions[(gram.diagonal() == 0) & data.tall] = 0  # a constant feature gets no weight, not even rounding
        for i in (~solved).nonzero()[0]:
            if (solution := solve_by_cholesky(gram, sizes, alphas[i], right_side)) is not None:
                solutions[:, i], solved[i] = solution, True
        solutions = solutions[:, solved]
        return solved, self.with_intercepts(solutions if data.tall else _along_first_axis(data.times, solutions))


def predictions(solutions: np.ndarray, X: Any) -> np.ndarray:
    """The scores of these rows, of shape (n_settings, n_targets, n_rows)."""
    coefficients = solutions[:-1].reshape(len(solutions) - 1, -1).T
    scores = coefficients @ X.T if sp.issparse(X) else matmul(coefficients, X.T)
    scores = scores.reshape(*solutions.shape[1:], -1)
    scores += solutions[-1][:, :, None]
    return scores


def centred_targets(Y: np.ndarray, weights: np.ndarray | None, centre: bool) -> tuple[np.ndarray, np.ndarray]:
    """diag(√w)·(Y − mean), and the mean, which is zero unless ``centre``."""
    mean = _average(Y, weights) if centre else np.zeros(Y.shape[1])
    targets = Y - mean
    if centre:  # again, for what the rounding of a large mean left in them
        rest = _average(targets, weights)
        targets -= rest
        mean += rest
    return targets if weights is None else targets * np.sqrt(weights)[:, None], mean


def _average(Y: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    return np.add.reduce(Y) / len(Y) if weights is None else np.einsum("i,ij->j", weights, Y) / weights.sum()


def _along_first_axis(linear_map: Any, array: np.ndarray) -> np.ndarray:
    result = linear_map(array.reshape(len(array), array.shape[1] * array.shape[2]))
    return result.reshape(len(result), *array.shape[1:])


def _solve_together(
    gram: np.ndarray, sizes: np.ndarray, alphas: np.ndarray, right_side: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Small systems for all the penalties in one call, and which of them rounding has spared."""
    size, identity = len(gram), np.eye(len(gram))
    systems = mirrored(gram.copy()) + identity * alphas[:, None, None]
    scales = 1 / np.sqrt(np.maximum(sizes + alphas[:, None], np.finfo(float).tiny))[:, :, None]
    sides = np.empty((len(alphas), size, size + right_side.shape[1]))
    sides[:, :, :size], sides[:, :, size:] = identity, scales * right_side
    try:
        found = np.linalg.solve(systems * scales * scales.swapaxes(1, 2), sides)
    except np.linalg.LinAlgError:
        found = np.full(sides.shape, np.nan)
    solved = np.abs(found[:, :, :size]).sum(axis=1).max(axis=1) < 1 / GRAM_RESOLUTION
    found[~solved] = 0
    return solved, (scales * found[:, :, size:]).swapaxes(0, 1)


def solve_by_cholesky(gram: np.ndarray, sizes: np.ndarray, alpha: float, right_side: np.ndarray) -> Any:
    """(gram + αI)⁻¹·right_side, or None if rounding would spoil it."""
    size, factor, solution = len(gram), gram.copy("F"), right_side.copy("F")
    factor[np.diag_indices(size)] += alpha
    with blas_threads_for(size):
        if lapack("dpotrf", "L", size, factor, size):
            return None
        lapack("dpotrs", "L", size, solution.shape[1], factor, size, solution, size)
    if alpha > GRAM_RESOLUTION * sizes.sum():
        return solution
    # Cholesky is blind to the scales of the features, so judge the matrix with those divided out.
    factor /= np.sqrt(sizes + alpha)[:, None]
    least = np.zeros(1)
    lapack("dpocon", "L", size, factor, size, 1.0, least, np.empty(3 * size), np.empty(size, np.intc))
    return solution if least[0] > GRAM_RESOLUTION else None
