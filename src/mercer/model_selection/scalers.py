"""The common scalers, fitted and applied for many folds in two compiled passes, with no clone and no validation."""

from collections.abc import Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from sklearn import get_config
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, StandardScaler

from mercer._contract.private import OUTPUT_SETTINGS
from mercer._machine.jit import jit
from mercer._machine.rows import frozen
from mercer._machine.threads import single_threaded_blas

COMMON_SCALERS = StandardScaler, MinMaxScaler, MaxAbsScaler
Splits = Sequence[tuple[np.ndarray, np.ndarray]]
_LIFT = 1e-12  # of a Gram matrix's diagonal, which outweighs its rounding and so keeps it definite


@jit
def _describe(
    values: np.ndarray, rows: np.ndarray, edges: np.ndarray, sizes: np.ndarray, by_range: bool, out: np.ndarray
) -> None:
    """Each column's mean and variance, or its least and largest value, over a fold's first ``sizes[fold]`` rows."""
    depth = out.shape[2]
    for fold in range(len(sizes)):
        first, second, own = out[0, fold], out[1, fold], rows[edges[fold] : edges[fold] + sizes[fold]]
        # Measured from one of the rows, little cancels, and a constant column's sums are exact.
        origin = values[own[0] * depth : (own[0] + 1) * depth]
        for column in range(depth):
            first[column] = second[column] = origin[column] if by_range else 0.0
        for row in own:
            entries = values[row * depth : (row + 1) * depth]
            for column in range(depth if by_range else 0):
                value = entries[column]
                first[column] = value if value < first[column] else first[column]
                second[column] = value if value > second[column] else second[column]
            for column in range(0 if by_range else depth):
                step = entries[column] - origin[column]
                first[column] += step
                second[column] += step * step
        for column in range(0 if by_range else depth):
            step = first[column] / len(own)
            first[column], second[column] = origin[column] + step, second[column] / len(own) - step * step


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
    if getattr(scaler, "clip", False) is not False or type(scaler) not in COMMON_SCALERS:
        return False
    ends = getattr(scaler, "feature_range", (0, 1))
    return isinstance(ends, tuple) and [isinstance(end, Real) for end in ends] == [True] * 2 and ends[0] < ends[1]


def as_scalable(scaler: Any, X: Any) -> np.ndarray | None:
    """``X`` as an array for ``scale_folds``; None unless this is a common scaler, and ``X`` all finite numbers."""
    kinds = list(X.dtypes) if hasattr(X, "iloc") and X.ndim == 2 else [X.dtype] if type(X) is np.ndarray else [None]
    is_plain = all(isinstance(kind, np.dtype) and (kind.kind in "iub" or kind in ("f4", "f8")) for kind in set(kinds))
    if not (_is_common(scaler) and is_plain and X.ndim == 2 and X.size):
        return None
    X = np.asarray(X)
    X = np.ascontiguousarray(X, np.float32 if X.dtype == np.float32 else np.float64)
    return X if np.isfinite(X).all() else None


class _Scalings(NamedTuple):
    """The rows of some splits end to end, and each split's (x − shift) × factor + floor."""

    rows: np.ndarray
    edges: np.ndarray
    shifts: np.ndarray
    factors: np.ndarray
    floor: float


@np.errstate(all="ignore")
def _fit(scaler: Any, X: np.ndarray, splits: Splits) -> _Scalings:
    rows, sizes = (
        np.concatenate([part for split in splits for part in split]),
        np.array([len(train) for train, _ in splits]),
    )
    edges = np.cumsum([0, *(len(train) + len(others) for train, others in splits)])
    if not sizes.all():
        raise ValueError("A split has no training rows.")
    statistics = np.empty((2, len(sizes), X.shape[1]))
    _describe(frozen(X, np.float64), rows, edges, sizes, type(scaler) is not StandardScaler, statistics)
    if not np.isfinite(statistics).all():
        raise ValueError("A column's variance overflows.")
    # As in scikit-learn, a column that varies only by rounding is not divided.
    (first, second), floor, length, least = statistics, 0.0, 1.0, 10 * np.finfo(X.dtype).eps
    if type(scaler) is StandardScaler:
        shifts, spreads = first * scaler.with_mean, np.sqrt(np.maximum(second, 0)) * scaler.with_std
        least = sizes[:, None] * np.finfo(np.float64).eps * abs(first) + 1e-300
    elif type(scaler) is MinMaxScaler:
        shifts, spreads, floor, length = first, second - first, scaler.feature_range[0], np.ptp(scaler.feature_range)
    else:
        shifts, spreads = np.zeros(first.shape), np.maximum(-first, second)
    return _Scalings(rows, edges, shifts, length / np.where(spreads < least, 1.0, spreads), float(floor))


def scale_folds(scaler: Any, X: np.ndarray, splits: Splits) -> np.ndarray:
    """Each split's training rows and then its others, scaled by a fit on the former."""
    scalings = _fit(scaler, X, splits)
    scaled = np.empty((len(scalings.rows), X.shape[1]))
    _apply(frozen(X, np.float64), *scalings, scaled)
    return scaled.astype(X.dtype, copy=False)


def can_shorten(shape: tuple[int, int], slack: float) -> bool:
    """Whether scaled rows of this shape are long enough for ``shorten_folds`` to pay, and seem to suit the slack."""
    return 2 * shape[0] < shape[1] < slack / (10 * _LIFT)


def shorten_folds(scaler: Any, X: np.ndarray, splits: Splits, slack: float) -> np.ndarray:
    """Short rows that lie as those of ``scale_folds`` do, but for the origin: each split's Gram matrix, factorised.

    ``slack`` is the error that is allowed in a training row's squared length.
    """
    from mercer.linalg.dense import add_products, as_piece, empty_sums  # slow to import, and seldom needed here
    from mercer.linalg.lapack import mirrored

    rows, edges, _, factors, _ = _fit(scaler, X, splits)
    used, places = np.unique(rows, return_inverse=True)
    # Each column is then a sample of weight factor², and the scaled rows are never written out.
    moved = as_piece((X[used] - np.median(X[:: len(X) // 9 + 1], axis=0)).T, np.zeros(len(used)))
    short = np.zeros((len(rows), np.diff(edges).max()))
    with single_threaded_blas():
        for (train, _), own, first, end in zip(splits, factors, edges, edges[1:], strict=False):
            add_products(sums := empty_sums(len(used), 0), moved, own, True, np.empty((len(own), 0)))
            products = mirrored(sums[: len(used), : len(used)].T)[places[first:end]].take(places[first:end], axis=1)
            if not _LIFT * products.diagonal()[: len(train)].max() < slack:
                raise ValueError("The scaled rows are too long for their products to keep their digits.")
            np.fill_diagonal(products, products.diagonal() * (1 + _LIFT) + 1e-300)
            short[first:end, : end - first] = np.linalg.cholesky(products)
    return short
