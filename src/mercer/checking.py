"""scikit-learn's checks of data, which cost as much as a small fit, skipped where the input is plainly good.

Whatever is not plainly good goes to scikit-learn, so conversions and messages are always its own.
"""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted, validate_data

_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
_SMALL = 1 << 16  # entries; beside a pass over more, the overhead is nothing


def require_fitted(model: Any, attribute: str) -> None:
    """Raise ``NotFittedError`` unless the model has this attribute."""
    if not hasattr(model, attribute):
        check_is_fitted(model, attribute)


def checked_rows(model: Any, X: Any, *, reset: bool = True, **options: Any) -> Any:
    """``validate_data(model, X, reset=reset, **options)``, for options that let float32 and float64 pass."""
    if not _is_plain(model, X, reset, options):
        return validate_data(model, X, reset=reset, **options)
    if reset:
        model.n_features_in_ = X.shape[1]
    return X


def checked_rows_and_targets(model: Any, X: Any, y: Any, **options: Any) -> tuple[Any, Any]:
    """``validate_data(model, X, y, **options)``, likewise."""
    if not (_is_plain_target(y) and _is_plain(model, X, True, options) and len(y) == len(X)):
        return validate_data(model, X, y, **options)
    model.n_features_in_ = X.shape[1]
    return X, y


def _is_plain(model: Any, X: Any, reset: bool, options: dict[str, Any]) -> bool:
    if type(X) is not np.ndarray or X.ndim != 2 or not X.size or X.dtype not in _FLOATS:
        return False
    return (
        not hasattr(model, "feature_names_in_")
        and (reset or getattr(model, "n_features_in_", None) == X.shape[1])
        and ("order" not in options or X.flags[options["order"]])
        and (options.get("ensure_all_finite") is False or (X.size <= _SMALL and bool(np.isfinite(X).all())))
    )


def _is_plain_target(y: Any) -> bool:
    if type(y) is not np.ndarray or y.ndim != 1:
        return False
    return y.dtype.kind in "biuU" or (y.dtype.kind == "f" and bool(np.isfinite(y).all()))
