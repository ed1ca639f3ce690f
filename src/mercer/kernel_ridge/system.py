"""The linear system of kernel ridge regression, which minimises Σwᵢ‖yᵢ − f(xᵢ) − b‖² + α‖f‖².

With s = √w and S = diag(s), the answer is f = Σcᵢk(xᵢ, ·), where c = Su and (M + αI)u = t. Without an intercept,
M = SKS and t = Sy. With one, both are centred by P = I − ssᵀ/sᵀs: M = PSKSP and t = PSy.
"""

from typing import Any

import numpy as np

from mercer._machine.costs import COSTS
from mercer._machine.threads import lazy
from mercer.kernels import Linear
from mercer.kernels.formula import ProductGram
from mercer.kernels.gram import Gram, Mixture
from mercer.linalg.lapack import blas, blas_threads_for, check_finished, lapack, typed
from mercer.linear_model.problem import centred_targets

_FLOOR = 1e-12  # of the usual value. Added to a float32 matrix, it keeps its factor out of the slow denormal range.


def factor_time(size: int, dtype: Any = np.float64) -> float:
    """The modelled nanoseconds of a Cholesky factorisation."""
    return size**3 / 6 * COSTS.product * np.dtype(dtype).itemsize / 4


def finite(values: np.ndarray) -> np.ndarray:
    if not np.isfinite(values).all():
        raise ValueError("The kernel's values overflow, or are NaN. Scale the data, or check the kernel.")
    return values


def linear_features(gram: Gram) -> Any:
    """The rows whose plain dot products are the kernel's values, or None."""
    return gram.points.X if isinstance(gram, ProductGram) and gram.formula == Linear().formula() else None


def kernel_sums(gram: Gram, rows: np.ndarray, coefficients: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Σᵢcᵢk(xᵢ, z) over ``rows``, in a line for each line of coefficients and a column for each of ``columns``."""
    sums = _sums_less_offset(gram, rows, coefficients, columns)
    return finite(sums + gram.offset * coefficients.sum(axis=1, keepdims=True))


def _sums_less_offset(gram: Any, rows: np.ndarray, coefficients: np.ndarray, columns: np.ndarray) -> np.ndarray:
    X, n_lines = linear_features(gram), len(coefficients)
    if X is not None and n_lines * (X.size + X.shape[1]) < len(columns) * X.size / 4:  # Σcᵢxᵢ first
        spread, Z = np.zeros((n_lines, X.shape[0])), gram.others.X
        spread[:, rows] = coefficients
        with np.errstate(over="ignore", invalid="ignore"):
            return (Z @ (spread @ X).T).T[:, columns]
    return gram.mix(Mixture.plain(rows, coefficients), columns)


class System:
    """The system for some rows of a Gram matrix. A row may come twice, and those of no weight are left out.

    Vectors are the lines of arrays whose last axis runs over ``rows``. ``Y`` and ``weights`` cover the Gram matrix.
    """

    def __init__(self, gram: Gram, Y: np.ndarray, weights: Any, fit_intercept: bool, rows: Any = None) -> None:
        copies = np.ones(len(Y)) if rows is None else np.bincount(rows, minlength=len(Y)).astype(np.float64)
        weights = copies if weights is None else copies * weights
        self.gram, self.fit_intercept, self.rows = gram, fit_intercept, np.flatnonzero(weights)
        if not len(self.rows):
            raise ValueError("A split has no training row of non-zero weight.")
        self.size, self.root = len(self.rows), np.sqrt(weights[self.rows])
        self.unit = self.root * (fit_intercept / np.linalg.norm(self.root))  # P = I − unit·unitᵀ
        targets, self.target_mean = centred_targets(Y[self.rows], weights[self.rows], fit_intercept)
        self.targets = np.ascontiguousarray(targets.T)

    def projected(self, vectors: np.ndarray) -> np.ndarray:
        return vectors - np.vecdot(vectors, self.unit)[..., None] * self.unit

    def times(self, vectors: np.ndarray) -> np.ndarray:
        """M times each vector, from kernel values that are not kept."""
        return self.projected(self.root * kernel_sums(self.gram, self.rows, self.coefficients(vectors), self.rows))

    def coefficients(self, solutions: np.ndarray) -> np.ndarray:
        return self.root * self.projected(solutions)

    def intercepts(self, coefficients: np.ndarray) -> np.ndarray:
        """For coefficients of shape (..., n_targets, size): the weighted mean of y − f."""
        if not self.fit_intercept:
            return np.zeros(coefficients.shape[:-1])
        return self.target_mean - np.vecdot(coefficients, self._mean_values)

    @lazy
    def _mean_values(self) -> np.ndarray:
        """Of each row's kernel values, less the offset, which coefficients that sum to zero do not see."""
        return finite(_sums_less_offset(self.gram, self.rows, self.unit[None] ** 2, self.rows)[0])

    def scores(self, solutions: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """f + b at other points of the Gram matrix, for solutions of shape (..., n_targets, size)."""
        coefficients = self.coefficients(solutions)
        sums = kernel_sums(self.gram, self.rows, coefficients.reshape(-1, self.size), columns)
        return sums.reshape(*solutions.shape[:-1], len(columns)) + self.intercepts(coefficients)[..., None]

    def matrix(self, dtype: Any = np.float64) -> np.ndarray:
        """M in the lower triangle of a column-major array, which has spare rows below.

        Centring would leave s an eigenvalue of zero. The targets have none of s, so it gets the mean eigenvalue.
        """
        size, root = self.size, self.root
        matrix = self.gram.block(self.rows, self.rows, dtype).T
        if (root != 1).any():
            matrix[:size] *= root.astype(dtype)
            matrix[:size] *= root.astype(dtype)[:, None]
        trace = float(finite(matrix.diagonal()).sum(dtype=np.float64))
        if self.fit_intercept:
            products = root * self._mean_values * np.linalg.norm(root)  # SKS·unit
            along = products @ self.unit
            left, right = self.unit, (along + (trace - along) / size) / 2 * self.unit - products
        else:
            left, right = root, root * (self.gram.offset or _FLOOR * self.gram.magnitude * (dtype is np.float32)) / 2
        if right.any():
            vectors = left.astype(dtype), 1, right.astype(dtype), 1
            with blas_threads_for(size):
                blas(typed("syr2", matrix), "L", size, 1.0, *vectors, matrix, len(matrix))
        return matrix


class Factor:
    """The Cholesky factor of ``matrix`` + αI, made in its place, in its precision. It is false if there is none."""

    def __init__(self, matrix: np.ndarray, alpha: Any) -> None:
        self.lower, self.size = matrix, matrix.shape[1]
        matrix[np.diag_indices(self.size)] += alpha
        least = 4 * np.finfo(matrix.dtype).eps * matrix.diagonal()  # a smaller pivot is only rounding
        self.exists = not self._call("potrf") and bool((matrix.diagonal() ** 2 > least).all())

    def __bool__(self) -> bool:
        return self.exists

    def _call(self, name: str) -> int:
        with blas_threads_for(self.size):
            return lapack(typed(name, self.lower), "L", self.size, self.lower, len(self.lower))

    def solve(self, vectors: np.ndarray) -> np.ndarray:
        sizes = np.abs(vectors).max(axis=1, keepdims=True) + np.finfo(float).tiny  # float32 has a short range
        found, size = np.ascontiguousarray(vectors / sizes, self.lower.dtype), self.size
        factor = self.lower, len(self.lower)
        with blas_threads_for(size):
            if len(found) > 2:
                lapack(typed("potrs", found), "L", size, len(found), *factor, found.T, size)
            for vector in found if len(found) <= 2 else ():  # for so few, the blocked routine's copies do not pay
                for transpose in "NT":
                    blas(typed("trsv", found), "L", transpose, "N", size, *factor, vector, 1)
        return found * sizes

    def log_determinant(self) -> float:
        return 2 * float(np.log(self.lower.diagonal(), dtype=np.float64).sum())

    def invert(self) -> np.ndarray:
        """Replace the factor by the lower triangle of the inverse, and give that."""
        check_finished(self._call("potri"))
        return self.lower
