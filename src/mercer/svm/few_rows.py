"""Kernel sums at a few new rows, the same to the last digit as in a batch.

The sweep spreads new rows over the lanes of a wide vector, so one costs as much as dozens. Here the support vectors
take the lanes instead. Each value comes from the same operations, and is then added up by the same routine.
"""

import numpy as np

from mercer._machine import simd
from mercer._machine.aligned import aligned_zeros
from mercer._machine.costs import COSTS, NEW_LAYOUT
from mercer._machine.jit import jit
from mercer._machine.panels import GROUP
from mercer.kernels.formula import FormulaGram
from mercer.kernels.gram import Gram, Mixture, empty_block, padded
from mercer.kernels.sums import ONE_TARGET
from mercer.kernels.sweep import sweep
from mercer.kernels.tiles import RUNS, SPAN, STORE, weigh_tile


def are_few(gram: Gram, n_vectors: int, n_rows: int, dtype: type) -> bool:
    """Whether ``sums_at_few`` applies, and is the quicker. Laying a vector across the lanes costs about two groups."""
    if not isinstance(gram, FormulaGram) or gram.points.sparse or gram.symmetric:
        return False
    width = np.dtype(dtype).itemsize
    saved = simd.WIDE_BYTES // width - (-(-n_rows // GROUP) + 2) * GROUP
    return n_vectors * (saved * gram.cost * width / 4 - n_rows * COSTS.pick) > NEW_LAYOUT


def sums_at_few(gram: FormulaGram, mixture: Mixture, columns: np.ndarray, dtype: type) -> np.ndarray:
    """``gram.mix(mixture, columns, dtype)``, for no more columns than a wide vector holds."""
    values, sums = empty_block(len(columns), len(mixture.rows), dtype), np.zeros((mixture.n_sums, SPAN))
    points = gram.others.operand(dtype), columns, gram.points.operand(dtype), mixture.rows, None
    uses = STORE, values, np.array((0, len(columns))), ONE_TARGET, sums
    sweep(0, padded(len(mixture.rows)) // SPAN, gram.formula_in(dtype), *points, *uses)
    _weigh(values, np.ascontiguousarray(mixture.weights, dtype), mixture.segments, mixture.targets, sums)
    return sums[:, : len(columns)]


@jit
def _weigh(
    values: np.ndarray, weights: np.ndarray, segments: np.ndarray, targets: np.ndarray, sums: np.ndarray
) -> None:
    width = simd.wide_lanes(values)
    tile = aligned_zeros(RUNS, width, values)
    for segment in range(len(targets)):
        for first in range(segments[segment], segments[segment + 1], RUNS):
            count = min(RUNS, segments[segment + 1] - first)
            for lane in range(len(values)):
                for row in range(count):
                    tile[row, lane] = values[lane, np.uintp(first + row)]
            weigh_tile(tile, first, count, 0, weights, targets, segment, sums)
