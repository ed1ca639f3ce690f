"""Ways to cut the tie between rows and their labels, which keep the ties among the labels themselves."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mercer.tuning.structure import Structure


class Shuffles(NamedTuple):
    """Each of the ``n_orders`` orders gives, for every row, the row whose label it takes."""

    scheme: str
    n_orders: int
    orders: Iterator[np.ndarray]
    units: np.ndarray  # rows whose labels every shuffle deals out once each
    changes_shares: bool = False  # as when groups of unequal sizes trade labels


def shuffles_for(y: np.ndarray, structure: Structure, count: int, seed: int, keeps_order: bool = False) -> Shuffles:
    """Those that suit the structure. With none, ``keeps_order`` takes the rows' order for time."""
    rng, rows, times = np.random.default_rng([seed, 1]), np.arange(len(y)), structure.times  # not the folds' stream
    if structure.groups is not None and times is not None:
        raise ValueError(
            f"A permutation test cannot keep both the groups and the time order. {structure.rule()} "
            "If one of them does not matter, give --groups none or --time none, or in Python groups='none' or "
            "time='none'."
        )
    if structure.groups is not None:
        _, firsts, groups = np.unique(structure.groups, return_index=True, return_inverse=True)
        if (y == y[firsts][groups]).all():
            orders = (rng.permutation(firsts)[groups] for _ in range(count))
            return Shuffles("between-groups", count, orders, firsts, bool(np.ptp(np.bincount(groups))))
        return Shuffles("within-groups", count, (_among_groups(groups, rng) for _ in range(count)), rows)
    if times is None and not keeps_order:
        return Shuffles("rows", count, (rng.permutation(rows) for _ in range(count)), rows)
    times = rows if times is None else times
    in_order = times.argsort(kind="stable")
    # Small shifts stay in: without them, slowly changing labels would look special where they are.
    shifts = rng.permutation(np.unique(times[in_order], return_index=True)[1][1:])[:count]
    places = in_order.argsort()
    return Shuffles("shifts", len(shifts), (np.roll(in_order, -shift)[places] for shift in shifts), rows)


def _among_groups(groups: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each group takes the labels of a random group of its size, in a random order."""
    sizes, order = np.bincount(groups), np.empty(len(groups), np.intp)
    donors = np.lexsort((rng.random(len(groups)), rng.permutation(len(sizes))[groups], sizes[groups]))
    order[np.lexsort((groups, sizes[groups]))] = donors
    return order
