"""How well a kernel explains some rows, and how that changes as the rows move.

Read as a Gaussian process, kernel ridge says that the targets have the covariance σ²G, where G = K + 1 + α/w and the 1
stands for the intercept. The loss is their negative log likelihood, whose slope along K is ½(G⁻¹ − ccᵀ/σ²) for
c = G⁻¹y. Unlike a training error it pays for flexibility, so it can judge many parameters at once.

Two classes are the signs of f + noise. Each row then has a Gaussian stand-in, a working target with a weight.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr

from mercer._machine.jit import jit
from mercer.kernel_ridge.metric_map import graded_columns
from mercer.kernel_ridge.system import Factor
from mercer.kernels import RBF, Cauchy, Kernel, Laplacian, Matern
from mercer.linalg.lapack import mirrored

_LEAST_WEIGHT = 1e-4
_SINGLE_FROM = 1e-6  # α over the rows, from which a float32 inverse keeps the two digits that a step needs


def _exponential_slopes(K: np.ndarray) -> np.ndarray:
    logs = np.clip(K, 1e-30, 1 - 1e-4)  # two rows that coincide pull on each other with no force anyway
    np.log(logs, out=logs)
    return np.negative(np.divide(K, logs, out=logs), out=logs)


class Shape(NamedTuple):
    """A kernel of unit width. Its slope along x is −slopes(K)·(x − z), or with no ``slopes``, −K·sign(x − z)."""

    kernel: Callable[[], Kernel]
    slopes: Callable[[np.ndarray], np.ndarray] | None
    usual_distance: float  # between two rows, before anything is learned

    @property
    def power(self) -> int:
        """Of the norm that the kernel measures."""
        return 1 if self.slopes is None else 2


SHAPES = {
    "exponential": Shape(lambda: Matern(1.0, nu=0.5), _exponential_slopes, 0.5),
    "laplacian": Shape(Laplacian, None, 0.5),
    "cauchy": Shape(Cauchy, lambda K: 2 * K * K, 0.7),
    "rbf": Shape(RBF, lambda K: 2 * K, 0.7),
}


def stand_ins(signs: np.ndarray, means: np.ndarray, variances: np.ndarray | float = 0.0) -> tuple[np.ndarray, ...]:
    """Working targets and weights for the loss −log Φ(sign·f), where the other rows put f at these means.

    This is expectation propagation's update. With no variances it is Newton's.
    """
    spread = np.sqrt(1 + variances)
    margins = signs * means / spread
    ratios = np.exp(-(margins**2) / 2 - log_ndtr(margins)) / np.sqrt(2 * np.pi)
    slopes, bends = signs * ratios / spread, np.clip(ratios * (margins + ratios), 0, 1) / spread**2
    weights = np.maximum(bends / (1 - bends * variances), _LEAST_WEIGHT)
    return means + slopes * variances + slopes / weights, weights


class Slopes(NamedTuple):
    """Of the loss, along each entry of the rows and along log α; and what the other rows say of each one's f."""

    rows: np.ndarray
    log_alpha: float
    means: np.ndarray
    variances: np.ndarray


def loss_slopes(shape: Shape, Z: np.ndarray, Y: np.ndarray, alpha: float, weights: np.ndarray | None) -> Slopes | None:
    """With ``weights``, ``Y`` holds working targets and σ² = 1/α. Otherwise σ² takes its best value.

    None if rounding leaves G with no factor.
    """
    (size, n_targets), every, gram = Y.shape, np.arange(len(Z)), shape.kernel().gram(Z)
    dtype = np.float32 if alpha > _SINGLE_FROM * size else np.float64
    K: np.ndarray = gram.block(every, every, dtype if gram.suits_float32 else np.float64)[:, :size].astype(dtype)
    K += gram.offset
    noise = np.full(size, alpha) if weights is None else alpha / weights
    if not (factor := Factor((K + 1).T, noise)):
        return None
    W = mirrored(factor.invert()).T
    diagonal, C = W.diagonal().astype(np.float64), W @ Y.astype(dtype)
    fit = float(np.vdot(C, Y))
    precision = alpha if weights is not None else size / max(fit, 1e-30)
    means, variances = Y[:, 0] - C[:, 0] / diagonal, np.maximum(1 / diagonal - noise, 0) / alpha
    W -= (precision * C) @ C.T
    log_alpha = float(W.diagonal() @ noise) + precision * fit - size
    W *= K if shape.slopes is None else shape.slopes(K)
    np.fill_diagonal(W, 0)
    Z = Z.astype(dtype)
    pulls = W.sum(axis=1)[:, None] * Z - W @ Z  # Σₖ Wᵢₖ(zᵢ − zₖ)
    if shape.slopes is None:
        # In a column of two values, the sign of a difference is that difference over their gap.
        graded, gaps = graded_columns(Z), np.ptp(Z, axis=0)
        pulls /= np.where(gaps, gaps, 1)
        pulls[:, graded] = _signed_sums(W.astype(np.float32, copy=False), np.array(Z.T[graded], np.float32, order="C"))
    # Several targets say more than one, but they are far from independent.
    return Slopes(-(n_targets**0.5) * pulls.astype(np.float64), n_targets**0.5 * log_alpha / 2, means, variances)


def _signed_sums(W: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Σₖ Wᵢₖ sign(zᵢ − zₖ), for each row i and each column z."""
    sums = np.empty(columns.shape[::-1], np.float32)
    _fill_signed_sums(W, columns, sums)
    return sums


@jit(_nrt=False, fastmath={"reassoc", "contract", "nsz"})
def _fill_signed_sums(W: np.ndarray, columns: np.ndarray, sums: np.ndarray) -> None:
    zero = np.float32(0)
    for row in range(len(W)):
        for column in range(len(columns)):
            own, total = columns[column, row], zero
            for other in range(len(W)):
                value, weight = columns[column, other], W[row, other]
                total += (weight if own > value else zero) - (weight if own < value else zero)
            sums[row, column] = total
