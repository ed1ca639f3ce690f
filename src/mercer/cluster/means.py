"""The clusters' weighted means, kept up to date from the rows that change cluster.

Each sum is held in two floats, so a row that leaves takes out just what it brought. Where weights differ by more
than the second float can make good, the sums are made afresh each time, each cluster's in units of its heaviest row.
The rows are cut into *parts* with sums of their own. Threads share out the parts, whose number depends on
the data alone.
"""

from typing import Any, NamedTuple

import numpy as np

from mercer._machine import simd
from mercer._machine.jit import inlined, jit
from mercer._machine.rows import Rows
from mercer._machine.threads import map_shares
from mercer.cluster.rows import Centres, add_exactly, dense_row, measure, request, squared_gap

_BLOCK = 2048  # rows searched for changes at a time
_UNEVEN = 1e12  # the rounding that so heavy a row leaves in two floats is still below that of a light one


class _Sums(NamedTuple):
    high: np.ndarray  # (n_parts, n_clusters, n_features + 1), with the weight last
    low: np.ndarray
    sizes: np.ndarray  # (n_parts, n_clusters), in rows of positive weight
    changed: np.ndarray  # (n_parts, n_clusters)
    counted: np.ndarray  # the cluster that each row is counted in, or −1


def unit_of(weights: Any) -> Any:
    """A power of two near each weight. Only ratios matter, and dividing by it brings them into range unrounded."""
    return np.ldexp(1.0, np.frexp(weights)[1] - 1)


class Means:
    """The sums of the clusters, and their ``sizes``."""

    def __init__(self, rows: Rows, weights: np.ndarray, n_clusters: int) -> None:
        self.rows, self._expected_moves, heaviest = rows, rows.n_rows, weights.max()
        is_uneven = ((weights < heaviest / _UNEVEN) & (weights > 0)).any()
        self._uneven_weights = weights if is_uneven else None
        self.weights, self._shares = weights / unit_of(heaviest), np.ones(n_clusters)
        n_parts = min(max(len(rows.values) // (256 * n_clusters * rows.n_features), 1), 16)
        high, low = np.zeros((2, n_parts, n_clusters, rows.n_features + 1))
        sizes = np.zeros((n_parts, n_clusters), np.int64)
        self.sums = _Sums(high, low, sizes, sizes > 0, np.full(rows.n_rows, -1, np.int32))

    def count(self, labels: np.ndarray) -> None:
        """Bring the sums into line with the labels."""
        if self._uneven_weights is not None:
            self._restart(self._uneven_weights, labels)
        cost = self.rows.n_rows / 3 + self._expected_moves * (10 + self.rows.mean_length / 2)
        state = self.rows, self.weights, labels, self.sums
        self._expected_moves = sum(map_shares(_transfer, len(self.sums.high), cost, *state)) // 2
        self.sizes = self.sums.sizes.sum(axis=0)

    def _restart(self, weights: np.ndarray, labels: np.ndarray) -> None:
        heaviest = np.zeros(len(self._shares))
        np.maximum.at(heaviest, labels, weights)
        units = unit_of(np.where(heaviest > 0, heaviest, heaviest.max()))
        # A row stays present however light it is.
        self.weights = np.maximum(weights / units[labels], (weights > 0) * np.finfo(float).tiny)
        self._shares, self._expected_moves = units / units.max(), self.rows.n_rows
        self.sums.high[:], self.sums.low[:], self.sums.sizes[:], self.sums.counted[:] = 0, 0, 0, -1

    def overall(self) -> np.ndarray:
        """The mean of all rows."""
        totals = np.einsum("pkj,k->j", self.sums.high, self._shares)
        return totals[:-1] / totals[-1]

    def move(self, centres: Centres) -> np.ndarray:
        """Put the centres on the means, in the data's precision, and return the distance that each went."""
        steps = np.zeros(len(self.sizes))
        map_shares(_move, len(steps), self.sums.high.size / 3, self.rows, self.sums, self.sizes, centres, steps)
        return steps


@jit
def _transfer(begin: int, end: int, rows: Rows, weights: np.ndarray, labels: np.ndarray, sums: _Sums) -> int:
    """Bring a range of parts up to date, and count the rows that moved."""
    moved, n_parts, total = np.empty(_BLOCK, np.int64), len(sums.high), 0
    for part in range(begin, end):
        stop = rows.n_rows * (part + 1) // n_parts
        for first in range(rows.n_rows * part // n_parts, stop, _BLOCK):
            count = 0
            for row in range(first, min(first + _BLOCK, stop)):
                if simd.item(labels, row) != simd.item(sums.counted, row):
                    moved[count] = row
                    count += 1
            _transfer_rows(rows, moved, count, weights, labels, sums, part)
            total += count
    return total


@jit(_nrt=False, no_cpython_wrapper=True)
def _transfer_rows(
    rows: Rows, moved: np.ndarray, count: int, weights: np.ndarray, labels: np.ndarray, sums: _Sums, part: int
) -> None:
    for position in range(count):
        row = np.uintp(moved[position])
        if not len(rows.starts):
            ahead = moved[min(position + 2, count - 1)] * rows.n_features
            request(rows.values, ahead, ahead + rows.n_features)
        for cluster, sign in ((sums.counted[row], -1), (labels[row], 1)):
            if cluster >= 0 and weights[row]:
                _add_row(
                    rows,
                    moved[position],
                    sign * weights[row],
                    sums.high[part, cluster],
                    sums.low[part, cluster],
                )
                sums.sizes[part, cluster] += sign
                sums.changed[part, cluster] = True
        sums.counted[row] = labels[row]


@inlined
def _add_row(rows: Rows, row: int, weight: float, high: np.ndarray, low: np.ndarray) -> None:
    high[-1], low[-1] = add_exactly(high[-1], low[-1], weight)
    if len(rows.starts):
        for at in range(rows.starts[row], rows.starts[row + 1]):
            to = np.uintp(simd.item(rows.features, at))
            high[to], low[to] = add_exactly(high[to], low[to], weight * simd.item(rows.values, at))
    else:
        values = dense_row(rows, row)
        for feature in range(len(values)):
            high[feature], low[feature] = add_exactly(high[feature], low[feature], weight * values[feature])


@jit
def _move(
    first: int, stop: int, rows: Rows, sums: _Sums, sizes: np.ndarray, centres: Centres, steps: np.ndarray
) -> None:
    high, low = np.empty(rows.n_features + 1), np.empty(rows.n_features + 1)
    for cluster in range(first, stop):
        changed = False
        for part in range(len(sums.changed)):
            changed |= sums.changed[part, cluster]
            sums.changed[part, cluster] = False
        if not (changed and sizes[cluster]):
            continue
        for at in range(len(high)):
            high[at] = low[at] = 0
        for part in range(len(sums.changed)):
            more, rest = sums.high[part, cluster], sums.low[part, cluster]
            for at in range(len(high)):
                high[at], low[at] = add_exactly(high[at], low[at] + rest[at], more[at])
        point, weight = centres.points[cluster], high[-1] + low[-1]
        for feature in range(len(point)):
            mean = rows.values.dtype.type((high[feature] + low[feature]) / weight)
            high[feature], point[feature] = point[feature], mean
        steps[cluster] = np.sqrt(squared_gap(point, high))
        if len(rows.starts):
            measure(centres, cluster)
