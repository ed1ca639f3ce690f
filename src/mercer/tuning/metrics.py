"""The errors that a search can minimise, and their intervals."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri
from sklearn.metrics import make_scorer

from mercer.metrics import roc_area
from mercer.metrics.resampling import bootstrap_interval, percentiles

_COVERAGE = 0.95
_RESAMPLES = 400


def _error_rate(truth: np.ndarray, prediction: np.ndarray) -> float:
    return float(np.mean(truth != prediction))


def _balanced_error(truth: np.ndarray, prediction: np.ndarray) -> float:
    _, classes, counts = np.unique(truth, return_inverse=True, return_counts=True)
    return float(np.mean(np.bincount(classes, truth != prediction) / counts))


def _f1_error(truth: np.ndarray, prediction: np.ndarray) -> float:
    """The F1 of a class is twice its hits over its true and its predicted rows."""
    _, classes, totals = np.unique(np.concatenate([truth, prediction]), return_inverse=True, return_counts=True)
    hits = np.bincount(classes[: len(truth)], truth == prediction, len(totals))
    return float(1 - np.mean(2 * hits / totals))


def _auc_error(truth: np.ndarray, scores: np.ndarray) -> float:
    if len(classes := np.unique(truth)) != 2 or np.ndim(scores) != 1:
        raise ValueError("The area under the ROC curve needs exactly two classes, and both in every fold.")
    return 1 - roc_area(truth == classes[1], scores)


def _rmse(truth: np.ndarray, prediction: np.ndarray) -> float:
    return float(np.sqrt(np.mean((truth - prediction) ** 2)))


def _mae(truth: np.ndarray, prediction: np.ndarray) -> float:
    return float(np.mean(np.abs(truth - prediction)))


class Metric(NamedTuple):
    """An error: lower is better. ``ranks`` says that it judges a binary model's scores, not its labels."""

    title: str
    task: str
    error: Callable[[np.ndarray, np.ndarray], float]
    ranks: bool = False

    def scorer(self) -> Any:
        response = ("decision_function", "predict_proba") if self.ranks else "predict"
        return make_scorer(self.error, greater_is_better=False, response_method=response)

    def format(self, value: float) -> str:
        if self.task == "classification":
            return f"{value:.2%}"
        return f"{value:,.0f}" if value >= 1000 else f"{value:.4g}"


METRICS = {
    "error": Metric("error", "classification", _error_rate),
    "balanced-error": Metric("balanced error", "classification", _balanced_error),
    "f1": Metric("1 - macro F1", "classification", _f1_error),
    "auc": Metric("1 - ROC area", "classification", _auc_error, ranks=True),
    "rmse": Metric("RMSE", "regression", _rmse),
    "mae": Metric("mean absolute error", "regression", _mae),
}


def metric_name(name: str | None, task: str) -> str:
    """``name`` if it suits the task, or the task's default for None."""
    suitable = [key for key, metric in METRICS.items() if metric.task == task]
    if name is not None and name not in suitable:
        raise ValueError(f"The metric for {task} is one of {', '.join(suitable)}; got {name!r}.")
    return name or suitable[0]


def interval(
    metric: Metric, truth: np.ndarray, answers: np.ndarray, groups: np.ndarray | None = None
) -> tuple[float, float]:
    """A 95% interval: Wilson's for an error rate, and a seeded percentile bootstrap for the others.

    With ``groups`` it also covers the bootstrap of whole groups, which alone shows no doubt if no row is wrong.
    """
    if metric.task == "classification":  # Numbers are far quicker to compare than text.
        labels = np.unique(truth if metric.ranks else np.concatenate([truth, answers]))
        truth, answers = labels.searchsorted(truth), answers if metric.ranks else labels.searchsorted(answers)
    low, high = _of_rows(metric, truth, answers)
    if groups is None or not np.ptp(groups):
        return low, high

    def error(rows: np.ndarray) -> float:
        return np.nan if metric.ranks and not np.ptp(truth[rows]) else metric.error(truth[rows], answers[rows])

    bounds = (0.0, 1.0 if metric.task == "classification" else np.inf)
    lower, higher = bootstrap_interval(error, groups, confidence=_COVERAGE, n_resamples=_RESAMPLES, bounds=bounds)
    return min(low, lower), max(high, higher)


def _of_rows(metric: Metric, truth: np.ndarray, answers: np.ndarray) -> tuple[float, float]:
    if metric.error is _error_rate:
        return _wilson(metric.error(truth, answers), len(truth))
    rng = np.random.default_rng(0)
    # Resampling within each class keeps every class present, which these errors need.
    strata = truth if metric.task == "classification" else np.zeros(len(truth))
    groups = [np.flatnonzero(strata == stratum) for stratum in np.unique(strata)]
    resamples = (np.concatenate([rng.choice(rows, len(rows)) for rows in groups]) for _ in range(_RESAMPLES))
    errors = [metric.error(truth[rows], answers[rows]) for rows in resamples]
    return percentiles(np.array(errors), _COVERAGE)


def _wilson(rate: float, n: int) -> tuple[float, float]:
    weight = ndtri((1 + _COVERAGE) / 2) ** 2 / n
    centre, reach = rate + weight / 2, np.sqrt(weight * rate * (1 - rate) + weight**2 / 4)
    return float(max(0, centre - reach) / (1 + weight)), float(min(1, (centre + reach) / (1 + weight)))
