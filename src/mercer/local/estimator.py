"""An exact model in each cell of the rows."""

import copy
import warnings
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin, is_classifier
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if

from mercer._contract.arguments import keep_arguments, validate_arguments
from mercer._contract.checking import checked_rows, require_fitted
from mercer._contract.private import Interval
from mercer._machine.threads import limit_threads, parallel_map, thread_count
from mercer._parts import KeepsConnections, Parts, Progress, open_parts
from mercer.linalg.interruption import all_or_nothing
from mercer.local import cells
from mercer.local.fitting import fit_cells
from mercer.local.tree import Tree, grouped, near_cells

_MOST_ROWS, _MOST_VALUES = 1 << 18, 1 << 24  # in a batch of a prediction


def _offers(method: str) -> Callable[["LocalModels"], bool]:
    """Whether every cell's model has a method. A search may choose another kind of model in each."""

    def check(local: "LocalModels") -> bool:
        models = [model for model in getattr(local, "estimators_", ()) if model is not None] or [local.estimator]
        return is_classifier(local.estimator) and all(hasattr(model, method) for model in models)

    return check


class LocalModels(KeepsConnections, MetaEstimatorMixin, BaseEstimator):
    """Divide the rows into cells, and fit a copy of an estimator in each. Time and memory are linear in the rows.

    The cells come from repeated splits across the rows' widest direction, so scale the columns first. A new row is
    answered by its own cell's model, blended near a seam with those of its neighbours. With one cell, this is the
    estimator itself.

    Parameters
    ----------
    estimator : classifier or regressor
        It may be a pipeline, or a search, which then tunes on each cell's own rows.
    cell_size : int, default=4000
        The most rows of a cell's own. Larger cells are slower and, as a rule, more accurate.
    overlap : float, default=3
        A cell's model also learns from the nearest rows outside it: up to this many times as many as its own.
        With 0 the fit is several times quicker, and less accurate near the seams. Kernel ridge costs the cube of a
        model's rows, so give it smaller cells and an overlap of about 1.
    n_blended : int, default=3
        The most cells that answer for one row. With 1, the answers jump at the seams.
    n_jobs : int, optional
        Threads; by default every usable core.
    client : dask.distributed.Client or str, optional
        A cluster to fit on, or its scheduler's address.
    progress : callable, optional
        Called with the numbers of cells done and in all, possibly from another thread.

    Attributes
    ----------
    estimators_ : list
        Each cell's fitted model, or None where a cell has only one class.
    classes_ : ndarray of shape (n_classes,)
        For a classifier.
    class_counts_ : ndarray of shape (n_cells, n_classes)
        The rows of each class that each cell holds, borrowed ones included. For a classifier.
    directions_, thresholds_, depths_
        The splits. Split s lies between cells s and s + 1.
    reaches_ : ndarray of shape (n_cells,)
        How far beyond its borders each cell's model has a say.
    n_features_in_, feature_names_in_
    """

    _parameter_constraints: dict[str, Any] = {
        "estimator": "no_validation",
        "cell_size": [Interval(Integral, 2, None, closed="left")],
        "overlap": [Interval(Real, 0, None, closed="left")],
        "n_blended": [Interval(Integral, 1, None, closed="left")],
        "n_jobs": [Integral, None],
        "client": "no_validation",
        "progress": [callable, None],
    }
    estimator: Any
    cell_size: int
    overlap: float
    n_blended: int
    n_jobs: int | None

    def __init__(
        self, estimator: Any, *, cell_size: int = 4000, overlap: float = 3, n_blended: int = 3,
        n_jobs: int | None = None, client: Any = None, progress: Progress | None = None,
    ) -> None:  # fmt: skip
        keep_arguments(locals())

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to an array (dense, sparse or memory-mapped), a Dask array, or the path of Parquet files.

        With Parquet, ``y`` and ``sample_weight`` name columns. A row of weight zero counts as absent. A fit that fails
        or is interrupted leaves the model as it was.
        """
        validate_arguments(self)
        cells.check_estimator_suits(self.estimator)
        with limit_threads(self.n_jobs), open_parts(self, X, y, sample_weight, self.client) as parts:
            self._fit(parts)
        return self

    def _fit(self, parts: Parts) -> None:
        is_whole, present = parts.n_rows <= self.cell_size, parts.class_totals > 0
        classes, totals = parts.classes[present], parts.class_totals[present]
        if len(classes) == 1 and not is_whole:
            raise ValueError(f"The number of classes has to be greater than one; got 1 class: {classes[0]}.")
        fit = cells.CellFitter(self.estimator, self._names(), classes, totals, is_whole)
        splits, fitted = fit_cells(parts, fit, int(self.cell_size), float(self.overlap), self.progress)
        self.directions_, self.thresholds_, self.depths_ = Tree.of(splits, self.n_features_in_)
        self.estimators_ = [cell.model for cell in fitted]
        self.reaches_ = np.array([cell.reach for cell in fitted])
        if is_classifier(self):
            self.classes_, self.class_counts_ = classes, np.array([cell.class_counts for cell in fitted])

    def _names(self) -> np.ndarray | None:
        return getattr(self, "feature_names_in_", None)

    def _new_rows(self, X: Any) -> Any:
        require_fitted(self, "estimators_")
        return checked_rows(self, X, reset=False, accept_sparse="csr", dtype=[np.float64, np.float32])

    def _near_cells(self, X: Any, most: int) -> tuple[np.ndarray, np.ndarray]:
        tree = Tree(self.directions_, self.thresholds_, self.depths_)
        runs = np.array_split(np.arange(X.shape[0]), min(thread_count(), -(-X.shape[0] // self.cell_size)))
        found = parallel_map(lambda run: near_cells(tree, self.reaches_, X[run[0] : run[-1] + 1], most), runs)
        return tuple(np.concatenate(own) for own in zip(*found, strict=True))  # type: ignore[return-value]

    def _blend(self, X: Any, method: str, answer: Callable[[int, Any], np.ndarray]) -> np.ndarray:
        """The shares' sum of ``answer(cell, rows)``, or with one cell what its model's method gives."""
        X = self._new_rows(X)

        def blend(batch: Any) -> np.ndarray:
            def ask(task: tuple[int, np.ndarray, np.ndarray]) -> np.ndarray:
                cell, rows, slots = task
                return (answer(cell, cells.with_names(batch[rows], self._names())).T * shares[rows, slots]).T

            near, shares = self._near_cells(batch, self.n_blended)
            tasks = list(grouped(near, shares > 0))
            terms = parallel_map(ask, tasks, batch.shape[0] > len(tasks))
            total = np.zeros((batch.shape[0], *terms[0].shape[1:]))
            for (_, rows, _), term in zip(tasks, terms, strict=True):
                total[rows] += term
            return total

        with limit_threads(self.n_jobs), warnings.catch_warnings():
            if len(self.estimators_) == 1:
                return getattr(self.estimators_[0], method)(cells.with_names(X, self._names()))
            step = max(min(_MOST_ROWS, _MOST_VALUES * X.shape[0] // max(X.size, 1)), 1)
            return np.concatenate([blend(X[first : first + step]) for first in range(0, X.shape[0], step)])

    def _blend_classes(self, X: Any, method: str, answer: Callable[..., np.ndarray], *more: Any) -> np.ndarray:
        def ask(cell: int, rows: Any) -> np.ndarray:
            return answer(self.estimators_[cell], self.class_counts_[cell], self.classes_, rows, *more)

        return self._blend(X, method, ask)

    def predict(self, X: Any) -> np.ndarray:
        """The blend of the cells' values; or the best class by their probabilities, else scores, else votes."""
        require_fitted(self, "estimators_")
        if not is_classifier(self) or len(self.estimators_) == 1:
            return self._blend(X, "predict", lambda cell, rows: self.estimators_[cell].predict(rows))
        if hasattr(self, "predict_proba"):
            support = self.predict_proba(X)
        elif hasattr(self, "decision_function"):
            support = self._blend_classes(X, "decision_function", cells.scores)
        else:
            support = self._blend_classes(X, "predict", cells.votes)
        return self.classes_[support.argmax(axis=1)]

    @available_if(_offers("predict_proba"))
    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each class. A class that a cell lacks gets a small one, not zero."""
        require_fitted(self, "estimators_")
        priors = self.class_counts_.sum(axis=0) / self.class_counts_.sum()
        return self._blend_classes(X, "predict_proba", cells.probabilities, priors)

    @available_if(_offers("decision_function"))
    def decision_function(self, X: Any) -> np.ndarray:
        """For two classes, a value that is positive for ``classes_[1]``, and ±1 in a cell of one class.

        For more, a score for each class. Each cell's are shifted, so that its two best lie either side of zero.
        """
        found = self._blend_classes(X, "decision_function", cells.scores)
        return found[:, 1] if found.shape[1:] == (2,) else found

    def apply(self, X: Any) -> np.ndarray:
        """Each row's own cell, as a position in ``estimators_``."""
        X = self._new_rows(X)
        with limit_threads(self.n_jobs):
            return self._near_cells(X, 1)[0][:, 0]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy of a classifier, or the R² of a regressor."""
        return (accuracy_score if is_classifier(self) else r2_score)(y, self.predict(X), sample_weight=sample_weight)

    def __sklearn_tags__(self) -> Any:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.estimator_type, tags.target_tags.required = inner.estimator_type, True
        tags.classifier_tags, tags.regressor_tags = copy.copy(inner.classifier_tags), inner.regressor_tags
        tags.input_tags.sparse = inner.input_tags.sparse
        if tags.classifier_tags:
            tags.classifier_tags.multi_label = False
        else:
            tags.target_tags.multi_output = get_tags(cells.final_step(self.estimator)[1]).target_tags.multi_output
        return tags
