"""A pair of classes' block of kernel values is [[A, Cᵀ], [C, B]], and only C is that pair's own."""

import itertools
from typing import Any

import numpy as np

from mercer._machine import simd
from mercer._machine.costs import COSTS, JOINING
from mercer._machine.jit import jit
from mercer.kernels.gram import Gram
from mercer.kernels.stored import MatrixCache
from mercer.kernels.tiles import SPAN
from mercer.svm.validation import Sample


def sharing_class_blocks(gram: Gram, sample: Sample, memory: int) -> tuple[Any, int]:
    """A Gram matrix that computes each class's own block once, if that pays, and the memory that is left."""
    n_rivals, n_values = sample.n_classes - 1, int(np.square(np.diff(sample.segments)).sum())
    computing = n_values * (n_rivals - 1) * gram.cost / 2
    copying = n_values * (COSTS.write + n_rivals * COSTS.pick / 2) + n_rivals * sample.n_classes / 2 * JOINING
    n_bytes = (4 + 8) * n_values  # both precisions may be wanted
    if sample.n_fits > 1 or computing < copying or n_bytes > memory / 2:
        return gram, memory
    return ClassBlocks(gram, sample), memory - n_bytes


class ClassBlocks:
    """Stands for a Gram matrix in every other way, and gives the same values."""

    def __init__(self, inner: Gram, sample: Sample) -> None:
        self.inner = inner
        self._rows = [sample.rows[start:stop] for start, stop in itertools.pairwise(sample.segments)]
        self._class_of = np.zeros(inner.n_rows, np.intp)
        self._class_of[sample.rows] = sample.y
        self._blocks = [MatrixCache() for _ in self._rows]

    def __getattr__(self, name: str) -> Any:
        return getattr(self.inner, name)

    block = Gram.block

    def in_precision(self, dtype: Any) -> Any:
        return self if (gram := self.inner.in_precision(dtype)) is self.inner else gram

    def _own_block(self, number: int, dtype: Any) -> np.ndarray:
        rows = self._rows[number]
        return self._blocks[number].get(dtype, lambda: self.inner.block(rows, rows, dtype))[:, : len(rows)]

    def fill(self, out: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> None:
        a, b = self._class_of[rows[[0, -1]]]
        first, second = self._rows[a], self._rows[b]
        edge, size = len(first), len(first) + len(second)
        if rows is not columns or len(rows) != size or (rows != np.concatenate([first, second])).any():
            return self.inner.fill(out, rows, columns)
        self.inner.fill(out[edge:], second, first)
        _mirror(out, edge)
        out[:edge, :edge], out[edge:, edge:size] = (self._own_block(own, out.dtype.type) for own in (a, b))
        out[:, size:] = 0


@jit
def _mirror(block: np.ndarray, edge: int) -> None:
    """Write the transpose of ``block[edge:, :edge]`` above the diagonal."""
    lanes, (size, stride) = simd.lanes(block), block.shape
    whole = size - (size - edge) % lanes
    for top in range(edge, whole, SPAN):
        for left in range(0, edge, lanes):
            for row in range(top, min(top + SPAN, whole), lanes):
                simd.prefetch(block, (left + lanes) * stride + row)
                simd.transpose(block, row * stride + left, stride, block, left * stride + row, stride, edge - left)
    for column in range(edge):
        for row in range(whole, size):
            block[column, row] = block[row, column]
