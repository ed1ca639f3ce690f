"""A weighted average of a few models."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if

from mercer._contract.checking import require_fitted
from mercer._contract.scoring import ScoredByKind
from mercer._machine.threads import parallel_map, single_threaded_blas, thread_count
from mercer.linalg.interruption import all_or_nothing


def side_by_side(work: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    """Work on several models at once, where they can fill the cores. Otherwise each may use BLAS's threads."""
    fills_cores = 2 * len(items) >= thread_count() and len(items) > 1
    with single_threaded_blas() if fills_cores else contextlib.nullcontext():
        return parallel_map(work, items)


class Average(ScoredByKind, BaseEstimator):
    """The weighted sum of some regressors' predictions, or of some classifiers' decision values.

    Parameters
    ----------
    estimators : sequence of estimators
    weights : sequence of float

    Attributes
    ----------
    estimators_ : list
        The fitted ones.
    classes_ : ndarray
    """

    def __init__(self, estimators: Sequence[Any], weights: Sequence[float]) -> None:
        self.estimators = estimators
        self.weights = weights

    @classmethod
    def of_fitted(cls, models: Sequence[Any], weights: Sequence[float]) -> "Average":
        average = cls([clone(model) for model in models], list(weights))
        average.estimators_ = list(models)
        return average

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self.estimators_ = side_by_side(lambda model: clone(model).fit(X, y, sample_weight), self.estimators)
        return self

    @property
    def classes_(self) -> np.ndarray:
        return self.estimators_[0].classes_

    @property
    def n_features_in_(self) -> int:
        return self.estimators_[0].n_features_in_

    def _sum(self, method: str, X: Any) -> np.ndarray:
        require_fitted(self, "estimators_")
        each = zip(self.estimators_, self.weights, strict=True)
        return np.sum([weight * getattr(model, method)(X) for model, weight in each], axis=0)

    @available_if(is_classifier)
    def decision_function(self, X: Any) -> np.ndarray:
        """Of two classes, the second's lead. Of more, a score for each."""
        return self._sum("decision_function", X)

    def predict(self, X: Any) -> np.ndarray:
        if not is_classifier(self):
            return self._sum("predict", X)
        scores = self.decision_function(X)
        return self.classes_[scores.argmax(axis=1) if scores.ndim == 2 else (scores > 0).astype(int)]

    def __sklearn_tags__(self) -> Any:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimators[0])
        tags.estimator_type, tags.target_tags.required = inner.estimator_type, True
        tags.classifier_tags, tags.regressor_tags = inner.classifier_tags, inner.regressor_tags
        return tags
