"""The errors that a search can minimise, and their intervals."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import binomtest
from sklearn.metrics import make_scorer

from mercer.metrics.resampling import bootstrap_interval, percentiles
from mercer.paths import scores

_COVERAGE = 0.95
_RESAMPLES = 400


class _Error:
    """How far one of the quick scores is from its perfect value."""

    def __init__(self, score: str, perfect: float) -> None:
        self.__name__, self.perfect = score, perfect

    def of_many(self, truth: np.ndarray, answers: np.ndarray, weights: Any = None) -> np.ndarray:
        options = {"average": "macro"} if self.__name__ == "f1" else {}
        return np.abs(self.perfect - getattr(scores, self.__name__)(truth, answers, weights, **options))

    def __call__(self, truth: Any, answers: Any) -> float:
        error = float(self.of_many(np.asarray(truth), np.asarray(answers)[None])[0])
        if np.isnan(error) and self.__name__ == "roc_area":
            raise ValueError("The area under the ROC curve needs exactly two classes, and both in every fold.")
        return error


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
    "error": Metric("error", "classification", _Error("error_rate", 0)),
    "balanced-error": Metric("balanced error", "classification", _Error("balanced_accuracy", 1)),
    "f1": Metric("1 - macro F1", "classification", _Error("f1", 1)),
    "auc": Metric("1 - ROC area", "classification", _Error("roc_area", 1), ranks=True),
    "rmse": Metric("RMSE", "regression", _Error("root_mean_squared_error", 0)),
    "mae": Metric("mean absolute error", "regression", _Error("mean_absolute_error", 0)),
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
    if metric is METRICS["error"]:
        low, high = binomtest(np.count_nonzero(truth != answers), len(truth)).proportion_ci(_COVERAGE, "wilson")
        return float(low), float(high)
    rng = np.random.default_rng(0)
    # Resampling within each class keeps every class present, which these errors need.
    strata = truth if metric.task == "classification" else np.zeros(len(truth))
    groups = [np.flatnonzero(strata == stratum) for stratum in np.unique(strata)]
    resamples = (np.concatenate([rng.choice(rows, len(rows)) for rows in groups]) for _ in range(_RESAMPLES))
    errors = [metric.error(truth[rows], answers[rows]) for rows in resamples]
    return percentiles(np.array(errors), _COVERAGE)
