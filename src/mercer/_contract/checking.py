"""scikit-learn's checks of data, which cost as much as a small fit, skipped where the input is plainly good.

Whatever is not plainly good goes to scikit-learn, so conversions and messages are always its own. All of it
passes ``mercer._contract.gate`` first.
"""

import sys
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from mercer._contract.attributes import check_attributes
from mercer._contract.gate import plain
from mercer._contract.private import _num_samples, _safe_indexing

_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
_COLUMN_TYPES = frozenset([*_FLOATS, np.dtype(np.int64)])
_SMALL = 1 << 16  # entries; beside a pass over more, the overhead is nothing


def take_rows(X: Any, rows: Any) -> Any:
    """Some rows, in the same kind of container. None stays None."""
    return X[rows] if type(X) is np.ndarray else None if X is None else _safe_indexing(X, rows)


def count_rows(X: Any) -> int:
    """The rows of a matrix, a frame or a list."""
    return len(X) if type(X) is np.ndarray and X.ndim else _num_samples(X)


def require_fitted(model: Any, attribute: str) -> None:
    """Raise ``NotFittedError`` unless the model has this attribute."""
    if not hasattr(model, attribute):
        check_is_fitted(model, attribute)


def checked_array(X: Any, **options: Any) -> Any:
    """``check_array(X, **options)``, through the gate."""
    X = plain(X, options.get("input_name") or "X")
    return _converted(X, check_array(X, **options))


def checked_rows(model: Any, X: Any, *, reset: bool = True, **options: Any) -> Any:
    """``validate_data(model, X, reset=reset, **options)``, for options that let float32 and float64 pass.

    X goes through the gate, and without ``reset`` so do the model's attributes.
    """
    n_features = None if reset else check_attributes(model)
    X = plain(X)
    rows = _plain_rows(model, X, reset, options)
    if rows is None:
        rows = _converted(X, validate_data(model, X, reset=reset, **options))
        # scikit-learn accepts any width for a model that was put together without n_features_in_.
        if n_features is not None and n_features != rows.shape[1]:
            raise ValueError(f"X has {rows.shape[1]} features, but {type(model).__name__} is expecting {n_features}.")
    return rows


def checked_rows_and_targets(model: Any, X: Any, y: Any, **options: Any) -> tuple[Any, Any]:
    """``validate_data(model, X, y, **options)``, likewise."""
    X, y = plain(X), plain(y, "y")
    targets = plain_target(y)
    rows = None if targets is None else _plain_rows(model, X, True, options)
    if targets is None or rows is None or rows.shape[0] != len(targets):
        rows, targets = validate_data(model, X, y, **options)
        return _converted(X, rows), _converted(y, targets)
    return rows, targets


def _converted(given: Any, result: Any) -> Any:
    """A conversion may uncover an array that the gate has not seen, such as the one inside a DataFrame."""
    return result if result is given else plain(result)


def plain_target(y: Any) -> np.ndarray | None:
    """A vector or Series of finite numbers or of fixed-width text, as an array; otherwise None."""
    if _is_pandas(y, "Series") and isinstance(y.dtype, np.dtype):
        y = y.to_numpy()
    if type(y) is not np.ndarray or y.ndim != 1 or not len(y):
        return None
    return plain(y) if y.dtype.kind in "biuU" or (y.dtype.kind == "f" and np.isfinite(y).all()) else None


def _is_pandas(value: Any, kind: str) -> bool:
    return type(value) is getattr(sys.modules.get("pandas"), kind, None)


def _plain_rows(model: Any, X: Any, reset: bool, options: dict[str, Any]) -> Any:
    """X as scikit-learn would give it back, and noted on the model if ``reset``; or None if there is any doubt."""
    names = None
    if type(X) is not np.ndarray and _is_pandas(X, "DataFrame"):
        labels = X.columns.to_numpy(object)
        kinds = set(map(type, labels))
        if kinds not in ({str}, {int}) or not X.columns.is_unique or not _COLUMN_TYPES.issuperset(X.dtypes.to_numpy()):
            return None
        X, names = plain(X.to_numpy()), labels.copy() if kinds == {str} else None
    if not _is_plain_matrix(X, options):
        return None
    known = getattr(model, "feature_names_in_", None)
    names_agree = (reset or names is None) if known is None else names is not None and np.array_equal(known, names)
    if not names_agree or not (reset or getattr(model, "n_features_in_", None) == X.shape[1]):
        return None
    if reset:
        model.n_features_in_ = X.shape[1]
        if names is not None:
            model.feature_names_in_ = names
    return X


def _is_plain_matrix(X: Any, options: dict[str, Any]) -> bool:
    if type(X) is np.ndarray:
        values, accepted = X, "order" not in options or X.flags[options["order"]]
    elif sp.issparse(X) and X.format == "csr":
        values, accepted = X.data, "csr" in (options.get("accept_sparse") or ())
    else:
        return False
    if not accepted or X.ndim != 2 or not X.size or X.dtype not in _FLOATS:
        return False
    return options.get("ensure_all_finite") is False or (X.size <= _SMALL and bool(np.isfinite(values).all()))
