"""Mercer's condition, tested on a sample."""

from typing import Any

import numpy as np

from mercer._contract.private import _num_samples, _safe_indexing
from mercer.kernels.catalogue import as_kernel
from mercer.kernels.definite import MercerCheck, check_gram


def check_mercer(kernel: Any, X: Any, max_rows: int = 1000) -> MercerCheck:
    """Test a kernel or a function of two blocks on up to ``max_rows`` evenly spaced rows of ``X``."""
    n_samples = _num_samples(X)
    sample = _safe_indexing(X, np.linspace(0, n_samples - 1, min(n_samples, max_rows)).astype(int))
    return check_gram(as_kernel(kernel)(sample, sample))
