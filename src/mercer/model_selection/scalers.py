"""The common scalers, fitted and applied for many folds in two compiled passes, with no clone and no validation."""

from numbers import Real
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, StandardScaler

from mercer._contract.private import OUTPUT_SETTINGS
from mercer._machine.jit import jit
from mercer._machine.rows import frozen

MEAN, VARIANCE, LOWEST, HIGHEST = range(4)


@jit
def _describe(values: np.ndarray, rows: np.ndarray, edges: np.ndarray, sizes: np.ndarray, out: np.ndarray) -> None:
    """Each column's statistics over the first ``sizes[fold]`` of a fold's rows."""
    depth = out.shape[2]
    for fold in range(len(sizes)):
        mean, variance, lowest, highest = out[MEAN, fold], out[VARIANCE, fold], out[LOWEST, fold], out[HIGHEST, fold]
        own = rows[edges[fold] : edges[fold] + sizes[fold]]
        for column in range(depth):
            mean[column], variance[column], lowest[column], highest[column] = 0, 0, np.inf, -np.inf
        for row in own:
            entries = values[row * depth : (row + 1) * depth]
            for column in range(depth):
                value = entries[column]
                mean[column] += value
                lowest[column] = value if value < lowest[column] else lowest[column]
                highest[column] = value if value > highest[column] else highest[column]
        for column in range(depth):  # a constant column's mean is then exact
            mean[column] = min(max(mean[column] / len(own), lowest[column]), highest[column])
        for row in own:
            entries = values[row * depth : (row + 1) * depth]
            for column in range(depth):
                variance[column] += (entries[column] - mean[column]) ** 2
        for column in range(depth):
            variance[column] /= len(own)


@jit
def _apply(
    values: np.ndarray,
    rows: np.ndarray,
    edges: np.ndarray,
    shifts: np.ndarray,
    factors: np.ndarray,
    floor: float,
    out: np.ndarray,
) -> None:
    depth = out.shape[1]
    for fold in range(len(edges) - 1):
        shift, factor = shifts[fold], factors[fold]
        for at in range(edges[fold], edges[fold + 1]):
            entries, scaled = values[rows[at] * depth : (rows[at] + 1) * depth], out[at]
            for column in range(depth):
                scaled[column] = (entries[column] - shift[column]) * factor[column] + floor


def _is_common(scaler: Any) -> bool:
    """Any other, and any with doubtful parameters, speaks for itself."""
    if hasattr(scaler, OUTPUT_SETTINGS) or get_config()["transform_output"] != "default":
        return False
    if type(scaler) is StandardScaler:
        return isinstance(scaler.with_mean, bool) and isinstance(scaler.with_std, bool)
    if getattr(scaler, "clip", False) is not False or type(scaler) not in (MinMaxScaler, MaxAbsScaler):
        return False
    ends = getattr(scaler, "feature_range", (0, 1))
    return isinstance(ends, tuple) and [isinstance(end, Real) for end in ends] == [True] * 2 and ends[0] < ends[1]


def _numbers(X: Any) -> np.ndarray | None:
    kinds = list(X.dtypes) if hasattr(X, "iloc") and X.ndim == 2 else [X.dtype] if type(X) is np.ndarray else [None]
    is_plain = all(isinstance(kind, np.dtype) and (kind.kind in "iub" or kind in ("f4", "f8")) for kind in kinds)
    return np.asarray(X) if is_plain and X.ndim == 2 and X.size and np.asarray(X).dtype != object else None


@np.errstate(all="ignore")
def scale_folds(scaler: Any, X: Any, rows: np.ndarray, edges: np.ndarray, sizes: np.ndarray) -> np.ndarray | None:
    """``X[rows]``, with each fold between the ``edges`` scaled by a fit on its first ``sizes[fold]`` rows.

    None if this is no common scaler on finite numbers.
    """
    if not _is_common(scaler) or (X := _numbers(X)) is None:
        return None
    values, statistics = frozen(X, np.float64), np.empty((4, len(sizes), X.shape[1]))
    _describe(values, rows, edges, sizes, statistics)
    if not np.isfinite(statistics).all():
        return None
    (mean, variance, lowest, highest), floor, length = statistics, 0.0, 1.0
    # As in scikit-learn, a column that varies only by rounding is not divided.
    least = 10 * np.finfo(np.float32 if X.dtype == np.float32 else np.float64).eps
    if type(scaler) is StandardScaler:
        shifts, spreads = mean * scaler.with_mean, np.sqrt(variance) * scaler.with_std
        least = sizes[:, None] * np.finfo(np.float64).eps * abs(mean) + 1e-300
    elif type(scaler) is MinMaxScaler:
        shifts, spreads, floor, length = lowest, highest - lowest, scaler.feature_range[0], np.ptp(scaler.feature_range)
    else:
        shifts, spreads = np.zeros(mean.shape), np.maximum(-lowest, highest)
    scaled = np.empty((len(rows), X.shape[1]))
    _apply(values, rows, edges, shifts, length / np.where(spreads < least, 1.0, spreads), float(floor), scaled)
    return scaled.astype(np.float32) if X.dtype == np.float32 else scaled
