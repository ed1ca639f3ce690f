"""Symmetric eigenproblems, computing no more of the spectrum than is asked for.

Every function here reads only the lower triangle of its matrix.
"""

import itertools
from collections.abc import Callable

import numpy as np
from scipy.linalg.lapack import dsyevd
from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh

from mercer._machine.threads import check_cancelled
from mercer.linalg.interruption import factored
from mercer.linalg.lapack import THREADED_FROM, blas, blas_threads_for, check_finished
from mercer.linalg.tridiagonal import Eigenpairs, Tridiagonal, order_of

TINY_ORDER = 32  # up to this order, one call for all the eigenpairs is quicker than several for a few


class _TooSlow(Exception):
    """The wanted eigenvalues lie too close to the others for iterating."""


def lanczos_pays(size: int, count: int) -> bool:
    """Whether iterating for ``count`` eigenpairs beats reducing the whole matrix."""
    return size >= 500 and 40 * count <= size


def leading_eigenpairs(matrix: np.ndarray, count: int) -> Eigenpairs:
    """The ``count`` greatest eigenvalues of a symmetric matrix and their vectors, to working precision."""
    size = order_of(matrix)
    if count < 1:
        raise ValueError(f"count must be at least 1, not {count}.")
    count = min(count, size)
    if size <= TINY_ORDER:
        values, vectors, info = dsyevd(matrix, lower=True)
        check_finished(info)
    elif count == size < THREADED_FROM:  # beyond that, NumPy's BLAS threads would spin against SciPy's
        with blas_threads_for(size):
            values, vectors = factored(np.linalg.eigh, np.asarray(matrix, np.float64))
    else:
        return _by_lanczos(matrix, count) or Tridiagonal(matrix).leading(count)
    return values[::-1][:count], np.asfortranarray(vectors[:, ::-1][:, :count])


def _by_lanczos(matrix: np.ndarray, count: int) -> Eigenpairs | None:
    """None if iterating does not pay, or fails."""
    if not lanczos_pays(size := len(matrix), count):
        return None
    matrix, products = np.require(matrix, np.float64, ["F", "A"]), itertools.count()

    def multiply(vector: np.ndarray) -> np.ndarray:
        if next(products) > size // 2:  # by now, reducing the matrix would have been as quick
            raise _TooSlow
        product = np.zeros(size)
        blas("dsymv", "L", size, 1.0, matrix, size, np.ascontiguousarray(vector), 1, 0.0, product, 1)
        return product

    try:
        return lanczos(multiply, size, count)
    except (_TooSlow, ArpackError):
        return None


def lanczos(multiply: Callable[[np.ndarray], np.ndarray], size: int, count: int) -> Eigenpairs:
    """The ``count`` greatest eigenpairs of a positive semidefinite operator, with every copy of a tie."""
    random = np.random.default_rng(0)
    values, vectors = np.empty(0), np.empty((size, 0))
    # ARPACK's test of convergence is not free of scale.
    unit = np.abs(multiply(random.standard_normal(size))).max()
    if not unit:
        return np.zeros(count), np.eye(size, count)

    def deflated(vector: np.ndarray) -> np.ndarray:
        check_cancelled()
        # The shift keeps zero eigenvalues, which no relative test can settle, off zero.
        product = multiply(vector) / unit + vector
        if len(values):
            product -= np.einsum("ij,j->i", vectors, (values + 1) * np.einsum("ij,i->j", vectors, vector))
        return product

    def search(wanted: int, tol: float) -> Eigenpairs:
        operator = LinearOperator((size, size), deflated, dtype=np.float64)
        shifted, found = eigsh(operator, wanted, which="LA", v0=random.standard_normal(size), tol=tol)
        return shifted - 1, found

    while True:
        new_values, new_vectors = search(count, 0)
        values, vectors = np.r_[values, new_values], np.r_[vectors.T, new_vectors.T].T
        best = np.argsort(-values, kind="stable")[:count]
        # One Krylov space can miss a repeated eigenvalue, so look again from a fresh start.
        if search(1, 1e-6)[0][0] <= values[best[-1]] + 1e-12 * values[best[0]]:
            return values[best] * unit, vectors[:, best]


def fix_signs(rows: np.ndarray) -> np.ndarray:
    """Flip each row, in place, so that its entry of greatest magnitude is positive. Say which were flipped."""
    flipped = np.maximum.reduce(rows, 1) < -np.minimum.reduce(rows, 1)
    for row in flipped.nonzero()[0]:
        rows[row] *= -1
    return flipped


def with_fixed_signs(rows: np.ndarray) -> np.ndarray:
    """The rows, after `fix_signs`."""
    fix_signs(rows)
    return rows
