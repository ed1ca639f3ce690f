"""Scoring a path's outcomes with scikit-learn's scorers, as if a fitted model had given them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import get_tags

from mercer._contract.private import (
    _check_method_params,
    _safe_indexing,
    _score,
    metric_parts,
    own_score_estimator,
    several_scorers,
)
from mercer._machine.threads import lazy
from mercer.paths import Outcome

Scores = float | dict[str, float]


def _named(scorer: Any) -> dict[str, Any]:
    return several_scorers(scorer) or {"score": scorer}


def can_score_outcomes(scorer: Any, model: Any) -> bool:
    """Whether predictions and decision values are all that the scorer would ask of the model."""

    def suits(one: Any) -> bool:
        if own_score_estimator(one) is not None:
            return getattr(type(model), "score", None) in (ClassifierMixin.score, RegressorMixin.score)
        if not (parts := metric_parts(one)):
            return False
        offered = [name for name in np.atleast_1d(parts.response_method) if hasattr(model, name)]
        return bool(offered) and offered[0] in ("predict", "decision_function")

    return all(map(suits, _named(scorer).values()))


def uses_own_score(scorer: Any) -> bool:
    return any(own_score_estimator(one) is not None for one in _named(scorer).values())


def wants_decisions(scorer: Any) -> bool:
    return any(parts and parts.response_method != "predict" for parts in map(metric_parts, _named(scorer).values()))


class _Replay(BaseEstimator):
    """Stands in for the fitted model, and gives back what it said."""

    def __init__(self, model: Any, outcome: Outcome) -> None:
        self.model, self.outcome, self.classes_ = model, outcome, outcome.classes

    def __sklearn_tags__(self) -> Any:
        return get_tags(self.model)

    def predict(self, X: Any) -> np.ndarray:
        return self.outcome.prediction

    def decision_function(self, X: Any) -> np.ndarray:
        if self.outcome.decision is None:
            raise ValueError(f"There are no decision values: this fold trains on the classes {self.classes_} alone.")
        return self.outcome.decision

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        metric = metrics.r2_score if self.classes_ is None else metrics.accuracy_score
        return metric(y, self.outcome.prediction, sample_weight=sample_weight)


def _accuracy(y: np.ndarray, prediction: np.ndarray) -> float:
    return np.count_nonzero(y == prediction) / len(y)


def _squared_error(y: np.ndarray, prediction: np.ndarray) -> float:
    return float(np.square(y.astype(np.float64) - prediction).mean())


def _r2(y: np.ndarray, prediction: np.ndarray) -> float:
    variance = y.astype(np.float64).var()
    return 1 - _squared_error(y, prediction) / variance if variance else metrics.r2_score(y, prediction)


# scikit-learn's own versions spend longer checking their input than a warm-started fit takes.
_QUICK: dict[Any, Callable[[np.ndarray, np.ndarray], float]] = {
    metrics.accuracy_score: _accuracy,
    metrics.mean_squared_error: _squared_error,
    metrics.r2_score: _r2,
}


class PartScorer:
    """Scores outcomes on one set of rows."""

    def __init__(
        self, scorer: Any, model: Any, X: Any, y: Any, params: dict[str, Any], error_score: Any, rows: np.ndarray
    ) -> None:
        self.scorer, self.model, self.error_score = scorer, model, error_score
        self.y: Any = y[rows] if isinstance(y, np.ndarray) else None if y is None else _safe_indexing(y, rows)
        self.params = _check_method_params(X, params, rows) if params else {}

    @lazy
    def _truth(self) -> np.ndarray:
        return np.asarray(self.y)

    def _quickly(self, scorer: Any, outcome: Outcome) -> float | None:
        if self.params or self._truth.ndim != 1 or self._truth.shape != outcome.prediction.shape:
            return None
        if not (parts := metric_parts(scorer)):  # the model's own score
            return (_r2 if outcome.classes is None else _accuracy)(self._truth, outcome.prediction)
        suitable = (parts.metric is metrics.accuracy_score) == (outcome.classes is not None)
        if suitable and parts.metric in _QUICK and not parts.keywords and parts.response_method == "predict":
            return parts.sign * _QUICK[parts.metric](self._truth, outcome.prediction)
        return None

    def __call__(self, outcome: Outcome) -> Scores:
        try:
            scores: Any = {name: self._quickly(one, outcome) for name, one in _named(self.scorer).items()}
        except (FloatingPointError, Warning):  # made errors by the user's settings, so ``error_score`` applies
            scores = {"score": None}
        if None in scores.values():
            return _score(_Replay(self.model, outcome), None, self.y, self.scorer, self.params, self.error_score)
        return scores if several_scorers(self.scorer) else scores["score"]
