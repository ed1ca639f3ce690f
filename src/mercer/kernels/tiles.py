"""What becomes of a tile of kernel values, computed or read, while it is in the first-level cache.

A tile is ``TILE_ROWS`` rows of one wide vector each.
"""

import numpy as np

from mercer._machine import simd
from mercer._machine.jit import inlined

TILE_ROWS = 48  # whole groups of the micro-kernel, and whole squares of any vector
SPAN = simd.WIDE_BYTES // 4  # columns that fill whole tiles in either precision
# Rows are summed apart in runs, and a few runs then join the float64 sum. That keeps the roundings small.
RUN, RUNS = 8, 24
# STORE writes the values to a matrix. STORE_SYMMETRIC takes only the tiles of one triangle, and mirrors them.
# WEIGH takes the matrix as weights and adds, for row r of segment s, ``matrix[t, r]`` times its values to
# ``sums[targets[s, t]]``.
STORE, STORE_SYMMETRIC, WEIGH = 0, 1, 2


@inlined
def weigh_tile(
    tile: np.ndarray,
    first: int,
    count: int,
    column: int,
    weights: np.ndarray,
    targets: np.ndarray,
    segment: int,
    sums: np.ndarray,
) -> None:
    """Weigh the ``count`` rows of a tile whose corner is at row ``first`` and ``column``."""
    width, (n_outputs, stride) = simd.wide_lanes(tile), weights.shape
    for top in range(0, count, RUNS):
        bottom = min(top + RUNS, count)
        # Two outputs at a time, so that each load of the tile serves both.
        for output in range(0, n_outputs, 2):
            one = other = simd.spread_wide(tile, 0)
            own, target = output * stride + first, segment * n_outputs + output
            if output + 1 < n_outputs:
                for start in range(top, bottom, RUN):
                    a = b = simd.spread_wide(tile, 0)
                    for row in range(start, min(start + RUN, bottom)):
                        values = simd.load_wide(tile, row * width)
                        a = simd.fma(values, simd.item(weights, own + row), a)
                        b = simd.fma(values, simd.item(weights, own + stride + row), b)
                    one, other = one + a, other + b
                simd.add_into(sums, simd.item(targets, target + 1) * sums.shape[1] + column, other)
            else:
                for start in range(top, bottom, RUN):
                    a = simd.spread_wide(tile, 0)
                    for row in range(start, min(start + RUN, bottom)):
                        a = simd.fma(simd.load_wide(tile, row * width), simd.item(weights, own + row), a)
                    one = one + a
            simd.add_into(sums, simd.item(targets, target) * sums.shape[1] + column, one)


@inlined
def store_tile(tile: np.ndarray, first: int, count: int, column: int, matrix: np.ndarray, mirrors: bool) -> None:
    width, lanes, stride = simd.wide_lanes(tile), simd.lanes(tile), matrix.shape[1]
    for row in range(count):
        simd.store(matrix, (first + row) * stride + column, simd.load_wide(tile, row * width))
        simd.prefetch(matrix, (first + row + TILE_ROWS) * stride + column)  # the hardware does not look down columns
    for lane in range(0, min(width, len(matrix) - column) * mirrors, lanes):
        for row in range(0, min(count, column - first), lanes):
            to = (column + lane) * stride + first + row
            simd.transpose(tile, row * width + lane, width, matrix, to, stride, len(matrix) - column - lane)
