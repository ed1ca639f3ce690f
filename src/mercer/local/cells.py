"""The fit in one cell, whose classes may be few and lopsided, and its answers in terms of all the classes."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.model_selection import check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from mercer._contract.private import BaseSearchCV
from mercer._parts import Part
from mercer.local.tree import reach_of

_FEASIBLE_SHARE = 0.9  # of the largest ν that a cell's classes allow


class Cell(NamedTuple):
    model: Any  # None if the cell has one class
    reach: float
    class_counts: np.ndarray


@dataclass
class CellFitter:
    """All that a cell's fit needs besides its rows."""

    estimator: Any
    names: np.ndarray | None  # of the columns
    classes: np.ndarray  # none for a regressor
    class_totals: np.ndarray
    is_whole: bool  # the only cell, whose fit is the estimator's own
    cache_size: float | None = None  # one cell's share of the memory budget, where several are fitted at once

    def __call__(self, held: tuple[Part, int]) -> Cell:
        """For a cell's rows, and the number of its own, which come first."""
        part, n_own = held
        codes = np.searchsorted(self.classes, part.y) if len(self.classes) else np.empty(0, np.intp)
        counts = np.bincount(codes, minlength=len(self.classes))
        if self.is_whole:
            return Cell(self._fit(clone(self.estimator), part), 0.0, counts)
        reach = reach_of(part.take(slice(n_own)))
        if np.count_nonzero(counts) == 1:
            return Cell(None, reach, counts)
        model = clone(self.estimator)
        pieces = {id(piece): piece for piece in (model, *model.get_params().values())}.values()
        searches = [(piece, piece.cv) for piece in pieces if isinstance(piece, BaseSearchCV)]
        for search, cv in searches:
            search.cv = _folds(cv, part.y, codes, n_own)
        for piece in pieces:
            if getattr(piece, "cache_size", 0) is None:
                piece.cache_size = self.cache_size
        if len(self.classes):
            weights = np.ones(part.n_rows) if part.weights is None else part.weights
            trained = [slice(None), *(train for search, _ in searches for train, _ in search.cv)]
            totals = np.array([np.bincount(codes[rows], weights[rows], len(counts)) for rows in trained])
            for piece in pieces:
                self._suit_to_classes(piece, totals)
        try:
            self._fit(model, part)
        except ValueError as error:
            error.add_note(f"This was the fit in a cell of {part.n_rows:,} rows. A larger cell_size may help.")
            raise
        for search, cv in searches:
            search.cv = cv
        return Cell(model, reach, counts)

    def _fit(self, model: Any, part: Part) -> Any:
        weights = {} if part.weights is None else {f"{final_step(model)[0]}sample_weight": part.weights}
        return model.fit(with_names(part.X, self.names), part.y, **weights)

    def _suit_to_classes(self, piece: Any, totals: np.ndarray) -> None:
        """Restate the parameters that speak of all the classes for those that a cell has.

        ``totals`` has the classes' weights in the cell, and then in each fold of it that a search trains on.
        """
        if not hasattr(piece, "__sklearn_tags__") or isinstance(piece, type) or not is_classifier(piece):
            return
        held, present = piece.get_params(deep=False), totals[0] > 0
        labels, weight = self.classes[present].tolist(), held.get("class_weight")
        if weight == "balanced":  # over all the rows: within a cell, one stray row would count as thousands
            weight = dict(zip(self.classes.tolist(), self.class_totals.mean() / self.class_totals, strict=True))
        if isinstance(weight, dict):
            piece.class_weight = {label: weight.get(label, 1.0) for label in labels}
            totals = totals * [weight.get(label, 1.0) for label in self.classes.tolist()]
        if np.shape(held.get("priors")) == self.classes.shape:
            odds = (np.asarray(piece.priors) * totals[0] / self.class_totals)[present]
            piece.priors = odds / odds.sum()
        if "decision_function_shape" in held:
            piece.decision_function_shape = "ovr"
        least, most = np.where(totals > 0, totals, np.inf).min(axis=1), totals.max(axis=1)
        feasible = _FEASIBLE_SHARE * float((2 * least / (least + most)).min())
        if "nu" in held:
            piece.nu = min(piece.nu, feasible)
        if isinstance(grid := held.get("param_grid"), dict) and (name := f"{final_step(piece)[0]}nu") in grid:
            piece.param_grid = grid | {name: sorted({min(nu, feasible) for nu in grid[name]})}


def with_names(X: Any, names: np.ndarray | None) -> Any:
    """A table again, if it was one, for a kernel or a transformer that picks columns by name."""
    if names is None or not isinstance(X, np.ndarray):
        return X
    import pandas as pd

    return pd.DataFrame(X, columns=names, copy=False)


def final_step(model: Any, prefix: str = "") -> tuple[str, Any]:
    """The prefix by which an argument of ``fit`` reaches the estimator inside any searches and pipelines; and that."""
    if isinstance(model, Pipeline):
        return final_step(model.steps[-1][1], f"{prefix}{model.steps[-1][0]}__")
    return final_step(model.estimator, prefix) if isinstance(model, BaseSearchCV) else (prefix, model)


def _folds(cv: Any, y: np.ndarray, codes: np.ndarray, n_own: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Folds of a cell's own rows. Only the search's final fit pays for the borrowed ones.

    Each class is on both sides, so that every fit and every score is defined. Where the cell owns fewer rows of a class
    than there are folds, borrowed ones help out, and they are held out one at a time. A lone row is on both sides.
    """
    splitter, common = check_cv(cv, y, classifier=len(codes) > 0), np.arange(n_own)
    n_splits, rare, folds = splitter.get_n_splits(y[:n_own], y[:n_own]), [], []
    if len(codes):
        is_rare = np.bincount(codes[:n_own], minlength=codes.max() + 1)[codes] < n_splits
        common = np.flatnonzero(~is_rare[:n_own])
        rare = [np.flatnonzero(codes == code)[:n_splits] for code in np.unique(codes[is_rare])]
    splits = splitter.split(common, y[common]) if len(common) else [(common, common)] * n_splits
    for number, (train, test) in enumerate(splits):
        kept = [np.delete(rows, number % len(rows)) if len(rows) > 1 else rows for rows in rare]
        held = [rows[[number % len(rows)]] for rows in rare]
        folds.append((np.concatenate([common[train], *kept]), np.concatenate([common[test], *held])))
    return folds


def check_estimator_suits(estimator: Any) -> None:
    tags = get_tags(estimator)
    if tags.estimator_type not in ("classifier", "regressor"):
        raise ValueError(f"LocalModels takes a classifier, a regressor or a search over one; got {estimator!r}.")
    if tags.input_tags.pairwise:
        raise ValueError("LocalModels needs the rows themselves to make cells, so the kernel cannot be precomputed.")
    for piece in (estimator, *estimator.get_params().values()):
        cv = piece.cv if isinstance(piece, BaseSearchCV) else None
        if hasattr(cv, "__iter__") or hasattr(cv, "test_fold"):
            raise ValueError(
                "Fixed folds number all the rows, and a cell has only some. Give cv a count or a splitter."
            )


def class_places(model: Any, counts: np.ndarray, classes: np.ndarray) -> np.ndarray:
    return np.flatnonzero(counts) if model is None else np.searchsorted(classes, model.classes_)


def probabilities(model: Any, counts: np.ndarray, classes: np.ndarray, X: Any, priors: np.ndarray) -> np.ndarray:
    """As if the cell had one more row, of an unknown class. So a class that it lacks is unlikely, not impossible."""
    found = np.zeros((X.shape[0], len(counts)))
    found[:, class_places(model, counts, classes)] = 1.0 if model is None else model.predict_proba(X)
    return (found * counts.sum() + priors) / (counts.sum() + 1)


def scores(model: Any, counts: np.ndarray, classes: np.ndarray, X: Any) -> np.ndarray:
    """A score for every class, on a scale that does not depend on how many of them the cell has.

    The two best lie either side of 0. No other, in the cell or not, is below both −1 and the second best.
    """
    own = np.ones((X.shape[0], 1)) if model is None else model.decision_function(X)
    if own.ndim == 1:
        own = np.column_stack([-own, own])
    elif model is not None:
        own = own - np.partition(own, -2, axis=1)[:, -2:].mean(axis=1, keepdims=True)
    found = np.full((X.shape[0], len(counts)), -np.inf)
    found[:, class_places(model, counts, classes)] = own
    return np.maximum(found, -np.maximum(own.max(axis=1, keepdims=True), 1))


def votes(model: Any, counts: np.ndarray, classes: np.ndarray, X: Any) -> np.ndarray:
    if model is None:
        return np.tile(counts > 0, (X.shape[0], 1))
    return model.predict(X)[:, None] == classes
