"""The features of a low-rank model: a row's kernel values at some centres."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg.lapack import dpocon

from mercer._machine.memory import require_memory
from mercer.kernel_ridge.system import finite
from mercer.kernels import Kernel
from mercer.kernels.gram import Gram
from mercer.linalg.lapack import blas_threads_for, lapack, solve_triangular
from mercer.linalg.rounding import EPSILON, GRAM_RESOLUTION


@dataclass
class Features:
    """φ(x) = k(x) − shift, or if it is whitened L⁻¹(k(x) − shift), where LLᵀ = K_mm; and last, for an intercept, a 1.

    A model has *coordinates* on φ, and *coefficients* on k(x) and a constant. Either lie along an array's last axis.
    """

    kernel: Kernel
    centres: Any
    shift: np.ndarray
    fit_intercept: bool
    lower: np.ndarray | None = None  # L, if whitened

    @property
    def rank(self) -> int:
        return len(self.shift)

    @property
    def size(self) -> int:
        return self.rank + self.fit_intercept

    def gram(self) -> Gram:
        return self.kernel.gram(self.centres)

    def coefficients(self, coordinates: np.ndarray) -> np.ndarray:
        lines = coordinates.reshape(-1, self.size)
        on_values = self._solved(lines[:, : self.rank], "T")
        constants = lines[:, self.rank :].sum(axis=1) - on_values @ self.shift
        return np.column_stack([on_values, constants]).reshape(*coordinates.shape[:-1], -1)

    def sums(self, plain_sums: np.ndarray) -> np.ndarray:
        """Lines of Σvφ from those of Σvk and Σv: the transpose of ``coefficients``."""
        totals = plain_sums[:, -1:]
        return np.hstack([self._solved(plain_sums[:, :-1] - totals * self.shift, "N"), totals])[:, : self.size]

    def _solved(self, lines: np.ndarray, transpose: str) -> np.ndarray:
        return lines if self.lower is None else solve_triangular(self.lower, lines.T.copy("F"), transpose).T


class Centres:
    """Those of the drawn rows that the kernel tells apart, by a pivoted Cholesky factorisation of K_mm."""

    def __init__(self, kernel: Kernel, drawn: Any, fit_intercept: bool) -> None:
        self.drawn, count = drawn, drawn.shape[0]
        require_memory(40 * count**2, f"Kernel ridge with {count:,} centres")
        gram, every = kernel.gram(drawn), np.arange(count)
        values = finite(gram.values(every, every))
        matrix, pivots, rank = values.copy().T, np.zeros(count, np.intc), np.zeros(1, np.intc)
        with blas_threads_for(count):
            lapack("dpstrf", "L", count, matrix, count, pivots, rank, -1.0, np.empty(2 * count))
        self.kept, left = np.split(pivots.astype(np.int64) - 1, rank)
        unexplained = values.diagonal()[left] - np.square(matrix[rank[0] :, : rank[0]]).sum(axis=1)
        if (unexplained < -(GRAM_RESOLUTION * abs(values).max() if len(left) else 0)).any():
            raise ValueError("With n_centres the kernel must be positive semidefinite, and on these rows it is not.")
        if not rank[0]:  # every value is zero, and so is any one feature
            self.kept, matrix, values = every[:1], np.ones((1, 1)), np.ones((1, 1))
        self.lower = np.asfortranarray(matrix[: len(self.kept), : len(self.kept)])
        self.values = values[np.ix_(self.kept, self.kept)]  # K_mm
        # An intercept takes up any shift, and without their common part the values' sums round less.
        shift = self.values.mean(axis=1) * fit_intercept
        self.plain = Features(kernel, drawn[self.kept], shift, fit_intercept)
        self._square = float((np.vecdot(self.values, self.values) / len(shift) - shift**2).max())
        self._least = dpocon(self.lower, 1.0, "L")[0]  # about K_mm's least eigenvalue, or below it

    def features(self, total_weight: float, alpha: float, accuracy: float) -> Features:
        """Plain features where they are accurate enough, since whitening doubles the cost of their sums.

        Σwφφᵀ squares the condition number. Its rounding must be small beside the least eigenvalue of αK_mm.
        """
        rounding = EPSILON * np.sqrt(self.plain.rank) * total_weight * self._square
        return self.plain if rounding < accuracy * alpha * self._least else replace(self.plain, lower=self.lower)

    def penalised(self, features: Features, coordinates: np.ndarray) -> np.ndarray:
        """Gx for lines of coordinates x, where xᵀGx = ‖f‖²."""
        found, own = np.zeros(coordinates.shape), coordinates[:, : features.rank]
        found[:, : features.rank] = own @ self.values if features.lower is None else own
        return found

    def with_penalty(self, features: Features, products: np.ndarray, alpha: float) -> np.ndarray:
        """A column-major copy of ``products`` + αG."""
        matrix, rank = np.zeros(products.shape, order="F"), features.rank
        if features.lower is None:
            np.multiply(self.values.T, alpha, out=matrix[:rank, :rank])
        else:
            matrix[np.diag_indices(rank)] = alpha
        matrix += products
        return matrix
