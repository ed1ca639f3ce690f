"""From what a user gives to ``fit`` to its parts: an array, a Dask array, or Parquet files."""

import contextlib
import functools
import itertools
import os
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import is_classifier
from sklearn.utils import get_tags
from sklearn.utils.validation import check_X_y

from mercer._contract.arrays import dense
from mercer._contract.checking import checked_array, checked_rows, checked_rows_and_targets
from mercer._contract.gate import plain
from mercer._contract.private import checked_weights
from mercer._parts.parts import Part, Parts, Reader

_MOST_ROWS, _MOST_VALUES = 1 << 16, 1 << 23  # in a part whose size is ours to choose
_ROWS: dict[str, Any] = {"accept_sparse": "csr", "dtype": "numeric"}  # other numbers become floats part by part


@contextlib.contextmanager
def open_parts(model: Any, X: Any, y: Any, sample_weight: Any, client: Any = None) -> Iterator[Parts]:
    """The surveyed parts, on the cluster if there is a ``client``. The model takes note of the columns."""
    if y is None:
        raise ValueError(f"{type(model).__name__} requires y to be passed, but the target y is None.")
    has_classes = is_classifier(model)
    target = {"multi_output": get_tags(model).target_tags.multi_output, "y_numeric": not has_classes}
    is_dask = isinstance(X, getattr(sys.modules.get("dask.array"), "Array", ()))
    readers_of = _of_files if isinstance(X, str | os.PathLike) else _of_dask_array if is_dask else _of_array
    readers = readers_of(model, X, y, sample_weight, target)
    with contextlib.ExitStack() as stack:
        if client is None:
            parts = Parts(readers)
        else:
            from mercer._parts.cluster import ClusterParts, connect

            parts = ClusterParts(readers, stack.enter_context(connect(client)))
            stack.callback(parts.release)
        parts.survey(has_classes)
        yield parts


def _part(first: int, X: Any, y: np.ndarray, weights: np.ndarray | None) -> Part:
    if X.dtype not in (np.float64, np.float32):
        X = X.astype(np.float32 if X.dtype.itemsize <= 2 else np.float64)
    return Part(X, y, weights, np.arange(first, first + len(y)))


def _checked_part(first: int, target: dict[str, bool], X: Any, y: Any, weights: Any = None) -> Part:
    try:
        X, y = check_X_y(plain(X), y, **_ROWS, **target)
        if weights is not None:
            weights = checked_array(
                weights, ensure_2d=False, dtype=np.float64, ensure_non_negative=True, input_name="sample_weight"
            )
    except ValueError as error:
        raise ValueError(f"In rows {first + 1:,} to {first + len(y):,}: {error}") from error
    return _part(first, plain(X), y, weights)


def _rows_in_a_part(row_length: float) -> int:
    return max(min(_MOST_ROWS, int(_MOST_VALUES / max(row_length, 1))), 1)


def _of_array(model: Any, X: Any, y: Any, weights: Any, target: dict[str, bool]) -> list[Reader]:
    X, y = checked_rows_and_targets(model, X, y, **_ROWS, **target)
    y, weights = dense(y), None if weights is None else checked_weights(weights, y)
    step = _rows_in_a_part(X.nnz / len(y) if sp.issparse(X) else X.shape[1])
    runs = [slice(first, first + step) for first in range(0, len(y), step)]
    return [
        Reader(functools.partial(_part, run.start, X[run], y[run], None if weights is None else weights[run]))
        for run in runs
    ]


def _of_dask_array(model: Any, X: Any, y: Any, weights: Any, target: dict[str, bool]) -> list[Reader]:
    import dask.array as da

    arrays = [da.asarray(array) for array in (X, y, weights) if array is not None]
    arrays = [array.compute_chunk_sizes() if np.isnan(array.shape).any() else array for array in arrays]
    shapes = [array.shape for array in arrays]
    if X.ndim != 2 or not X.size or any(shape[:1] != shapes[0][:1] for shape in shapes) or len(shapes[-1]) > 2:
        raise ValueError(f"X must be a table with an entry of y and of any weights for each row; got shapes {shapes}.")
    checked_rows(model, np.zeros((1, X.shape[1])))
    lengths = tuple(length for length in arrays[0].chunks[0] if length)
    blocks = [array.rechunk((lengths, *array.shape[1:])).to_delayed().ravel() for array in arrays]
    return [
        Reader(functools.partial(_checked_part, first, target), tuple(own))
        for first, *own in zip(itertools.accumulate(lengths, initial=0), *blocks, strict=False)
    ]


def _of_files(model: Any, path: Any, y: Any, weights: Any, target: dict[str, bool]) -> list[Reader]:
    from mercer._parts.parquet import ParquetTable

    table = ParquetTable(path, y, weights)
    vars(model).update(n_features_in_=len(table.features), feature_names_in_=np.array(table.features, object))
    return [
        Reader(functools.partial(_read_file, first, target, read))
        for first, read in table.runs(_rows_in_a_part(len(table.features)))
    ]


def _read_file(first: int, target: dict[str, bool], read: Any) -> Part:
    return _checked_part(first, target, *read())
