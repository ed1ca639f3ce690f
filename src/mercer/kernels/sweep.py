"""The one blocked routine behind every built-in kernel value, dense or sparse.

Column points are packed into a *panel*, one wide vector per feature. Row points are then read where they lie,
a scalar at a time, so picking rows costs nothing and a sparse row costs only its non-zeros. Each *tile* of
values is finished and used while it is still in the first-level cache.
"""

import numpy as np

from mercer._machine import simd
from mercer._machine.aligned import aligned_scratch
from mercer._machine.jit import inlined, jit
from mercer._machine.panels import (
    DOT,
    GROUP,
    LESSER,
    SLOW_GROUP,
    SQUARED,
    slow_term_sums,
    sparse_dot,
    sparse_lesser,
    term_sums,
)
from mercer._machine.rows import Rows
from mercer.kernels.maps import RATIO, ROOT, SUM, Formula, apply_shape
from mercer.kernels.points import Operand
from mercer.kernels.tiles import SPAN, STORE_SYMMETRIC, TILE_ROWS, WEIGH, store_tile, weigh_tile

DEPTH = 128  # features of a panel that stay in the first-level cache
_CACHED_BYTES = 1 << 22  # of rows, which stay near the core from one panel to the next


@inlined
def pack_dense(points: Rows, columns: np.ndarray, panel: np.ndarray, starts: np.ndarray) -> None:
    """The lanes past the last column repeat it."""
    width, lanes, depth = simd.wide_lanes(panel), simd.lanes(panel), points.n_features
    for group in range(0, width, lanes):
        for lane in range(lanes):
            starts[lane] = simd.item(columns, min(group + lane, len(columns) - 1)) * depth
        for first in range(0, depth, lanes):
            simd.transpose(points.values, first, starts, panel, first * width + group, width, depth - first)


@inlined
def _pack_sparse(points: Rows, columns: np.ndarray, panel: np.ndarray, slots: np.ndarray, used: np.ndarray) -> int:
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
def _measure_dense(
    term: int, values: np.ndarray, rows: np.ndarray, depth: int, streams: bool, panel: np.ndarray, tile: np.ndarray
) -> None:
    width, last = simd.wide_lanes(panel), len(rows) - 1
    for first in range(0, depth, DEPTH):
        features = first, min(first + DEPTH, depth)
        for top in range(0, len(rows) if term > LESSER else 0, SLOW_GROUP):
            few = slow_term_sums(term, values, rows, (top, last), (depth, 1), panel, (0, width), features)
            if first:
                simd.add_each(tile, top * width, width, few)
            else:
                simd.store_each(tile, top * width, width, few)
        for top in range(0, 0 if term > LESSER else len(rows), GROUP):
            if streams:  # the hardware cannot foresee the jumps between long rows
                ahead, start = (top + GROUP, first) if top + GROUP <= last else (0, first + DEPTH)
                for row in range(ahead, min(ahead + GROUP, last + 1)):
                    for feature in range(start, min(start + DEPTH, depth), 64 // values.itemsize):
                        simd.prefetch(values, simd.item(rows, row) * depth + feature)
            sums = term_sums(term, values, rows, (top, last), (depth, 1), panel, (0, width), features)
            if first:  # added last, so that the chains of roundings stay short
                simd.add_each(tile, top * width, width, sums)
            else:
                simd.store_each(tile, top * width, width, sums)


@inlined
def _spread_sparse(term: int, points: Rows, rows: np.ndarray, slots: np.ndarray, depth: int, dense: np.ndarray) -> None:
    """Lay sparse rows out over the panel's slots. Slot 0 takes the length of all that has no slot."""
    for at in range(len(rows) * depth):
        dense[at] = 0
    for position in range(len(rows)):
        rest = 0.0
        for at in range(points.starts[rows[position]], points.starts[rows[position] + 1]):
            slot, value = slots[points.features[at]], points.values[at]
            dense[position * depth + slot] = value
            if slot == 0:
                rest += value * value if term == SQUARED else abs(value)
        dense[position * depth] = np.sqrt(rest) if term == SQUARED else rest


@inlined
def _finish(formula: Formula, norms: np.ndarray, rows: np.ndarray, column_norms: np.ndarray, tile: np.ndarray) -> None:
    """Turn the terms' sums into measures."""
    width = simd.wide_lanes(tile)
    others = simd.load_wide(column_norms, 0)
    for row in range(len(rows)):
        value, both = simd.load_wide(tile, row * width), others + simd.item(norms, simd.item(rows, row))
        if formula.finish == ROOT:
            value = simd.square_roots(value)
        elif formula.finish == RATIO:  # two empty rows are alike
            value = simd.where_less(0, both, value / (both - value), 1)
        else:  # a point so far out that its norm overflows gives NaN, which the minimum turns into infinity
            value = simd.maximum(simd.minimum(simd.fma(value, -2, both), np.inf), 0)
        simd.store(tile, row * width, value)


@jit
def sweep(
    begin: int,
    end: int,
    formula: Formula,
    left: Operand,
    rows: np.ndarray,
    right: Operand,
    columns: np.ndarray,
    is_sparse: bool | None,
    use: int,
    matrix: np.ndarray,
    segments: np.ndarray,
    targets: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Evaluate the kernel between ``rows`` of ``left`` and ``columns[begin * SPAN : end * SPAN]`` of ``right``.

    Dense rows have None for ``is_sparse``, which leaves the other branches uncompiled.
    ``use`` and what follows it are as in ``tiles``. The outputs' widths are multiples of the wide lane count.
    """
    width, points, others = simd.wide_lanes(matrix), left.rows, right.rows
    sparse = is_sparse is not None
    term = DOT if formula.by_norms else formula.term
    skips_zeros = sparse and term in (DOT, LESSER)
    depth = min(others.n_features, right.longest_row * width) + 1 if sparse else points.n_features
    panel, tile = aligned_scratch(depth * width, matrix), aligned_scratch(TILE_ROWS * width, matrix)
    streams = not sparse and depth > DEPTH and len(rows) * depth * matrix.itemsize > _CACHED_BYTES
    column_norms = np.empty(width, matrix.dtype)
    slots, used = np.zeros(max(points.n_features, others.n_features) * sparse, np.int64), np.empty(depth, np.int64)
    spread_out = aligned_scratch(TILE_ROWS * depth if sparse and not skips_zeros else 0, matrix)
    starts, in_order = np.empty(width, np.int64), np.empty(TILE_ROWS, np.int64)
    for row in range(TILE_ROWS):
        in_order[row] = row

    for column in range(begin * SPAN, min(end * SPAN, len(columns)), width):
        packed = columns[column : column + width]
        if is_sparse is not None:
            depth = _pack_sparse(others, packed, panel, slots, used)
        else:
            pack_dense(others, packed, panel, starts)
        for lane in range(width):
            column_norms[lane] = simd.item(right.norms, simd.item(packed, min(lane, len(packed) - 1)))

        for segment in range(len(segments) - 1):
            stop = min(column + width, len(rows)) if use == STORE_SYMMETRIC else segments[segment + 1]
            for first in range(segments[segment], stop, TILE_ROWS):
                chunk = rows[first : min(first + TILE_ROWS, stop)]
                count = len(chunk)
                values, numbers = points.values, chunk
                if is_sparse is not None:
                    zero = simd.spread_wide(panel, 0)
                    for row in range(count if term == DOT else 0):
                        simd.store(tile, row * width, sparse_dot(points, simd.item(chunk, row), slots, panel, zero))
                    for row in range(count if term == LESSER else 0):
                        simd.store(tile, row * width, sparse_lesser(points, simd.item(chunk, row), slots, panel, zero))
                    if not skips_zeros:
                        _spread_sparse(term, points, chunk, slots, depth, spread_out)
                        values, numbers = spread_out, in_order[:count]
                if not skips_zeros:
                    _measure_dense(term, values, numbers, depth, streams, panel, tile)
                if formula.by_norms or formula.finish != SUM:
                    _finish(formula, left.norms, chunk, column_norms, tile)
                apply_shape(formula, tile, count * width)
                if use == WEIGH:
                    weigh_tile(tile, first, count, column, matrix, targets, segment, sums)
                else:
                    store_tile(tile, first, count, column, matrix, use == STORE_SYMMETRIC)

        for slot in range(1, depth * sparse):
            slots[used[slot]] = 0
