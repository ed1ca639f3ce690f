"""The singular value decomposition that the subspace and least-squares methods share.

It starts from the smaller Gram matrix, which is fast but squares the condition number. Directions too weak
for that to resolve are measured again on the data itself, by an SVD.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.linalg

from mercer.linalg.centring import Centred
from mercer.linalg.eigen import TINY, Tridiagonal, lanczos, lanczos_pays, leading_eigenpairs
from mercer.linalg.lapack import blas_threads_for
from mercer.linalg.sparse_centring import SparseCentred
from mercer.memory import require_memory
from mercer.threads import lazy, single_threaded_blas

EPSILON = float(np.finfo(np.float64).eps)
# A Gram matrix gives about nine digits of an eigenvalue that is at least this share of the greatest.
GRAM_RESOLUTION = 1e-7
_LEAK_MATTERS = 1e-6  # to a singular value below this share of the greatest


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

    @property
    def rank(self) -> int:
        """How many of the values are not zero."""
        return int(np.count_nonzero(self.values))

    @lazy
    def _strong_map(self) -> np.ndarray:
        """What the upright matrix multiplies to give the long vectors of the strong values."""
        return self.short_vectors[:, : self.n_strong] / self.values[: self.n_strong]

    @lazy
    def _weak(self) -> np.ndarray:
        """The weak long vectors, without the trace of the strong ones that rounding left in them."""
        if not self.weak_vectors.size:
            return self.weak_vectors
        overlap = self._strong_map.T @ self.data.transposed_times(self.weak_vectors)
        return self.weak_vectors - self.data.times(self._strong_map @ overlap)

    def _long_vectors(self, count: int) -> np.ndarray:
        vectors = np.empty((self.data.long, count), order="F")
        strong = self.data.times(self._strong_map[:, :count], vectors[:, : self.n_strong])
        if count <= self.n_strong:
            return vectors
        # Any orthonormal completion serves for the values that are zero.
        filler = np.random.default_rng(0).standard_normal((self.data.long, max(0, count - self.rank)))
        rest = np.c_[self.weak_vectors[:, : count - self.n_strong], filler]
        with blas_threads_for(count):
            for _ in range(2):
                rest, triangle = np.linalg.qr(rest - strong @ (strong.T @ rest))
                rest *= np.copysign(1, triangle.diagonal())
        vectors[:, self.n_strong :] = rest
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
                U = self.data.block(span) @ strong_map
                visit(span, np.c_[U, weak[span]] if weak.size else U)

        self.data.share_out(task)

    def coordinates(self, Y: np.ndarray, cross: np.ndarray | None = None) -> np.ndarray:
        """UᵀY over the non-zero values. For tall data, ``cross`` is XᵀY if that is known."""
        if not self.data.tall:
            return self.short_vectors[:, : self.rank].T @ Y
        cross = self.data.transposed_times(Y) if cross is None else cross
        return np.r_[self._strong_map.T @ cross, self._weak.T @ Y]

    def combine(self, coefficients: np.ndarray) -> np.ndarray:
        """V @ coefficients, over the non-zero values."""
        if self.data.tall:
            return self.short_vectors[:, : self.rank] @ coefficients
        strong, weak = np.split(coefficients, [self.n_strong])
        return self.data.times(self._strong_map @ strong) + self._weak @ weak


def count_for_share(squares: np.ndarray, total: float, share: float) -> int:
    """The fewest of the decreasing ``squares`` whose sum reaches ``share`` of ``total``."""
    return min(len(squares), 1 + int(np.searchsorted(np.cumsum(squares), share * total * (1 - 8 * EPSILON))))


def factorise(data: Centred, keep: float | None = None, gram: np.ndarray | None = None) -> Spectrum:
    """The singular value decomposition of a centred matrix, as far as it is needed.

    Parameters
    ----------
    data : Centred
    keep : int or float, optional
        How many triplets are needed at least, or what share of the sum of squares. By default, all. With a
        share, the first value beyond it is found too.
    gram : ndarray, optional
        ``data.gram()``, if it is known.
    """
    count = data.short if keep is None or isinstance(keep, float) else min(int(keep), data.short)
    if (
        gram is None
        and isinstance(data, SparseCentred)
        and lanczos_pays(data.short, count // 4)
        and not data.gram_pays(100 + 10 * count)
    ):
        with single_threaded_blas():
            found = lanczos(data.normal_times, data.short, count)
        if spectrum := _if_resolved(data, *found, data.squared_norm()):
            return spectrum
        count = data.short
    gram = data.gram()[0] if gram is None else gram
    total = float(gram.trace())
    live = np.flatnonzero(gram.diagonal())  # a constant feature needs no arithmetic
    if not len(live):
        return Spectrum(data, np.zeros(data.short), np.eye(data.short), 0.0, 0, np.empty((data.long, 0)))
    block = gram if len(live) == data.short else gram.T[np.ix_(live, live)].T

    def embedded(squares: np.ndarray, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if block is gram:
            return squares, vectors
        padded = np.zeros((data.short, len(squares)), order="F")
        padded[live] = vectors
        return squares, padded

    share = keep if isinstance(keep, float) else None
    if share and len(live) >= 1000:
        # A few large eigenvalues show in the norm, and may be all that the share needs.
        guess = len(live) // 40
        if (share * total / np.linalg.norm(block)) ** 2 < guess / 4:
            squares, vectors = leading_eigenpairs(block, guess)
            enough = count_for_share(squares, total, share) < guess
            if enough and (spectrum := _if_resolved(data, *embedded(squares, vectors), total)):
                return spectrum
    elif lanczos_pays(len(live), count):
        if spectrum := _if_resolved(data, *embedded(*leading_eigenpairs(block, count)), total):
            return spectrum
        count = data.short
    elif len(live) <= TINY and count >= len(live):
        return _completed(data, *embedded(*leading_eigenpairs(block, len(live))), gram.diagonal())
    reduced = Tridiagonal(block)
    if share:
        count = count_for_share(reduced.values, total, share) + 1
    if count < len(live) and (spectrum := _if_resolved(data, *embedded(*reduced.leading(count)), total)):
        return spectrum
    return _completed(data, *embedded(*reduced.leading(len(live))), gram.diagonal())


def _if_resolved(data: Centred, squares: np.ndarray, vectors: np.ndarray, total: float) -> Spectrum | None:
    if squares[-1] <= GRAM_RESOLUTION * squares[0]:
        return None
    return Spectrum(data, np.sqrt(squares), vectors, total, len(squares), np.empty((data.long, 0)))


def _completed(data: Centred, squares: np.ndarray, vectors: np.ndarray, diagonal: np.ndarray) -> Spectrum:
    """The whole spectrum, from the eigenpairs of the Gram matrix's non-zero rows and columns."""
    n_strong = int(np.count_nonzero(squares > GRAM_RESOLUTION * squares[0]))
    values = np.zeros(data.short)
    values[:n_strong] = np.sqrt(squares[:n_strong])
    long_vectors = np.empty((data.long, 0))
    if n_strong < len(squares):
        weak_values, long_vectors = _remeasure(data, squares[:n_strong], vectors, diagonal)
        values[n_strong : n_strong + len(weak_values)] = np.minimum(weak_values, values[n_strong - 1])
    dead = np.flatnonzero(diagonal == 0)
    if len(dead):
        axes = np.zeros((data.short, len(dead)), order="F")
        axes[dead, np.arange(len(dead))] = 1
        vectors = np.c_[vectors, axes]
    return Spectrum(data, values, vectors, float(diagonal.sum()), n_strong, long_vectors)


def _remeasure(
    data: Centred, squares: np.ndarray, vectors: np.ndarray, diagonal: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Correct ``vectors`` in place, and give the non-zero weak values and their long vectors."""
    strong, weak = np.split(vectors, [len(squares)], axis=1)
    require_memory(32 * data.long * weak.shape[1], f"Resolving {weak.shape[1]:,} nearly dependent directions")
    arithmetic_noise = 2 * EPSILON * (data.short + np.sqrt(data.long)) * np.sqrt(squares[0])
    image = data.times(weak)
    if np.sqrt(np.einsum("ij,ij->", image, image)) <= arithmetic_noise:
        return np.empty(0), image[:, :0]
    with blas_threads_for(min(image.shape) + 32):
        left, values, right = scipy.linalg.svd(image, full_matrices=False, check_finite=False)
    if ((values > arithmetic_noise) & (values < _LEAK_MATTERS * np.sqrt(squares[0]))).any():
        # Rounding turned each weak vector a little towards the strong ones. Turn both back.
        angles = strong.T @ data.transposed_times(image) / squares[:, None]
        leak = strong @ angles
        strong += weak @ angles.T
        weak -= leak
        image -= data.times(leak)
        left, values, right = scipy.linalg.svd(image, full_matrices=False, check_finite=False)
    weak[:] = weak @ right.T
    real = values > arithmetic_noise + _storage_noise(data, weak, diagonal)
    weak[:] = weak[:, np.argsort(~real, kind="stable")]
    return values[real], left[:, real]


def _storage_noise(data: Centred, directions: np.ndarray, diagonal: np.ndarray) -> np.ndarray:
    """How large a singular value the rounding of the data to their own type could make, in each direction."""
    offsets = data.weight * data.mean**2 if data.tall else data.root**2 * (data.mean @ data.mean)
    return data.precision * np.sqrt((diagonal + offsets) @ directions**2)
