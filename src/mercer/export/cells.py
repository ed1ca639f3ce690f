"""The graph of `LocalModels`: which cells answer for a row, and in what shares. See ``mercer.local``."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mercer.export.tables import doubles, one_hot
from mercer.export.tensors import Tensor, at_most, in_batches, join, where
from mercer.local import LocalModels
from mercer.local.cells import class_places


def blender(model: LocalModels, x: Tensor) -> Callable[[Callable[[int, Tensor], Tensor]], Tensor]:
    """What adds up ``answer(cell, rows)`` by the cells' shares. Each cell sees only the rows in which it has a say."""
    shares = in_batches(lambda rows: _shares(model, rows), x)

    def blend(answer: Callable[[int, Tensor], Tensor]) -> Tensor:
        total: Any = None
        for cell in range(shares.width):
            share = shares.columns(cell, cell + 1)
            rows = (share > 0).reshape().nonzero().reshape()
            term = answer(cell, x.take(rows, 0)) * share.take(rows, 0)
            total = total or share * np.zeros(term.width)
            total = Tensor("ScatterND", [total, rows.reshape(1), total.take(rows, 0) + term], total.shape, np.float64)
        return total

    return blend


def _paths(depths: np.ndarray) -> np.ndarray:
    """For each cell, the split at each depth: as s on its first side, s + n_splits on its second, and then as −1."""
    paths = np.full((len(depths) + 1, depths.max() + 1), -1)
    runs = [(0, len(paths), 0)]
    for first, stop, depth in runs:
        if stop - first > 1:
            split = first + int(depths[first : stop - 1].argmin())
            paths[first : split + 1, depth], paths[split + 1 : stop, depth] = split, split + len(depths)
            runs += [(first, split + 1, depth + 1), (split + 1, stop, depth + 1)]
    return paths


def _shares(model: LocalModels, x: Tensor) -> Tensor:
    """As ``mercer.local.tree.near_cells``, with a column for every cell."""
    paths, n_cells = _paths(model.depths_), len(model.reaches_)
    order = np.lexsort((paths >= n_cells - 1).T)  # in which that search meets cells that tie
    beyond = x @ doubles(model.directions_).T - model.thresholds_
    squares = join([_positive(beyond), _positive(-beyond), x.columns(0, 1) * 0]) ** 2
    left = excess = squares.take(paths[order]).sum(2, keep=False)
    for _ in range(min(model.n_blended, n_cells)):
        left = where(one_hot((-left).argmax(), n_cells) > 0, np.inf, left)
    left_out = at_most(-(-left).max(), model.reaches_.max() ** 2)
    shares = _positive(1 - excess / model.reaches_[order] ** 2) * _positive(1 - excess / left_out)
    shares = where(left.equals(np.inf), where(excess.equals(0), 1, shares), 0).take(np.argsort(order))
    return shares / shares.sum()


def _positive(x: Tensor) -> Tensor:
    return where(x > 0, x, 0)


def _spread(model: LocalModels, cell: int, own: Tensor, otherwise: float) -> Tensor:
    """A cell's columns among those of all the classes."""
    columns = np.full(len(model.classes_), own.width)
    columns[class_places(model.estimators_[cell], model.class_counts_[cell], model.classes_)] = np.arange(own.width)
    return join([own, own.columns(0, 1) * 0 + otherwise]).take(columns)


def cell_probabilities(model: LocalModels, cell: int, own: Any) -> Tensor:
    """As ``mercer.local.cells.probabilities``."""
    count, priors = model.class_counts_[cell].sum(), model.class_counts_.sum(axis=0) / model.class_counts_.sum()
    return (_spread(model, cell, own, 0) * count + priors) / (count + 1)


def cell_scores(model: LocalModels, cell: int, own: Any) -> Tensor:
    """As ``mercer.local.cells.scores``."""
    if own.width > 1:
        own -= (own.max() + where(one_hot(own.argmax(), own.width) > 0, -np.inf, own).max()) / 2
    elif model.estimators_[cell] is not None:
        own = join([-own, own])
    found, least = _spread(model, cell, own, -np.inf), at_most(-own.max(), -1)
    return where(found > least, found, least)
