"""What every layer does with a matrix that may be dense or sparse."""

from typing import Any

import numpy as np
import scipy.sparse as sp


def dense(matrix: Any) -> np.ndarray:
    """A sparse matrix as an array; anything else as it is."""
    return matrix.toarray() if sp.issparse(matrix) else matrix
