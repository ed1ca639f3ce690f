"""What every layer does with a matrix that may be dense or sparse."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils.validation import _num_samples


def count_rows(X: Any) -> int:
    """The rows of a matrix, a frame or a list. scikit-learn's count takes as long as predicting one."""
    return len(X) if type(X) is np.ndarray and X.ndim else _num_samples(X)


def dense(matrix: Any) -> np.ndarray:
    """A sparse matrix as an array; anything else as it is."""
    return matrix.toarray() if sp.issparse(matrix) else matrix
