"""Means, covariances and correlations that stream and merge exactly."""

from typing import Any, NamedTuple

import numpy as np

from mercer._contract.checking import checked_array
from mercer._contract.private import checked_weights
from mercer.linalg.data import centred
from mercer.linalg.lapack import mirrored


class Moments(NamedTuple):
    """The first two moments of some rows. Build one with :func:`moments`.

    Attributes
    ----------
    weight : float
        The number of rows n, or the sum of their weights.
    mean : ndarray of shape (n_features,)
    scatter : ndarray of shape (n_features, n_features)
        Σ wᵢ(xᵢ − μ)(xᵢ − μ)ᵀ.
    """

    weight: float
    mean: np.ndarray
    scatter: np.ndarray

    def merge(self, other: "Moments") -> "Moments":
        """The moments of both sets of rows together."""
        if len(other.mean) != len(self.mean):
            raise ValueError(f"Cannot merge moments of {len(self.mean)} and {len(other.mean)} features.")
        weight, step = self.weight + other.weight, other.mean - self.mean
        between = np.outer(step, step) * (self.weight * other.weight / weight)
        return Moments(weight, self.mean + step * (other.weight / weight), self.scatter + other.scatter + between)

    def update(self, X: Any, sample_weight: Any = None) -> "Moments":
        """The moments with more rows added; ``X`` may be one row."""
        return self.merge(moments(np.atleast_2d(X) if np.ndim(X) < 2 else X, sample_weight))

    def covariance(self, ddof: int = 1) -> np.ndarray:
        """The covariance matrix with divisor n − ``ddof``."""
        if self.weight <= ddof:
            raise ValueError(f"A covariance with ddof={ddof} needs more than {ddof} samples, not {self.weight:g}.")
        return self.scatter / (self.weight - ddof)

    def correlation(self) -> np.ndarray:
        """The correlation matrix, with NaN where a feature is constant."""
        spread = np.sqrt(self.scatter.diagonal())
        spread[spread == 0] = np.nan
        return np.clip(self.scatter / spread / spread[:, None], -1, 1)


def moments(X: Any, sample_weight: Any = None) -> Moments:
    """The mean and scatter of the rows of ``X``, in float64 and accurate at any offset.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
    sample_weight : array-like of shape (n_samples,), optional
        A weight of k counts as k copies of the row.
    """
    X = checked_array(X, accept_sparse="csr", ensure_all_finite=False)
    if sample_weight is not None:
        sample_weight = checked_weights(sample_weight, X)
    data = centred(X, sample_weight, tall=True)
    return Moments(data.weight, data.mean, mirrored(data.gram()[0]))


def correlation(x: Any, y: Any) -> float:
    """Pearson's correlation of two equally long sequences; NaN if either is constant."""
    x, y = np.ravel(x), np.ravel(y)
    if len(x) != len(y):
        raise ValueError(f"x has {len(x)} values and y has {len(y)}.")
    return float(moments(np.c_[x, y]).correlation()[0, 1])
