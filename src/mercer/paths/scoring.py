"""Scoring a plan's answers with scikit-learn's scorers, as if a fitted model had given them."""

import math
from typing import Any

import numpy as np
from sklearn import get_config, metrics
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if

from mercer._contract.private import _score, metric_parts, own_score_estimator, several_scorers
from mercer.paths import scores
from mercer.paths.plans import Answers

Scores = float | dict[str, float]


def _named(scorer: Any) -> dict[str, Any]:
    return several_scorers(scorer) or {"score": scorer}


def _runs_a_scorer(model: Any) -> bool:
    return hasattr(model, "own_scorer") and type(model).score.__module__.startswith("sklearn.")


def can_score_answers(scorer: Any, model: Any) -> bool:
    """Whether predictions, decision values and probabilities are all that the scorer would ask of the model."""

    def suits(one: Any) -> bool:
        if own_score_estimator(one) is not None:
            is_usual = getattr(type(model), "score", None) in (ClassifierMixin.score, RegressorMixin.score)
            return is_usual or _runs_a_scorer(model)
        if not (parts := metric_parts(one)):
            return False
        offered = [name for name in np.atleast_1d(parts.response_method) if hasattr(model, name)]
        return bool(offered) and offered[0] in ("predict", "decision_function", "predict_proba")

    return all(map(suits, _named(scorer).values()))


def spelled_out(scorer: Any, model: Any) -> Any:
    """A search's ``score`` method runs a scorer, its ``own_scorer()``, which here takes that method's place."""
    if not _runs_a_scorer(model) or not uses_own_score(scorer):
        return scorer
    named = {
        name: one if own_score_estimator(one) is None else model.own_scorer() for name, one in _named(scorer).items()
    }
    return metrics.check_scoring(model, named) if several_scorers(scorer) else named["score"]


def uses_own_score(scorer: Any) -> bool:
    return any(own_score_estimator(one) is not None for one in _named(scorer).values())


def wants_decisions(scorer: Any) -> bool:
    return any(parts and parts.response_method != "predict" for parts in map(metric_parts, _named(scorer).values()))


class _Replay(BaseEstimator):
    """Stands in for the fitted model, and gives back what it said."""

    def __init__(self, model: Any, said: Answers) -> None:
        self.model, self.said, self.classes_ = model, said, said.classes

    def __sklearn_tags__(self) -> Any:
        return get_tags(self.model)

    def predict(self, X: Any) -> np.ndarray:
        return self.said.predictions

    def decision_function(self, X: Any) -> np.ndarray:
        return self._of_several_classes(self.said.decisions, "decision values")

    @available_if(lambda self: hasattr(self.model, "predict_proba"))
    def predict_proba(self, X: Any) -> np.ndarray:
        return self._of_several_classes(self.said.probabilities, "probabilities")

    def _of_several_classes(self, values: np.ndarray | None, name: str) -> np.ndarray:
        if values is None:
            raise ValueError(f"There are no {name}: this fold trains on the classes {self.classes_} alone.")
        return values

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        metric = metrics.r2_score if self.classes_ is None else metrics.accuracy_score
        return metric(y, self.said.predictions, sample_weight=sample_weight)


def _quick_scores(scorer: Any, truth: np.ndarray, answers: Answers, weights: Any) -> np.ndarray | None:
    """Every model's score from the table in ``scores.py``, if that has the scorer's metric."""
    values, classes = answers.predictions, answers.classes
    own_metric = metrics.r2_score if classes is None else metrics.accuracy_score
    metric, sign, response, options = metric_parts(scorer) or (own_metric, 1, "predict", {})
    is_plain = truth.dtype.kind in "biuf" if classes is None else truth.ndim == 1
    if truth.shape != values.shape[1:] or not is_plain or not len(truth):
        return None
    table = scores.OF_VALUES if classes is None else scores.OF_CLASSES
    if response != "predict":
        if np.ravel(response)[0] != "decision_function" or answers.decisions is None or classes is None:
            return None
        # Average precision is that of the class 1, and the decisions favour the second class.
        is_of_one = classes.tolist()[-1] == max(truth.tolist()) == 1
        if len(classes) != 2 or (metric is metrics.average_precision_score and not is_of_one):
            return None
        table, values = scores.OF_RANKS, answers.decisions
    name = getattr(metric, "__name__", "")
    if name in table and metric is getattr(metrics, name) and options.keys() <= table[name][1]:
        return sign * table[name][0](truth, values, weights, **options)
    return sign * metric.of_many(truth, values, weights) if hasattr(metric, "of_many") else None


def score_answers(
    scorer: Any, model: Any, answers: Answers, y: Any, params: dict[str, Any], error_score: Any = "raise"
) -> list[Scores]:
    """Each model's score, or its scores by name. ``y`` and the scorer's ``params`` are those of the answered rows.

    What the quick scores leave undefined goes to scikit-learn, which has its own values and warnings for that.
    """
    named, truth, weights = _named(scorer), np.asarray(y), params.get("sample_weight")
    weights = None if weights is None else np.asarray(weights, np.float64)
    columns: list[Any] = [None] * len(named)
    # With routing, each scorer says for itself whether it takes the weights.
    is_weighted = params.keys() == {"sample_weight"} and not get_config()["enable_metadata_routing"]
    if not params or (is_weighted and (weights is None or (weights.ndim == 1 and weights.min() >= 0 < weights.max()))):
        with np.errstate(all="ignore"):
            columns = [_quick_scores(one, truth, answers, weights) for one in named.values()]
    columns = [[math.nan] * len(answers.predictions) if column is None else column.tolist() for column in columns]
    found: list[Scores] = []
    for at, row in enumerate(zip(*columns, strict=True)):
        if not math.isfinite(sum(row)):
            found.append(_score(_Replay(model, answers.at(at)), None, y, scorer, params, error_score))
        else:
            found.append(dict(zip(named, row, strict=True)) if several_scorers(scorer) else row[0])
    return found
