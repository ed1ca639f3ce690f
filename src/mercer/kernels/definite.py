"""Mercer's condition, tested on one matrix."""

from typing import NamedTuple

import numpy as np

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
