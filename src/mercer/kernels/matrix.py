"""A Gram matrix in memory, and reading tiles from it."""

from typing import Any

import numpy as np

from mercer._machine import simd
from mercer._machine.jit import inlined, jit
from mercer._machine.threads import lazy
from mercer.kernels.gram import BlockwiseGram, Gram, TiledGram, sizes_of
from mercer.kernels.maps import UNMAPPED, Formula, apply_shape
from mercer.kernels.tiles import SPAN, STORE_SYMMETRIC, TILE_ROWS, use_tile

READ_COST = 40.0


@inlined
def _runs(columns: np.ndarray, lanes: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Where each run of consecutive columns starts, and each tile's first run. A run fits a vector and a tile."""
    starts, firsts = np.empty(len(columns) + 1, np.int64), np.empty(len(columns) // width + 2, np.int64)
    count = 0
    for at in range(len(columns)):
        if at % width == 0:
            firsts[at // width] = count
        if at % width == 0 or columns[at] != columns[at - 1] + 1 or at - starts[count - 1] == lanes:
            starts[count] = at
            count += 1
    firsts[(len(columns) + width - 1) // width] = count
    return starts, firsts


@jit
def _read(
    first_span: int,
    end_span: int,
    formula: Formula,
    values: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    use: int,
    matrix: np.ndarray,
    segments: np.ndarray,
    targets: np.ndarray,
    sums: np.ndarray,
) -> None:
    """The counterpart of ``sweep`` for stored values. It goes along the rows, as they lie in memory."""
    width, lanes, begin = simd.wide_lanes(matrix), simd.lanes(matrix), first_span * SPAN
    wanted = columns[begin : end_span * SPAN]
    runs, first_runs = _runs(wanted, lanes, width)
    tile = simd.aligned_scratch(TILE_ROWS * width + lanes, matrix)
    for segment in range(len(segments) - 1):
        for first in range(segments[segment], segments[segment + 1], TILE_ROWS):
            count = min(TILE_ROWS, segments[segment + 1] - first)
            for at in range(max(first - first % width - begin, 0) if use == STORE_SYMMETRIC else 0, len(wanted), width):
                from_run, to_run = first_runs[at // width], first_runs[at // width + 1]
                ahead = wanted[min(at + width, len(wanted) - 1)] - wanted[at]
                for row in range(count):
                    start = simd.item(rows, first + row) * values.shape[1]
                    # Each run is copied as a whole vector, and the next one overwrites what it brought too many.
                    for run in range(from_run, to_run):
                        place = simd.item(runs, run)
                        source = start + simd.item(wanted, place)
                        simd.store(tile, row * width + place - at, simd.load_some(values, source, values.size - source))
                        simd.prefetch(values, source + ahead)
                    for place in range(len(wanted) - at, width, lanes):
                        simd.store(tile, row * width + place, simd.spread(tile, 0))
                apply_shape(formula, tile, count * width)
                use_tile(use, tile, first, count, begin + at, matrix, targets, segment, sums)


class MatrixGram(TiledGram):
    """A Gram matrix that is given whole, or the distances from which a formula makes it."""

    cost = READ_COST

    def __init__(
        self, matrix: np.ndarray, dtype: Any = np.float64, formula: Formula = UNMAPPED, symmetric: bool = False
    ) -> None:
        self._values, self._formula, self.symmetric = np.ascontiguousarray(matrix, dtype).view(), formula, symmetric
        self._values.flags.writeable = False
        if self._values.ndim != 2:
            raise ValueError(f"A Gram matrix has two axes, not the shape {self._values.shape}.")
        self.n_rows = min(self._values.shape)

    @lazy
    def sizes(self) -> np.ndarray:
        return sizes_of(self._values)

    def against(self, Z: Any) -> Gram:
        """``Z`` holds the values themselves: a row for each new point, a column for each of our rows."""
        return MatrixGram(Z.T)

    def _source(self, dtype: Any, rows: np.ndarray, columns: np.ndarray) -> tuple[Any, ...]:
        assert dtype == self._values.dtype
        return _read, self._formula, self._values, rows, columns


class GatheredGram(BlockwiseGram):
    """A given matrix that compiled code cannot read where it lies, and that is too large to copy."""

    def __init__(self, matrix: np.ndarray) -> None:
        self.n_rows = len(matrix)
        self._values = matrix

    @lazy
    def sizes(self) -> np.ndarray:
        return sizes_of(self._values)

    def against(self, Z: Any) -> Gram:
        return MatrixGram(Z.T)

    def evaluate(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return self._values[np.ix_(rows, columns)]


def user_gram(matrix: np.ndarray, memory: int) -> tuple[Gram, int]:
    """A user's symmetric matrix, in any layout, and how much of the memory is left."""
    matrix = matrix.T if matrix.flags.f_contiguous else matrix
    n_bytes = 0 if matrix.flags.c_contiguous and matrix.dtype == np.float64 else 8 * matrix.size
    return (MatrixGram(matrix), memory - n_bytes) if n_bytes < memory / 2 else (GatheredGram(matrix), memory)
