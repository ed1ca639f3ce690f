"""The one record in which compiled code reads a table's rows, dense or sparse."""

from typing import Any, NamedTuple

import numpy as np


class Rows(NamedTuple):
    """Row-major values: dense if ``starts`` is empty, and otherwise compressed as in a CSR matrix."""

    values: np.ndarray
    features: np.ndarray  # each value's column
    starts: np.ndarray  # where each row starts, and the last one ends
    n_rows: int
    n_features: int

    @property
    def mean_length(self) -> float:
        return len(self.values) / self.n_rows


def frozen(array: Any, dtype: Any = None) -> np.ndarray:
    """Flat, contiguous and read-only, so that writable and memory-mapped data share one compiled signature."""
    view = np.ascontiguousarray(array, dtype).reshape(-1)
    view.flags.writeable = False
    return view


_NO_FEATURES, _NO_STARTS = frozen([], np.int32), frozen([], np.int64)


def compressed_rows(values: np.ndarray, features: np.ndarray, starts: np.ndarray, shape: tuple[int, int]) -> Rows:
    if shape[1] >= 1 << 31:
        raise ValueError(f"X has {shape[1]:,} columns, and Mercer numbers them in 32 bits. Drop the empty ones.")
    return Rows(frozen(values), frozen(features, np.int32), frozen(starts, np.int64), *shape)


def as_rows(X: Any) -> Rows:
    """View a gated CSR matrix or float array, which is copied if it is not in C order."""
    if isinstance(X, np.ndarray):
        return Rows(frozen(X), _NO_FEATURES, _NO_STARTS, *X.shape)
    return compressed_rows(X.data, X.indices, X.indptr, X.shape)
