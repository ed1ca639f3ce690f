"""Numbers onto a common scale, with their gaps filled."""

import math
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.sparsefuncs import mean_variance_axis
from sklearn.utils.validation import check_is_fitted

from mercer._contract.arrays import dense
from mercer._contract.attributes import check_attributes
from mercer._contract.gate import plain
from mercer._conventions.spelling import listing
from mercer._machine.memory import require_memory

SCALINGS = {
    "standard": "standardised",
    "range": "scaled to a range of 1",
    "shared": "on one shared scale",
    "none": "not scaled",
}
_FEWEST_PIXELS = 32
_MOSTLY_ZERO = 0.25


def choose_scaling(X: Any) -> str:
    """The scaling that suits a matrix or a stack of images.

    Standardising would blow up the noise in a column that is nearly always zero, such as a border pixel or a
    rare word. So images, and many columns that run from zero to about the same peak, get ``"shared"``; other
    data that is mostly zeros gets ``"range"``; the rest gets ``"standard"``.
    """
    if np.ndim(X) > 2:
        return "shared"
    X = _as_matrix(X)
    low, high = _extremes(X)
    if X.shape[1] >= _FEWEST_PIXELS and low.min() >= 0:
        starts_dark = np.median(low) <= high.max() / 4
        if starts_dark and np.median(high) >= high.max() / 2:
            return "shared"
    # Flags are 0 and 1 under either of the other scalings, so they have no say.
    n_nonzero = np.asarray((X != 0).sum(axis=0)).ravel()
    graded = ~np.isclose(np.asarray(X.sum(axis=0, dtype=np.float64)).ravel(), n_nonzero * high)
    return "standard" if n_nonzero[graded].sum() > _MOSTLY_ZERO * X.shape[0] * graded.sum() else "range"


class Scaler(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Flatten images, fill missing values and scale: (x − offset) / spread.

    A missing value becomes its column's mean, and each column that had one in training gains a 0/1 column
    that marks it. Sparse input stays sparse, so it is divided but not shifted.

    Parameters
    ----------
    scaling : {"auto", "standard", "range", "shared", "none"}
        ``"standard"`` gives each column mean 0 and variance 1 (divisor n), except that a column of two values
        becomes 0 and 1. ``"range"`` maps each column onto [0, 1], and ``"shared"`` all of them together.
        ``"auto"`` asks `choose_scaling`.
    dense : bool
        Make sparse input dense, for a model that needs that.

    Attributes
    ----------
    scaling_ : str
    offset_, spread_ : ndarray of shape (n_features,)
    means_ : ndarray of shape (n_features,)
    incomplete_ : ndarray of int
        The columns that had missing values.
    sample_shape_ : tuple of int
        The shape of one training sample. Later samples have that shape, or are flattened in row-major order.
    """

    def __init__(self, scaling: str = "auto", dense: bool = False) -> None:
        self.scaling = scaling
        self.dense = dense

    def fit(self, X: Any, y: Any = None) -> Self:
        if self.scaling != "auto" and self.scaling not in SCALINGS:
            raise ValueError(f"scaling must be auto or one of {', '.join(SCALINGS)}; got {self.scaling!r}.")
        self.scaling_ = choose_scaling(X) if self.scaling == "auto" else self.scaling
        self.sample_shape_ = tuple(np.shape(X)[1:])
        self.__dict__.pop("feature_names_in_", None)
        if names := _names(X):
            self.feature_names_in_ = np.array(names, object)
        X = _as_matrix(X)
        self.n_features_in_ = X.shape[1]
        self.means_ = _means(X)
        self.incomplete_ = np.flatnonzero(np.isnan(X).any(axis=0)) if _has_gaps(X) else np.empty(0, int)
        self.offset_, self.spread_ = _offset_and_spread(self._filled(X), self.means_, self.scaling_)
        return self

    def transform(self, X: Any) -> Any:
        check_is_fitted(self)
        check_attributes(self)
        shape = tuple(np.shape(X)[1:])
        if shape not in (self.sample_shape_, (self.n_features_in_,)):
            raise ValueError(f"The model needs samples of {_size(self.sample_shape_)}; these have {_size(shape)}.")
        if (names := _names(X)) and names != list(known := getattr(self, "feature_names_in_", names)):
            raise ValueError(
                f"The model needs the columns {listing(list(known))}, in that order; got {listing(names)}."
            )
        X = _as_matrix(X)
        if sp.issparse(X) and not (self.dense or self.offset_.any() or len(self.incomplete_)):
            return sp.csr_matrix((X.data / self.spread_[X.indices], X.indices, X.indptr), X.shape)
        require_memory(8 * math.prod(X.shape), f"Scaling {X.shape[0]:,} rows of {X.shape[1]:,} columns")
        X = dense(X)
        scaled = np.subtract(self._filled(X), self.offset_, dtype=np.float64, order="C")
        scaled /= self.spread_
        return np.hstack([scaled, np.isnan(X[:, self.incomplete_])]) if len(self.incomplete_) else scaled

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The columns' own names, and then one such as "age_missing" for each marker of gaps."""
        names = super().get_feature_names_out(input_features)
        return np.array([*names, *(f"{name}_missing" for name in names[self.incomplete_])], object)

    def _filled(self, X: Any) -> Any:
        return np.where(np.isnan(X), self.means_, X) if _has_gaps(X) else X


def treatment(scaler: Scaler, has_gaps: bool, unit: str = "") -> str:
    """What a fitted scaler does with a column of numbers, in words."""
    return f"number{unit and ' of '}{unit}, {SCALINGS[scaler.scaling_]}" + has_gaps * ", gaps get the mean"


def _names(X: Any) -> list[str]:
    """As in scikit-learn, a table has names only if all its labels are text."""
    labels = list(getattr(X, "columns", ()))
    return labels if all(isinstance(label, str) for label in labels) else []


def _size(shape: tuple[int, ...]) -> str:
    return " x ".join(map(str, shape)) + " values"


def _as_matrix(X: Any) -> Any:
    """One row a sample, in the dtype given: bytes stay bytes until they are scaled."""
    if sp.issparse(X):
        X = sp.csr_matrix(plain(X), dtype=np.float64)
        if not np.isfinite(X.data).all():
            raise ValueError("The sparse data holds NaN or infinity.")
        return X
    X = np.asarray(X)
    if X.ndim < 2 or not X.size:
        raise ValueError(f"The data must have a row for each sample and at least one column; got shape {X.shape}.")
    if X.dtype.kind == "c":
        raise ValueError("The data holds complex numbers. Give their real and imaginary parts as columns.")
    X = X.reshape(len(X), -1)
    X = X if X.dtype.kind in "iuf" else X.astype(np.float64)
    if X.dtype.kind == "f" and np.isinf(X).any():
        row, column = np.argwhere(np.isinf(X))[0] + 1
        raise ValueError(f"The data holds infinity in row {row}, column {column}.")
    return X


def _has_gaps(X: Any) -> bool:
    return not sp.issparse(X) and X.dtype.kind == "f" and bool(np.isnan(X.min()))


def _means(X: Any) -> np.ndarray:
    """The mean of each column's known values, or zero where it has none."""
    if not _has_gaps(X):
        return np.asarray(X.mean(axis=0, dtype=np.float64)).ravel()
    return np.nansum(X, axis=0, dtype=np.float64) / np.maximum((~np.isnan(X)).sum(axis=0), 1)


def _extremes(X: Any) -> tuple[np.ndarray, np.ndarray]:
    if sp.issparse(X):
        return X.min(axis=0).toarray()[0], X.max(axis=0).toarray()[0]
    low, high = np.fmin.reduce(X, axis=0), np.fmax.reduce(X, axis=0)
    return np.nan_to_num(low.astype(np.float64)), np.nan_to_num(high.astype(np.float64))


def _offset_and_spread(X: Any, mean: np.ndarray, scaling: str) -> tuple[np.ndarray, np.ndarray]:
    if scaling == "none":
        return np.zeros(X.shape[1]), np.ones(X.shape[1])
    low, high = _extremes(X)
    if scaling == "shared":
        low, high = np.full_like(low, low.min()), np.full_like(high, high.max())
    offset, spread = low, high - low
    if scaling == "standard":
        if sp.issparse(X):
            variance = mean_variance_axis(X, axis=0)[1]
        else:
            deviations = X - mean
            variance = np.einsum("ij,ij->j", deviations, deviations) / len(X)
        # Variance reaches this bound exactly when every value lies at one end of the range or the other.
        graded = variance < (1 - 1e-9) * (high - mean) * (mean - low)
        offset, spread = np.where(graded, mean, low), np.where(graded, np.sqrt(variance), spread)
    return np.zeros_like(offset) if sp.issparse(X) else offset, np.where(spread > 0, spread, 1.0)
