"""The gate before compiled code, which trusts every index, length and address that it is given.

SciPy's compiled conversions trust them too, so a matrix passes `plain` before it is converted.
"""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp

_INDEX_TYPES = (np.dtype(np.int32), np.dtype(np.int64))
_STRETCH = 1 << 20  # indices compared at a time, so that the check takes little memory


def plain(X: Any, name: str = "X") -> Any:
    """The same values in a form that is safe to read, or a ``ValueError``. ``X`` itself is never changed.

    An array comes back aligned and in this machine's byte order, but may still have any strides. A sparse matrix comes
    back with contiguous parts and indices in range; if it is compressed, they are sorted and distinct too. LIL, DOK
    and DIA become CSR. What is plain already, or is no matrix, comes back as it is.
    """
    if isinstance(X, np.ndarray):
        return X if X.dtype.isnative and X.flags.aligned else X.astype(X.dtype.newbyteorder("="))
    if not sp.issparse(X):
        return X
    try:
        return _FORMATS[X.format](X)
    except (ValueError, TypeError, OverflowError) as error:
        raise ValueError(f"{name} is not a valid {X.format.upper()} matrix: {error}.") from None


def _part(values: Any, name: str, ndim: int = 1, kinds: str = "biufc") -> np.ndarray:
    """One of a sparse matrix's arrays, contiguous."""
    if not isinstance(values, np.ndarray) or values.ndim != ndim or values.dtype.kind not in kinds:
        raise ValueError(f"its {name} must be a {ndim}-D array of {'integers' if kinds == 'iu' else 'numbers'}")
    return np.ascontiguousarray(plain(values))


def within(indices: np.ndarray, length: int) -> bool:
    if not len(indices):
        return True
    if indices.dtype in _INDEX_TYPES and length < 1 << 31:  # one pass: a negative index is a huge unsigned one
        return np.maximum.reduce(indices.view(f"u{indices.itemsize}")) < length
    return indices.min() >= 0 and indices.max() < length


def _check_range(indices: np.ndarray, length: int, axis: str) -> None:
    if not within(indices, length):
        low, high = indices.min(), indices.max()
        found = f"the negative {axis} index {low}" if low < 0 else f"the {axis} index {high}"
        hint = ", as if the indices counted from 1" if low > 0 and high == length else ""
        raise ValueError(f"it holds {found}, outside the range 0 to {length - 1}{hint}")


def _one_index_type(shape: tuple[int, ...], *parts: np.ndarray) -> tuple[np.ndarray, ...]:
    dtype = parts[0].dtype
    is_usual = dtype in _INDEX_TYPES and all(part.dtype == dtype for part in parts)
    if is_usual and (dtype.itemsize == 8 or max(shape) < 1 << 31):
        return parts
    return tuple(part.astype(np.int64) for part in parts)


def _with_parts(X: Any, **parts: Any) -> Any:
    twin = copy.copy(X)
    vars(twin).update(parts)
    return twin


def _ascends(indices: np.ndarray, indptr: np.ndarray) -> bool:
    """Whether each line's indices rise. SciPy's own flag for this outlives an edit in place."""
    for start in range(1, len(indices), _STRETCH):
        stop = min(start + _STRETCH, len(indices))
        falls = indices[start:stop] <= indices[start - 1 : stop - 1]
        if len(indptr) > 2:
            falls[indptr[indptr.searchsorted(start) : indptr.searchsorted(stop)] - start] = False
        if np.count_nonzero(falls):
            return False
    return True


def _compressed(X: Any) -> Any:
    data = _part(X.data, "data", 3 if X.format == "bsr" else 1)
    indices, indptr = _part(X.indices, "indices", kinds="iu"), _part(X.indptr, "indptr", kinds="iu")
    n_lines, length = (1, *X.shape)[-2:]
    axis = "column"
    if X.format == "csc":
        n_lines, length, axis = length, n_lines, "row"
    elif X.format == "bsr":
        height, width = data.shape[1:]
        if not height * width or n_lines % height or length % width:
            raise ValueError(f"blocks of {height} x {width} do not fill the shape {X.shape}")
        n_lines, length, axis = n_lines // height, length // width, "block column"
    if len(indptr) != n_lines + 1:
        raise ValueError(f"indptr has {len(indptr)} entries, where the shape {X.shape} needs {n_lines + 1}")
    if len(indices) != len(data):
        raise ValueError(f"it has {len(indices)} indices for {len(data)} entries of data")
    count = int(indptr[-1])
    if indptr[0] or not 0 <= count <= len(data):
        raise ValueError(f"indptr must run from 0 to the {len(data)} entries of data, not from {indptr[0]} to {count}")
    if n_lines > 1 and np.count_nonzero(indptr[1:] < indptr[:-1]):
        raise ValueError("indptr must never decrease")
    if count < len(data):  # SciPy allows room to spare, which holds no values
        data, indices = data[:count], indices[:count]
    _check_range(indices, length, axis)
    indices, indptr = _one_index_type(X.shape, indices, indptr)
    if data is not X.data or indices is not X.indices or indptr is not X.indptr:
        X = _with_parts(X, data=data, indices=indices, indptr=indptr)
    if not _ascends(indices, indptr):
        X = X.copy()
        X.has_canonical_format = X.has_sorted_indices = False
        X.sum_duplicates()
    return X


def _coordinates(X: Any) -> Any:
    data, coords = _part(X.data, "data"), [_part(part, "coordinates", kinds="iu") for part in X.coords]
    if len(coords) != X.ndim or any(len(part) != len(data) for part in coords):
        raise ValueError(f"it needs {X.ndim} indices for each of its {len(data)} entries of data")
    for axis, (part, length) in enumerate(zip(coords, X.shape, strict=True)):
        _check_range(part, length, ("row", "column")[axis] if X.ndim == 2 else f"axis {axis}")
    return _with_parts(X, data=data, coords=_one_index_type(X.shape, *coords), has_canonical_format=False)


def _diagonals(X: Any) -> Any:
    data, offsets = _part(X.data, "data", 2), _part(X.offsets, "offsets", kinds="iu")
    if len(offsets) != len(data) or len(np.unique(offsets)) < len(offsets):
        raise ValueError(f"it needs one distinct offset for each of its {len(data)} diagonals")
    inside = (offsets > -X.shape[0]) & (offsets < X.shape[1])  # the others are empty, but could wrap round in 32 bits
    if not inside.all():
        data, offsets = data[inside], offsets[inside]
    return _compressed(_with_parts(X, data=data, offsets=offsets.astype(np.int64)).tocsr())


def _lists(X: Any) -> Any:
    if not len(X.rows) == len(X.data) == X.shape[0] or list(map(len, X.rows)) != list(map(len, X.data)):
        raise ValueError(f"each of its {X.shape[0]} rows needs a list of indices and a list of data of one length")
    return _compressed(X.tocsr())


_FORMATS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("csr", "csc", "bsr"), _compressed),
    "coo": _coordinates,
    "dia": _diagonals,
    "lil": _lists,
    "dok": lambda X: _compressed(_coordinates(X.tocoo()).tocsr()),
}
