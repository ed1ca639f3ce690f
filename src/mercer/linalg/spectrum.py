"""A singular value decomposition as a value, which forms its long vectors only when they are wanted."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mercer._machine.threads import lazy
from mercer.linalg.centring import Centred
from mercer.linalg.graded import Factor
from mercer.linalg.interruption import factored, matmul
from mercer.linalg.lapack import blas_threads_for
from mercer.linalg.rounding import EPSILON


@dataclass
class Spectrum:
    """The leading singular triplets of a centred matrix, U·diag(s)·Vᵀ. Build one with :func:`factorise`.

    Only the vectors of the shorter side are stored; those of the longer are products with the data.

    Attributes
    ----------
    values : ndarray
        The singular values s, decreasing. Those lost in rounding are exactly zero.
    total : float
        The sum of the squares of all the singular values, found or not.
    """

    data: Centred
    values: np.ndarray
    short_vectors: np.ndarray
    total: float
    n_strong: int  # how many of the values the Gram matrix resolved
    weak_vectors: np.ndarray  # the long vectors of the other non-zero values
    eliminated: Factor | None = None
    unseen: float | None = None  # the sum of the squares not found, if subtracting from the total would lose it

    @lazy
    def rank(self) -> int:
        """How many of the values are not zero."""
        return int(np.count_nonzero(self.values))

    def remaining(self) -> float:
        """The sum of the squares of the singular values that were not found."""
        if len(self.values) == self.data.short:
            return 0.0
        return max(self.total - self.values @ self.values, 0) if self.unseen is None else self.unseen

    @lazy
    def _strong_map(self) -> np.ndarray:
        """What the upright matrix multiplies to give the long vectors of the strong values."""
        return self.short_vectors[:, : self.n_strong] / self.values[: self.n_strong]

    @lazy
    def _overlap(self) -> np.ndarray:
        """The trace of the strong long vectors that rounding left in the weak ones."""
        if not (self.weak_vectors.size and self.n_strong):
            return np.zeros((self.n_strong, self.weak_vectors.shape[1]))
        return matmul(self._strong_map.T, self.data.transposed_times(self.weak_vectors))

    @lazy
    def _weak(self) -> np.ndarray:
        """The weak long vectors, without that trace."""
        if not self._overlap.size:
            return self.weak_vectors
        return self.weak_vectors - self.data.times(matmul(self._strong_map, self._overlap))

    def _long_vectors(self, count: int) -> np.ndarray:
        if not self.n_strong:
            return completion(self.weak_vectors[:, :count], count)
        vectors = np.empty((self.data.long, count), order="F")
        strong = self.data.times(self._strong_map[:, :count], vectors[:, : self.n_strong])
        if count > self.n_strong:
            vectors[:, self.n_strong :] = orthonormal_to(strong, self.weak_vectors[:, : count - self.n_strong], count)
        return vectors

    def left_vectors(self, count: int) -> np.ndarray:
        """The first ``count`` columns of U."""
        return self._long_vectors(count) if self.data.tall else self.short_vectors[:, :count].copy("F")

    def right_vectors(self, count: int) -> np.ndarray:
        """The first ``count`` columns of V."""
        return self.short_vectors[:, :count].copy("F") if self.data.tall else self._long_vectors(count)

    def for_left_blocks(self, visit: Callable[[slice, np.ndarray], None]) -> None:
        """Call ``visit(rows, U[rows, :rank])``, from any thread, on blocks of rows that cover U."""
        if not self.data.tall:
            with blas_threads_for(self.data.short):
                return visit(slice(None), self.short_vectors[:, : self.rank])
        strong_map, weak = self._strong_map, self._weak

        def task(spans: list[slice]) -> None:
            for span in spans:
                U = matmul(self.data.block(span), strong_map)
                visit(span, np.c_[U, weak[span]] if weak.size else U)

        self.data.share_out(task)

    def coordinates(self, Y: np.ndarray, cross: np.ndarray | None = None) -> np.ndarray:
        """UᵀY over the non-zero values. For tall data, ``cross`` is XᵀY if that is known."""
        if not self.data.tall:
            return matmul(self.short_vectors[:, : self.rank].T, Y)
        cross = self.data.transposed_times(Y) if cross is None else cross
        return np.r_[matmul(self._strong_map.T, cross), matmul(self._weak.T, Y)]

    def combine(self, coefficients: np.ndarray) -> np.ndarray:
        """V @ coefficients, over the non-zero values."""
        return self._combined(coefficients, long=not self.data.tall)

    def combine_left(self, coefficients: np.ndarray) -> np.ndarray:
        """U @ coefficients, likewise."""
        return self._combined(coefficients, long=self.data.tall)

    def _combined(self, coefficients: np.ndarray, long: bool) -> np.ndarray:
        if not long:
            return matmul(self.short_vectors[:, : self.rank], coefficients)
        strong, weak = np.split(coefficients, [self.n_strong])
        return self.data.times(matmul(self._strong_map, strong)) + matmul(self._weak, weak)

    def factor(self) -> np.ndarray:
        """The fewest rows that have the data's scatter matrix."""
        return self.eliminated.rows if self.eliminated else (self.right_vectors(self.rank) * self.values[: self.rank]).T

    def left_row(self, position: int) -> np.ndarray:
        """U[position]/√w. Times the values, it is that row's scores, with none of the rounding of a far mean."""
        if not self.data.tall:
            return self.short_vectors[position, : self.rank] / self.data.root[position]
        strong = self.data.block(slice(position, position + 1))[0] @ self._strong_map
        return np.concatenate([strong, self.weak_vectors[position] - strong @ self._overlap]) / self.data.root[position]


def orthonormal_to(basis: np.ndarray, columns: np.ndarray, count: int) -> np.ndarray:
    """What extends an orthonormal basis to ``count`` vectors: the ``columns``, and then any that serve."""
    filler = np.random.default_rng(0).standard_normal((len(basis), count - basis.shape[1] - columns.shape[1]))
    rest = np.c_[columns, filler]
    with blas_threads_for(count):
        for _ in range(2):
            rest, triangle = factored(np.linalg.qr, rest - matmul(basis, matmul(basis.T, rest)))
            rest *= np.copysign(1, triangle.diagonal())
    return rest


def completion(basis: np.ndarray, count: int) -> np.ndarray:
    """Orthonormal columns, followed by as many more as make ``count``."""
    if basis.shape[1] == count:
        return basis.copy("F")
    return np.asfortranarray(np.c_[basis, orthonormal_to(basis, basis[:, :0], count)])


def count_for_share(squares: np.ndarray, total: float, share: float) -> int:
    """The fewest of the decreasing ``squares`` whose sum reaches ``share`` of ``total``."""
    return min(len(squares), 1 + int(np.searchsorted(np.cumsum(squares), share * total * (1 - 8 * EPSILON))))
