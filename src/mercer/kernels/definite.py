"""Mercer's condition, tested on one matrix."""

import warnings
from typing import NamedTuple

import numpy as np

from mercer.kernels.gram import Gram

_ROUNDING = 1e-6  # a matrix computed in float32 should still pass
_CHECKED_ROWS = 96


class IndefiniteKernelWarning(UserWarning):
    """The kernel is not positive semidefinite on this data, so a fit is only a local optimum."""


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


def check_sample(gram: Gram) -> bool:
    """Before a fit: refuse a kernel that is not symmetric on a few rows, and warn of one that is not definite."""
    sample = np.unique(np.linspace(0, gram.n_rows - 1, _CHECKED_ROWS).astype(np.int64))
    values = gram.values(sample, sample.copy())
    if not np.isfinite(values).all():
        return True  # the solver names the cause
    check = check_gram(values)
    if check.asymmetry > 1e-4 * np.abs(values).max():
        raise ValueError(f"The kernel is not symmetric: k(x, z) and k(z, x) differ by up to {check.asymmetry:.3g}.")
    if not check.is_mercer:
        warnings.warn(
            "The kernel is not positive semidefinite on this data, so the fit is only a local optimum. "
            "A kernel measures similarity: turn a distance d into exp(-gamma * d**2).",
            IndefiniteKernelWarning,
            stacklevel=2,
        )
    return check.is_mercer
