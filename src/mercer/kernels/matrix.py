"""A Gram matrix in memory. Its rows are read along their length, a whole vector at a time, as they lie."""

from typing import Any

import numpy as np

from mercer._machine import simd
from mercer._machine.aligned import aligned_scratch
from mercer._machine.costs import COSTS
from mercer._machine.jit import array_jit, inlined, jit
from mercer._machine.threads import lazy, map_shares
from mercer.kernels.gram import BlockwiseGram, Gram, Mixture, positions, sizes_of
from mercer.kernels.maps import IDENTITY, UNMAPPED, Formula, apply_shape
from mercer.kernels.tiles import RUN, RUNS, SPAN, weigh_tile


@inlined
def _plan_picks(columns: np.ndarray, length: int, lanes: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Group the columns that follow each other and lie in one vector of a row.

    Return where each group's vector starts, where its columns go, and the order of words that brings them first.
    """
    sources, places = np.empty(len(columns), np.int64), np.empty(len(columns), np.int64)
    orders, words = np.empty((len(columns), simd.WORDS), np.int32), simd.WORDS // lanes
    count = source = place = 0
    for at, column in enumerate(columns):
        if not (at and source <= column < source + lanes and at < place + lanes):
            source, place = min(column - column % lanes, length - lanes), at
            sources[count], places[count], count = source, place, count + 1
            for word in range(simd.WORDS):
                orders[count - 1, word] = word
        for word in range(words):
            orders[np.uintp(count - 1), np.uintp((at - place) * words + word)] = (column - source) * words + word
    return sources[:count], places, orders


@jit
def copy_block(
    begin: int, end: int, formula: Formula, values: np.ndarray, rows: np.ndarray, columns: np.ndarray, out: np.ndarray
) -> None:
    """Write the map of ``values[rows][:, columns]`` for a range of the rows, padded to the end of a wide vector."""
    lanes, length, span = simd.lanes(values), values.shape[1], (len(columns) + SPAN - 1) // SPAN * SPAN
    sources, places, orders = _plan_picks(columns, length, lanes)
    for row in range(begin, end):
        start, ahead, to = rows[row] * length, rows[min(row + 2, end - 1)] * length, row * out.shape[1]
        for group in range(len(sources)):  # each is stored as a whole vector, and the next overwrites the excess
            source = simd.item(sources, group)
            simd.prefetch(values, ahead + source)
            simd.store(
                out, to + simd.item(places, group), simd.shuffled(simd.load(values, start + source), orders, group)
            )
        for at in range(len(columns), span, lanes):
            simd.store(out, to + at, simd.spread(values, 0))
        if formula.shape != IDENTITY:
            apply_shape(formula, out[row], span)


@array_jit
def _cover(columns: np.ndarray, length: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Where the vectors start that hold these columns of a row, and each column's place among their lanes."""
    numbers, count, shift = np.zeros(length // width + 1, np.int64), 0, 0
    while 1 << shift < width:
        shift += 1
    for column in columns:
        numbers[column >> shift] = 1
    starts, places = np.empty(len(numbers), np.int64), np.empty(len(columns), np.int64)
    for vector in range(len(numbers)):
        starts[count] = min(vector * width, length - width)
        numbers[vector], count = count, count + numbers[vector]
    for at, column in enumerate(columns):
        number = simd.item(numbers, column >> shift)
        places[at] = number * width + column - simd.item(starts, number)
    return starts[:count], places


@inlined
def _add_run(
    begin: int,
    end: int,
    values: np.ndarray,
    offsets: np.ndarray,
    factors: np.ndarray,
    starts: np.ndarray,
    sums: np.ndarray,
    to: int,
) -> None:
    for vector in range(begin, end):
        start, total = simd.item(starts, vector), simd.spread_wide(values, 0)
        for row in range(RUN):
            total = simd.fma(simd.load_wide(values, simd.item(offsets, row) + start), simd.item(factors, row), total)
        simd.add_into(sums, to + vector * simd.wide_lanes(values), total)


@jit
def _weigh(
    begin: int,
    end: int,
    formula: Formula,
    values: np.ndarray,
    rows: np.ndarray,
    starts: np.ndarray,
    weights: np.ndarray,
    segments: np.ndarray,
    targets: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add weighted rows to the sums, over a range of the vectors that begin at ``starts``."""
    width, length = simd.wide_lanes(values), values.shape[1]
    tile, offsets = aligned_scratch(RUNS * width, weights), np.empty(RUN, np.int64)
    factors, height = np.empty(RUN, weights.dtype), RUN if len(weights) == 1 else RUNS
    for segment in range(len(segments) - 1):
        stop = segments[segment + 1]
        for first in range(segments[segment], stop, height):
            if (
                len(weights) == 1 and formula.shape == IDENTITY
            ):  # straight from memory, which can stream only a few rows at once
                for row in range(RUN):
                    offsets[row] = rows[min(first + row, stop - 1)] * length
                    factors[row] = weights[0, first + row] if first + row < stop else 0
                _add_run(begin, end, values, offsets, factors, starts, sums, targets[segment, 0] * sums.shape[1])
                continue
            count = min(height, stop - first)
            for vector in range(begin, end):
                start, ahead = simd.item(starts, vector), simd.item(starts, min(vector + 2, end - 1))
                for row in range(count):
                    at = simd.item(rows, first + row) * length
                    simd.store(tile, row * width, simd.load_wide(values, at + start))
                    simd.prefetch(values, at + ahead)
                apply_shape(formula, tile, count * width)
                weigh_tile(tile, first, count, vector * width, weights, targets, segment, sums)


class MatrixGram(Gram):
    """A Gram matrix that is in memory, in one precision: its values, or the measures that ``formula`` maps to them."""

    cost = COSTS.pick

    def __init__(self, matrix: np.ndarray, dtype: Any = np.float64, formula: Formula = UNMAPPED) -> None:
        if np.ndim(matrix) != 2:
            raise ValueError(f"A Gram matrix has two axes, not the shape {np.shape(matrix)}.")
        self.n_rows, n_missing = min(np.shape(matrix)), SPAN - np.shape(matrix)[1]
        self.stored = np.ascontiguousarray(
            matrix if n_missing <= 0 else np.pad(matrix, ((0, 0), (0, n_missing))), dtype
        )
        self.stored, self.formula = self.stored.view(), formula
        self.stored.flags.writeable = False

    @lazy
    def sizes(self) -> np.ndarray:
        return sizes_of(self.stored[:, : self.n_rows])

    def against(self, Z: Any) -> Gram:
        """``Z`` holds the values themselves: a row for each new point, a column for each of our rows."""
        return MatrixGram(Z.T)

    def fill(self, out: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> None:
        nanoseconds = len(rows) * len(columns) * COSTS.pick / 2
        source = self.formula, self.stored, positions(rows), positions(columns)
        map_shares(copy_block, len(rows), nanoseconds, *source, out)

    def cover(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """What ``_cover`` gives, and the nanoseconds that it takes to read those vectors of one row."""
        starts, places = _cover(positions(columns), self.stored.shape[1], simd.WIDE_BYTES // self.stored.itemsize)
        return starts, places, len(starts) * SPAN * (COSTS.read + COSTS.map / 2 * (self.formula.shape != IDENTITY))

    def mix(self, mixture: Mixture, columns: np.ndarray, dtype: Any = np.float64, cover: Any = None) -> np.ndarray:
        starts, places, nanoseconds = cover or self.cover(columns)
        rows, weights = positions(mixture.rows), np.ascontiguousarray(mixture.weights, self.stored.dtype)
        sums = np.zeros((mixture.n_sums, len(starts) * simd.WIDE_BYTES // weights.itemsize))
        nanoseconds = len(rows) * (nanoseconds + len(columns) * len(weights) * COSTS.product)
        uses = weights, mixture.segments, mixture.targets, sums
        map_shares(_weigh, len(starts), nanoseconds, self.formula, self.stored, rows, starts, *uses)
        return sums.take(places, axis=1)


class GatheredGram(BlockwiseGram):
    """A given matrix that compiled code cannot read where it lies, and that is too large to copy."""

    def __init__(self, matrix: np.ndarray) -> None:
        self.n_rows = len(matrix)
        self.stored = matrix

    @lazy
    def sizes(self) -> np.ndarray:
        return sizes_of(self.stored)

    def against(self, Z: Any) -> Gram:
        return MatrixGram(Z.T)

    def evaluate(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return self.stored[np.ix_(rows, columns)]


def user_gram(matrix: np.ndarray, memory: int) -> tuple[Gram, int]:
    """A user's symmetric matrix, in any layout, and how much of the memory is left."""
    matrix = matrix.T if matrix.flags.f_contiguous else matrix
    n_bytes = 0 if matrix.flags.c_contiguous and matrix.dtype == np.float64 else 8 * matrix.size
    return (MatrixGram(matrix), memory - n_bytes) if n_bytes < memory / 2 else (GatheredGram(matrix), memory)
