"""The clusters' weighted means, kept up to date from the rows that change cluster.

Each sum is held in two floats, so a row that leaves takes out just what it brought, however large it was.
"""

from typing import NamedTuple

import numpy as np

from mercer import simd
from mercer.cluster.rows import Centres, Rows, add_exactly, in_ranges, measure
from mercer.jit import inlined, jit


class _Sums(NamedTuple):
    high: np.ndarray  # (n_clusters, n_features + 1), with the weight last
    low: np.ndarray
    sizes: np.ndarray  # in rows of positive weight
    changed: np.ndarray
    counted: np.ndarray  # the cluster that each row is counted in, or −1


class Means:
    """The sums and sizes of the clusters."""

    def __init__(self, rows: Rows, weights: np.ndarray, n_clusters: int) -> None:
        self.rows, self.weights = rows, weights
        high, low = np.zeros((2, n_clusters, rows.n_features + 1))
        self.sizes = np.zeros(n_clusters, np.int64)
        self.sums = _Sums(
            high, low, self.sizes, np.zeros(n_clusters, bool), np.full(rows.n_rows, -1, np.int32)
        )

    def count(self, labels: np.ndarray) -> None:
        """Bring the sums into line with the labels."""
        (moved,) = (labels != self.sums.counted).nonzero()
        cost = len(moved) * (20 + self.rows.mean_length)
        # Threads share out the clusters, so each sum takes its rows in the same order for any thread count.
        in_ranges(_transfer, len(self.sizes), cost, self.rows, self.weights, moved, labels, self.sums)
        self.sums.counted[:] = labels

    def overall(self) -> np.ndarray:
        """The mean of all rows."""
        totals = self.sums.high.sum(axis=0)
        return totals[:-1] / totals[-1]

    def move(self, centres: Centres) -> np.ndarray:
        """Put the centres on the means, in the data's precision, and return the distance that each went."""
        steps = np.zeros(len(self.sizes))
        cost = int(np.count_nonzero(self.sums.changed)) * self.rows.n_features
        in_ranges(_move, len(steps), cost, self.rows, self.sums, centres, steps)
        return steps


@jit(_nrt=False)
def _transfer(
    first: int, stop: int, rows: Rows, weights: np.ndarray, moved: np.ndarray, labels: np.ndarray, sums: _Sums
) -> None:
    for row in moved:
        for cluster, sign in ((sums.counted[row], -1), (labels[row], 1)):
            if first <= cluster < stop and weights[row]:
                _add_row(rows, row, sign * weights[row], sums.high[cluster], sums.low[cluster])
                sums.sizes[cluster] += sign
                sums.changed[cluster] = True


@inlined
def _add_row(rows: Rows, row: int, weight: float, high: np.ndarray, low: np.ndarray) -> None:
    high[-1], low[-1] = add_exactly(high[-1], low[-1], weight)
    if len(rows.starts):
        for at in range(rows.starts[row], rows.starts[row + 1]):
            to = np.uintp(simd.item(rows.features, at))
            high[to], low[to] = add_exactly(high[to], low[to], weight * simd.item(rows.values, at))
    else:
        values = rows.dense[row]
        for feature in range(len(values)):
            high[feature], low[feature] = add_exactly(high[feature], low[feature], weight * values[feature])


@jit(_nrt=False)
def _move(first: int, stop: int, rows: Rows, sums: _Sums, centres: Centres, steps: np.ndarray) -> None:
    for cluster in range(first, stop):
        if sums.changed[cluster] and sums.sizes[cluster]:
            high, low, point = sums.high[cluster], sums.low[cluster], centres.points[cluster]
            weight, squared = high[-1] + low[-1], 0.0
            for feature in range(len(point)):
                mean = rows.values.dtype.type((high[feature] + low[feature]) / weight)
                squared += (mean - point[feature]) ** 2
                point[feature] = mean
            steps[cluster] = np.sqrt(squared)
            if len(rows.starts):
                measure(centres, cluster)
        sums.changed[cluster] = False
