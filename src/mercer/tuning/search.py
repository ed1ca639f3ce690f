"""A grid search that follows the best cell past the grid's edge, and takes large data in growing subsets."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier

from mercer.model_selection import GridSearchCV
from mercer.model_selection.job import naming_rows
from mercer.tuning.display import Report, display
from mercer.tuning.metrics import METRICS, metric_name
from mercer.tuning.splits import Split, make_folds, subset, subset_sizes, take
from mercer.tuning.structure import Structure

Position = tuple[int, ...]  # on each axis
_TIE_DIGITS = 12


class Axis(NamedTuple):
    """A parameter's values in order, and the positions among them that the search starts with.

    With ``start=None`` it starts with them all, as a plain grid does.
    """

    values: Sequence[Any]
    start: range | None = None

    @property
    def window(self) -> range:
        """The positions that the search starts with."""
        return self.start or range(len(self.values))

    @classmethod
    def geometric(cls, anchor: float, ratio: float, start: tuple[int, int], limits: tuple[int, int]) -> "Axis":
        """The values anchor · ratioᵏ. Each pair gives the least and the greatest k."""
        values = [float(f"{anchor * ratio**k:.12g}") for k in range(limits[0], limits[1] + 1)]
        return cls(values, range(start[0] - limits[0], start[1] - limits[0] + 1))


@dataclass(frozen=True)
class SearchOptions:
    """How candidates are compared, and where the work runs.

    Attributes
    ----------
    metric : str, optional
        A key of `METRICS`. The default is ``"error"`` for classes and ``"rmse"`` for quantities.
    folds : int
    shuffle : bool
        Shuffled folds, stratified for classes, or contiguous blocks of rows.
    seed : int
    subsets : bool
        Whether more than 4,000 rows are searched on growing subsets.
    client, checkpoint
        As for `mercer.model_selection.GridSearchCV`.
    progress : bool or callable, optional
        True shows progress and the time left on standard error, as the command does. A function is called as
        ``progress(activity, done, total)``, from any thread; a total of 0 is unknown.
    """

    metric: str | None = None
    folds: int = 5
    shuffle: bool = True
    seed: int = 0
    subsets: bool = True
    client: Any = None
    checkpoint: Any = None
    progress: Report | bool | None = None

    def report(self, activity: str, done: int = 0, total: int = 0) -> None:
        if callable(self.progress):
            self.progress(activity, done, total)

    def split(self, y: np.ndarray, stratify: bool, structure: Structure) -> list[Split]:
        return make_folds(y, self.folds, stratify=stratify, shuffle=self.shuffle, seed=self.seed, structure=structure)

    def telling_folds(self, y: np.ndarray, classifies: bool, structure: Structure) -> list[Split]:
        """The folds that can tell candidates apart. Whole groups or periods may leave others with one class."""
        folds = self.split(y, classifies, structure)
        sides = 2 if self.metric == "auc" else 1 if structure else 0
        if classifies:
            folds = [fold for fold in folds if all((y[rows] != y[rows[0]]).any() for rows in fold[:sides])]
        if not folds:
            raise ValueError(f"Too few groups or periods hold each class to tune on them. {structure.advice()}")
        return folds


class Stage(NamedTuple):
    """The search on one set of rows.

    Attributes
    ----------
    rows : ndarray
    n_folds : int
    grid : dict
        The values tried for each parameter.
    errors : ndarray
        Mean error over the folds, with one dimension for each parameter.
    best : tuple of int
        The position of the chosen cell.
    extended : list of str
        The parameters that were followed past the edge of the grid.
    """

    rows: np.ndarray
    n_folds: int
    grid: dict[str, list[Any]]
    errors: np.ndarray
    best: Position
    extended: list[str]

    @property
    def best_params(self) -> dict[str, Any]:
        return {name: values[at] for (name, values), at in zip(self.grid.items(), self.best, strict=True)}

    @property
    def short_grid(self) -> dict[str, list[Any]]:
        return {short_name(name): values for name, values in self.grid.items()}

    @property
    def best_error(self) -> float:
        return float(self.errors[self.best])


def short_name(name: str) -> str:
    """``model__kernel__sigma`` as ``sigma``."""
    return name.rpartition("__")[2]


def search_grid(
    estimator: Any,
    axes: Mapping[str, Axis],
    X: Any,
    y: np.ndarray,
    options: SearchOptions | None = None,
    structure: Structure | None = None,
) -> list[Stage]:
    """Cross-validate a grid, growing it for as long as the best cell is on its edge.

    Each subset after the first starts from the neighbours of the best cell so far. Among equal errors an
    inner cell with the best neighbours wins, of those with the earliest values on any unordered axis; but the
    first does if no axis has a ``start``.

    Parameters
    ----------
    estimator : estimator or Pipeline
    axes : mapping of str to Axis
    X : array, sparse matrix or DataFrame
    y : ndarray of shape (n_samples,)
    options : SearchOptions, optional
    structure : Structure, optional
        Groups and times for the folds of every subset to respect.

    Returns
    -------
    list of Stage
        One for each subset. The last holds the choice.
    """
    options = options or SearchOptions()
    if options.progress is True:
        with display() as report:
            return search_grid(estimator, axes, X, y, replace(options, progress=report), structure)
    axes = dict(sorted(axes.items()))
    windows = [axis.window for axis in axes.values()]
    stages = []
    sizes = subset_sizes(len(y)) if options.subsets else [len(y)]
    # The smaller subsets serve only to narrow a choice.
    for size in sizes if any(len(axis.values) > 1 for axis in axes.values()) else sizes[-1:]:
        rows = subset(y, size, stratify=is_classifier(estimator), seed=options.seed)
        folds = options.telling_folds(y[rows], is_classifier(estimator), (structure or Structure()).of(rows))
        with naming_rows(rows):
            stage, best = _climb(estimator, axes, windows, X, y, rows, folds, options)
        stages.append(stage)
        windows = [
            range(max(at - 1, 0), min(at + 2, len(axis.values))) if _is_ordered(axis) else range(len(axis.values))
            for at, axis in zip(best, axes.values(), strict=True)
        ]
    return stages


def _is_ordered(axis: Axis) -> bool:
    """Whether neighbours in the list are neighbours in meaning."""
    return all(isinstance(value, int | float) for value in axis.values) and (
        list(axis.values) in (sorted(axis.values), sorted(axis.values, reverse=True))
    )


def _climb(
    estimator: Any,
    axes: dict[str, Axis],
    windows: list[range],
    X: Any,
    y: np.ndarray,
    rows: np.ndarray,
    folds: list[Split],
    options: SearchOptions,
) -> tuple[Stage, Position]:
    """Search one set of rows. Also return the best cell's position on the whole axes."""
    if len(rows) < len(y):
        X, y = take(X, rows), y[rows]
    first, known = windows, dict[Position, float]()
    while fresh := [cell for cell in itertools.product(*windows) if cell not in known]:
        candidates = [
            {name: [axis.values[at]] for (name, axis), at in zip(axes.items(), cell, strict=True)} for cell in fresh
        ]
        known.update(zip(fresh, _cross_validate(estimator, candidates, X, y, folds, options), strict=True))
        errors = np.reshape([known[cell] for cell in itertools.product(*windows)], [len(w) for w in windows])
        best = _best_cell(errors, windows, list(axes.values()))
        windows = _grown(windows, best, list(axes.values()))
    grid = {name: [axes[name].values[at] for at in window] for name, window in zip(axes, windows, strict=True)}
    extended = [name for name, before, after in zip(axes, first, windows, strict=True) if before != after]
    stage = Stage(rows, len(folds), grid, errors, best, extended)
    return stage, tuple(window[at] for window, at in zip(windows, best, strict=True))


def _cross_validate(
    estimator: Any, candidates: list[dict], X: Any, y: np.ndarray, folds: list[Split], options: SearchOptions
) -> np.ndarray:
    metric = metric_name(options.metric, "classification" if is_classifier(estimator) else "regression")
    search = GridSearchCV(
        estimator,
        candidates,
        scoring=METRICS[metric].scorer(),
        cv=folds,
        refit=False,
        error_score="raise",
        client=options.client,
        checkpoint=options.checkpoint,
        progress=lambda done, total: options.report(f"Searching on {len(y):,} rows", done, total),
    )
    results = search.fit(X, y).cv_results_
    return np.abs(results["mean_test_score"])


def _best_cell(errors: np.ndarray, windows: list[range], axes: list[Axis]) -> Position:
    # Rounding noise must not break a true tie.
    errors = np.round(errors / (errors.max() or 1), _TIE_DIGITS)
    is_automatic = any(axis.start for axis in axes)
    unordered = [is_automatic and not _is_ordered(axis) for axis in axes]

    def drawbacks(cell: Position) -> tuple[Position, bool, float]:
        around = errors[
            tuple(at if alone else slice(max(at - 1, 0), at + 2) for at, alone in zip(cell, unordered, strict=True))
        ]
        choices = tuple(itertools.compress(cell, unordered))
        return choices, _grown(windows, cell, axes) != windows, around.mean() if is_automatic else 0

    return min(map(tuple, np.argwhere(errors == errors.min()).tolist()), key=drawbacks)


def _grown(windows: list[range], cell: Position, axes: list[Axis]) -> list[range]:
    """The windows, a step wider wherever the cell is on an edge and the axis goes on."""
    return [
        range(max(window.start - (at == 0), 0), min(window.stop + (at == len(window) - 1), len(axis.values)))
        for window, at, axis in zip(windows, cell, axes, strict=True)
    ]
