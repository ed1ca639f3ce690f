"""The principal axes of a centred Gram matrix, with no eigenvalue that its rounding could have made, and none lost.

For K between n rows, and H = I − 11ᵀ/n, they are the eigenpairs (λ, v) of HKH. The rows' scores are v·√λ.
"""

from typing import Any, NamedTuple

import numpy as np

from mercer._machine.threads import check_cancelled
from mercer.linalg import Spectrum, centred, factorise, leading_eigenpairs
from mercer.linalg.interruption import matmul
from mercer.linalg.lapack import blas, blas_threads_for, solve_triangular
from mercer.linalg.rounding import EPSILON, precision_of

_UNEVEN = 1e3  # a diagonal that is within this of its median costs the others three digits at most
_RESOLVED = 1e-8  # an eigenvalue that is this share of the greatest keeps about eight digits


class Axes(NamedTuple):
    """Eigenpairs, and the scores of a row r of kernel values, or of features: (r − origin)·weights + origin_scores."""

    values: np.ndarray
    vectors: np.ndarray
    origin: np.ndarray
    weights: np.ndarray | None = None  # None if they follow from the eigenpairs
    origin_scores: np.ndarray | None = None


def axes_of_rows(X: Any, count: int) -> Axes:
    """For the linear kernel, whose Gram matrix would only square the conditioning of the rows themselves."""
    spectrum = factorise(centred(X), count)
    data, found = spectrum.data, min(count, spectrum.rank)
    values, vectors = spectrum.values[:found] ** 2, spectrum.left_vectors(found)
    if found <= spectrum.n_strong:
        return Axes(values, vectors, data.mean)
    return Axes(values, vectors, data.row(data.anchor), spectrum.right_vectors(found), _anchor_scores(spectrum, found))


def _anchor_scores(spectrum: Spectrum, count: int) -> np.ndarray:
    return spectrum.left_row(spectrum.data.anchor)[:count] * spectrum.values[:count]


def axes_of_gram(gram: np.ndarray, count: int) -> Axes:
    """For a row-major Gram matrix, which is overwritten. It may lack a constant."""
    size, diagonal, precision = len(gram), np.abs(gram.diagonal()), precision_of(gram)
    with np.errstate(over="ignore", invalid="ignore"):
        means = finite(gram.mean(axis=0))
    rounding = 4 * size * EPSILON + (precision > EPSILON) * 2 * np.sqrt(size) * precision
    typical = np.sort(diagonal)[(size - 1) // 2]
    greatest, is_uneven = max(diagonal.max(), np.abs(means).max()), diagonal.max() > _UNEVEN * typical
    noise, original = rounding * greatest, gram.copy() if is_uneven else gram
    with blas_threads_for(size):  # centre the one triangle that is read
        blas("dsyr2", "L", size, -1.0, means - means.mean() / 2, 1, np.ones(size), 1, gram, size)
    values, vectors = leading_eigenpairs(gram.T, count)
    # Large rows do no harm to the eigenvalues that stand well above their rounding. Centring makes the last one zero.
    is_swamped = is_uneven and values[: size - 1][-1] <= max(_RESOLVED * max(greatest, values[0]), noise)
    if is_swamped and (axes := _by_features(original, count, rounding, typical)):
        return axes
    if values[-1] < -max(noise, (1e-5 if precision == EPSILON else 5e-3) * values[0]):
        raise ValueError(
            f"The kernel is not positive semidefinite: it has the eigenvalue {values[-1]:.3g} on X. "
            "Use a Mercer kernel, or fewer components."
        )
    found = np.count_nonzero(values > noise)
    return Axes(values[:found], vectors[:, :found], means)


def _by_features(gram: np.ndarray, count: int, rounding: float, typical: float) -> Axes | None:
    """PCA of rows that have this Gram matrix, each as accurate as its own kernel values. None if there are no such.

    Centring the matrix itself would add the values of one huge row to those of all the others.
    """
    if (found := _pivoted_cholesky(gram, rounding)) is None:
        return None
    features, pivots = found
    spectrum = factorise(centred(features), count)
    vectors = spectrum.left_vectors(spectrum.rank)
    # An eigenvalue has the rounding of the rows that take a real part in it.
    sizes = np.abs(gram.diagonal()) @ np.maximum(np.abs(vectors) - 100 * EPSILON, 0) ** 2
    kept = np.flatnonzero(spectrum.values[: spectrum.rank] ** 2 > rounding * np.maximum(sizes, typical))[:count]
    # A new row's features are L⁻¹ times its kernel values at the pivots.
    weights = np.zeros((len(gram), len(kept)))
    weights[pivots] = solve_triangular(features[pivots], spectrum.right_vectors(spectrum.rank)[:, kept], "T")
    values, origin = spectrum.values[kept] ** 2, gram[spectrum.data.anchor].copy()
    return Axes(values, vectors[:, kept], origin, weights, _anchor_scores(spectrum, spectrum.rank)[kept])


def _pivoted_cholesky(gram: np.ndarray, rounding: float) -> tuple[np.ndarray, list[int]] | None:
    """F with FFᵀ = gram, and the rows of its triangle. A row is finished once only its own rounding is left."""
    size, diagonal = len(gram), gram.diagonal()
    left, floor, columns = diagonal.copy(), rounding * np.abs(diagonal), np.empty((size, size))
    pivots: list[int] = []
    unfinished = left > floor
    while unfinished.any():
        check_cancelled()
        step, pivot = len(pivots), int(np.where(unfinished, left, 0).argmax())
        column = (gram[pivot] - columns[:step, pivot] @ columns[:step]) * unfinished / np.sqrt(left[pivot])
        columns[step] = column
        pivots.append(pivot)
        left -= column**2
        left[pivot] = 0
        unfinished &= left > floor
    features, sizes = columns[: len(pivots)].T, np.sqrt(np.abs(diagonal))
    misfit = np.abs(matmul(features, features.T) - gram)
    return (features, pivots) if pivots and (misfit <= np.outer(sizes, 4 * np.sqrt(rounding) * sizes)).all() else None


def finite(sums: np.ndarray) -> np.ndarray:
    if not np.isfinite(sums).all():
        raise ValueError("The kernel's values overflow, or are NaN. Rescale the data, or check the kernel.")
    return sums
