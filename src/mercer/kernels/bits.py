"""Rows of zeros and ones, packed into words whose common bits the sweep counts."""

from typing import Any

import numpy as np

from mercer._contract.arrays import dense
from mercer._machine.costs import BITS_FOR_AN_ENTRY
from mercer._machine.rows import as_rows
from mercer._machine.threads import lazy, map_row_chunks
from mercer.kernels.points import Operand, Points, operand_of


def are_worth_packing(X: Any, at_any_density: bool) -> bool:
    is_dense = isinstance(X, np.ndarray)
    if not (is_dense or at_any_density or X.shape[0] * X.shape[1] <= BITS_FOR_AN_ENTRY * X.nnz):
        return False
    values = X if is_dense else X.data[:, None]
    return X.dtype == bool or all(
        map_row_chunks(lambda rows: ((values[rows] == 0) | (values[rows] == 1)).all(), values.shape)
    )


class BitPoints(Points):
    """Each word is read as a float of its size, but only as a pattern of bits. A row's norm is its count."""

    def __init__(self, X: Any) -> None:
        self.words = np.zeros((X.shape[0], -(-X.shape[1] // 64)), np.uint64)

        def pack(rows: slice) -> None:
            self.words.view(np.uint8)[rows, : -(-X.shape[1] // 8)] = np.packbits(dense(X[rows]) != 0, axis=1)

        map_row_chunks(pack, X.shape)
        super().__init__(X, centred=False, by_sums=True)

    def _is_mostly_zero(self) -> bool:
        return False

    @lazy
    def twins(self) -> np.ndarray | None:
        return Points(self.words.view(np.uint16), centred=False).twins

    def _dense(self, dtype: Any) -> Operand:
        counts = np.bitwise_count(self.words).sum(axis=1).astype(dtype)
        tints = np.random.default_rng(0).integers(1 << 62, size=self.words.shape[1], dtype=np.uint64) * np.uint64(
            2
        ) + np.uint64(1)
        return operand_of(
            as_rows(self.words.view(dtype)), counts, (self.words @ tints).astype(np.float64), self.X.shape[1]
        )
