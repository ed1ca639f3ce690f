"""Cells of equal size, from splits at a quantile of the rows' leading direction, and the cells that are near a row.

A row's *excess* for a cell adds up its squared distances beyond the cell's borders, so it is 0 inside.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.metrics.pairwise import euclidean_distances

from mercer._contract.arrays import dense
from mercer._parts import Part

_SAMPLE, _POWER_STEPS = 256, 12  # for a direction: any wide one will do, so it need not converge
_PROBES, _NEIGHBOURS = 32, 10
_SURFACE = 0.75  # a run of c cells borrows c to this power times what one does, since its inner borders need nothing


class Split(NamedTuple):
    """A row goes to the second side if its projection is over the threshold, or equals it and its lot is as large."""

    direction: Any  # one row of length 1, or of zeros; sparse if the data is
    threshold: float
    lot: float
    depth: int
    limits: tuple[float, ...] = (np.inf, np.inf)  # each side borrows the rows whose excess is less


class Members(NamedTuple):
    """The rows of a part that a run of cells holds: its own, and those that it borrows, with their excess."""

    own: np.ndarray
    borrowed: np.ndarray = np.empty(0, np.intp)
    excess: np.ndarray = np.empty(0)

    @property
    def rows(self) -> np.ndarray:
        return np.concatenate([self.own, self.borrowed])

    def sides(self, split: Split, heights: np.ndarray, lots: np.ndarray) -> Iterator["Members"]:
        """The members of each side, given the projections of ``rows``. Each side borrows all the others."""
        rows, beyond, is_own = self.rows, heights - split.threshold, np.arange(len(heights)) < len(self.own)
        goes_second = (beyond > 0) | ((beyond == 0) & (lots[rows] >= split.lot))
        before = np.concatenate([np.zeros(len(self.own)), self.excess])
        for is_inside in ~goes_second, goes_second:
            stays = is_own & is_inside
            others = np.flatnonzero(~stays)
            excess = (before + np.square(beyond) * ~is_inside)[others]
            yield Members(rows.compress(stays), rows[others], excess)

    def within(self, limit: float) -> "Members":
        near = np.flatnonzero(self.excess < limit)
        return Members(self.own, self.borrowed[near], self.excess[near])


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


def _rows(X: Any, rows: np.ndarray) -> Any:
    """For short rows in C order, ``take`` is several times quicker than indexing."""
    return X.take(rows, axis=0) if isinstance(X, np.ndarray) and X.flags.c_contiguous else X[rows]


def _project(X: Any, direction: Any) -> np.ndarray:
    """Not by BLAS, whose rounding depends on a row's place: equal rows must tie exactly."""
    vector = dense(direction).ravel()
    return X @ vector if sp.issparse(X) else np.einsum("ij,j->i", np.ascontiguousarray(X), vector)


def _leading_direction(X: Any, lots: np.ndarray) -> Any:
    """By power iteration on a sample of the first rows, which have lots. A sum of sparse rows is sparse."""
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


def grow(
    part: Part, members: Members, n_cells: int, overlap: float, leaf_cells: float = 1
) -> tuple[list[Split], list[Members]]:
    """Cells whose own rows differ in number by one at most, and the splits between them. Tied rows go by lot.

    Each cell borrows up to ``overlap`` times as many of the nearest. It may later be divided into ``leaf_cells``.
    """

    def choose(run: Members, counts: tuple[int, int], depth: int) -> tuple[Split, list[Members]]:
        X, n_own, own_lots = _rows(part.X, run.rows), len(run.own), lots[run.own]
        direction, cut = _leading_direction(X, own_lots), n_own * counts[0] // sum(counts)
        heights = _project(X, direction)
        below, above = np.partition(heights[:n_own], [cut - 1, cut])[cut - 1 : cut + 1]
        threshold = below + (above - below) / 2
        ties = np.append(np.sort(own_lots[heights[:n_own] == threshold]), 1.0)
        split = Split(direction, threshold, ties[cut - np.count_nonzero(heights[:n_own] < threshold)], depth)
        sides = list(run.sides(split, heights, lots))
        limits = [
            _limit(side.excess, int(overlap * len(side.own) * (count * leaf_cells) ** (_SURFACE - 1)))
            for side, count in zip(sides, counts, strict=True)
        ]
        return split._replace(limits=tuple(limits)), list(map(Members.within, sides, limits))

    def halve(run: Members, count: int, depth: int) -> None:
        if count == 1:
            cells.append(run)
            return
        split, (first, second) = choose(run, counts := (count // 2, count - count // 2), depth)
        halve(first, counts[0], depth + 1)
        splits.append(split)
        halve(second, counts[1], depth + 1)

    splits: list[Split] = []
    cells: list[Members] = []
    lots = part.lots(seed=1)  # other lots than those that drew a sample
    halve(members, n_cells, 0)
    return splits, cells


def _limit(excess: np.ndarray, count: int) -> float:
    """The greatest value that no more than ``count`` lie below."""
    return 0.0 if not count else np.inf if count >= len(excess) else float(np.partition(excess, count)[count])


def members_of(splits: Sequence[Split], part: Part, wanted: range) -> list[Members]:
    """For each of the wanted cells, which of any training rows it holds."""

    def visit(first: int, stop: int, run: Members) -> list[Members]:
        if stop <= wanted.start or wanted.stop <= first:
            return []
        if stop - first == 1:
            return [run]
        at = min(range(first, stop - 1), key=lambda at: splits[at].depth)
        sides = run.sides(splits[at], _project(_rows(part.X, run.rows), splits[at].direction), lots)
        one, other = map(Members.within, sides, splits[at].limits)
        return visit(first, at + 1, one) + visit(at + 1, stop, other)

    lots = part.lots(seed=1)
    return visit(0, len(splits) + 1, Members(np.arange(part.n_rows)))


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

    A share is in proportion to (1 − e/reach²)(1 − e/ê), for the excess e, and that of the nearest cell that is left
    out, ê. A run of cells has the excess of its nearest, so keeping the nearest runs at each depth finds those cells.
    """
    n_cells, limit = len(reaches), reaches.max() ** 2
    # The run of cells from a up to b is numbered a × n_cells + (b − a − 1).
    runs, excess = np.full((X.shape[0], most + 1), n_cells - 1), np.full((X.shape[0], most + 1), np.inf)
    excess[:, 0] = 0
    while (is_open := (runs % n_cells > 0) & (excess <= limit)).any():
        others, other_excess = np.zeros_like(runs), np.full(excess.shape, np.inf)
        for run, rows, slots in grouped(runs, is_open):
            first, stop = run // n_cells, run // n_cells + run % n_cells + 1
            middle, beyond = tree.divide(first, stop, _rows(X, rows))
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
