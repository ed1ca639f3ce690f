"""A shrunk covariance matrix, held by its principal axes so that its size follows the data's."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mercer.linalg import centred, factorise, leading_eigenpairs
from mercer.linalg.lapack import blas
from mercer.linalg.rounding import GRAM_RESOLUTION

# The variance, in units of the pooled ones, that an unshrunk covariance has where the data have none.
_LEAST_VARIANCE = 1e-14
TRIANGULAR_FROM = 100  # features; with fewer, a triangular product is no quicker than a full one


class Covariance(NamedTuple):
    """Σ = Σₖ variancesₖ·aₖaₖᵀ over the axes aₖ, plus ``rest`` in every direction outside them."""

    axes: np.ndarray  # (n_features, rank)
    variances: np.ndarray
    rest: float
    shrinkage: float

    def toarray(self) -> np.ndarray:
        """Σ as a matrix."""
        return self.axes * (self.variances - self.rest) @ self.axes.T + self.rest * np.eye(len(self.axes))

    def log_determinant(self) -> float:
        return float(np.log(self.variances).sum() + (len(self.axes) - len(self.variances)) * np.log(self.rest))

    def solve(self, rows: np.ndarray) -> np.ndarray:
        """Σ⁻¹ times each row."""
        parts = rows @ self.axes
        solved = parts / self.variances @ self.axes.T
        if self._is_full():
            return solved
        outside = rows - parts @ self.axes.T
        outside -= outside @ self.axes @ self.axes.T  # a small `rest` would magnify what rounding left inside
        return solved + outside / self.rest

    def distances(self, rows: np.ndarray) -> np.ndarray:
        """xᵀΣ⁻¹x for each row x."""
        parts = rows @ self.axes
        if self._is_full():
            return np.square(parts, out=parts) @ (1 / self.variances)
        if self.rest > 1e-6:
            squares = np.einsum("ij,ij->i", rows, rows)
            return np.square(parts, out=parts) @ (1 / self.variances - 1 / self.rest) + squares / self.rest
        outside = rows - parts @ self.axes.T  # the difference of squares above would cancel
        return parts**2 @ (1 / self.variances) + np.einsum("ij,ij->i", outside, outside) / self.rest

    def measure_for(self, n_rows: int) -> Callable[[np.ndarray], np.ndarray]:
        """`distances`, for so many rows in all, which it may overwrite. A triangular factor halves the work."""
        size = len(self.axes)
        if not self._is_full() or size < TRIANGULAR_FROM or n_rows < 8 * size:
            return self.distances
        factor = np.asfortranarray(np.linalg.qr((self.axes / np.sqrt(self.variances)).T, "r"), np.float64)

        def distances(rows: np.ndarray) -> np.ndarray:
            rows = np.ascontiguousarray(rows, np.float64)
            if rows.shape[1:] != (size,):
                raise ValueError(f"Rows of shape {rows.shape} do not fit a covariance of {size} features.")
            blas("dtrmm", "L", "U", "N", "N", size, len(rows), 1.0, factor, size, rows, size)
            return np.einsum("ij,ij->i", rows, rows)

        return distances

    def _is_full(self) -> bool:
        return len(self.variances) == len(self.axes)


def from_scatter(scatter: np.ndarray, freedom: int, shrinkage: float | str) -> Covariance | None:
    """The covariance of a scatter matrix, or None if rounding in that matrix could have harmed it."""
    squares, axes = leading_eigenpairs(scatter, len(scatter))
    covariance = _shrunk(axes, np.maximum(squares, 0), freedom, shrinkage)
    return covariance if (covariance.variances > GRAM_RESOLUTION * covariance.variances[:1]).all() else None


def from_residuals(residuals: np.ndarray, freedom: int, shrinkage: float | str) -> Covariance:
    """The covariance of centred rows, with no matrix larger than they are."""
    spectrum = factorise(centred(residuals, centre=False))
    rank = spectrum.rank
    return _shrunk(spectrum.right_vectors(rank), spectrum.values[:rank] ** 2, freedom, shrinkage)


def _shrunk(axes: np.ndarray, squares: np.ndarray, freedom: int, shrinkage: Any) -> Covariance:
    """(1 − ρ)·S + ρ·(tr S / d)·I."""
    d, variances = len(axes), squares / max(freedom, 1)
    trace, trace_of_square = variances.sum(), variances @ variances
    if trace < _LEAST_VARIANCE:  # one row, or copies of it: the pooled variances are all there is to go by
        return Covariance(axes[:, :0], variances[:0], 1.0, 1.0)
    if shrinkage == "auto":
        # The oracle approximating shrinkage, in the form that scikit-learn's OAS uses.
        spread = (freedom + 1) * (trace_of_square - trace**2 / d)
        shrinkage = (trace_of_square + trace**2) / max(spread, trace_of_square + trace**2)
    rest = shrinkage * trace / d
    variances = np.maximum((1 - shrinkage) * variances + rest, _LEAST_VARIANCE)
    return Covariance(axes, variances, max(float(rest), _LEAST_VARIANCE), float(shrinkage))
