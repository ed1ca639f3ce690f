"""The one table of quick scores. scikit-learn's own spend longer checking their input than a warm-started fit takes.

Each takes the truth, several models' answers along a first axis, and perhaps a weight for each row. It gives a score
for each model, as scikit-learn defines it, and NaN where that is undefined.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

Score = Callable[..., np.ndarray]


def _mean(values: np.ndarray, weights: Any) -> np.ndarray:
    """Over the last axis, which is the rows."""
    return np.add.reduce(values, -1) / values.shape[-1] if weights is None else values @ weights / weights.sum()


def _by_target(truth: np.ndarray, answers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The truth and the residuals, with the targets on the last axis but one."""
    truth = truth.reshape(len(truth), -1).T.astype(np.float64)
    return truth, answers.reshape(*answers.shape[:2], -1).swapaxes(1, 2) - truth


def _squared_errors(residuals: np.ndarray, weights: Any) -> np.ndarray:
    return _mean(np.square(residuals, out=residuals), weights)


def mean_squared_error(truth: np.ndarray, answers: np.ndarray, weights: Any = None) -> np.ndarray:
    return _squared_errors(_by_target(truth, answers)[1], weights).mean(axis=1)


def root_mean_squared_error(truth: np.ndarray, answers: np.ndarray, weights: Any = None) -> np.ndarray:
    return np.sqrt(_squared_errors(_by_target(truth, answers)[1], weights)).mean(axis=1)


def mean_absolute_error(truth: np.ndarray, answers: np.ndarray, weights: Any = None) -> np.ndarray:
    return _mean(np.abs(_by_target(truth, answers)[1]), weights).mean(axis=1)


def r2(truth: np.ndarray, answers: np.ndarray, weights: Any = None) -> np.ndarray:
    truth, residuals = _by_target(truth, answers)
    errors, truth = _squared_errors(residuals, weights), truth - truth[:, :1]  # a constant then has no variance at all
    variances = _squared_errors(truth - _mean(truth, weights)[:, None], weights)
    scores = np.where(variances > 0, 1 - errors / np.where(variances > 0, variances, 1), errors == 0).mean(axis=1)
    return scores if truth.shape[1] > 1 else scores * np.nan


def accuracy(truth: np.ndarray, answers: np.ndarray, weights: Any = None) -> np.ndarray:
    return _mean(answers == truth, weights)


def error_rate(truth: np.ndarray, answers: np.ndarray, weights: Any = None) -> np.ndarray:
    return _mean(answers != truth, weights)


def _ratio(above: Any, below: Any) -> np.ndarray:
    return above / np.where(below > 0, below, np.nan)


class _Counts:
    """For each model and class, the weight of the rows that are in it, that are predicted to be, and that are both."""

    def __init__(self, truth: np.ndarray, answers: np.ndarray, weights: Any) -> None:
        self.classes = np.unique(truth)
        predicted = self.classes.searchsorted(answers)
        if (self.classes.take(predicted, mode="clip") != answers).any():
            self.classes = np.union1d(self.classes, answers)
            predicted = self.classes.searchsorted(answers)
        actual, shape = self.classes.searchsorted(truth), (len(answers), len(self.classes))
        cells = (predicted + shape[1] * np.arange(len(answers))[:, None]).ravel()

        def totals(shares: np.ndarray) -> np.ndarray:
            return np.bincount(cells, shares.ravel(), shape[0] * shape[1]).reshape(shape)

        shares = np.ones(len(truth)) if weights is None else weights
        self.actual = np.broadcast_to(np.bincount(actual, shares, shape[1]), shape)
        self.predicted, self.hits = totals(np.tile(shares, len(answers))), totals((predicted == actual) * shares)
        self.seen = (totals(np.ones(answers.shape)) > 0) | (np.bincount(actual, minlength=shape[1]) > 0)


def balanced_accuracy(truth: np.ndarray, answers: np.ndarray, weights: Any = None) -> np.ndarray:
    counts = _Counts(truth, answers, weights)
    return _ratio(counts.hits, counts.actual).mean(axis=1, where=counts.actual > 0)


def matthews(truth: np.ndarray, answers: np.ndarray, weights: Any = None) -> np.ndarray:
    counts = _Counts(truth, answers, weights)
    actual, predicted, total = counts.actual, counts.predicted, counts.actual.sum(axis=1)
    spreads = (total**2 - (actual**2).sum(axis=1)) * (total**2 - (predicted**2).sum(axis=1))
    agreement = counts.hits.sum(axis=1) * total - (actual * predicted).sum(axis=1)
    return np.where(spreads > 0, _ratio(agreement, np.sqrt(np.abs(spreads))), 0.0)


def _share_of_hits(of_actual: float, of_predicted: float, of_hits: float = 0.0) -> Score:
    """A class's score is its hits, over this mixture of its actual rows, its predicted rows and its hits."""

    def score(
        truth: np.ndarray, answers: np.ndarray, weights: Any = None, average: Any = "binary", pos_label: Any = 1
    ) -> np.ndarray:
        counts = _Counts(truth, answers, weights)
        hits, rows = counts.hits, of_actual * counts.actual + of_predicted * counts.predicted + of_hits * counts.hits
        if average == "micro":
            return _ratio(hits.sum(axis=1), rows.sum(axis=1))
        scores, classes = _ratio(hits, rows), counts.classes.tolist()
        if average in ("macro", "weighted") and pos_label in (None, 1):
            shares = counts.seen if average == "macro" else counts.actual
            return (scores * shares).sum(axis=1, where=counts.seen) / shares.sum(axis=1)
        is_binary = average == "binary" and len(classes) <= 2 and pos_label in classes
        return scores[:, classes.index(pos_label)] if is_binary else np.full(len(answers), np.nan)

    return score


precision, recall = _share_of_hits(0, 1), _share_of_hits(1, 0)
f1, jaccard = _share_of_hits(0.5, 0.5), _share_of_hits(1, 1, -1)


def _ranked(area: Callable[[np.ndarray, np.ndarray], float]) -> Score:
    """A score of two classes, from the weights of true and of false positives above each threshold in turn."""

    def score(truth: np.ndarray, answers: np.ndarray, weights: Any = None) -> np.ndarray:
        classes, scores = np.unique(truth), np.full(len(answers), np.nan)
        if len(classes) == 2 and answers.ndim == 2 and np.isfinite(answers).all():
            sides = np.array([truth == classes[1], truth == classes[0]]) * (1.0 if weights is None else weights)
            for model, order in enumerate(np.argsort(-answers) if sides.any(axis=1).all() else ()):
                ends = np.append(np.diff(answers[model, order]) != 0, True)
                scores[model] = area(*sides[:, order].cumsum(axis=1)[:, ends])
        return scores

    return score


@_ranked
def roc_area(true: np.ndarray, false: np.ndarray) -> float:
    return (true[0] * false[0] + (true[1:] + true[:-1]) @ (false[1:] - false[:-1])) / (2 * true[-1] * false[-1])


@_ranked
def average_precision(true: np.ndarray, false: np.ndarray) -> float:
    return np.diff(true, prepend=0) @ (true / np.where(true > 0, true + false, 1)) / true[-1]


# By the names of scikit-learn's functions, with the options of theirs that each takes too.
_AVERAGED = {"average", "pos_label"}
OF_VALUES: dict[str, tuple[Score, set[str]]] = {
    "mean_squared_error": (mean_squared_error, set()),
    "root_mean_squared_error": (root_mean_squared_error, set()),
    "mean_absolute_error": (mean_absolute_error, set()),
    "r2_score": (r2, set()),
}
OF_CLASSES: dict[str, tuple[Score, set[str]]] = {
    "accuracy_score": (accuracy, set()),
    "balanced_accuracy_score": (balanced_accuracy, set()),
    "matthews_corrcoef": (matthews, set()),
    "precision_score": (precision, _AVERAGED),
    "recall_score": (recall, _AVERAGED),
    "f1_score": (f1, _AVERAGED),
    "jaccard_score": (jaccard, _AVERAGED),
}
OF_RANKS: dict[str, tuple[Score, set[str]]] = {
    "roc_auc_score": (roc_area, set()),
    "average_precision_score": (average_precision, set()),
}
