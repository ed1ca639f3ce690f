"""The numbers that `TunedModel` adds to a pipeline, from its scores on held-out rows.

``scores`` has a column for each class, ``truth`` is each row's column, and ``shares`` are the classes' shares of all
the training rows, which may differ from their shares of these.
"""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import log_softmax

_LOG_SHARPNESS = (-8, 12)


def fit_sharpness(scores: np.ndarray, truth: np.ndarray) -> float:
    """The a > 0 that gives softmax(a · scores) the least log loss."""
    unit, log_loss = _log_loss(scores, truth, np.ones(len(truth)))
    best = minimize_scalar(lambda log_sharpness: log_loss(log_sharpness, 0), bounds=_LOG_SHARPNESS, method="bounded")
    return float(np.exp(best.x) / unit)


def fit_with_priors(scores: np.ndarray, truth: np.ndarray, shares: np.ndarray) -> tuple[float, float]:
    """The a > 0 and u that give softmax(a · scores + u · log shares) the least log loss at those shares.

    Class weights make a model score as if the classes were equally common, which u near 1 undoes.
    """
    unit, log_loss = _log_loss(scores, truth, _row_weights(truth, shares))
    if not np.ptp(truth):  # One class can show nothing, so what the weights should do is taken on trust.
        return 1 / unit, 1.0
    best = minimize(
        lambda x: log_loss(x[0], x[1] * np.log(shares)), [0, 1], bounds=[_LOG_SHARPNESS, (None, None)], tol=1e-10
    )
    return float(np.exp(best.x[0]) / unit), float(best.x[1])


def _row_weights(truth: np.ndarray, shares: np.ndarray) -> np.ndarray:
    return shares[truth] / np.bincount(truth)[truth]


def doubted_targets(truth: np.ndarray, n_classes: int) -> np.ndarray:
    """Each row's class as probabilities.

    As in Platt's method, one row's worth of doubt is spread over all the targets, which keeps the sharpness finite
    when no row is wrong.
    """
    doubt = 1 / (len(truth) + 1)
    return np.where(truth[:, None] == np.arange(n_classes), 1 - doubt, doubt / (n_classes - 1))


def _log_loss(scores: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> tuple[float, Callable]:
    """The scores' unit, and the loss as a function of log sharpness in that unit and of the classes' offsets."""
    targets = doubted_targets(truth, scores.shape[1])
    targets *= (weights / weights.sum())[:, None]
    unit = np.ptp(scores, axis=1).mean() or 1.0

    def log_loss(log_sharpness: float, offsets: np.ndarray) -> float:
        return -(targets * log_softmax(np.exp(log_sharpness) / unit * scores + offsets, axis=1)).sum()

    return unit, log_loss


def best_f1_power(logits: np.ndarray, truth: np.ndarray, shares: np.ndarray) -> float:
    """The t from 0 to 1 for which deciding by probability / shareᵗ has the best macro F1.

    0 suits plain error and 1 balanced error. The F1 is the one that the calibrated probabilities expect, which is
    far smoother in t than a count of a few rare rows.
    """
    weights = _row_weights(truth, shares)
    expected = np.exp(log_softmax(logits, axis=1)) * weights[:, None]
    rows, totals = np.arange(len(logits)), expected.sum(axis=0)

    def f1(power: float) -> float:
        chosen = (logits - power * np.log(shares)).argmax(axis=1)
        hits = np.bincount(chosen, expected[rows, chosen], len(shares))
        return float(np.mean(2 * hits / (totals + np.bincount(chosen, weights, len(shares)))))

    return float(max(np.linspace(1, 0, 41), key=f1))
