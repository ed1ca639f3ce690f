"""The one blocked routine behind every built-in kernel value, dense or sparse.

Column points are packed into a *panel*, one wide vector per feature. Row points are then read where they lie,
a scalar at a time, so picking rows costs nothing and a sparse row costs only its non-zeros. Each *tile* of
values is finished and used while it is still in the first-level cache.
"""

from typing import Any

import numpy as np

from mercer._machine import simd
from mercer._machine.jit import inlined, jit
from mercer.kernels.maps import DOT, MANHATTAN, SQUARED, Formula, apply_shape
from mercer.kernels.points import Operand
from mercer.kernels.tiles import STORE_SYMMETRIC, TILE_ROWS, use_tile

DEPTH = 128  # features of a panel that stay in the first-level cache


@inlined
def _pack_dense(points: Operand, columns: np.ndarray, panel: np.ndarray, starts: np.ndarray) -> None:
    """The lanes past the last column repeat it."""
    width, lanes, depth = simd.wide_lanes(panel), simd.lanes(panel), points.n_features
    for group in range(0, width, lanes):
        for lane in range(lanes):
            starts[lane] = simd.item(columns, min(group + lane, len(columns) - 1)) * depth
        for first in range(0, depth, lanes):
            simd.transpose(points.values, first, starts, panel, first * width + group, width, depth - first)


@inlined
def _pack_sparse(points: Operand, columns: np.ndarray, panel: np.ndarray, slots: np.ndarray, used: np.ndarray) -> int:
    """Give each feature that the columns use a slot of the panel. Slot 0, all zero, stands for the others."""
    width = simd.wide_lanes(panel)
    zero = simd.spread_wide(panel, 0)
    simd.store(panel, 0, zero)
    depth = 1
    for lane in range(len(columns)):
        for at in range(points.starts[columns[lane]], points.starts[columns[lane] + 1]):
            feature = np.uintp(simd.item(points.features, at))
            if slots[feature] == 0:
                slots[feature], used[depth] = depth, feature
                simd.store(panel, depth * width, zero)
                depth += 1
            panel[np.uintp(slots[feature] * width + lane)] = simd.item(points.values, at)
    return depth


@inlined
def _accumulate(measure: int, value: Any, vector: Any, total: Any) -> Any:
    if measure == DOT:
        return simd.fma(vector, value, total)
    difference = vector - value
    if measure == SQUARED:
        return simd.fma(difference, difference, total)
    return total + simd.absolute(difference)


@inlined
def _measure_dense(
    measure: int,
    values: np.ndarray,
    starts: np.ndarray,
    count: int,
    depth: int,
    panel: np.ndarray,
    tile: np.ndarray,
) -> None:
    """Four rows at a time, so that each load of the panel feeds four accumulators."""
    width = simd.wide_lanes(panel)
    for first in range(0, depth, DEPTH):
        for row in range(0, count, 4):
            at = row * width
            a = b = c = d = simd.spread_wide(panel, 0)
            start_a, start_b = simd.item(starts, row), simd.item(starts, row + 1)
            start_c, start_d = simd.item(starts, row + 2), simd.item(starts, row + 3)
            for feature in range(first, min(first + DEPTH, depth)):
                vector = simd.load_wide(panel, feature * width)
                a = _accumulate(measure, simd.item(values, start_a + feature), vector, a)
                b = _accumulate(measure, simd.item(values, start_b + feature), vector, b)
                c = _accumulate(measure, simd.item(values, start_c + feature), vector, c)
                d = _accumulate(measure, simd.item(values, start_d + feature), vector, d)
            if first:  # added last, so that the chains of roundings stay short
                a, b = a + simd.load_wide(tile, at), b + simd.load_wide(tile, at + width)
                c, d = c + simd.load_wide(tile, at + 2 * width), d + simd.load_wide(tile, at + 3 * width)
            simd.store(tile, at, a)
            simd.store(tile, at + width, b)
            simd.store(tile, at + 2 * width, c)
            simd.store(tile, at + 3 * width, d)


@inlined
def _add_entry(points: Operand, at: int, slots: np.ndarray, panel: np.ndarray, total: Any) -> Any:
    vector = simd.load_wide(panel, simd.item(slots, simd.item(points.features, at)) * simd.wide_lanes(panel))
    return simd.fma(vector, simd.item(points.values, at), total)


@inlined
def _dot_sparse(points: Operand, rows: np.ndarray, slots: np.ndarray, panel: np.ndarray, tile: np.ndarray) -> None:
    width = simd.wide_lanes(panel)
    for position in range(len(rows)):
        row = simd.item(rows, position)
        at, end = simd.item(points.starts, row), simd.item(points.starts, row + 1)
        # Two sums, so that one multiply-add need not wait for the last.
        even = odd = simd.spread_wide(panel, 0)
        while at + 1 < end:
            even, odd = (
                _add_entry(points, at, slots, panel, even),
                _add_entry(points, at + 1, slots, panel, odd),
            )
            at += 2
        if at < end:
            even = _add_entry(points, at, slots, panel, even)
        simd.store(tile, position * width, even + odd)


@inlined
def _spread_sparse(
    measure: int, points: Operand, rows: np.ndarray, slots: np.ndarray, depth: int, dense: np.ndarray
) -> None:
    """Lay sparse rows out over the panel's slots. Slot 0 takes the length of all that has no slot."""
    for at in range(len(rows) * depth):
        dense[at] = 0
    for position in range(len(rows)):
        rest = 0.0
        for at in range(points.starts[rows[position]], points.starts[rows[position] + 1]):
            slot, value = slots[points.features[at]], points.values[at]
            dense[position * depth + slot] = value
            if slot == 0:
                rest += value * value if measure == SQUARED else abs(value)
        dense[position * depth] = np.sqrt(rest) if measure == SQUARED else rest


@inlined
def _dots_to_distances(norms: np.ndarray, rows: np.ndarray, column_norms: np.ndarray, tile: np.ndarray) -> None:
    width = simd.wide_lanes(tile)
    others = simd.load_wide(column_norms, 0)
    for row in range(len(rows)):
        distance = simd.fma(simd.load_wide(tile, row * width), -2, others + simd.item(norms, simd.item(rows, row)))
        # A point so far out that its norm overflows gives NaN, which the minimum turns into infinity.
        simd.store(tile, row * width, simd.maximum(simd.minimum(distance, np.inf), 0))


@jit
def sweep(
    formula: Formula,
    left: Operand,
    rows: np.ndarray,
    right: Operand,
    columns: np.ndarray,
    begin: int,
    end: int,
    use: int,
    matrix: np.ndarray,
    segments: np.ndarray,
    targets: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Evaluate the kernel between ``rows`` of ``left`` and ``columns[begin:end]`` of ``right``.

    ``use`` and what follows it are as in ``tiles``. ``begin`` and the outputs' widths are multiples of the wide
    lane count.
    """
    width = simd.wide_lanes(matrix)
    sparse = len(left.starts) > 0
    measure = DOT if formula.by_norms else formula.measure
    depth = min(right.n_features, right.longest_row * width) + 1 if sparse else left.n_features
    panel, tile = simd.aligned_scratch(depth * width, matrix), simd.aligned_scratch(TILE_ROWS * width, matrix)
    column_norms = np.empty(width, matrix.dtype)
    slots, used = (
        np.zeros(max(left.n_features, right.n_features) * sparse, np.int64),
        np.empty(depth, np.int64),
    )
    spread_out = simd.aligned_scratch(TILE_ROWS * depth if sparse and measure != DOT else 0, matrix)
    starts = np.empty(TILE_ROWS, np.int64)

    for column in range(begin, end, width):
        packed = columns[column : min(column + width, end)]
        if sparse:
            depth = _pack_sparse(right, packed, panel, slots, used)
        else:
            _pack_dense(right, packed, panel, starts)
        for lane in range(width):
            column_norms[lane] = simd.item(right.norms, simd.item(packed, min(lane, len(packed) - 1)))

        for segment in range(len(segments) - 1):
            stop = min(column + width, len(rows)) if use == STORE_SYMMETRIC else segments[segment + 1]
            for first in range(segments[segment], stop, TILE_ROWS):
                chunk = rows[first : min(first + TILE_ROWS, stop)]
                count = len(chunk)
                if sparse and measure == DOT:
                    _dot_sparse(left, chunk, slots, panel, tile)
                else:
                    for row in range(TILE_ROWS):
                        last = min(row, count - 1)
                        starts[row] = (last if sparse else simd.item(chunk, last)) * depth
                    values = left.values
                    if sparse:
                        _spread_sparse(measure, left, chunk, slots, depth, spread_out)
                        values = spread_out
                    # Constant first arguments give each measure a loop of its own.
                    if measure == DOT:
                        _measure_dense(DOT, values, starts, count, depth, panel, tile)
                    elif measure == SQUARED:
                        _measure_dense(SQUARED, values, starts, count, depth, panel, tile)
                    else:
                        _measure_dense(MANHATTAN, values, starts, count, depth, panel, tile)
                if formula.by_norms:
                    _dots_to_distances(left.norms, chunk, column_norms, tile)
                apply_shape(formula, tile, count * width)
                use_tile(use, tile, first, count, column, matrix, targets, segment, sums)

        for slot in range(1, depth * sparse):
            slots[used[slot]] = 0
