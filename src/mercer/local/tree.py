"""Cells of equal size, from splits at a quantile of the rows' leading direction, and the cells that are near a row."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.metrics.pairwise import euclidean_distances

from mercer._contract.arrays import dense
from mercer._parts import Part

_SAMPLE, _POWER_STEPS = 256, 12  # for a direction: any wide one will do, so it need not converge
_PROBES, _NEIGHBOURS = 32, 10


class Split(NamedTuple):
    """A row goes to the second side if its projection is over the threshold, or equals it and its lot is as large."""

    direction: Any  # one row of length 1, or of zeros; sparse if the data is
    threshold: float
    lot: float
    depth: int


class Tree(NamedTuple):
    """Split s lies between cells s and s + 1, and a run of cells is divided by the shallowest split within it."""

    directions: Any
    thresholds: np.ndarray
    depths: np.ndarray

    @classmethod
    def of(cls, splits: Sequence[Split], n_features: int) -> "Tree":
        rows = [split.direction for split in splits] or [np.empty((0, n_features))]
        directions = sp.vstack(rows, format="csr") if sp.issparse(rows[0]) else np.concatenate(rows)
        thresholds, depths = [split.threshold for split in splits], [split.depth for split in splits]
        return cls(directions, np.array(thresholds, np.float64), np.array(depths, np.int64))

    def divide(self, first: int, stop: int, X: Any) -> tuple[int, np.ndarray]:
        """For a run of cells: where its second side starts, and how far into that side each row of X lies."""
        split = first + int(self.depths[first : stop - 1].argmin())
        return split + 1, _project(X, self.directions[split : split + 1]) - self.thresholds[split]


def _project(X: Any, direction: Any) -> np.ndarray:
    """Not by BLAS, whose rounding depends on a row's place: equal rows must tie exactly."""
    vector = dense(direction).ravel()
    return X @ vector if sp.issparse(X) else np.einsum("ij,j->i", np.ascontiguousarray(X), vector)


def _leading_direction(X: Any, lots: np.ndarray) -> Any:
    """By power iteration on a sample. The direction is a sum of its rows, so it is sparse if they are."""
    rows = X[np.sort(np.argpartition(lots, min(_SAMPLE, len(lots)) - 1)[:_SAMPLE])].astype(np.float64)
    rows = rows if sp.issparse(rows) else rows - rows[0]
    rows = rows / (abs(rows).max() or 1.0)
    products, shares = dense(rows @ rows.T), np.random.default_rng(0).normal(size=rows.shape[0])
    for _ in range(_POWER_STEPS):
        shares = products @ (shares - shares.mean())
        shares = (shares - shares.mean()) / (np.linalg.norm(shares) or 1.0)
    direction = (rows.T @ shares)[None]
    direction /= np.linalg.norm(direction) or 1.0
    return sp.csr_array(direction) if sp.issparse(X) else direction


def grow(part: Part, n_cells: int) -> tuple[list[Split], list[Part]]:
    """Cells whose sizes differ by one row at most, and the splits between them. Tied rows are dealt out by lot."""

    def halve(rows: np.ndarray, count: int, depth: int) -> None:
        if count == 1:
            cells.append(part.take(rows))
            return
        X, own_lots = part.X[rows], lots[rows]
        direction = _leading_direction(X, own_lots)
        heights, cut = _project(X, direction), len(rows) * (count // 2) // count
        below, above = np.partition(heights, [cut - 1, cut])[cut - 1 : cut + 1]
        threshold = below + (above - below) / 2
        ties = np.append(np.sort(own_lots[heights == threshold]), 1.0)
        lot = ties[cut - np.count_nonzero(heights < threshold)]
        goes_second = _goes_second(heights - threshold, own_lots, lot)
        del X
        halve(rows[~goes_second], count // 2, depth + 1)
        splits.append(Split(direction, threshold, lot, depth))
        halve(rows[goes_second], count - count // 2, depth + 1)

    splits: list[Split] = []
    cells: list[Part] = []
    lots = part.lots(seed=1)  # other lots than those that drew a sample
    halve(np.arange(part.n_rows), n_cells, 0)
    return splits, cells


def _goes_second(beyond: np.ndarray, lots: np.ndarray, lot: float) -> np.ndarray:
    return (beyond > 0) | ((beyond == 0) & (lots >= lot))


def own_cells(splits: Sequence[Split], part: Part) -> np.ndarray:
    """The one cell that each training row belongs to."""
    tree, lots = Tree.of(splits, part.X.shape[1]), part.lots(seed=1)
    cells, pending = np.empty(part.n_rows, np.int32), [(0, len(splits) + 1, np.arange(part.n_rows))]
    while pending:
        first, stop, rows = pending.pop()
        if stop - first == 1:
            cells[rows] = first
        elif len(rows):
            middle, beyond = tree.divide(first, stop, part.X[rows])
            goes_second = _goes_second(beyond, lots[rows], splits[middle - 1].lot)
            pending += [(first, middle, rows[~goes_second]), (middle, stop, rows[goes_second])]
    return cells


def graft(top: Sequence[Split], branches: Sequence[Sequence[Split]]) -> list[Split]:
    """The splits of a tree in which each cell of ``top`` has been divided further."""
    splits, depth = [], 1 + max((split.depth for split in top), default=-1)
    for number, branch in enumerate(branches):
        splits += [*(split._replace(depth=split.depth + depth) for split in branch), *top[number : number + 1]]
    return splits


def reach_of(part: Part) -> float:
    """How far beyond its borders a cell's model is heard: as far as its rows usually are from their near neighbours.

    With few columns that is a thin strip, and with many it is capped by the cell's own spread.
    """
    X, lots = part.X.astype(np.float64), part.lots(seed=1)
    X = X if sp.issparse(X) else X - X[0]
    distances, rank = euclidean_distances(X[np.argsort(lots)[:_PROBES]], X), min(_NEIGHBOURS, part.n_rows - 1)
    spacing = np.median(np.partition(distances, rank, axis=1)[:, rank])
    return float(min(spacing, _project(X, _leading_direction(X, lots)).std()))


def grouped(keys: np.ndarray, is_used: np.ndarray) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Each distinct value among the used entries of a matrix, with the rows and columns where it stands."""
    rows, columns = np.nonzero(is_used)
    order = np.argsort(keys[rows, columns], kind="stable")
    rows, columns = rows[order], columns[order]
    values, starts = np.unique(keys[rows, columns], return_index=True)
    return zip(values.tolist(), np.split(rows, starts)[1:], np.split(columns, starts)[1:], strict=True)


def near_cells(tree: Tree, reaches: np.ndarray, X: Any, most: int) -> tuple[np.ndarray, np.ndarray]:
    """For each row, ``most`` cells and their shares in its answer, which change continuously across the seams.

    A row's excess e for a cell adds up its squared distances beyond the cell's borders, so it is 0 inside. A share is
    in proportion to (1 − e/reach²)(1 − e/ê), where ê is the excess for the nearest cell that is left out. A run of
    cells has the excess of its nearest cell, so keeping the nearest runs at each depth finds the nearest cells.
    """
    n_cells, limit = len(reaches), reaches.max() ** 2
    # The run of cells from a up to b is numbered a × n_cells + (b − a − 1).
    runs, excess = np.full((X.shape[0], most + 1), n_cells - 1), np.full((X.shape[0], most + 1), np.inf)
    excess[:, 0] = 0
    while (is_open := (runs % n_cells > 0) & (excess <= limit)).any():
        others, other_excess = np.zeros_like(runs), np.full(excess.shape, np.inf)
        for run, rows, slots in grouped(runs, is_open):
            first, stop = run // n_cells, run // n_cells + run % n_cells + 1
            middle, beyond = tree.divide(first, stop, X[rows])
            sides = np.array([first * n_cells + middle - first - 1, middle * n_cells + stop - middle - 1])
            side = (beyond > 0).astype(np.intp)
            runs[rows, slots], others[rows, slots] = sides[side], sides[1 - side]
            other_excess[rows, slots] = excess[rows, slots] + np.square(beyond)
        runs, excess = np.hstack([runs, others]), np.hstack([excess, other_excess])
        nearest = np.argsort(excess, axis=1, kind="stable")[:, : most + 1]
        runs, excess = np.take_along_axis(runs, nearest, 1), np.take_along_axis(excess, nearest, 1)
    left_out = np.minimum(excess[:, most:], limit)
    cells, excess = runs[:, :most] // n_cells, excess[:, :most]
    with np.errstate(divide="ignore", invalid="ignore"):
        shares = np.fmax(1 - excess / reaches[cells] ** 2, 0) * np.fmax(1 - excess / left_out, 0)
    shares[excess == 0] = 1
    return cells, shares / shares.sum(axis=1, keepdims=True)
