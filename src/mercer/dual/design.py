"""The matrix A that maps θ = (w, levels) to each variable's fitted value, and Newton's equations on it."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.linalg.lapack import dposv

from mercer._contract.arrays import dense
from mercer.dual.effort import Effort, PrecisionError, factor_nanoseconds
from mercer.kernels.points import squared_norms

_WIDEST_FACTOR = 1000  # columns
_CHUNK = 1 << 17  # entries
_MAX_ITERATIONS = 300


class Design:
    """A row for each variable: its point, then a one in the column of its level. It is never formed.

    ``X`` serves ``copies`` times over. ``second`` flags the variables of the second level, if there is one.
    """

    def __init__(self, X: Any, second: np.ndarray | None, copies: int = 1) -> None:
        self.X, self.second, self.copies = X, second, copies
        self.width = X.shape[1] + 1 + (second is not None)

    def __matmul__(self, theta: np.ndarray) -> np.ndarray:
        fitted = self.X @ theta[: self.X.shape[1]]
        fitted = fitted if self.copies == 1 else np.tile(fitted, self.copies)
        return fitted + (theta[-1] if self.second is None else np.where(self.second, theta[-1], theta[-2]))

    def _level_sums(self, values: np.ndarray) -> list[float]:
        return [values.sum()] if self.second is None else [values[~self.second].sum(), values[self.second].sum()]

    def transposed(self, values: np.ndarray) -> np.ndarray:
        """Aᵀ values."""
        merged = values if self.copies == 1 else values.reshape(self.copies, -1).sum(axis=0)
        return np.concatenate([merged @ self.X, self._level_sums(values)])

    def take(self, variables: np.ndarray) -> "Design":
        rows = variables if self.copies == 1 else variables % self.X.shape[0]
        return Design(self.X[rows], None if self.second is None else self.second[variables])

    def column_squares(self) -> np.ndarray:
        ones = np.ones(self.copies * self.X.shape[0])
        return np.concatenate([self.copies * squared_norms(self.X.T), self._level_sums(ones)])

    def _gram(self, variables: np.ndarray) -> np.ndarray:
        n_features, gram = self.X.shape[1], np.zeros((self.width, self.width))
        step = max(256, _CHUNK * self.X.shape[0] // max(self.X.size, 1))
        for first in range(0, len(variables), step):
            part = self.take(variables[first : first + step])
            gram[:n_features, :n_features] += dense(part.X.T @ part.X)
            members = [np.ones(part.X.shape[0])] if part.second is None else [1.0 - part.second, 1.0 * part.second]
            for level, member in enumerate(members, n_features):
                gram[:, level] += part.transposed(member)
        return gram  # its upper triangle

    def newton_solver(self, diagonal: np.ndarray, sigma: float, effort: Effort) -> Callable[..., np.ndarray]:
        """A function that solves (diagonal + σ AᵀA) x = right, with A cut down to the free variables."""
        if (self.width > _WIDEST_FACTOR and sp.issparse(self.X)) or self.width > 4 * _WIDEST_FACTOR:
            return lambda free, right: self.take(np.flatnonzero(free))._iterate(diagonal, sigma, right, effort)
        was_free, gram = np.zeros(self.copies * self.X.shape[0], bool), np.zeros((self.width, self.width))

        def solve(free: np.ndarray, right: np.ndarray) -> np.ndarray:
            effort.spend(factor_nanoseconds(self.width) + self.X.size)
            changed = np.flatnonzero(free != was_free)
            if 2 * len(changed) < np.count_nonzero(free):
                gram[:] += self._gram(changed[free[changed]]) - self._gram(changed[~free[changed]])
            else:
                gram[:] = self._gram(np.flatnonzero(free))
            was_free[:] = free
            _, solution, failed = dposv(sigma * gram + np.diag(diagonal), right)
            if failed:
                raise PrecisionError("The columns are too large or too nearly equal for float64. Standardise them.")
            return solution

        return solve

    def _iterate(self, diagonal: np.ndarray, sigma: float, right: np.ndarray, effort: Effort) -> np.ndarray:
        """A rough solution by conjugate gradients, which is still a way down. The columns' units are scaled out."""
        from scipy.sparse.linalg import LinearOperator, cg

        unit = (diagonal + 0.1 * sigma * self.column_squares()) ** -0.5

        def product(scaled: np.ndarray) -> np.ndarray:
            effort.spend(2 * self.X.size + 5 * self.width)
            x = unit * scaled
            return unit * (diagonal * x + sigma * self.transposed(self @ x))

        system = LinearOperator((self.width, self.width), product, dtype=np.float64)
        return unit * cg(system, unit * right, rtol=0.02, maxiter=_MAX_ITERATIONS)[0]
