"""The rows that a Python kernel gets: the user's own, unless the function plainly cannot work on those.

Matrix arithmetic such as ``A @ B.T`` fails on lists, and wraps round on bytes. Then, and only then, the function gets
the same numbers as a float64 array. That is decided once, from the training rows, so it never depends on a batch.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp

from mercer._contract.checking import count_rows
from mercer._contract.gate import plain
from mercer._contract.private import _safe_indexing
from mercer.kernels.definite import check_gram

_TRIED_ROWS = 48


def own_rows(X: Any) -> Any:
    """``X`` as it is, unless it is a sparse matrix whose rows cannot be picked, or has a broken structure."""
    if sp.issparse(X):
        X = plain(X)
        return X if X.format in ("csr", "csc") else X.tocsr()
    return X


def _is_matrix(X: Any) -> bool:
    return isinstance(X, np.ndarray) or sp.issparse(X)


def _may_wrap(numbers: Any) -> bool:
    return numbers.dtype.kind in "biu" and (numbers.dtype.itemsize < 8 or numbers.dtype.kind == "u")


def _awkward_numbers(X: Any) -> Any:
    """``X`` as a matrix, if it holds numbers in a list, a frame or short integers; otherwise None."""
    try:
        numbers = X if _is_matrix(X) else np.asarray(X)
    except ValueError:  # ragged rows
        return None
    is_awkward = numbers.ndim == 2 and numbers.dtype.kind in "biuf" and (numbers is not X or _may_wrap(numbers))
    return numbers if is_awkward else None


def _tried(kernel: Any, sample: Any) -> np.ndarray | None:
    every = np.arange(count_rows(sample))
    try:
        with np.errstate(all="ignore"):
            return kernel.gram(sample).values(every, every)
    except Exception:  # if no form of the rows will do, the fit itself reports it
        return None


def training_rows(kernel: Any, X: Any) -> Any:
    """The form of ``X`` that a Python kernel is fitted on."""
    X = own_rows(X)
    if (numbers := _awkward_numbers(X)) is None:
        return X
    some = np.arange(0, numbers.shape[0], numbers.shape[0] // _TRIED_ROWS + 1)
    own = _tried(kernel, _safe_indexing(X, some))
    # A function that wraps round is no longer a kernel. A feature map always gives one, so that proves nothing of it.
    if own is not None and (not _may_wrap(numbers) or (not kernel.is_mercer and check_gram(own).is_mercer)):
        return X
    wide = _tried(kernel, numbers[some].astype(np.float64))
    return numbers.astype(np.float64) if wide is not None and (own is None or not np.allclose(own, wide)) else X


def rows_like(X: Any, Z: Any) -> Any:
    """New rows for a kernel that was fitted on ``X``. If that is a float64 matrix, so do awkward numbers become."""
    numbers = _awkward_numbers(Z) if _is_matrix(X) and X.dtype == np.float64 else None
    return Z if numbers is None else numbers.astype(np.float64)
