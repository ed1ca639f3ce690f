"""The mean and variance of all the entries in a fit's rows, from which ``gamma="scale"`` comes."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from mercer._machine.jit import jit
from mercer._machine.rows import frozen
from mercer._machine.threads import map_row_chunks
from mercer.svm.validation import Sample


@jit(fastmath={"reassoc", "contract"})
def _shifted_sums(values: np.ndarray, shift: float, totals: np.ndarray, squares: np.ndarray) -> None:
    depth = len(values) // len(totals)
    for row in range(len(totals)):
        total = square = 0.0
        for value in values[row * depth : (row + 1) * depth]:
            total += value - shift
            square += (value - shift) * (value - shift)
        totals[row], squares[row] = total, square


def _sparse_moments(X: Any, rows: np.ndarray, shares: np.ndarray) -> tuple[float, float]:
    weights, lengths, n_features = np.bincount(rows, shares, X.shape[0]), np.diff(X.indptr), X.shape[1]
    by_entry = np.repeat(weights, lengths)
    mean = (by_entry * X.data).sum() / n_features
    zeros = (weights * (n_features - lengths)).sum()
    return mean, ((by_entry * np.square(X.data - mean)).sum() + zeros * mean**2) / n_features


@np.errstate(over="ignore", invalid="ignore")
def entry_moments(X: Any, sample: Sample) -> tuple[np.ndarray, np.ndarray]:
    """One of each for each of the sample's fits, with each row counted as often as its weight says."""
    edges, n_features = sample.fit_edges, X.shape[1]
    shares = sample.copies / np.add.reduceat(sample.copies, edges[:-1]).repeat(edges[1:] - edges[:-1])
    if sp.issparse(X):
        each = zip(np.split(sample.rows, edges[1:-1]), np.split(shares, edges[1:-1]), strict=True)
        means, variances = np.transpose([_sparse_moments(X, *own) for own in each])
    else:
        shift = float(X[sample.rows[0], 0])  # near enough to the mean that little cancels
        sums = np.empty((2, len(X)))
        map_row_chunks(lambda rows: _shifted_sums(frozen(X[rows], np.float64), shift, *sums[:, rows]), X.shape)
        first, second = np.add.reduceat(sums.take(sample.rows, axis=1) * shares, edges[:-1], axis=1) / n_features
        means, variances = shift + first, second - first * first
    if not np.isfinite(variances).all():
        raise ValueError(  # it opens with scikit-learn's words for this fault, which programs match
            "The dual coefficients or intercepts are not finite: the variance of X overflows float64. Scale the data."
        )
    return means, variances
