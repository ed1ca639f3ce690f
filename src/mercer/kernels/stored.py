"""Keeping kernel values in memory, where they are dear to recompute."""

import operator
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from mercer._machine.costs import COSTS
from mercer._machine.jit import one_precision
from mercer._machine.threads import holding, lazy
from mercer.kernels.gram import DEVIATIONS, SUM_ROUNDINGS, UNIT, Gram, Mixture, empty_block
from mercer.kernels.maps import Formula
from mercer.kernels.matrix import MatrixGram

_SMALL = 1000  # rows


def worth_caching(gram: Gram) -> bool:
    """Whether a value that is wanted a few times should be kept, although its whole row is then computed and read."""
    return gram.cost > 2 * (COSTS.write + COSTS.pick)


def _from_inner(*names: str) -> list[Any]:
    return [property(operator.attrgetter(f"inner.{name}")) for name in names]


class _Wrapper(Gram):
    """A faster way to the values of another Gram matrix, which still answers for their bounds and its points."""

    magnitude, roundings, precise = _from_inner("magnitude", "roundings", "precise")
    row_scales, column_errors = _from_inner("row_scales", "column_errors")
    twins, fingerprints, against = _from_inner("twins", "fingerprints", "against")

    cost = COSTS.pick
    _matrix: Any
    _place: np.ndarray  # each point's column of that matrix

    def __init__(self, inner: Gram) -> None:
        self.inner, self.offset, self.n_rows = inner, inner.offset, inner.n_rows

    def _cover(self, columns: np.ndarray, dtype: Any, mirrors: bool = False) -> Any:
        """How to read these columns, or None if computing them is quicker: reading brings their neighbours too."""
        cover = self._matrix.cover(self._place[columns])
        computing = len(columns) * self.inner.cost * np.dtype(dtype).itemsize / 4
        return cover if cover[2] < computing / (1 + mirrors) else None

    @property
    def by_differences(self) -> Gram:
        return self if self.inner.by_differences is self.inner else self.inner.by_differences


class MatrixCache:
    """Matrices that are made once, by the first thread to ask."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.entries: dict[Any, Any] = {}

    def get(self, key: Any, make: Callable[[], Any]) -> Any:
        with holding(self._lock):
            if key not in self.entries:
                self.entries[key] = make()
            return self.entries[key]


class StoredGram(_Wrapper):
    """The whole matrix, computed when first needed, with its rows and columns in the given ``order``.

    Built-in kernels that have the same cache of ``measures`` compute their distances or dot products only once. They
    map those at each reading, unless they also keep their own values. A part of an expression ``is_exact``: in float64.
    """

    def __init__(
        self, inner: Gram, order: np.ndarray, measures: MatrixCache | None, keeps_values: bool, is_exact: bool = False
    ) -> None:
        super().__init__(inner)
        self._order, self._place, self._measures = order, np.argsort(order), measures
        self._values = MatrixCache() if keeps_values else None
        # A small matrix is cheap in float64, which then serves any cost or tolerance.
        self._dtype = np.float32 if len(order) > _SMALL and not is_exact and self.suits_float32 else np.float64
        self.n_bytes = len(order) ** 2 * np.dtype(self._dtype).itemsize * (bool(measures) + keeps_values)

    @lazy
    def suits_float32(self) -> bool:
        return self.inner.suits_float32

    @lazy
    def sizes(self) -> np.ndarray:
        return self.inner.sizes

    @lazy
    def _matrix(self) -> MatrixGram:
        source: Any = self.inner
        order, dtype = self._order, self._dtype
        if self._measures:
            formula = source.formula_in(dtype)
            key = source.measure, formula.by_norms, dtype
            measures = self._measures.get(key, lambda: source.unmapped(dtype).block(order, order, dtype))
            source, order = MatrixGram(measures, dtype, formula), np.arange(len(order))
        if not self._values:
            return source
        return MatrixGram(self._values.get(None, lambda: source.block(order, order, dtype)), dtype)

    def _serves(self, dtype: Any) -> bool:
        return dtype is np.float32 or self._dtype is np.float64

    def in_precision(self, dtype: Any) -> Gram:
        return self if self._serves(dtype) else self.inner

    def in_memory(self, rows: np.ndarray, dtype: Any) -> tuple[Formula, np.ndarray, np.ndarray] | None:
        return (self._matrix.formula, self._matrix.stored, self._place[rows]) if dtype is self._dtype else None

    def fill(self, out: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> None:
        if self._serves(out.dtype.type) and self._cover(columns, out.dtype, rows is columns):
            self._matrix.fill(out, self._place[rows], self._place[columns])
        else:
            self.inner.fill(out, rows, columns)

    def mix(self, mixture: Mixture, columns: np.ndarray, dtype: Any = np.float64) -> np.ndarray:
        if self._serves(dtype) and (cover := self._cover(columns, dtype)):
            return self._matrix.mix(mixture._replace(rows=self._place[mixture.rows]), columns, dtype, cover)
        return self.inner.mix(mixture, columns, dtype)


class StoredComposition(StoredGram):
    """An expression's values. They are computed in float64, so float32 adds only a rounding and those of its sums."""

    @lazy
    def suits_float32(self) -> bool:
        return not one_precision.get() and 1e-8 < self.magnitude < 1e8 and bool(self.sizes.max() < 1e4)

    def column_errors(self, dtype: Any) -> np.ndarray:
        single = self.sizes * (DEVIATIONS * UNIT[np.float32] * SUM_ROUNDINGS) if dtype is np.float32 else 0
        return self.inner.column_errors(np.float64) + single

    def _cover(self, columns: np.ndarray, dtype: Any, mirrors: bool = False) -> Any:
        return self._matrix.cover(self._place[columns])


class StoredValues(StoredComposition):
    """A Python function's values. Their bounds come from the matrix too, or the function would be asked again."""

    magnitude, row_scales, column_errors, precise = Gram.magnitude, Gram.row_scales, Gram.column_errors, Gram.precise
    suits_float32 = False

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
        self._place, self._slot = np.empty(members.max() + 1, np.int64), np.full(members.max() + 1, -1)
        self._place[members] = np.arange(len(members))

    def fill(self, out: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> None:
        slots = self._slot[rows]
        unknown = np.flatnonzero(slots < 0)
        if (
            out.dtype != self._dtype
            or 2 * len(unknown) > len(rows)
            or not self._cover(columns, out.dtype, rows is columns)
        ):
            self.inner.fill(out, rows, columns)
            return
        self._matrix.fill(out, np.maximum(slots, 0), self._place[columns])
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
        if not (cover := self._cover(columns, dtype)):
            return self.inner.mix(mixture, columns, dtype)
        sums = self._matrix.mix(Mixture.plain(self._slot[rows[known]], weights[:, known]), columns, dtype, cover)
        if not known.all():
            sums += self.inner.mix(Mixture.plain(rows[~known], weights[:, ~known]), columns, dtype)
        return sums
