"""The finished model: a fitted pipeline, and the one number that turns class scores into probabilities."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.metaestimators import available_if

from mercer.tuning.splits import take

_LEAST_PROBABILITY = 1e-12
_BATCH_VALUES = 1 << 23


class TunedModel(BaseEstimator):
    """What `tune` returns and ``mercer fit`` saves. It takes data as it was before any preprocessing.

    Probabilities are softmax(sharpness · scores), so the predicted class is always the most probable one.

    Attributes
    ----------
    pipeline : Pipeline
        Fitted. Its last step, ``"model"``, is the estimator.
    sharpness : float or None
        Fitted on held-out folds by `fit_sharpness`. None for regression.
    """

    def __init__(self, pipeline: Pipeline, sharpness: float | None = None) -> None:
        self.pipeline = pipeline
        self.sharpness = sharpness

    @classmethod
    def around(cls, model: Any) -> "TunedModel":
        """Any fitted estimator, pipeline or search in this form, without probabilities."""
        model = getattr(model, "best_estimator_", model)
        if isinstance(model, cls):
            return model
        return cls(model if isinstance(model, Pipeline) else Pipeline([("model", model)]))

    @property
    def classes_(self) -> np.ndarray:
        return self.pipeline.classes_

    def predict(self, X: Any) -> np.ndarray:
        """A class or a value for each row."""
        return np.concatenate([self.pipeline[-1].predict(rows) for rows in _encoded_batches(self.pipeline, X)])

    @available_if(lambda self: self.sharpness is not None)
    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each of ``classes_``, as an array of shape (n_samples, n_classes)."""
        return self.predict_with_proba(X)[1]

    @available_if(lambda self: self.sharpness is not None)
    def predict_with_proba(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """What `predict` and `predict_proba` give, for the cost of one."""
        predicted, scores = classify(self.pipeline, X, self.classes_)
        return predicted, softmax(self.sharpness * scores, axis=1)

    def score(self, X: Any, y: Any) -> float:
        """Accuracy, or R² for regression."""
        return self.pipeline.score(X, y)

    def __sklearn_tags__(self) -> Any:
        return self.pipeline.__sklearn_tags__()

    def __sklearn_is_fitted__(self) -> bool:
        return True


def encode(pipeline: Pipeline, X: Any) -> Any:
    """The data as the pipeline's last step sees it."""
    return pipeline[:-1].transform(X) if len(pipeline) > 1 else X


def _encoded_batches(pipeline: Pipeline, X: Any) -> Iterator[Any]:
    """`encode`, for a table in runs of rows, since a few categories can become hundreds of columns."""
    if not hasattr(X, "iloc"):
        yield encode(pipeline, X)
        return
    yield from (encode(pipeline, rows) for rows in _batches(X, getattr(pipeline[-1], "n_features_in_", 1)))


def _batches(X: Any, values_per_row: int) -> list[Any]:
    step = max(1, _BATCH_VALUES // max(values_per_row, 1))
    return [X] if X.shape[0] <= step else [take(X, slice(at, at + step)) for at in range(0, X.shape[0], step)]


def classify(pipeline: Pipeline, X: Any, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's predicted class, and its score for each of the sorted ``classes``, greatest for that one.

    A class that the model never saw in training gets the least score of all.
    """
    model = pipeline[-1]
    n_pairs = math.comb(len(model.classes_), 2) if _scores_pairs(model) else 1
    parts = [_classify(model, rows) for batch in _encoded_batches(pipeline, X) for rows in _batches(batch, n_pairs)]
    predicted, own = map(np.concatenate, zip(*parts, strict=True))
    scores = np.full((len(own), len(classes)), own.min() - 1)
    scores[:, np.searchsorted(classes, model.classes_)] = own
    return predicted, scores


def _scores_pairs(model: Any) -> bool:
    return getattr(model, "decision_function_shape", None) == "ovo"


def _classify(model: Any, X: Any) -> tuple[np.ndarray, np.ndarray]:
    own, is_plain = _own_scores(model, X)
    predicted = model.classes_[own.argmax(axis=1)]
    # Tied votes, and rules other than the greatest score, are the model's to settle.
    if len(rows := np.flatnonzero(~is_plain)):
        settled = model.predict(take(X, rows))
        predicted = predicted.astype(np.result_type(predicted, settled))
        predicted[rows] = settled
        own[rows] = np.where(settled[:, None] == model.classes_, own[rows].max(axis=1)[:, None] + 1e-9, own[rows])
    return predicted, own


def _own_scores(model: Any, X: Any) -> tuple[np.ndarray, np.ndarray]:
    """A score for each of the model's classes, and the rows whose class surely is that of the greatest."""
    unsure = np.zeros(X.shape[0], bool)
    if hasattr(model, "predict_proba"):
        return np.log(np.maximum(model.predict_proba(X), _LEAST_PROBABILITY, dtype=np.float64)), unsure
    decisions = model.decision_function(X).astype(np.float64, copy=False)
    if not _scores_pairs(model):
        return (np.column_stack([-decisions, decisions]) / 2 if decisions.ndim == 1 else decisions), unsure
    # Each class's least decision value against any other is positive if the class wins every vote.
    margins = np.full((len(model.classes_), len(decisions)), np.inf)
    pairs = -decisions[None] if decisions.ndim == 1 else decisions.T
    for first, against_later in enumerate(np.split(pairs, np.arange(len(margins) - 1, 1, -1).cumsum())):
        np.minimum(margins[first], against_later.min(axis=0), out=margins[first])
        np.minimum(margins[first + 1 :], -against_later, out=margins[first + 1 :])
    return margins.T / 2, margins.max(axis=0) > 0


def fit_sharpness(scores: np.ndarray, truth: np.ndarray) -> float:
    """The a > 0 that gives softmax(a · scores) the least log loss on held-out rows.

    ``truth`` is each row's column. As in Platt's method, one row's worth of doubt is spread over all the
    targets, which keeps a finite when no row is wrong.
    """
    n_rows, n_classes = scores.shape
    doubt = 1 / (n_rows + 1)
    targets = np.where(truth[:, None] == np.arange(n_classes), 1 - doubt, doubt / (n_classes - 1))
    unit = np.ptp(scores, axis=1).mean() or 1.0

    def log_loss(log_sharpness: float) -> float:
        return -(targets * log_softmax(np.exp(log_sharpness) / unit * scores, axis=1)).sum()

    return float(np.exp(minimize_scalar(log_loss, bounds=(-8, 12), method="bounded").x) / unit)
