"""A Cholesky factor M = UᵀU that can drop a variable in quadratic time.

U is upper triangular and row-major, with zeros below the diagonal and in the padding. Its shape is a multiple
of the wide lane count, so that every loop runs on whole vectors. It is ours rather than LAPACK's because it
is called from compiled code on many threads, where BLAS's own threads would get in the way.
"""

import numpy as np

from mercer._machine import simd
from mercer._machine.jit import inlined
from mercer._machine.panels import DOT, four_sums


@inlined
def add_row(target: np.ndarray, to: int, source: np.ndarray, start: int, factor: float, first: int, end: int) -> None:
    """Add ``factor`` times a stretch of one row to another, from the vector that holds column ``first``."""
    lanes = simd.lanes(source)
    for k in range(first - first % lanes, end, lanes):
        simd.add_into(target, to + k, simd.load(source, start + k) * factor)


@inlined
def factorise(U: np.ndarray, size: int) -> bool:
    """Overwrite the upper triangle of a matrix with its factor. Return whether it was positive definite."""
    stride, width, lanes = U.shape[1], simd.wide_lanes(U), simd.lanes(U)
    for top in range(0, size, 4):
        for column in range(top - top % width, size, width):
            a, b, c, d = four_sums(DOT, U, None, (top, top + 3), (1, stride), U, (column, stride), (0, top))
            simd.add_each(U, top * stride + column, stride, (0 - a, 0 - b, 0 - c, 0 - d))
        for row in range(top, min(top + 4, size)):
            for earlier in range(top, row):
                add_row(U, row * stride, U, earlier * stride, -U[earlier, row], row, size)
            if not U[row, row] > 0:
                return False
            scale = 1 / np.sqrt(U[row, row])
            for k in range(top - top % width, row):
                U[row, k] = 0
            for k in range(row - row % lanes, size, lanes):
                simd.store(U, row * stride + k, simd.load(U, row * stride + k) * scale)
    return True


@inlined
def solve(U: np.ndarray, size: int, right: np.ndarray, x: np.ndarray, work: np.ndarray) -> None:
    """x = M⁻¹ right."""
    stride, lanes = U.shape[1], simd.lanes(U)
    for k in range(len(x)):
        x[k] = right[k]
    for row in range(size):
        work[row] = x[row] / U[row, row]
        add_row(x, 0, U, row * stride, -work[row], row, size)
    for k in range(len(x)):
        x[k] = 0
    for row in range(size - 1, -1, -1):
        # The newest entries of x come last, which gives their stores time to land.
        total = simd.spread(U, 0)
        for k in range((size - 1) // lanes * lanes, row - lanes, -lanes):
            total = simd.fma(simd.load(U, row * stride + k), simd.load(x, k), total)
        x[row] = (work[row] - simd.total(total)) / U[row, row]


@inlined
def drop(U: np.ndarray, size: int, gone: int, work: np.ndarray) -> None:
    """Make U the factor of M with row and column ``gone`` replaced by the identity's."""
    stride, lanes = U.shape[1], simd.lanes(U)
    for k in range(len(work)):
        work[k], U[gone, k] = U[gone, k], 0
    for row in range(gone):
        U[row, gone] = 0
    work[gone], U[gone, gone] = 0, 1
    # Rotate what was in that row into the rows below it.
    for row in range(gone + 1, size):
        if work[row] != 0:
            inverse = 1 / np.sqrt(U[row, row] * U[row, row] + work[row] * work[row])
            cosine, sine = U[row, row] * inverse, work[row] * inverse
            for k in range(row - row % lanes, size, lanes):
                kept, spare = simd.load(U, row * stride + k), simd.load(work, k)
                simd.store(U, row * stride + k, simd.fma(kept, cosine, spare * sine))
                simd.store(work, k, simd.fma(spare, cosine, kept * -sine))
            work[row] = 0
