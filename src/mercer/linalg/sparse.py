"""Products of a CSR matrix S, each in one pass over its rows."""

import functools
import itertools
from typing import Any

import numpy as np

from mercer._machine.jit import inlined, jit
from mercer._machine.threads import parallel_map

_PART_ENTRIES = 250_000  # fewer would not repay a thread
_MOST_PARTS = 8
_FEW_ENTRIES, _FEW_COLUMNS = 20_000, 6  # below the first or above the second, SciPy's product is as quick


def _arrays(S: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Unsigned, so that no index is tested for being negative."""
    unsigned = f"u{S.indices.itemsize}"
    return S.data, S.indices.view(unsigned), S.indptr.view(f"u{S.indptr.itemsize}")


def product(S: Any, V: np.ndarray) -> np.ndarray:
    """S·V for a float64 V."""
    is_plain = S.format == "csr" and S.dtype == np.float64 and S.shape[1] == len(V)
    if not (is_plain and 0 < V.shape[1] <= _FEW_COLUMNS and S.nnz >= _FEW_ENTRIES):
        return S @ V
    arrays, vectors, out = _arrays(S), np.array(V.T, np.float64, order="C"), np.empty((S.shape[0], V.shape[1]))
    parallel_map(lambda span: _product(*span, *arrays, vectors, out), _parts(S, max(1, _PART_ENTRIES // V.shape[1])))
    return out


def _parts(S: Any, least_entries: int) -> list[tuple[int, int]]:
    """Ranges of rows with equal shares of the entries."""
    n_parts = min(max(S.nnz // least_entries, 1), _MOST_PARTS)
    edges = np.searchsorted(S.indptr, (np.arange(n_parts) * S.nnz // n_parts).astype(S.indptr.dtype)).tolist()
    return list(itertools.pairwise([*edges, S.shape[0]]))


def lower_gram(S: Any) -> np.ndarray:
    """The lower triangle of SᵀS, column-major. Each row's indices must be sorted and distinct."""
    gram = np.zeros((S.shape[1], S.shape[1]))
    _add_outer_products(*_arrays(S), gram)
    return gram.T


class NormalProduct:
    """The map from v to AᵀAv, for A = S − abᵀ."""

    def __init__(self, S: Any, a: np.ndarray, b: np.ndarray) -> None:
        # The order of the rows is free, and with like lengths together the CPU foresees where each ends.
        order = np.argsort(np.minimum(np.diff(S.indptr), 255).astype(np.uint8), kind="stable")
        S = S[order]
        self.rows, self.b = (*_arrays(S), a[order]), b
        self.parts = _parts(S, max(_PART_ENTRIES, 4 * len(b)))

    def __call__(self, v: np.ndarray) -> np.ndarray:
        v = np.ascontiguousarray(v, np.float64)
        if v.shape != self.b.shape:
            raise ValueError(f"Cannot multiply {len(self.b)} columns by an array of shape {v.shape}.")

        def part(span: tuple[int, int]) -> np.ndarray:
            product = np.empty(len(v))
            _normal_product(*span, *self.rows, self.b, v, product)
            return product

        if len(self.parts) == 1:
            return part(self.parts[0])
        return functools.reduce(np.add, parallel_map(part, self.parts))


@jit(_nrt=False)
def _add_outer_products(values: np.ndarray, columns: np.ndarray, starts: np.ndarray, gram: np.ndarray) -> None:
    for row in range(len(starts) - 1):
        stop = np.uintp(starts[row + 1])
        for first in range(np.uintp(starts[row]), stop):
            for second in range(first, stop):
                gram[columns[first], columns[second]] += values[first] * values[second]


@inlined
def _row_product(values: np.ndarray, columns: np.ndarray, at: Any, stop: Any, v: np.ndarray) -> float:
    """In two sums, so that each addition need not wait for the last."""
    even = odd = 0.0
    one = np.uintp(1)
    while at + one < stop:
        even += values[at] * v[columns[at]]
        odd += values[at + one] * v[columns[at + one]]
        at += one + one
    if at < stop:
        even += values[at] * v[columns[at]]
    return even + odd


@jit(_nrt=False)
def _product(
    begin: int,
    end: int,
    values: np.ndarray,
    columns: np.ndarray,
    starts: np.ndarray,
    vectors: np.ndarray,
    out: np.ndarray,
) -> None:
    for row in range(np.uintp(begin), np.uintp(end)):
        start, stop = np.uintp(starts[row]), np.uintp(starts[row + np.uintp(1)])
        for column in range(len(vectors)):
            out[row, column] = _row_product(values, columns, start, stop, vectors[column])


@jit(_nrt=False)
def _normal_product(
    begin: int,
    end: int,
    values: np.ndarray,
    columns: np.ndarray,
    starts: np.ndarray,
    a: np.ndarray,
    b: np.ndarray,
    v: np.ndarray,
    out: np.ndarray,
) -> None:
    """AᵀAv over a range of A's rows."""
    shift = along = 0.0
    for column in range(len(v)):
        shift += b[column] * v[column]
        out[column] = 0
    for row in range(np.uintp(begin), np.uintp(end)):
        start, stop = np.uintp(starts[row]), np.uintp(starts[row + np.uintp(1)])
        image = _row_product(values, columns, start, stop, v) - shift * a[row]
        for at in range(start, stop):
            out[columns[at]] += image * values[at]
        along += image * a[row]
    for column in range(len(v)):
        out[column] -= along * b[column]
