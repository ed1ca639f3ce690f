"""Whether a target holds classes or quantities."""

from typing import Any

import numpy as np
import pandas as pd

MAX_CLASSES = 1000
_FEW_VALUES = 20


def choose_task(y: Any) -> str:
    """``"classification"`` or ``"regression"``, by the target's values.

    Text and any two values are classes. So are whole numbers that repeat, if there are at most 20 of them or
    they are about equally common, as the codes of people or objects are and counts or ages are not.
    """
    values = pd.Series(y).dropna().infer_objects()
    counts = values.value_counts()
    if not pd.api.types.is_numeric_dtype(values) or len(counts) <= 2:
        return "classification"
    if (values % 1 != 0).any() or len(counts) > len(values) / 2:
        return "regression"
    equally_common = counts.min() >= 3 and counts.max() <= 2 * counts.min() and len(counts) <= MAX_CLASSES
    return "classification" if len(counts) <= _FEW_VALUES or equally_common else "regression"


def as_target(y: Any, task: str) -> np.ndarray:
    """The target as floats for regression, and as integers, booleans or else strings for classification."""
    if np.ndim(y) != 1:
        raise ValueError(f"The target must be one value for each sample; got shape {np.shape(y)}.")
    values = pd.Series(np.asarray(y)).infer_objects()
    if values.isna().any():
        raise ValueError(f"The target is missing in row {values.isna().argmax() + 1}.")
    if task == "regression":
        numbers = pd.to_numeric(values, errors="coerce").astype(np.float64)
        if not np.isfinite(numbers).all():
            row = int(np.isfinite(numbers).argmin())
            raise ValueError(f"Regression needs numbers, and the target is {str(values[row])!r} in row {row + 1}.")
        return numbers.to_numpy()
    if task != "classification":
        raise ValueError(f"task must be classification or regression; got {task!r}.")
    if (n_classes := values.nunique()) > MAX_CLASSES:
        raise ValueError(
            f"The target has {n_classes:,} distinct values, and the limit is {MAX_CLASSES:,} classes. "
            "Is it the right column?"
        )
    if values.dtype.kind == "b":
        return values.to_numpy()
    if values.dtype.kind not in "iuf":
        return np.asarray(values.astype(str), dtype=str)
    if (values % 1 == 0).all():
        return values.to_numpy(np.int64)
    return np.asarray(values.astype(str).str.removesuffix(".0"), dtype=str)
