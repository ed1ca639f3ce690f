"""The two passes of a Lanczos step, each of which is bound by memory and so reads its matrix only once."""

import numpy as np

from mercer._machine import simd
from mercer._machine.jit import jit
from mercer._machine.threads import parallel_map

_SUMS_IN_ANY_ORDER = {"reassoc", "contract"}
_RUN = 512  # columns of four rows, which stay in the first-level cache from one vector to the next
_STRIP_ENTRIES = 1 << 19


def symmetric_product(matrix: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Each line of ``vectors`` times a symmetric row-major matrix, of which only half is read.

    The matrix may have spare columns. BLAS would read all of it, and copy it too, for more than one vector.
    """
    size, vectors = len(matrix), np.ascontiguousarray(vectors, np.float64)
    if vectors.shape[1] != size or matrix.shape[1] < size or not matrix.flags.c_contiguous:
        raise ValueError(f"Cannot multiply a matrix of shape {matrix.shape} by vectors of {vectors.shape[1]} entries.")
    count = min(size**2 // 2 // _STRIP_ENTRIES + 1, 64)
    edges = [*(size * np.sqrt(np.arange(count) / count) // 8 * 8).astype(int).tolist(), size]  # equal areas

    def strip(number: int) -> np.ndarray:
        sums = np.zeros(vectors.shape)
        _add_strip(edges[number], edges[number + 1], matrix, vectors, sums)
        return sums

    return sum(parallel_map(strip, range(count), count > 1), np.zeros(vectors.shape))


@jit(_nrt=False, fastmath=_SUMS_IN_ANY_ORDER)
def _add_strip(begin: int, end: int, matrix: np.ndarray, vectors: np.ndarray, sums: np.ndarray) -> None:
    """An entry left of the diagonal counts in its row's sum and in its column's."""
    stride, size, lanes = matrix.shape[1], vectors.shape[1], simd.lanes(matrix)
    for top in range(begin, end, 4):
        whole = top // lanes * lanes if top + 4 <= end else 0
        for left in range(0, whole, _RUN):
            for line in range(len(vectors)):
                own, at = line * size, top * stride
                w, x, y, z = vectors[line, top], vectors[line, top + 1], vectors[line, top + 2], vectors[line, top + 3]
                a = b = c = d = simd.spread(matrix, 0)
                for column in range(left, min(left + _RUN, whole), lanes):
                    p, q = simd.load(matrix, at + column), simd.load(matrix, at + stride + column)
                    r, s = simd.load(matrix, at + 2 * stride + column), simd.load(matrix, at + 3 * stride + column)
                    simd.prefetch(matrix, at + (4 + line % 4) * stride + column)
                    v, total = simd.load(vectors, own + column), simd.load(sums, own + column)
                    a, b, c, d = simd.fma(p, v, a), simd.fma(q, v, b), simd.fma(r, v, c), simd.fma(s, v, d)
                    simd.store(
                        sums, own + column, simd.fma(p, w, simd.fma(q, x, simd.fma(r, y, simd.fma(s, z, total))))
                    )
                sums[line, top] += simd.total(a)
                sums[line, top + 1] += simd.total(b)
                sums[line, top + 2] += simd.total(c)
                sums[line, top + 3] += simd.total(d)
        for row in range(top, min(top + 4, end)):
            for line in range(len(vectors)):
                sums[line, row] += matrix[row, row] * vectors[line, row]
                for column in range(whole, row):
                    sums[line, row] += matrix[row, column] * vectors[line, column]
                    sums[line, column] += matrix[row, column] * vectors[line, row]


@jit(_nrt=False, fastmath=_SUMS_IN_ANY_ORDER)
def remove_span(basis: np.ndarray, vector: np.ndarray) -> None:
    """Take from a vector its part along each of the orthonormal lines of ``basis``, in turn."""
    for line in range(len(basis)):
        along = 0.0
        for at in range(len(vector)):
            along += basis[line, at] * vector[at]
        for at in range(len(vector)):
            vector[at] -= along * basis[line, at]
