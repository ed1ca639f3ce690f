"""Distances of rows to all the centres, with a row in each lane of a vector.

A block of rows is turned into dense columns first, so the data may be sparse or in either order.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp

from mercer._machine import simd
from mercer._machine.aligned import aligned_scratch
from mercer._machine.jit import inlined, jit
from mercer._machine.panels import SQUARED, four_sums
from mercer._machine.rows import Rows, as_rows
from mercer._machine.threads import map_shares
from mercer.cluster.rows import all_distances, as_centres, require_finite

_LANES = simd.WIDE_BYTES // 8
_WIDEST, _WIDEST_SPARSE = 8192, 128  # features; more would leave the cache, or waste too much on zeros
_TIE = 1 + 1e-11  # well beyond what the order of summation can change


def suits_columns(X: Any) -> bool:
    return X.shape[0] >= _LANES and X.shape[1] <= (_WIDEST_SPARSE if sp.issparse(X) else _WIDEST)


def row_cost(n_features: int, n_centres: int) -> float:
    """Roughly the nanoseconds that it takes to find one row's nearest centre."""
    return 1 + n_features * (0.3 + n_centres / 60) + n_centres / 16


class Columns:
    """A float array or CSR matrix, to be compared with any centres. Rows that are not finite are refused."""

    def __init__(self, X: Any) -> None:
        self.X, self.column_major = X, not sp.issparse(X) and X.flags.f_contiguous
        self.table = as_rows(X.T if self.column_major else X)._replace(n_rows=X.shape[0], n_features=X.shape[1])

    def distances(self, points: np.ndarray) -> np.ndarray:
        """The distance of each row to each centre."""
        out = np.empty((self.table.n_rows, len(points)))
        self._sweep(_distances, points, out, 2 * out.size)
        return out

    def nearest(self, points: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Fill ``labels`` with each row's nearest centre, the lowest-numbered of several."""
        self._sweep(_nearest, points, labels, 0)
        if labels.min() < 0:  # near ties go by the very sums that every other route uses, so that all agree
            tied = np.flatnonzero(labels < 0)
            rows = as_rows(self.X[tied])
            labels[tied] = all_distances(rows, as_centres(rows, points)).argmin(axis=1)
        return labels

    def _sweep(self, sweep: Any, points: np.ndarray, out: np.ndarray, extra_cost: float) -> None:
        table = self.table
        padded = np.full((-(-len(points) // 4) * 4, table.n_features), np.inf)
        padded[: len(points)] = points
        cost = table.n_rows * row_cost(table.n_features, len(points)) + extra_cost
        worst = map_shares(sweep, -(-table.n_rows // _LANES), cost, table, self.column_major, padded, out)
        require_finite(max(worst), table.values)


@inlined
def _turn(table: Rows, column_major: bool, index: int, block: np.ndarray) -> int:
    """Fill a block, and give its first row. The last block overlaps the one before, so that it is full."""
    first, depth = min(index * _LANES, table.n_rows - _LANES), table.n_features
    if len(table.starts):
        for feature in range(depth):
            simd.store(block, feature * _LANES, simd.spread_wide(block, 0))
        for lane in range(_LANES):
            for at in range(simd.item(table.starts, first + lane), simd.item(table.starts, first + lane + 1)):
                block[np.uintp(simd.item(table.features, at) * _LANES + lane)] = simd.item(table.values, at)
    elif column_major:
        for feature in range(depth):
            start = feature * table.n_rows + first
            for lane in range(0, _LANES, 8):  # the hardware cannot follow so many columns
                simd.prefetch(table.values, start + 4 * table.n_rows + lane)
            for lane in range(_LANES):
                block[np.uintp(feature * _LANES + lane)] = simd.item(table.values, start + lane)
    else:
        for group in range(0, _LANES, 8):
            for feature in range(depth):
                start = (first + group) * depth + feature
                simd.prefetch(table.values, start + 8 * depth + 7 * feature)  # the next eight rows, in order
                for lane in range(8):
                    block[np.uintp(feature * _LANES + group + lane)] = simd.item(table.values, start + lane * depth)
    return first


@inlined
def _squares(block: np.ndarray, points: np.ndarray, first: int) -> tuple[Any, Any, Any, Any]:
    depth = points.shape[1]
    return four_sums(SQUARED, points, None, (first, first + 3), (depth, 1), block, (0, _LANES), (0, depth))


@jit
def _distances(begin: int, end: int, table: Rows, column_major: bool, points: np.ndarray, out: np.ndarray) -> float:
    """Fill a range of blocks, and return the greatest squared distance to the first centre, NaN as infinity."""
    n_centres, flat = out.shape[1], out.reshape(-1)
    block = aligned_scratch(table.n_features * _LANES, flat)
    found, worst = aligned_scratch(len(points) * _LANES, flat), simd.spread_wide(flat, 0)
    for index in range(begin, end):
        first = _turn(table, column_major, index, block)
        for group in range(0, len(points), 4):
            for centre, squares in enumerate(_squares(block, points, group), group):
                if not centre:
                    worst = simd.maximum(simd.minimum(squares, np.inf), worst)
                simd.store(found, centre * _LANES, simd.square_roots(squares))
        for lane in range(_LANES):
            for centre in range(n_centres):
                flat[np.uintp((first + lane) * n_centres + centre)] = simd.item(found, centre * _LANES + lane)
    return simd.largest(worst)


@inlined
def _compare(squares: Any, centre: int, state: tuple[Any, Any, Any]) -> tuple[Any, Any, Any]:
    best, second, chosen = state
    second = simd.minimum(simd.maximum(best, squares), second)
    return simd.minimum(squares, best), second, simd.where_less(squares, best, centre, chosen)


@jit
def _nearest(begin: int, end: int, table: Rows, column_major: bool, points: np.ndarray, labels: np.ndarray) -> float:
    """Label a range of blocks, −1 for a near tie. Return the greatest square to a nearest centre, likewise."""
    block = aligned_scratch(table.n_features * _LANES, points)
    found, worst = aligned_scratch(_LANES, block), simd.spread_wide(block, 0)
    for index in range(begin, end):
        first = _turn(table, column_major, index, block)
        state = simd.spread_wide(block, np.inf), simd.spread_wide(block, np.inf), simd.spread_wide(block, 0)
        for centre in range(0, len(points), 4):
            a, b, c, d = _squares(block, points, centre)
            state = _compare(b, centre + 1, _compare(a, centre, state))
            state = _compare(d, centre + 3, _compare(c, centre + 2, state))
        best, second, chosen = state
        worst = simd.maximum(best, worst)
        simd.store(found, 0, simd.where_less(best * _TIE, second, chosen, -1))
        for lane in range(_LANES):
            labels[np.uintp(first + lane)] = int(simd.item(found, lane))
    return simd.largest(worst)
