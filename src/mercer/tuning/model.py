"""The finished model: a fitted pipeline, and the few numbers that turn its scores into decisions and probabilities."""

import math
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from mercer._contract.scoring import ScoredByKind
from mercer.preprocessing import as_target
from mercer.preprocessing.values import as_table
from mercer.tuning.splits import as_rows, subset, take

_LEAST_PROBABILITY = 1e-12
_MEASURED_ROWS = 2000
_BATCH_VALUES = 1 << 23


class TunedModel(ScoredByKind, BaseEstimator):
    """What `tune` returns and ``mercer fit`` saves. It takes data as it was before any preprocessing.

    With s the pipeline's scores for the classes in units of ``score_unit_``, and π their shares of the training rows,

        prediction = argmax(s − lean · log π)        probabilities = softmax(sharpness · s + prior_weight · log π)

    ``lean`` and ``prior_weight`` are 0 unless the model was tuned to find a rare class.

    Attributes
    ----------
    pipeline : Pipeline
        Fitted. Its last step, ``"model"``, is the estimator.
    sharpness : float or None
        Fitted on held-out folds, like ``prior_weight`` and ``lean``. None for regression.
    prior_weight, lean : float
    residuals : ndarray or None
        For regression: the sizes of the errors on held-out rows, in rising order, from which intervals are made.
    class_shares_ : ndarray of shape (n_classes,) or None
    score_unit_ : float
        With a ``prior_weight``, the usual gap between a training row's scores; otherwise 1. Such models tend to be
        heavily regularised, so their scores grow with their rows, and only in this unit does a calibration on folds
        suit the final fit.
    """

    score_unit_ = 1.0

    def __init__(
        self,
        pipeline: Pipeline,
        sharpness: float | None = None,
        prior_weight: float = 0.0,
        lean: float = 0.0,
        residuals: np.ndarray | None = None,
    ) -> None:
        self.pipeline = pipeline
        self.sharpness = sharpness
        self.prior_weight = prior_weight
        self.lean = lean
        self.residuals = residuals

    @classmethod
    def around(cls, model: Any) -> "TunedModel":
        """Any fitted estimator, pipeline or search in this form, without probabilities."""
        model = getattr(model, "best_estimator_", model)
        if isinstance(model, cls):
            return model
        return cls(model if isinstance(model, Pipeline) else Pipeline([("model", model)]))

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the pipeline again, with the parameters and the calibration that were chosen. Nothing is searched."""
        y = as_target(y, self.task)
        weights = {} if sample_weight is None else {f"{self.pipeline.steps[-1][0]}__sample_weight": sample_weight}
        self.pipeline.fit(X, y, **weights)
        return self.measured(X, y, sample_weight)

    def measured(self, X: Any, y: np.ndarray, sample_weight: Any = None) -> Self:
        """Note the classes' shares and the scores' unit, of the rows that the pipeline has been fitted on."""
        self.class_shares_: Any = None
        self.score_unit_ = 1.0
        if is_classifier(self):
            totals = np.bincount(np.unique(y, return_inverse=True)[1], sample_weight)
            self.class_shares_ = totals[totals > 0] / totals.sum()
        if self.prior_weight:
            rows = subset(y, 0, stratify=True, seed=0, per_class=_MEASURED_ROWS // len(self.classes_) + 1)
            gaps = np.ptp(self._scored(take(as_rows(X), rows))[1], axis=1)
            classes = np.unique(y[rows], return_inverse=True)[1]
            self.score_unit_ = float(np.mean(np.bincount(classes, gaps) / np.bincount(classes))) or 1.0
        return self

    @property
    def task(self) -> str:
        """Either "classification" or "regression"."""
        return "classification" if is_classifier(self) else "regression"

    @property
    def classes_(self) -> np.ndarray:
        return self.pipeline.classes_

    @property
    def n_features_in_(self) -> int:
        return self.pipeline.n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        return self.pipeline.feature_names_in_

    def predict(self, X: Any) -> np.ndarray:
        """A class or a value for each row."""
        if self.lean:
            return self.classify(X)[0]
        return np.concatenate([self.pipeline[-1].predict(rows) for rows in _encoded_batches(self.pipeline, X)])

    @available_if(is_regressor)
    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """A lower and an upper bound for each row, which hold that share of new rows' true values, on average."""
        radius = self.interval_radius(coverage)
        return self.predict(X)[:, None] + [-radius, radius]

    def interval_radius(self, coverage: float) -> float:
        """The conformal one: of n held-out errors, the ⌈(n + 1) · coverage⌉th smallest."""
        if not 0 < coverage < 1:
            raise ValueError(f"An interval's coverage is a share between 0 and 1, such as 0.9; got {coverage!r}.")
        if self.residuals is None:
            raise ValueError("An interval needs a model of a quantity that was tuned with an estimate of its error.")
        if (rank := math.ceil(round((len(self.residuals) + 1) * coverage, 9))) > (count := len(self.residuals)):
            most = math.floor(1000 * count / (count + 1)) / 1000
            raise ValueError(
                f"This model was tested on {count:,} rows, which can vouch for a coverage of up to {most}."
            )
        return float(self.residuals[rank - 1])

    @available_if(is_classifier)
    def decision_function(self, X: Any) -> np.ndarray:
        """A score for each class, greatest for the predicted one; of two classes, the second's lead."""
        scores = self.classify(X)[1]
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    @available_if(lambda self: self.sharpness is not None)
    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each of ``classes_``, as an array of shape (n_samples, n_classes)."""
        return self.predict_with_proba(X)[1]

    @available_if(lambda self: self.sharpness is not None)
    def predict_with_proba(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """What `predict` and `predict_proba` give, for the cost of one."""
        assert self.sharpness is not None
        predicted, scores = self.classify(X)
        offsets = self._times_log_shares(self.sharpness * self.lean + self.prior_weight)
        return predicted, softmax(self.sharpness * scores + offsets, axis=1)

    def classify(self, X: Any, classes: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Each row's predicted class, and its score for each of the sorted ``classes``, greatest for that one.

        A class that the model never saw in training gets the least score of all.
        """
        check_is_fitted(self)
        predicted, own = self._scored(X)
        if self.lean:
            own -= self._times_log_shares(self.lean)
            predicted = self.classes_[own.argmax(axis=1)]
        if classes is None:
            return predicted, own
        scores = np.full((len(own), len(classes)), own.min() - 1)
        scores[:, np.searchsorted(classes, self.classes_)] = own
        return predicted, scores

    def _scored(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        model = self.pipeline[-1]
        n_pairs = math.comb(len(model.classes_), 2) if _scores_pairs(model) else 1
        batches = (rows for batch in _encoded_batches(self.pipeline, X) for rows in _batches(batch, n_pairs))
        predicted, scores = map(np.concatenate, zip(*(_classify(model, rows) for rows in batches), strict=True))
        return predicted, scores / self.score_unit_

    def _times_log_shares(self, factor: float) -> Any:
        return factor and factor * np.log(self.class_shares_)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy, or R² for regression. Classes such as 1.5 are matched as the text that the model predicts."""
        return super().score(X, as_target(np.squeeze(y, 1) if np.ndim(y) == 2 else y, self.task), sample_weight)

    def __sklearn_tags__(self) -> Any:
        return self.pipeline.__sklearn_tags__()

    def __sklearn_is_fitted__(self) -> bool:
        try:
            check_is_fitted(self.pipeline[-1])
        except NotFittedError:
            return False
        return True


def encode(pipeline: Pipeline, X: Any) -> Any:
    """The data as the pipeline's last step sees it."""
    return pipeline[:-1].transform(X) if len(pipeline) > 1 else X


def _encoded_batches(pipeline: Pipeline, X: Any) -> Iterator[Any]:
    """`encode`, for a table in runs of rows, since a few categories can become hundreds of columns."""
    X = as_table(X)
    batches = _batches(X, getattr(pipeline[-1], "n_features_in_", 1)) if hasattr(X, "iloc") else [X]
    return (encode(pipeline, rows) for rows in batches)


def _batches(X: Any, values_per_row: int) -> list[Any]:
    step = max(1, _BATCH_VALUES // max(values_per_row, 1))
    return [X] if X.shape[0] <= step else [take(X, slice(at, at + step)) for at in range(0, X.shape[0], step)]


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
