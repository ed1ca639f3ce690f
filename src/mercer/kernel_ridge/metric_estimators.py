"""Kernel ridge that learns which columns matter, and how much."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import check_random_state

from mercer._contract.arguments import keep_arguments, validate_arguments
from mercer._contract.arrays import dense
from mercer._contract.checking import checked_rows, checked_rows_and_targets, require_fitted
from mercer._contract.private import Interval, StrOptions, checked_weights
from mercer._machine.memory import memory_budget
from mercer._machine.threads import thread_count
from mercer._parts import KeepsConnections, Progress, Tally
from mercer.kernel_ridge.estimators import KernelRidge
from mercer.kernel_ridge.held_out import Split, held_out_scores
from mercer.kernel_ridge.metric_learning import Learner, Sample, batch_size
from mercer.kernel_ridge.metric_likelihood import SHAPES, stand_ins
from mercer.kernel_ridge.metric_map import starting_metric
from mercer.linalg.interruption import all_or_nothing
from mercer.linear_model.base import Classification, Regression
from mercer.local import LocalModels

_FIRST_ROWS = 2000  # of the fit from which Newton's method starts
_SETTLED = 0.03  # a step of this size, in units of the noise, leaves an error of about its square
_MOST_STEPS = 30
_COUNT = Interval(Integral, 1, None, closed="left")


class _LearnedMetric(KeepsConnections, OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    metric: str
    kernel: str
    scaling: str
    n_steps: int
    batch_size: int | None
    alpha_factor: float
    n_centres: int | None
    cell_size: int | None
    random_state: Any
    _encode: Any
    _decode: Any
    _parameter_constraints: dict[str, Any] = {
        "metric": [StrOptions({"diagonal", "full", "warped", "single"})],
        "kernel": [StrOptions(set(SHAPES))],
        "scaling": [StrOptions({"standard", "rank", "none"})],
        "n_steps": [_COUNT],
        "batch_size": [_COUNT, None],
        "alpha_factor": [Interval(Real, 0, None, closed="neither")],
        "n_centres": [_COUNT, None],
        "cell_size": [_COUNT, None],
        "random_state": ["random_state"],
        "client": "no_validation",
        "progress": [callable, None],
    }

    def __init__(
        self,
        metric: str = "diagonal",
        *,
        kernel: str = "exponential",
        scaling: str = "standard",
        n_steps: int = 30,
        batch_size: int | None = None,
        alpha_factor: float = 1.0,
        n_centres: int | None = None,
        cell_size: int | None = None,
        random_state: Any = 0,
        client: Any = None,
        progress: Progress | None = None,
    ) -> None:
        keep_arguments(locals())

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn the metric, and fit all the rows in it. A weight of k counts as k copies of a row."""
        return self.learn(X, y, sample_weight).solve(X, y, sample_weight)

    @all_or_nothing
    def learn(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn the metric alone, which is all that `transform` needs."""
        X, Y, weights = self._checked(X, y, sample_weight, reset=True)
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))
        sample, shape = Sample.of(X, Y, weights, self._has_signs(Y), rng), SHAPES[self.kernel]
        start = starting_metric(sample.X, self.scaling, self.metric == "warped", shape.power, shape.usual_distance)
        learner = Learner(sample, start, shape, self.metric, self._has_signs(Y))
        size = self.batch_size or batch_size(len(sample.X), isinstance(self, Classification))
        learner.run(self.n_steps, size, rng, Tally(self.progress, self.n_steps).advance)
        self.metric_, self.kernel_, self.optimism_ = learner.metric.extended(), shape.kernel(), learner.optimism
        self.alpha_, self.feature_importances_ = learner.alpha * sample.mean_weight, self.metric_.importances(sample.X)
        self.__dict__.pop("ridge_", None)
        if self._has_signs(Y):  # The stand-ins of the rows that were visited most give Newton's method its start.
            rows = np.lexsort((rng.random(len(sample.X)), -learner.visits))[:_FIRST_ROWS]
            ridge = KernelRidge(learner.alpha, kernel=self.kernel_, fit_intercept=True)
            self.start_ = ridge.fit(self.metric_.map(sample.X[rows]), learner.targets[rows, 0], learner.weights[rows])
        return self

    @all_or_nothing
    def solve(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit these rows in the metric that was learned, perhaps from others."""
        Z, Y, weights = self._mapped(X, y, sample_weight)
        ridge = self._ridge()
        if not self._has_signs(Y):
            is_flat = np.asarray(y).ndim == 1 and not isinstance(self, Classification)
            self.ridge_ = ridge.fit(Z, Y[:, 0] if is_flat else Y, weights)
            return self
        scores = self._first_scores(Z, Y[:, 0], weights)
        # On many rows, a step from a fit to most of them leaves far less error than the approximation does.
        most_steps = 1 + hasattr(self, "start_") if self.n_centres or self.cell_size else _MOST_STEPS
        for left in reversed(range(most_steps)):
            targets, factors = stand_ins(Y[:, 0], scores)
            self.ridge_ = ridge.fit(Z, targets, factors * weights)
            before, scores = scores, ridge.predict(Z) if left else scores
            if np.average((scores - before) ** 2, weights=weights) < _SETTLED**2:
                break
        self.__dict__.pop("start_", None)
        return self

    def held_out_scores(self, X: Any, y: Any, splits: Sequence[Split]) -> np.ndarray:
        """What exact fits without each split's held-out rows say of them, in one array of shape (n_held, n_targets).

        ``X`` and ``y`` are those of the last solve. For two classes each such fit is one Newton step from that one.
        The metric may have seen the rows, so these scores compare candidates but estimate no error.
        """
        Z, Y, weights = self._mapped(X, y, None)
        if self._has_signs(Y):
            targets, weights = stand_ins(Y[:, 0], self.ridge_.predict(Z))
            Y = targets[:, None]
        alphas, memory = np.array([self.alpha_ * self.alpha_factor]), memory_budget() / thread_count()
        return np.concatenate(held_out_scores(self.kernel_.gram(Z), Y, weights, True, splits, alphas, memory), 2)[0].T

    def _has_signs(self, Y: np.ndarray) -> bool:
        return isinstance(self, Classification) and Y.shape[1] == 1

    def _first_scores(self, Z: np.ndarray, signs: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Those of the last fit, with the intercept that suits these rows' shares of the classes."""
        scores = (self.ridge_ if hasattr(self, "ridge_") else self.start_).predict(Z)
        for _ in range(_MOST_STEPS):
            targets, factors = stand_ins(signs, scores)
            scores += (shift := np.average(targets - scores, weights=factors * weights))
            if abs(shift) < _SETTLED:
                break
        return scores

    def _ridge(self) -> Any:
        if self.n_centres and self.cell_size:
            raise ValueError("Give n_centres or cell_size, not both.")
        ridge = KernelRidge(self.alpha_ * self.alpha_factor, kernel=self.kernel_, fit_intercept=True)
        connections = {"client": self.client, "progress": self.progress}
        if self.cell_size:
            return LocalModels(ridge, cell_size=self.cell_size, overlap=1, **connections)
        return ridge.set_params(n_centres=self.n_centres, random_state=self.random_state, **connections)

    def _checked(self, X: Any, y: Any, sample_weight: Any, reset: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        validate_arguments(self)
        model, many = self if reset else BaseEstimator(), not isinstance(self, Classification)
        X, y = checked_rows_and_targets(model, X, y, multi_output=many, dtype=[np.float64, np.float32])
        known = None if reset else getattr(self, "classes_", None)
        Y, weights = self._encode(dense(y), checked_weights(sample_weight, X))
        if known is not None and not np.array_equal(known, self.classes_):  # type: ignore[attr-defined]
            raise ValueError("These rows have other classes than the metric was learned on. Use fit.")
        return X, Y, weights

    def _mapped(self, X: Any, y: Any, sample_weight: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self._map(X), *self._checked(X, y, sample_weight, reset=False)[1:]

    def _map(self, X: Any) -> np.ndarray:
        require_fitted(self, "metric_")
        return self.metric_.map(checked_rows(self, X, reset=False, dtype=[np.float64, np.float32]))

    def transform(self, X: Any) -> np.ndarray:
        """The rows in the learned metric, on which another model can use ``kernel_``."""
        return self._map(X)

    def _scores(self, X: Any) -> np.ndarray:
        require_fitted(self, "ridge_")
        return self.ridge_.predict(self._map(X))

    def predict(self, X: Any) -> np.ndarray:
        """The predicted target or class of each sample."""
        return self._decode(self._scores(X))


class LearnedMetricRegressor(Regression, _LearnedMetric):
    """Kernel ridge whose metric and penalty are learned, by the marginal likelihood of batches of the rows.

    Parameters
    ----------
    metric : {"diagonal", "full", "warped", "single"}
        A width for each column; those, and a mixing of the columns; one for each stretch of each column; one for all.
    kernel : {"exponential", "laplacian", "cauchy", "rbf"}
        The first is exp(−‖x − z‖₂), and the second exp(−‖x − z‖₁).
    scaling : {"standard", "rank", "none"}
        Where learning starts. "rank" replaces a number by the mean of its standard score, clipped at 4, and its
        standardised rank, which suits skewed columns. "none" suits columns in one unit, such as pixels.
    n_steps : int
    batch_size : int, optional
        The rows of the last step, and twice those of the first. By default from 500 to 1,500, as the data grows.
    alpha_factor : float
        Multiplies the learned penalty.
    n_centres, cell_size : int, optional
        For many rows: fit in the metric by low rank, as `KernelRidge` does, or in cells, as `LocalModels` does
        with ``overlap=1``.
    random_state : int or RandomState, optional
        Draws the batches and the centres.
    client, progress
        As for `KernelRidge`. ``progress`` counts afresh for the metric and for each solve.

    Attributes
    ----------
    feature_importances_ : ndarray of shape (n_features,)
        Each column's share of the squared distance between two rows.
    metric_ : Metric
    kernel_ : Kernel
        For rows that have been through `transform`.
    alpha_ : float
    optimism_ : float
        About how much of a training row's log likelihood comes from the metric having seen it.
    ridge_ : KernelRidge or LocalModels
        Fitted on such rows.
    """


class LearnedMetricClassifier(Classification, _LearnedMetric):
    """:class:`LearnedMetricRegressor` for classes. It takes the same parameters, and has ``classes_`` too.

    Many classes are fitted as ±1, each against the rest. Two have the loss −log Φ(±f) in place of the square, which
    ranks rows better; ``ridge_`` is then the last weighted fit of Newton's method.
    """

    class_weight = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = False
        return tags
