"""Distances of short dense rows to all the centres, with a row in each lane of a vector.

Such rows are too short to fill a vector themselves, so a block of them is turned into columns first.
"""

import numpy as np

from mercer import simd
from mercer.cluster.rows import Centres, Rows, all_distances, distance, in_ranges, require_finite
from mercer.jit import inlined, jit

_LANES = simd.WIDE_BYTES // 8
_WIDEST = 128  # features; a block of more would leave the nearest cache
_TIE = 1 + 1e-12  # well beyond what the order of summation can change


def suits_columns(rows: Rows) -> bool:
    return not len(rows.starts) and rows.n_features <= _WIDEST and rows.n_rows >= _LANES


def distances(rows: Rows, centres: Centres) -> np.ndarray:
    """The distance of each row to each centre. Rows that are not finite are refused."""
    if not suits_columns(rows):
        squares = all_distances(rows, centres)
        return np.sqrt(squares, out=squares)
    out = np.empty((rows.n_rows, len(centres.points)))
    cost = out.size * (2 + rows.n_features / 20)
    require_finite(np.array(in_ranges(_distances, rows.n_rows, cost, rows, centres, out)), rows)
    return out


def nearest_by_columns(rows: Rows, centres: Centres) -> np.ndarray:
    """Each row's nearest centre, the lowest-numbered of several."""
    labels = np.empty(rows.n_rows, np.int32)
    cost = rows.n_rows * (3 + rows.n_features * (0.5 + len(centres.points) / 20))
    require_finite(np.array(in_ranges(_nearest, rows.n_rows, cost, rows, centres, labels)), rows)
    return labels


@inlined
def _turn(rows: Rows, first: int, count: int, block: np.ndarray) -> None:
    """Lanes past ``count`` repeat the last row."""
    for lane in range(_LANES):
        start = (first + min(lane, count - 1)) * rows.n_features
        for feature in range(rows.n_features):
            block[np.uintp(feature * _LANES + lane)] = simd.item(rows.values, start + feature)


@inlined
def _squares(block: np.ndarray, centres: Centres, centre: int) -> np.ndarray:
    total, depth = simd.spread_wide(block, 0), centres.points.shape[1]
    for feature in range(depth):
        gap = simd.load_wide(block, feature * _LANES) - simd.item(centres.points, centre * depth + feature)
        total = simd.fma(gap, gap, total)
    return total


@jit
def _distances(begin: int, end: int, rows: Rows, centres: Centres, out: np.ndarray) -> float:
    """Fill a range of rows, and return the greatest squared distance to the first centre, NaN as infinity."""
    n_centres, flat = len(centres.points), out.reshape(-1)
    block = simd.aligned_scratch(rows.n_features * _LANES, flat)
    found, worst = simd.aligned_scratch(n_centres * _LANES, flat), simd.spread_wide(flat, 0)
    for first in range(begin, end, _LANES):
        count = min(_LANES, end - first)
        _turn(rows, first, count, block)
        for centre in range(n_centres):
            squares = _squares(block, centres, centre)
            if not centre:
                worst = simd.maximum(simd.minimum(squares, np.inf), worst)
            simd.store(found, centre * _LANES, simd.square_roots(squares))
        for lane in range(count):
            for centre in range(n_centres):
                flat[np.uintp((first + lane) * n_centres + centre)] = simd.item(found, centre * _LANES + lane)
    return simd.largest(worst)


@jit
def _nearest(begin: int, end: int, rows: Rows, centres: Centres, labels: np.ndarray) -> float:
    """Label a range of rows, and return the greatest square to a nearest centre, NaN as infinity."""
    block = simd.aligned_scratch(rows.n_features * _LANES, centres.points)
    found, worst = simd.aligned_scratch(_LANES, block), simd.spread_wide(block, 0)
    for first in range(begin, end, _LANES):
        count = min(_LANES, end - first)
        _turn(rows, first, count, block)
        best = second = simd.spread_wide(block, np.inf)
        chosen = simd.spread_wide(block, 0)
        for centre in range(len(centres.points)):
            squares = _squares(block, centres, centre)
            chosen = simd.where_less(squares, best, centre, chosen)
            second = simd.minimum(simd.maximum(best, squares), second)
            best = simd.minimum(squares, best)
        worst = simd.maximum(best, worst)
        simd.store(found, 0, simd.where_less(best * _TIE, second, chosen, -1))
        for lane in range(count):
            label = int(simd.item(found, lane))
            labels[np.uintp(first + lane)] = label if label >= 0 else _break_tie(rows, first + lane, centres)
    return simd.largest(worst)


@jit(_nrt=False, no_cpython_wrapper=True)
def _break_tie(rows: Rows, row: int, centres: Centres) -> int:
    """By the very sums that a fit uses, so that it and a prediction agree."""
    nearest, least = 0, np.inf
    for centre in range(len(centres.points)):
        square = distance(rows, row, centres, centre)
        if square < least:
            nearest, least = centre, square
    return nearest
