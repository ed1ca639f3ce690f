"""Mercer's condition, tested on a sample."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import _num_samples

from mercer.kernels.catalogue import as_kernel

_ROUNDING = 1e-6  # a matrix computed in float32 should still pass


class MercerCheck(NamedTuple):
    """Evidence from one Gram matrix. Failing disproves a kernel; passing cannot prove one."""

    is_mercer: bool
    asymmetry: float
    smallest_eigenvalue: float
    largest_eigenvalue: float


def check_gram(matrix: np.ndarray) -> MercerCheck:
    """Whether a matrix is symmetric and positive semidefinite, up to rounding."""
    asymmetry = float(np.abs(matrix - matrix.T).max())
    smallest, largest = map(float, np.linalg.eigvalsh((matrix + matrix.T) / 2)[[0, -1]])
    slack = _ROUNDING * max(largest, -smallest)
    return MercerCheck(asymmetry <= slack and smallest >= -slack, asymmetry, smallest, largest)


def check_mercer(kernel: Any, X: Any, max_rows: int = 1000) -> MercerCheck:
    """Test a kernel or a function of two blocks on up to ``max_rows`` evenly spaced rows of ``X``."""
    n_samples = _num_samples(X)
    sample = _safe_indexing(X, np.linspace(0, n_samples - 1, min(n_samples, max_rows)).astype(int))
    return check_gram(as_kernel(kernel)(sample, sample))
