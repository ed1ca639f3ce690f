"""Gram matrices held in memory: the user's precomputed one, and ours where values are dear to recompute."""

import functools
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from mercer import simd
from mercer.jit import jit
from mercer.kernels.gram import FormulaGram, Gram, Mixture, empty_block, share_columns
from mercer.kernels.maps import Formula, apply_shape
from mercer.kernels.sweep import TILE_ROWS
from mercer.threads import check_cancelled

_READ_COST = 40.0
_WORTH_STORING = 110.0  # the cost of a float32 value above which reading beats recomputing


def worth_storing(gram: Gram, dtype: Any = np.float32) -> bool:
    return gram.cost * np.dtype(dtype).itemsize > 4 * _WORTH_STORING


@jit
def _gather(
    matrix: np.ndarray, rows: np.ndarray, columns: np.ndarray, begin: int, end: int, out: np.ndarray, lines: np.ndarray
) -> None:
    for position in range(begin, end):
        start, line = rows[position] * matrix.shape[1], np.uintp(lines[position])
        for column in range(len(columns)):
            out[line, column] = simd.item(matrix, start + columns[column])
        for column in range(len(columns), out.shape[1]):
            out[line, column] = 0


@jit
def _mix_rows(matrix: np.ndarray, mixture: Mixture, columns: np.ndarray, begin: int, end: int, sums: np.ndarray) -> None:
    lanes, count = simd.lanes(matrix), end - begin
    span = (count + lanes - 1) // lanes * lanes
    wanted = columns[begin:end]
    lowest, highest = matrix.shape[1], 0
    for column in wanted:
        lowest, highest = min(lowest, column), max(highest, column)
    # Where the columns lie close, whole stretches of the rows are summed and the columns picked last.
    stretch = (highest - lowest) // lanes * lanes + lanes
    whole = stretch < 4 * count and lowest + stretch <= matrix.shape[1]
    length = stretch if whole else span
    line, totals = np.zeros(span, matrix.dtype), np.zeros((len(mixture.weights), length), matrix.dtype)
    for segment in range(len(mixture.targets)):
        for first in range(mixture.segments[segment], mixture.segments[segment + 1], TILE_ROWS):
            for row in range(first, min(first + TILE_ROWS, mixture.segments[segment + 1])):
                start = mixture.rows[row] * matrix.shape[1]
                if not whole:
                    for at in range(count):
                        line[at] = simd.item(matrix, start + wanted[at])
                for output in range(len(totals)):
                    weight, to = mixture.weights[output, row], output * length
                    for at in range(0, length if weight else 0, lanes):
                        values = simd.load(matrix, start + lowest + at) if whole else simd.load(line, at)
                        simd.store(totals, to + at, simd.fma(values, weight, simd.load(totals, to + at)))
            for output in range(len(totals)):
                target = sums[mixture.targets[segment, output], begin:end]
                for at in range(count):
                    target[at] += simd.item(totals, output * length + (wanted[at] - lowest if whole else at))
                for at in range(length):
                    totals[output, at] = 0


@jit
def _map_rows(formula: Formula, measures: np.ndarray, begin: int, end: int, out: np.ndarray) -> None:
    for row in range(begin, end):
        for at in range(out.shape[1]):
            out[row, at] = measures[row, at]
        apply_shape(formula, out[row], out.shape[1])


def _read_only(matrix: np.ndarray) -> np.ndarray:
    view = np.ascontiguousarray(matrix).view()
    view.flags.writeable = False
    return view


def _read_block(matrix: np.ndarray, rows: np.ndarray, columns: np.ndarray, out: np.ndarray, lines: np.ndarray) -> None:
    work = len(rows) * len(columns) * _READ_COST
    share_columns(lambda begin, end: _gather(matrix, rows, columns, begin, end, out, lines), len(rows), work)


def _read_sums(matrix: np.ndarray, mixture: Mixture, columns: np.ndarray) -> np.ndarray:
    sums = np.zeros((mixture.n_sums, len(columns)))
    mixture = mixture._replace(weights=np.ascontiguousarray(mixture.weights))
    work = mixture.weights.size * len(columns) * _READ_COST / 2
    share_columns(lambda begin, end: _mix_rows(matrix, mixture, columns, begin, end, sums), len(columns), work)
    return sums


class MatrixGram(Gram):
    """A Gram matrix that is given whole."""

    cost = _READ_COST

    def __init__(self, matrix: np.ndarray) -> None:
        self._matrix = _read_only(np.asarray(matrix, np.float64))

    @functools.cached_property
    def magnitude(self) -> float:
        return float(np.abs(self._matrix[:: -(-len(self._matrix) // 32)]).max())

    def against(self, Z: Any) -> Gram:
        """``Z`` holds the values themselves: a row for each new point, a column for each of our rows."""
        return MatrixGram(Z.T)

    def fill(self, out: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> None:
        _read_block(self._matrix, rows, columns, out, np.arange(len(rows)))

    def mix(self, mixture: Mixture, columns: np.ndarray, dtype: Any = np.float64) -> np.ndarray:
        return _read_sums(self._matrix, mixture, columns)


class _Wrapper(Gram):
    """A faster way to the values of another Gram matrix."""

    def __init__(self, inner: Gram) -> None:
        self.inner, self.offset, self.suits_float32 = inner, inner.offset, inner.suits_float32

    @property
    def magnitude(self) -> float:
        return self.inner.magnitude

    def rounding(self, dtype: Any) -> float:
        return self.inner.rounding(dtype)

    def least_accurate(self, rows: np.ndarray, count: int) -> np.ndarray:
        return self.inner.least_accurate(rows, count)

    def against(self, Z: Any) -> Gram:
        return self.inner.against(Z)


class Shelf:
    """Matrices that are made once, by the first thread to ask."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._matrices: dict[Any, np.ndarray] = {}

    def __contains__(self, key: Any) -> bool:
        return key in self._matrices

    def get(self, key: Any, make: Callable[[], np.ndarray]) -> np.ndarray:
        while not self._lock.acquire(timeout=0.1):
            check_cancelled()
        try:
            if key not in self._matrices:
                self._matrices[key] = _read_only(make())
            return self._matrices[key]
        finally:
            self._lock.release()


class StoredGram(_Wrapper):
    """The whole matrix, computed when first needed. Kernels that share a shelf share their distances."""

    cost = _READ_COST

    def __init__(self, inner: Gram, n_rows: int, distances: Shelf | None = None) -> None:
        super().__init__(inner)
        self._rows, self._distances, self._shelf = np.arange(n_rows), distances, Shelf()

    def _compute(self, dtype: Any) -> np.ndarray:
        inner, rows = self.inner, self._rows
        if self._distances is None or not isinstance(inner, FormulaGram):
            return inner.block(rows, rows, dtype)
        formula = inner.formula_in(dtype)
        key = formula.measure, formula.by_norms, dtype
        measures = self._distances.get(key, lambda: inner.unmapped().block(rows, rows, dtype))
        out = empty_block(len(rows), len(rows), dtype)
        share_columns(lambda begin, end: _map_rows(formula, measures, begin, end, out), len(rows), out.size * _READ_COST)
        return out

    def _matrix(self, dtype: Any) -> np.ndarray:
        return self._shelf.get(dtype, lambda: self._compute(dtype))

    def fill(self, out: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> None:
        _read_block(self._matrix(out.dtype.type), rows, columns, out, np.arange(len(rows)))

    def mix(self, mixture: Mixture, columns: np.ndarray, dtype: Any = np.float64) -> np.ndarray:
        # A few exact values, to check float32 by, are no reason to store a second matrix.
        if dtype is np.float64 and self.suits_float32 and dtype not in self._shelf:
            return self.inner.mix(mixture, columns, dtype)
        return _read_sums(self._matrix(dtype), mixture, columns)


class RowCache(_Wrapper):
    """Keeps the rows of one problem that have been summed, in one precision, for as long as they fit."""

    def __init__(self, inner: Gram, members: np.ndarray, dtype: Any, n_bytes: int) -> None:
        super().__init__(inner)
        self._members, self._dtype = members, dtype
        capacity = min(len(members), n_bytes // ((len(members) + 128) * np.dtype(dtype).itemsize))
        self._store = empty_block(capacity, len(members), dtype)
        self._matrix, self._filled = _read_only(self._store), 0
        self._column, self._slot = np.empty(members.max() + 1, np.int64), np.full(members.max() + 1, -1)
        self._column[members] = np.arange(len(members))

    def fill(self, out: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> None:
        slots = self._slot[rows]
        known, unknown = np.flatnonzero(slots >= 0), np.flatnonzero(slots < 0)
        if out.dtype != self._dtype or len(known) < len(unknown):
            self.inner.fill(out, rows, columns)
            return
        _read_block(self._matrix, slots[known], self._column[columns], out, known)
        if len(unknown):
            out[unknown] = self.inner.block(rows[unknown], columns, self._dtype)

    def mix(self, mixture: Mixture, columns: np.ndarray, dtype: Any = np.float64) -> np.ndarray:
        if dtype is not self._dtype:
            return self.inner.mix(mixture, columns, dtype)
        rows, weights = mixture.rows, mixture.weights
        new = np.unique(rows[self._slot[rows] < 0])[: len(self._store) - self._filled]
        if len(new):
            self.inner.fill(self._store[self._filled : self._filled + len(new)], new, self._members)
            self._slot[new] = self._filled + np.arange(len(new))
            self._filled += len(new)
        known = self._slot[rows] >= 0
        sums = _read_sums(self._matrix, Mixture.plain(self._slot[rows[known]], weights[:, known]), self._column[columns])
        if not known.all():
            sums += self.inner.mix(Mixture.plain(rows[~known], weights[:, ~known]), columns, dtype)
        return sums
