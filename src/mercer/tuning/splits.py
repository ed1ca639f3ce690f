"""Which rows go where: folds, a hold-out and growing subsets."""

import contextlib
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.model_selection import KFold, StratifiedKFold

from mercer._contract.gate import plain
from mercer.preprocessing.values import as_table
from mercer.tuning.structure import Structure

Split = tuple[np.ndarray, np.ndarray]

_MOST_WITHOUT_SUBSETS = 4000
_FIRST_SUBSET = 1000
_LAST_SUBSET = 8000
_GROWTH = 3
_KEPT_PER_CLASS, _KEPT_IF_RARE_MATTERS = 10, 100
_INDEPENDENT = Structure()


def as_rows(X: Any) -> Any:
    """Any data in a form that `take` can cut."""
    X = as_table(X)
    return plain(X).tocsr() if hasattr(X, "tocsr") else X if hasattr(X, "iloc") else np.asarray(X)


def take(X: Any, rows: np.ndarray | slice) -> Any:
    """These rows of an array, sparse matrix or DataFrame."""
    return X.iloc[rows] if hasattr(X, "iloc") else plain(X)[rows]


def make_folds(
    y: np.ndarray, n_folds: int, *, stratify: bool, shuffle: bool, seed: int, structure: Structure = _INDEPENDENT
) -> list[Split]:
    """Contiguous blocks, or shuffled folds that share out each class evenly. Tiny data gets fewer folds.

    Groups stay whole. In time, the folds cut up the later half, and each trains on all that came before it.
    """
    if n_folds < 2:
        raise ValueError(f"Cross-validation needs at least 2 folds; got {n_folds}.")
    if structure:
        places = _group_places(y, structure.groups, stratify, shuffle, seed)
        if structure.times is not None:
            return _forward(structure, 0.5 + np.arange(n_folds) / (2 * n_folds), places)
        blocks = (places * n_folds).astype(int) if structure.n_groups > n_folds else places
        return [(np.flatnonzero(blocks != block), np.flatnonzero(blocks == block)) for block in np.unique(blocks)]
    if not (stratify and shuffle):
        folds = list(KFold(min(n_folds, len(y)), shuffle=shuffle, random_state=seed if shuffle else None).split(y))
        if stratify and any((y[train] == y[train[0]]).all() for train, _ in folds):
            raise ValueError("A contiguous fold leaves one class to train on. Shuffle rows that are sorted by class.")
        return folds
    n_folds = min(n_folds, np.unique(y, return_counts=True)[1].max())
    with quiet_about_small_classes():
        return list(StratifiedKFold(n_folds, shuffle=True, random_state=seed).split(y, y))


@contextlib.contextmanager
def quiet_about_small_classes() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class|The number of unique classes")
        yield


def hold_out(
    y: np.ndarray, size: float, *, stratify: bool, shuffle: bool, seed: int, structure: Structure = _INDEPENDENT
) -> Split:
    """Rows to train on and rows to test on. ``size`` is the latter's share or, from 1 up, their count.

    Without ``shuffle`` the test rows are the last ones. Whole groups, or whole times, come as near as they can.
    """
    count = size * len(y) if size < 1 else size
    if not 0.5 < count < len(y) - 0.5:
        raise ValueError(f"A test size of {size:g} leaves none of the {len(y):,} rows to train on or to test on.")
    n_test = round(count)
    if structure:
        start, places = 1 - n_test / len(y), _group_places(y, structure.groups, stratify, shuffle, seed)
        if structure.times is not None:
            return _forward(structure, np.array([start]), places)[0]
        tested = (places >= min(start, places.max())) & (places > places.min())
        return np.flatnonzero(~tested), np.flatnonzero(tested)
    order = _even_order(y, stratify, seed, n_first=1) if shuffle else np.arange(len(y))
    return np.sort(order[:-n_test]), np.sort(order[-n_test:])


def _group_places(y: np.ndarray, groups: np.ndarray | None, stratify: bool, shuffle: bool, seed: int) -> np.ndarray:
    """Line the groups up, and give each row the middle of its group, as a share of the line."""
    if groups is None:
        return np.zeros(len(y))
    _, groups, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    rarest = np.full(len(sizes), len(y))
    if stratify:  # A group goes by the rarest class that it holds, since those rows most need spreading.
        _, classes, counts = np.unique(y, return_inverse=True, return_counts=True)
        np.minimum.at(rarest, groups, counts.argsort(kind="stable").argsort()[classes])
    order = _even_order(rarest, stratify, seed, n_first=0) if shuffle else np.arange(len(sizes))
    return (np.cumsum(sizes[order]) - sizes[order] / 2)[order.argsort()][groups] / len(y)


def _forward(structure: Structure, starts: np.ndarray, places: np.ndarray) -> list[Split]:
    """A split for each period of time, which begins at a share ``starts`` of the rows. No time is cut in two."""
    times, groups = structure.times, structure.groups
    assert times is not None
    ordered = np.sort(times)
    positions = np.clip(np.rint(starts * len(times)), ordered.searchsorted(ordered[0], "right"), len(times) - 1)
    edges = np.unique(ordered[positions.astype(int)])
    periods, splits = edges.searchsorted(times, side="right") - 1, []
    for period in range(len(edges)):
        train, test = periods < period, periods == period
        if groups is not None:
            # Tested groups leave the training rows. Where most run on through time, they take turns to be tested.
            if 4 * np.isin(groups[train], groups[test]).sum() > train.sum():
                waiting = np.unique(places[test])
                turns = np.array_split(waiting, min(len(waiting), max(len(edges), 3)))
                test &= np.isin(places, turns[period % len(turns)])
            train &= ~np.isin(groups, groups[test])
        if not train.any():
            raise ValueError(
                f"Some later rows have no earlier ones in other groups to learn from. {structure.advice()}"
            )
        splits.append((np.flatnonzero(train), np.flatnonzero(test)))
    return splits


def subset(y: np.ndarray, size: int, *, stratify: bool, seed: int, per_class: int = _KEPT_PER_CLASS) -> np.ndarray:
    """Random rows in their original order. Each subset holds the smaller ones, and some of every class."""
    if size >= len(y):
        return np.arange(len(y))
    if stratify:
        size = max(size, np.minimum(np.unique(y, return_counts=True)[1], per_class).sum())
    return np.sort(_even_order(y, stratify, seed, n_first=per_class)[:size])


def rows_per_class(rare_matters: bool) -> int:
    """How many of each class a `subset` keeps: more where a rare class counts as much as a common one."""
    return _KEPT_IF_RARE_MATTERS if rare_matters else _KEPT_PER_CLASS


def subset_sizes(n_rows: int) -> list[int]:
    """Sizes that triple up to 8,000 rows or a quarter of the data, whichever is more.

    A fit costs about the square of its rows, so a search on a quarter of them costs about one final fit.
    """
    sizes = [min(n_rows, max(_LAST_SUBSET, n_rows // 4))]
    while n_rows > _MOST_WITHOUT_SUBSETS and sizes[0] // _GROWTH >= _FIRST_SUBSET:
        sizes.insert(0, sizes[0] // _GROWTH)
    return sizes


def _even_order(y: np.ndarray, stratify: bool, seed: int, n_first: int) -> np.ndarray:
    """A shuffle that opens with ``n_first`` rows of each class and spreads the rest of each evenly."""
    order = np.random.default_rng(seed).permutation(len(y))
    if not stratify:
        return order
    _, classes, counts = np.unique(y[order], return_inverse=True, return_counts=True)
    rank = np.argsort(np.argsort(classes, kind="stable")) - (np.cumsum(counts) - counts)[classes]
    return order[np.argsort(np.where(rank < n_first, 0, (rank + 0.5) / counts[classes]), kind="stable")]
