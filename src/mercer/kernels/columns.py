"""Which columns a kernel reads."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mercer._contract.private import _safe_indexing


def column_names(X: Any) -> list[Any] | None:
    return list(X.columns) if hasattr(X, "columns") else None


def plain_columns(columns: Any) -> Any:
    """In a form that a model file can hold. A Series of flags gives the names that it flags."""
    if isinstance(columns, slice):
        return {"start": columns.start, "stop": columns.stop, "step": columns.step}
    if hasattr(columns, "iloc") and columns.dtype == bool and all(isinstance(name, str) for name in columns.index):
        return columns.index[columns].tolist()
    return np.asarray(columns).tolist() if isinstance(columns, range) or hasattr(columns, "tolist") else columns


def _sliced(ends: dict[str, Any], names: Sequence[Any] | None, count: int) -> list[int]:
    """As in pandas, a slice of names includes its last."""
    start, stop, step = ends["start"], ends["stop"], ends["step"]
    if isinstance(start, str):
        (start,) = positions_of([start], names, count)
    if isinstance(stop, str):
        stop = positions_of([stop], names, count)[0] + 1
    return list(range(count)[start:stop:step])


def positions_of(columns: Any, names: Sequence[Any] | None, count: int) -> list[int]:
    """From positions, names, a mask or a slice. Whole numbers are always positions."""
    columns = plain_columns(columns)
    is_slice = isinstance(columns, dict)
    chosen = _sliced(columns, names, count) if is_slice else np.atleast_1d(np.array(columns, object)).tolist()
    if not chosen:
        raise ValueError("A kernel is on no columns.")
    if all(isinstance(column, bool | np.bool_) for column in chosen):
        if len(chosen) != count:
            raise ValueError(f"A kernel's mask of columns has {len(chosen)} entries, and X has {count} columns.")
        return positions_of(np.flatnonzero(chosen), names, count)
    places = {name: place for place, name in enumerate(() if names is None else names)}
    for column in chosen:
        if isinstance(column, int | np.integer):
            if not -count <= column < count:
                raise ValueError(f"A kernel is on column {column}, and X has {count} columns, numbered from 0.")
        elif not isinstance(column, str) or column not in places:
            hint = " X has no names here: pass a DataFrame, or give positions." * (names is None)
            raise ValueError(f"A kernel is on the column {column!r}, which X does not have.{hint}")
    return [places[column] if isinstance(column, str) else int(column) % count for column in chosen]


def select(X: Any, columns: tuple[int, ...] | None) -> Any:
    if columns is None:
        return X
    return (
        [[row[at] for at in columns] for row in X]
        if isinstance(X, list | tuple)
        else _safe_indexing(X, list(columns), axis=1)
    )


def count_columns(X: Any) -> int:
    shape = X.shape if hasattr(X, "shape") else np.shape(np.array(X[:1], object))
    if len(shape) != 2:
        raise ValueError("A kernel can be on some columns only if X is a table.")
    return shape[1]
