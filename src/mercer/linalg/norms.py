"""Norms of vectors and matrices, and the projection of one vector on another."""

from typing import Any

import numpy as np

from mercer.linalg.interruption import factored


def _floats(values: Any) -> np.ndarray:
    values = np.asarray_chkfinite(values)
    return values.astype(np.result_type(values, np.float64), copy=False)


def _row_norms(rows: np.ndarray, p: float) -> np.ndarray:
    if not p > 0:
        raise ValueError(f"The order of a norm must be positive, not {p}. counting_norm counts non-zeros.")
    # Dividing by the greatest entry keeps high powers from overflowing.
    greatest = np.abs(rows).max(axis=1, initial=0)
    return greatest * np.linalg.norm(rows / np.where(greatest > 0, greatest, 1)[:, None], p, axis=1)


def vector_norm(v: Any, p: float = 2) -> float:
    """‖v‖ₚ = (Σ|vᵢ|ᵖ)^(1/p) over all the entries; ``p`` may be infinite."""
    return float(_row_norms(_floats(v).reshape(1, -1), p)[0])


def mixed_norm(M: Any, r: float = 2, p: float = 1) -> float:
    """‖M‖_{r,p}: the p-norm of the r-norms of the rows. With r = p = 2 it is the Frobenius norm."""
    if np.ndim(M) != 2:
        raise ValueError(f"A mixed norm needs a matrix, not an array of shape {np.shape(M)}.")
    return vector_norm(_row_norms(_floats(M), r), p)


def nuclear_norm(M: Any) -> float:
    """‖M‖_*, the sum of the singular values."""
    return float(factored(np.linalg.svdvals, _floats(M)).sum())


def counting_norm(M: Any, tol: float = 0.0) -> int:
    """‖M‖₀, the number of entries whose magnitude exceeds ``tol``."""
    return int(np.count_nonzero(np.abs(_floats(M)) > tol))


def projection(x: Any, y: Any) -> float:
    """The multiple a = xᵀy / yᵀy of ``y`` that is nearest to ``x``."""
    length = vector_norm(y)
    if not length:
        raise ValueError("Cannot project on the zero vector.")
    return float(np.vdot(_floats(y) / length, _floats(x)) / length)
