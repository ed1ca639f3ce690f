"""Keeping kernel values in memory, where they are dear to recompute."""

import operator
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from mercer._machine.threads import holding, lazy
from mercer.kernels.formula import FormulaGram
from mercer.kernels.gram import Gram, Mixture, empty_block
from mercer.kernels.matrix import READ_COST, MatrixGram

_SMALL = 1000  # rows
_WORTH_STORING = 110.0  # the cost of a float32 value above which reading beats recomputing


def worth_storing(gram: Gram, dtype: Any = np.float32) -> bool:
    return gram.cost * np.dtype(dtype).itemsize > 4 * _WORTH_STORING


def _from_inner(*names: str) -> list[Any]:
    return [property(operator.attrgetter(f"inner.{name}")) for name in names]


class _Wrapper(Gram):
    """A faster way to the values of another Gram matrix, which still answers for their bounds and its points."""

    magnitude, roundings, precise = _from_inner("magnitude", "roundings", "precise")
    row_scales, column_errors = _from_inner("row_scales", "column_errors")
    twins, fingerprints, against = _from_inner("twins", "fingerprints", "against")

    def __init__(self, inner: Gram) -> None:
        self.inner, self.offset, self.n_rows = inner, inner.offset, inner.n_rows

    @property
    def by_differences(self) -> Gram:
        return self if self.inner.by_differences is self.inner else self.inner.by_differences


class MatrixCache:
    """Matrices that are made once, by the first thread to ask."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._matrices: dict[Any, np.ndarray] = {}

    def get(self, key: Any, make: Callable[[], np.ndarray]) -> np.ndarray:
        with holding(self._lock):
            if key not in self._matrices:
                self._matrices[key] = make()
            return self._matrices[key]


class _Stored(_Wrapper):
    """The whole matrix, computed when first needed, with its rows and columns in the given ``order``."""

    cost = READ_COST
    _matrix: Any

    def __init__(self, inner: Gram, order: np.ndarray, cache: MatrixCache) -> None:
        super().__init__(inner)
        self._order, self._place, self._cache = order, np.argsort(order), cache
        # A small matrix is cheap in float64, which then serves any cost or tolerance.
        self.suits_float32 = len(order) > _SMALL and inner.suits_float32
        self._dtype = np.float32 if self.suits_float32 else np.float64
        self.n_bytes = len(order) ** 2 * np.dtype(self._dtype).itemsize

    def in_precision(self, dtype: Any) -> Gram:
        return self if dtype is self._dtype else self.inner

    def fill(self, out: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> None:
        if out.dtype != self._dtype:
            self.inner.fill(out, rows, columns)
        else:
            places = self._place[rows]
            self._matrix.fill(out, places, places if columns is rows else self._place[columns])

    def mix(self, mixture: Mixture, columns: np.ndarray, dtype: Any = np.float64) -> np.ndarray:
        if dtype is not self._dtype:
            return self.inner.mix(mixture, columns, dtype)
        mixture, places = mixture._replace(rows=self._place[mixture.rows]), self._place[columns]
        if mixture.n_sums == 1:
            return self._matrix.mix(mixture, places, dtype)
        order = np.argsort(places)  # held-out rows come in any order, and are read fastest in runs
        return self._matrix.mix(mixture, places[order], dtype).take(np.argsort(order), axis=1)


class StoredMeasures(_Stored):
    """A built-in kernel's distances or dot products, which kernels with one ``cache`` share, and map on reading."""

    inner: FormulaGram

    @lazy
    def _matrix(self) -> MatrixGram:
        inner, order, dtype = self.inner, self._order, self._dtype
        formula = inner.formula_in(dtype)
        key = inner.measure, formula.by_norms, dtype
        measures = self._cache.get(key, lambda: inner.unmapped(dtype).block(order, order, dtype))
        return MatrixGram(measures, dtype, formula, symmetric=True)


class StoredValues(_Stored):
    """Any other kernel's values. Their bounds come from the matrix, or a Python function would be asked again."""

    magnitude, row_scales, column_errors = Gram.magnitude, Gram.row_scales, Gram.column_errors

    @lazy
    def _matrix(self) -> MatrixGram:
        return MatrixGram(self._cache.get(None, lambda: self.inner.block(self._order, self._order)))

    @lazy
    def sizes(self) -> np.ndarray:
        return self._matrix.sizes[self._place]


class RowCache(_Wrapper):
    """Keeps the rows of one problem that have been summed, in one precision, for as long as they fit."""

    def __init__(self, inner: Gram, members: np.ndarray, dtype: Any, n_bytes: int) -> None:
        super().__init__(inner)
        self._members, self._dtype = members, dtype
        capacity = min(len(members), n_bytes // ((len(members) + 128) * np.dtype(dtype).itemsize))
        self._store = empty_block(capacity, len(members), dtype)
        self._matrix, self._filled = MatrixGram(self._store, dtype), 0
        self._column, self._slot = np.empty(members.max() + 1, np.int64), np.full(members.max() + 1, -1)
        self._column[members] = np.arange(len(members))

    def fill(self, out: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> None:
        slots = self._slot[rows]
        unknown = np.flatnonzero(slots < 0)
        if out.dtype != self._dtype or 2 * len(unknown) > len(rows):
            self.inner.fill(out, rows, columns)
            return
        self._matrix.fill(out, np.maximum(slots, 0), self._column[columns])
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
        sums = self._matrix.mix(Mixture.plain(self._slot[rows[known]], weights[:, known]), self._column[columns], dtype)
        if not known.all():
            sums += self.inner.mix(Mixture.plain(rows[~known], weights[:, ~known]), columns, dtype)
        return sums
