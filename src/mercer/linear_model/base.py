"""What the least-squares estimators share: fitting, predicting and planning a path."""

import abc
import contextlib
import functools
from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin, clone
from sklearn.utils.class_weight import compute_class_weight, compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import column_or_1d

from mercer._contract.arguments import validate_arguments
from mercer._contract.arrays import dense
from mercer._contract.checking import checked_rows, checked_rows_and_targets, require_fitted
from mercer._contract.private import StrOptions, checked_weights, validate_parameter_constraints
from mercer._machine.threads import single_threaded_blas
from mercer.linalg.centring import select_rows
from mercer.linalg.data import projected
from mercer.linalg.interruption import all_or_nothing
from mercer.linear_model.folds import SharedProblem
from mercer.linear_model.problem import LeastSquares, predictions
from mercer.paths import Answers, Folds, Step, as_positions, each_split, together

PathValues = Sequence[dict[str, Any]]  # of the parameters that one factorisation serves


class LinearModel(BaseEstimator, abc.ABC):
    """A model that scores a sample by xᵀw + b."""

    fit_intercept: bool
    _parameter_constraints: dict[str, Any] = {"fit_intercept": ["boolean"]}

    @abc.abstractmethod
    def _encode(self, y: np.ndarray, weights: Any) -> tuple[np.ndarray, Any]:
        """The targets as float64 columns, and the weight of each row."""

    @abc.abstractmethod
    def _decode(self, scores: np.ndarray) -> np.ndarray:
        """The predictions for these scores."""

    def _checked(self, X: Any, y: Any, sample_weight: Any) -> tuple[Any, np.ndarray, Any]:
        X, y = checked_rows_and_targets(self, X, y, accept_sparse="csr", multi_output=True, ensure_all_finite=False)
        if sample_weight is not None:
            sample_weight = checked_weights(sample_weight, X)
        return X, dense(y), sample_weight

    def _store(self, solution: np.ndarray, flat_intercept: bool) -> None:
        """Keep a solution of shape (n_features + 1, n_targets) in scikit-learn's shapes."""
        coefficients, intercept = solution[:-1], solution[-1].copy()
        self.coef_ = coefficients[:, 0].copy() if coefficients.shape[1] == 1 else coefficients.T.copy()
        self.intercept_ = (intercept[0] if flat_intercept else intercept) if self.fit_intercept else 0.0

    def _scores(self, X: Any) -> np.ndarray:
        require_fitted(self, "coef_")
        X = checked_rows(self, X, accept_sparse=["csr", "csc", "coo"], reset=False, ensure_all_finite=False)
        scores = projected(X, self.coef_[:, None] if self.coef_.ndim == 1 else self.coef_.T)
        scores += self.intercept_
        scores = scores[:, 0] if self.coef_.ndim == 1 else scores
        return scores.astype(np.float32) if X.dtype == np.float32 else scores

    def predict(self, X: Any) -> np.ndarray:
        """The predicted target or class of each sample."""
        return self._decode(self._scores(X))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class Regression(MultiOutputMixin, RegressorMixin):
    """Targets that are fitted as they are."""

    def _encode(self, y: np.ndarray, weights: Any) -> tuple[np.ndarray, Any]:
        return np.asarray_chkfinite(y, np.float64).reshape(len(y), -1), weights

    def _decode(self, scores: np.ndarray) -> np.ndarray:
        return scores


class Classification(ClassifierMixin):
    """Classes fitted as ±1: one column for two classes, else one for each class or label."""

    class_weight: Any
    _scores: Any
    _class_constraints = {"class_weight": [dict, StrOptions({"balanced"}), None]}

    def _encode(self, y: np.ndarray, weights: Any) -> tuple[np.ndarray, Any]:
        check_classification_targets(y)
        self.multilabel_ = y.ndim == 2 and type_of_target(y) == "multilabel-indicator"
        if self.multilabel_:
            self.classes_, members = np.arange(y.shape[1]), y > 0
            factors = compute_sample_weight(self.class_weight, y) if self.class_weight else None
        else:
            y = column_or_1d(y, warn=True)
            self.classes_, labels = np.unique(y, return_inverse=True)
            members = labels[:, None] == (np.arange(len(self.classes_)) if len(self.classes_) > 2 else 1)
            factors = None
            if self.class_weight == "balanced":
                totals = np.bincount(labels, weights)
                factors = totals.sum() / (len(totals) * np.where(totals, totals, np.inf))[labels]
            elif self.class_weight:
                each = compute_class_weight(self.class_weight, classes=self.classes_, y=y)
                factors = np.nan_to_num(each, posinf=0)[labels]
        if factors is not None:
            weights = factors if weights is None else factors * weights
            if weights.min() < 0 or not weights.any():
                raise ValueError("class_weight must not be negative, nor leave every sample without weight.")
        return np.where(members, 1.0, -1.0), weights

    def _decode(self, scores: np.ndarray) -> np.ndarray:
        if self.multilabel_:
            return (scores > 0).astype(int)
        return self.classes_.take(scores.argmax(axis=1) if scores.ndim == 2 else scores > 0, mode="clip")

    def decision_function(self, X: Any) -> np.ndarray:
        """The fitted function: positive for ``classes_[1]`` if there are two classes, else a column for each."""
        return self._scores(X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class Regularised(LinearModel):
    """A linear model that one factorisation solves for every value of its ``_path_parameters``."""

    _path_parameters: tuple[str, ...]

    @abc.abstractmethod
    def _solve(self, problem: LeastSquares, settings: PathValues) -> np.ndarray:
        """Solutions of shape (n_features + 1, n_settings, n_targets) for values of the path parameters."""

    def _setting(self, changes: dict[str, Any]) -> dict[str, Any]:
        return {name: changes.get(name, getattr(self, name)) for name in self._path_parameters}

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. ``y`` may have several columns, and a weight of k counts as k copies of a row."""
        validate_arguments(self)
        X, y, weights = self._checked(X, y, sample_weight)
        problem = LeastSquares.of(X, *self._encode(y, weights), self.fit_intercept)
        flat = y.ndim == 1 and not isinstance(self, Classification)
        self._store(self._solve(problem, [self._setting({})])[:, 0], flat)
        return self

    def plan_path(self, candidates: PathValues, n_splits: int) -> Step | None:
        """Plan one pass over the data, and one factorisation for each split; see :mod:`mercer.paths`."""
        groups: dict[str, tuple[Regularised, dict[int, dict[str, Any]]]] = {}
        try:
            for position, candidate in enumerate(candidates):
                others = {name: candidate[name] for name in candidate if name not in self._path_parameters}
                if repr(others) not in groups:
                    groups[repr(others)] = clone(self).set_params(**others), {}
                model, settings = groups[repr(others)]
                settings[position] = model._setting(candidate)
                validate_parameter_constraints(self._parameter_constraints, settings[position], "")
            for model, settings in groups.values():
                validate_arguments(model.set_params(**next(iter(settings.values()))))
        except ValueError:
            return None  # plain refits say what is wrong with each candidate
        return together(
            [
                Step(functools.partial(_share, model), answer_splits(list(values.values()), values, n_splits))
                for model, values in groups.values()
            ]
        )


Shared = tuple[Regularised, Folds, SharedProblem]


def answer_splits(values: PathValues, candidates: Iterable[int], n_splits: int) -> list[Step]:
    """The leaves that solve each split of a ``Shared`` problem for all these values."""
    return each_split(functools.partial(_answer, values), range(n_splits), candidates)


def share(model: Regularised, X: Any, y: np.ndarray, weights: Any, splits: Any) -> Shared:
    """The work that all the splits of checked data have in common."""
    splits = as_positions(splits, len(y))
    problem = SharedProblem(X, *model._encode(y, weights), model.fit_intercept, [train for train, _ in splits])
    return model, Folds(problem.X, y, weights, splits), problem


def _share(model: Regularised, folds: Folds) -> Shared:
    model = clone(model)
    return share(model, *model._checked(folds.X, folds.y, folds.sample_weight), folds.splits)


def _answer(values: PathValues, split: int, common: Shared) -> Answers:
    model, (X, y, weights, splits, *_), shared = common
    train, test = splits[split]
    with single_threaded_blas() if len(splits) > 1 else contextlib.nullcontext():
        if isinstance(model, Classification) and encodes_differently(model, shared.Y[train]):
            model = clone(model)
            targets, own_weights = model._encode(y[train], None if weights is None else weights[train])
            problem = LeastSquares.of(X[train], targets, own_weights, model.fit_intercept)
        else:
            problem = shared.fold(split)
        scores = predictions(model._solve(problem, values), select_rows(X, test))
    return as_answers(model, scores)


def as_answers(model: Any, scores: np.ndarray) -> Answers:
    """What a model says, for scores of shape (n_settings, n_targets, n_rows)."""
    scores = scores[:, 0] if scores.shape[1] == 1 else scores.swapaxes(1, 2)
    if not isinstance(model, Classification):
        return Answers(scores)
    return Answers(np.array([model._decode(own) for own in scores]), scores, classes=model.classes_)


def encodes_differently(model: Classification, signs: np.ndarray) -> bool:
    """Whether a training set alone would have other targets or weights than it has as part of the whole."""
    return model.class_weight == "balanced" or not ((signs > 0).any(axis=0) & (signs < 0).any(axis=0)).all()
