"""Gram matrices held in memory: the user's precomputed one, and ours where values are dear to recompute."""

import functools
import threading
from typing import Any

import numpy as np

from mercer import simd
from mercer.jit import jit
from mercer.kernels.gram import Gram, Mixture, share_columns

_READ_COST = 50.0


@jit
def _gather(
    matrix: np.ndarray, rows: np.ndarray, columns: np.ndarray, begin: int, end: int, out: np.ndarray
) -> None:
    for position in range(begin, end):
        start, line = rows[position] * matrix.shape[1], out[position]
        for column in range(len(columns)):
            line[column] = simd.item(matrix, start + columns[column])
        for column in range(len(columns), len(line)):
            line[column] = 0


@jit
def _mix_rows(
    matrix: np.ndarray, mixture: Mixture, columns: np.ndarray, begin: int, end: int, sums: np.ndarray
) -> None:
    for segment in range(len(mixture.targets)):
        for row in range(mixture.segments[segment], mixture.segments[segment + 1]):
            start = mixture.rows[row] * matrix.shape[1]
            for output in range(len(mixture.weights)):
                weight, line = mixture.weights[output, row], sums[mixture.targets[segment, output], begin:end]
                if weight != 0:
                    for column in range(end - begin):
                        line[column] += weight * simd.item(matrix, start + simd.item(columns, begin + column))


class MatrixGram(Gram):
    """A Gram matrix that is given whole."""

    cost = _READ_COST

    def __init__(self, matrix: np.ndarray) -> None:
        self._matrix = np.ascontiguousarray(matrix).view()
        self._matrix.flags.writeable = False

    def matrix(self, dtype: Any) -> np.ndarray:
        return self._matrix

    @functools.cached_property
    def magnitude(self) -> float:
        return float(np.abs(self._matrix[:: -(-len(self._matrix) // 32)]).max())

    def against(self, Z: Any) -> Gram:
        """``Z`` holds the values themselves: a row for each new point, a column for each of our rows."""
        return MatrixGram(Z.T)

    def fill(self, out: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> None:
        matrix = self.matrix(out.dtype.type)
        work = len(rows) * len(columns) * _READ_COST
        share_columns(lambda begin, end: _gather(matrix, rows, columns, begin, end, out), len(rows), work)

    def mix(self, mixture: Mixture, columns: np.ndarray, dtype: Any = np.float64) -> np.ndarray:
        matrix, sums = self.matrix(dtype), np.zeros((mixture.n_sums, len(columns)))
        mixture = mixture._replace(weights=np.ascontiguousarray(mixture.weights))
        work = mixture.weights.size * len(columns) * _READ_COST
        share_columns(
            lambda begin, end: _mix_rows(matrix, mixture, columns, begin, end, sums), len(columns), work
        )
        return sums
