"""Reading blocks and weighted sums of rows from a matrix in memory."""

import numpy as np

from mercer import simd
from mercer.jit import inlined, jit
from mercer.kernels.gram import Mixture, padded, positions, share_columns
from mercer.kernels.maps import UNMAPPED, Formula, apply_shape
from mercer.kernels.sweep import TILE_ROWS

READ_COST = 40.0


@inlined
def _runs(columns: np.ndarray, lanes: int) -> np.ndarray:
    """Where each run of consecutive columns starts. Runs are cut to fit a vector."""
    starts, count = np.empty(len(columns), np.int64), 0
    for at in range(len(columns)):
        if not count or columns[at] != columns[at - 1] + 1 or at - starts[count - 1] == lanes:
            starts[count] = at
            count += 1
    return starts[:count]


@inlined
def _read_row(
    formula: Formula,
    matrix: np.ndarray,
    row: int,
    columns: np.ndarray,
    runs: np.ndarray,
    line: np.ndarray,
    span: int,
) -> None:
    """Each run is copied as a whole vector, and the next one overwrites what it brought too many."""
    start, lanes = row * matrix.shape[1], simd.lanes(matrix)
    if start + matrix.shape[1] + lanes <= matrix.size:
        for at in runs:
            simd.store(line, at, simd.load(matrix, start + simd.item(columns, at)))
    else:
        for at in range(len(columns)):
            line[at] = matrix[row, columns[at]]
    for at in range(len(columns), span, lanes):
        simd.store(line, at, simd.spread(line, 0))
    apply_shape(formula, line, span)


@jit
def _gather(
    formula: Formula,
    matrix: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    begin: int,
    end: int,
    out: np.ndarray,
    lines: np.ndarray,
) -> None:
    width, runs = simd.wide_lanes(out), _runs(columns, simd.lanes(matrix))
    span = (len(columns) + width - 1) // width * width
    for position in range(begin, end):
        _read_row(formula, matrix, rows[position], columns, runs, out[lines[position]], span)


@jit
def _mix_rows(
    formula: Formula,
    matrix: np.ndarray,
    mixture: Mixture,
    columns: np.ndarray,
    begin: int,
    end: int,
    sums: np.ndarray,
) -> None:
    width, wanted, n_outputs = simd.wide_lanes(matrix), columns[begin:end], len(mixture.weights)
    span, runs = (len(wanted) + width - 1) // width * width, _runs(wanted, simd.lanes(matrix))
    line, totals = simd.aligned_scratch(span + width, matrix), simd.aligned_scratch(n_outputs * span, matrix)
    for segment in range(len(mixture.targets)):
        for first in range(mixture.segments[segment], mixture.segments[segment + 1], TILE_ROWS):
            for at in range(0, n_outputs * span, width):
                simd.store(totals, at, simd.spread_wide(matrix, 0))
            for row in range(first, min(first + TILE_ROWS, mixture.segments[segment + 1])):
                _read_row(formula, matrix, mixture.rows[row], wanted, runs, line, span)
                for output in range(n_outputs):
                    weight, to = mixture.weights[output, row], output * span
                    for at in range(0, span if weight else 0, width):
                        total = simd.fma(simd.load_wide(line, at), weight, simd.load_wide(totals, to + at))
                        simd.store(totals, to + at, total)
            for output in range(n_outputs):
                to = mixture.targets[segment, output] * sums.shape[1] + begin
                for at in range(0, span, width):
                    simd.add_into(sums, to + at, simd.load_wide(totals, output * span + at))


class Matrix:
    """Values in memory, or the distances from which a formula makes them."""

    def __init__(self, values: np.ndarray, formula: Formula = UNMAPPED) -> None:
        self.values, self.formula = np.ascontiguousarray(values).view(), formula
        self.values.flags.writeable = False

    def read(self, rows: np.ndarray, columns: np.ndarray, out: np.ndarray, lines: np.ndarray | None = None) -> None:
        lines = np.arange(len(rows)) if lines is None else lines
        rows, columns = positions(rows), positions(columns)

        def task(begin: int, end: int) -> None:
            _gather(self.formula, self.values, rows, columns, begin, end, out, lines)

        share_columns(task, len(rows), len(rows) * len(columns) * READ_COST)

    def mix(self, mixture: Mixture, columns: np.ndarray) -> np.ndarray:
        sums = np.zeros((mixture.n_sums, padded(len(columns))))
        mixture = mixture._replace(rows=positions(mixture.rows), weights=np.ascontiguousarray(mixture.weights))
        columns = positions(columns)

        def task(begin: int, end: int) -> None:
            _mix_rows(self.formula, self.values, mixture, columns, begin, end, sums)

        share_columns(task, len(columns), len(mixture.rows) * len(columns) * (READ_COST / 2 + len(mixture.weights)))
        return sums[:, : len(columns)]
