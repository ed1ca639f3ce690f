"""From a data matrix as it is given, dense or sparse, to its centred form and its projections."""

import math
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils import assert_all_finite

from mercer._contract.gate import plain
from mercer._machine.memory import memory_budget
from mercer.linalg import sparse
from mercer.linalg.centring import TINY_ENTRIES, Centred
from mercer.linalg.rounding import row_chunks
from mercer.linalg.sparse_centring import SparseCentred

_SAFE_OFFSET = 1e4  # subtracting an offset this many times the result loses four digits
_DENSE_FROM = 0.03  # the share of non-zeros above which dense products are the faster


def in_fastest_form(X: Any) -> Any:
    """A sparse matrix as a CSR array, or as a dense one if that is faster and fits; an array as it is."""
    if not sp.issparse(X):
        return X
    entries = X.shape[0] * X.shape[1]
    if X.nnz > _DENSE_FROM * entries and entries * X.dtype.itemsize < memory_budget():
        return X.toarray()
    return sp.csr_array(X)


def centred(
    X: Any,
    sample_weight: np.ndarray | None = None,
    *,
    centre: bool | np.ndarray = True,
    rows: np.ndarray | None = None,
    tall: bool | None = None,
) -> Centred:
    """View a data matrix as diag(√w)·(X − 1μᵀ), without copying it.

    Parameters
    ----------
    X : ndarray or sparse matrix of shape (n_samples, n_features)
    sample_weight : ndarray of shape (n_samples,), optional
        The weights w of all the rows of ``X``.
    centre : bool or ndarray of shape (n_features,)
        μ is the weighted mean of the rows, or zero, or the vector given.
    rows : ndarray of int, optional
        The rows to use, of an ``X`` that is known to be finite; all by default.
    tall : bool, optional
        Whether the Gram matrix is that of the features. By default it is the smaller one.
    """
    X = plain(X)
    if X.ndim != 2 or not min(X.shape) or X.dtype.kind not in "biuf":
        raise ValueError(f"X must be a matrix of real numbers and not empty, but is {X.dtype} of shape {X.shape}.")
    if rows is not None and not (len(rows) and -X.shape[0] <= rows.min() <= rows.max() < X.shape[0]):
        raise ValueError(f"rows must be one or more positions among the {X.shape[0]} rows of X.")
    if sample_weight is not None:
        sample_weight = np.asarray(sample_weight, np.float64)
        if sample_weight.shape != X.shape[:1]:
            raise ValueError(f"sample_weight has shape {sample_weight.shape}, but X has {X.shape[0]} rows.")
    return centred_as_checked(X, sample_weight, centre, rows, tall)


def centred_as_checked(
    X: Any, sample_weight: Any, centre: bool | np.ndarray, rows: np.ndarray | None = None, tall: bool | None = None
) -> Centred:
    """:func:`centred`, for what has passed the gate already."""
    if sample_weight is not None and rows is not None:
        sample_weight = sample_weight[rows]
    mean = centre if isinstance(centre, np.ndarray) else None if centre else np.zeros(X.shape[1])
    X = in_fastest_form(X)
    data = (SparseCentred if sp.issparse(X) else Centred)(X, sample_weight, rows, mean, tall)
    # A finite mean vouches for the data, which saves a pass.
    if rows is None and (mean is not None or not np.isfinite(data.mean).all()):
        assert_all_finite(X, input_name="X")
    return data


def projected(X: Any, V: np.ndarray, origin: np.ndarray | None = None, dtype: Any = np.float64) -> np.ndarray:
    """(X − origin)·V, computed in float64, for new rows, dense or sparse. Rows that are not finite are refused."""
    if X.shape[1] != len(V) or (origin is not None and origin.shape != X.shape[1:]):
        raise ValueError(f"X has {X.shape[1]} columns, but the model's arrays are for {len(V)}.")
    with np.errstate(invalid="ignore"):
        if sp.issparse(X):
            product = _sparse_projected(X, V, origin)
        elif X.size <= TINY_ENTRIES and X.itemsize <= 8:
            product = (X if origin is None else X - origin) @ V
        else:
            data = Centred(X, None, None, np.zeros(len(V)) if origin is None else origin, True)
            product = data.times(V, np.empty((len(X), V.shape[1]), dtype))
    # NaN or infinity in a row spoils each of its products, so one column of them vouches for the data.
    if not (product.size and (math.isfinite(product[0, 0]) if len(product) == 1 else np.isfinite(product[:, 0]).all())):
        assert_all_finite(X, input_name="X")
    return product.astype(dtype, copy=False)


def _sparse_projected(X: Any, V: np.ndarray, origin: np.ndarray | None) -> np.ndarray:
    product = sparse.product(X, V)
    if origin is None:
        return product
    product -= np.einsum("i,ij->j", origin, V)
    doubtful = np.flatnonzero((_SAFE_OFFSET * abs(product) < np.einsum("i,ij->j", abs(origin), abs(V))).any(axis=1))
    if len(doubtful):
        # Where a value all but cancels the origin, subtract first. Few columns have such values.
        part = X.tocsr()[doubtful]
        near = np.unique(part.indices[16 * abs(part.data - origin[part.indices]) < abs(origin[part.indices])])
        elsewhere = V.copy()
        elsewhere[near] = 0
        product[doubtful] = part @ elsewhere - np.einsum("i,ij->j", origin, elsewhere)
        for rows in row_chunks((len(doubtful), len(near))) if len(near) else ():
            product[doubtful[rows]] += (part[rows][:, near].toarray() - origin[near]) @ V[near]
    return product
