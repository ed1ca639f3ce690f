"""A part of the rows, and all that a model may do with many parts."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
import scipy.sparse as sp
from sklearn.utils.multiclass import check_classification_targets

from mercer._machine.memory import memory_budget
from mercer._machine.threads import check_cancelled, parallel_map

Result = TypeVar("Result")
Advance = Callable[[], None]


class Part(NamedTuple):
    """Checked rows."""

    X: Any  # floats, dense or CSR
    y: np.ndarray
    weights: np.ndarray | None
    positions: np.ndarray  # the rows' numbers in all the data

    @property
    def n_rows(self) -> int:
        return len(self.positions)

    def take(self, rows: Any) -> "Part":
        return Part(self.X[rows], self.y[rows], self.weights if self.weights is None else self.weights[rows],
                    self.positions[rows])  # fmt: skip

    def present(self) -> "Part":
        """Without the rows of no weight."""
        return self if self.weights is None or self.weights.all() else self.take(np.flatnonzero(self.weights))

    def lots(self, seed: int = 0) -> np.ndarray:
        """A random number in [0, 1) for each row, the same however the rows are parted: SplitMix64 of its position."""
        bits = (self.positions.astype(np.uint64) + np.uint64((seed << 32) + 1)) * np.uint64(0x9E3779B97F4A7C15)
        for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
            bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
        return (bits >> np.uint64(11)) * 2.0**-53

    @staticmethod
    def joined(*parts: "Part") -> "Part":
        X, y, weights, positions = zip(*parts, strict=True)
        return Part(
            sp.vstack(X, format="csr") if sp.issparse(X[0]) else np.concatenate(X),
            np.concatenate(y),
            None if weights[0] is None else np.concatenate(weights),
            np.concatenate(positions),
        )


class Reader(NamedTuple):
    """``read(*blocks)`` gives a part. The blocks, if there are any, are Dask's delayed values."""

    read: Callable[..., Part]
    blocks: tuple[Any, ...] = ()

    def __call__(self) -> Part:
        if not self.blocks:
            return self.read()
        import dask

        return self.read(*dask.compute(*self.blocks))


Route = Callable[[range, Part], list[Part]]  # a part's rows in each of some groups
Divide = Callable[[int, int, Part], tuple[Any, list[Any]]]  # for a group and a count: a summary, and so many pieces


class Parts:
    """Parts that are read one at a time, as often as they are wanted. ``cluster.py`` does the same on workers.

    Functions that are given to these methods can be pickled.
    """

    n_rows: int  # that have weight
    total_weight: float
    row_bytes: float
    classes: np.ndarray
    class_totals: np.ndarray  # of the weights

    def __init__(self, readers: Sequence[Reader]) -> None:
        self.readers = readers

    def __len__(self) -> int:
        return len(self.readers)

    def map(self, function: Callable[[Part], Result], advance: Advance = lambda: None) -> Iterator[Result]:
        """A small result from each part, in order. ``advance`` is called as each is done."""
        for read in self.readers:
            check_cancelled()
            yield function(read())
            advance()

    def total(self, add: Callable[[np.ndarray, Part], None], shape: tuple[int, ...], advance: Advance) -> np.ndarray:
        """A sum over the parts, to which ``add(sum, part)`` adds in place."""
        total = np.zeros(shape)
        list(self.map(functools.partial(add, total), advance))
        return total

    def map_pieces(
        self,
        route: Route,
        divide: Divide,
        work: Callable[[Any], Any],
        sizes: np.ndarray,
        n_pieces: list[int],
        advance: Advance,
        side_by_side: bool,
    ) -> list[tuple[Any, list[Any]]]:
        """Bring each group's rows together, divide them, and work on each piece. Give the summaries and results.

        ``sizes`` counts the groups' rows. One pass over the data gathers as many groups as have room.
        """

        def finish(piece: Any) -> Any:
            result = work(piece)
            advance()
            return result

        def do_group(group: int) -> tuple[Any, list[Any]]:
            summary, pieces = divide(group, n_pieces[group], Part.joined(*gathered.pop(group)))
            return summary, parallel_map(finish, pieces, side_by_side)

        found, step = [], max(int(memory_budget() / (2 * self.row_bytes * sizes.max())), 1)
        for first in range(0, len(sizes), step):
            wanted = range(first, min(first + step, len(sizes)))
            shares = self.map(functools.partial(route, wanted))
            gathered = dict(zip(wanted, zip(*shares, strict=True), strict=True))
            found += parallel_map(do_group, wanted, side_by_side)
        return found

    def survey(self, has_classes: bool) -> None:
        """Read every part, so that a fault shows before the work begins, and count the rows and classes."""
        counts, weights, n_bytes, classes, totals = zip(*self.map(functools.partial(_survey, has_classes)), strict=True)
        self.n_rows, self.total_weight = sum(counts), sum(weights)
        if not self.n_rows:
            raise ValueError("Sample weights must contain at least one non-zero number.")
        self.row_bytes = sum(n_bytes) / self.n_rows
        self.classes, codes = np.unique(np.concatenate(classes), return_inverse=True)
        self.class_totals = np.bincount(codes, np.concatenate(totals))

    def sample(self, size: int, seed: int = 0) -> Part:
        """So many of the rows that have weight, or all, in their order."""
        share = (size + 8 * math.sqrt(size) + 32) / self.n_rows  # fewer than ``size`` have odds below 1e-15
        drawn = Part.joined(*self.map(functools.partial(_draw, share, seed)))
        return drawn.take(np.sort(np.argsort(drawn.lots(seed))[:size]))


def _draw(share: float, seed: int, part: Part) -> Part:
    return part.take(np.flatnonzero(part.lots(seed) < share)).present()


def _survey(has_classes: bool, part: Part) -> tuple[int, float, int, np.ndarray, np.ndarray]:
    labels = part.y if has_classes else np.empty(0)
    if len(labels):
        check_classification_targets(labels)
    classes, codes = np.unique(labels, return_inverse=True)
    n_bytes = (12 * part.X.nnz if sp.issparse(part.X) else part.X.nbytes) + part.y.nbytes + 16 * part.n_rows
    weights = np.ones(part.n_rows) if part.weights is None else part.weights
    totals = np.bincount(codes, weights[: len(codes)])
    return int(np.count_nonzero(weights)), weights.sum(), n_bytes, classes, totals
