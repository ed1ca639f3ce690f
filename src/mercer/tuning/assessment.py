"""How a model did on rows whose answers it had not seen."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from mercer._machine.threads import lazy
from mercer.preprocessing import as_target
from mercer.tuning.metrics import METRICS, Metric, interval, metric_name
from mercer.tuning.model import TunedModel
from mercer.tuning.rare import check_positive, class_called, rarest_class
from mercer.tuning.splits import as_rows, take
from mercer.tuning.structure import Structure, find_structure

Part = tuple[TunedModel, np.ndarray]  # a model, and rows that it has not seen


@dataclass(eq=False)
class Assessment:
    """Predictions beside the truth.

    Attributes
    ----------
    method : {"test", "split", "hold-out", "nested"}
        Separate test data, a part that the user set aside, a part set aside until the parameters were chosen,
        or folds each answered by a search of its own on the other rows.
    metric_name : str
    rows : ndarray of int
        Positions in the test data for ``"test"``, and otherwise in the data that `tune` was given.
    truth, prediction : ndarray
    classes : ndarray or None
    scores : ndarray of shape (n_rows, n_classes) or None
    positive : class or None
        The class whose `precision` and `recall` are given.
    structure : Structure
        The groups and times of the data in which ``rows`` are positions.
    """

    method: str
    metric_name: str
    rows: np.ndarray
    truth: np.ndarray
    prediction: np.ndarray
    classes: np.ndarray | None = None
    scores: np.ndarray | None = None
    positive: Any = None
    structure: Structure = field(default_factory=Structure)
    parts: list[Part] = field(default_factory=list, repr=False)

    @property
    def metric(self) -> Metric:
        return METRICS[self.metric_name]

    @lazy
    def error(self) -> float:
        return float(self.metric.error(self.truth, self.answers))

    @lazy
    def interval(self) -> tuple[float, float]:
        """A 95% interval. It allows for the luck of these rows or groups, but not of the training rows."""
        return interval(self.metric, self.truth, self.answers, self.structure.units(self.rows))

    @property
    def precision(self) -> float | None:
        """The share of the rows predicted ``positive`` that are so, or None if there are none."""
        return _share(self.truth[self.prediction == self.positive] == self.positive)

    @property
    def recall(self) -> float | None:
        """The share of the ``positive`` rows that were found, or None if there are none."""
        return _share(self.prediction[self.truth == self.positive] == self.positive)

    @lazy
    def baseline(self) -> float:
        """The error of the best constant answer for these rows: their commonest class, mean or median."""
        if self.metric.ranks:
            return 0.5
        if self.classes is None:
            constants = [self.truth.mean(), np.median(self.truth)]
        else:
            labels, counts = np.unique(self.truth, return_counts=True)
            constants = [labels[counts.argmax()]]
        return min(float(self.metric.error(self.truth, np.full(len(self.truth), c))) for c in constants)

    @lazy
    def mistakes(self) -> np.ndarray:
        """Positions in ``rows``, worst first: wrong classes by confidence, or all rows by residual."""
        if self.scores is None:
            return np.argsort(-np.abs(self.truth - self.prediction), kind="stable")
        wrong = np.flatnonzero(self.truth != self.prediction)
        true_scores = np.where(self.truth[wrong, None] == self.classes, self.scores[wrong], self.scores.min())
        return wrong[np.argsort(true_scores.max(axis=1) - self.scores[wrong].max(axis=1), kind="stable")]

    @property
    def residuals(self) -> np.ndarray | None:
        """For regression, the sizes of the errors in rising order."""
        return np.sort(np.abs(self.truth - self.prediction)) if self.classes is None else None

    @property
    def answers(self) -> np.ndarray:
        """What the metric judges."""
        if not self.metric.ranks or self.scores is None:
            return self.prediction
        return self.scores[:, 1] - self.scores[:, 0] if self.scores.shape[1] == 2 else self.scores


def _share(hits: np.ndarray) -> float | None:
    return float(hits.mean()) if len(hits) else None


def assess(
    model: Any,
    X: Any,
    y: Any,
    metric: str | None = None,
    *,
    groups: Any = None,
    time: Any = None,
    positive: Any = None,
    aside: Mapping[str, Any] | None = None,
) -> Assessment:
    """Judge a fitted model on test data.

    Parameters
    ----------
    model : TunedModel, Pipeline or estimator
    X, y
    metric : str, optional
        A key of `METRICS`.
    groups, time, positive, aside
        As for `tune`. Here the groups and times only shape the interval.
    """
    model, X = TunedModel.around(model), as_rows(X)
    task, classes = model.task, model.classes_ if is_classifier(model) else None
    check_positive(positive, task)
    truth = as_target(y, task)
    if len(truth) != X.shape[0]:
        raise ValueError(f"The test data has {X.shape[0]:,} rows and {len(truth):,} target values.")
    if classes is not None and not np.isin(truth.astype(str), as_target(classes, task).astype(str)).any():
        raise ValueError(
            f"No test label, such as {str(truth[0])!r}, is one of the model's classes, such as {str(classes[0])!r}."
        )
    structure = find_structure(X, truth, classes is not None, groups, time, aside)
    parts = [(model, np.arange(len(truth)))]
    return assess_parts("test", metric_name(metric, task), parts, X, truth, classes, positive, structure)


def assess_parts(
    method: str,
    metric: str,
    parts: Iterable[Part],
    X: Any,
    y: np.ndarray,
    classes: np.ndarray | None,
    positive: Any = None,
    structure: Structure | None = None,
) -> Assessment:
    """Pool each model's answers for its rows of the data."""
    parts, structure, answered = list(parts), structure or Structure(), []
    for model, rows in parts:
        unseen = X if len(rows) == len(y) else take(X, rows)
        answers = (model.predict(unseen).ravel(),) if classes is None else model.classify(unseen, classes)
        answered.append((rows, *answers))
    order = np.argsort(np.concatenate([rows for rows, *_ in answered]))
    rows, prediction, *scores = (np.concatenate(column)[order] for column in zip(*answered, strict=True))
    if classes is None:
        return Assessment(method, metric, rows, y[rows], prediction, structure=structure, parts=parts)
    truth, prediction, classes = (as_target(labels, "classification") for labels in (y[rows], prediction, classes))
    if truth.dtype.kind != classes.dtype.kind:
        truth, prediction, classes = (labels.astype(str) for labels in (truth, prediction, classes))
    positive = class_called(rarest_class(truth, classes) if positive is None else positive, classes)
    return Assessment(method, metric, rows, truth, prediction, classes, scores[0], positive, structure, parts)
