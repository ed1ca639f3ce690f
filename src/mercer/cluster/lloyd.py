"""Lloyd's iterations, and the rule that leaves no cluster empty."""

from typing import Any, NamedTuple

import numpy as np

from mercer._machine.rows import Rows
from mercer.cluster.assignment import Assignment
from mercer.cluster.columns import Columns, row_cost, suits_columns
from mercer.cluster.means import Means, unit_of
from mercer.cluster.rows import Centres, as_centres, own_distances, take
from mercer.cluster.screen import Screen

_BOUNDS_FROM = 6  # nanoseconds a row; bounds take longer than this to keep


class Clustering(NamedTuple):
    centres: np.ndarray
    labels: np.ndarray
    inertia: float  # in the weights' `unit_of`, so that it can be compared without overflow
    n_iter: int
    n_empty: int


class _Comparison:
    """An `Assignment` that keeps no bounds, but compares every row with every centre."""

    def __init__(self, X: Any, centres: Centres) -> None:
        self.columns, self.centres, self.labels = Columns(X), centres, np.zeros(X.shape[0], np.int32)

    def update(self) -> None:
        self.columns.nearest(self.centres.points, self.labels)

    def moved(self, steps: np.ndarray) -> None:
        pass

    def forget(self) -> None:
        pass


def lloyd(
    X: Any, rows: Rows, screen: Screen, weights: np.ndarray, start: np.ndarray, max_iter: int, tol: float, verbose: bool
) -> Clustering:
    """Iterate until no row changes cluster, or the squared steps sum to at most ``tol`` mean variances."""
    centres = as_centres(rows, start)
    is_cheap = suits_columns(X) and row_cost(rows.n_features, len(start)) < _BOUNDS_FROM
    assignment = _Comparison(X, centres) if is_cheap else Assignment(rows, screen, centres)
    means, labels = Means(rows, weights, len(start)), assignment.labels
    relative = weights / unit_of(weights.max())

    def assign() -> None:
        assignment.update()
        means.count(labels)

    def inertia() -> float:
        return float((own_distances(rows, centres, labels) * relative).sum())

    assign()
    threshold = tol * _mean_variance(screen, relative, means.overall())
    for n_iter in range(1, max_iter + 1):
        if verbose:
            print(f"Iteration {n_iter - 1}, inertia {inertia()}.")
        if not means.sizes.all():
            empty, donors = _refills(rows, centres, labels, weights, means.sizes)
            labels[donors] = empty
            means.count(labels)
            if len(donors):
                assignment.forget()
        steps = means.move(centres)
        assignment.moved(steps)
        assign()
        if steps @ steps <= threshold:
            break

    # The last assignment may have emptied a cluster. Each round lowers the inertia, so this ends.
    while not means.sizes.all():
        empty, donors = _refills(rows, centres, labels, weights, means.sizes)
        if not len(donors):
            break
        centres.points[empty], centres.norms[empty] = as_centres(rows, take(rows, donors))
        assignment.moved(np.full(len(start), np.inf))
        assign()
    return Clustering(centres.points, labels, inertia(), n_iter, int((means.sizes == 0).sum()))


def _mean_variance(screen: Screen, weights: np.ndarray, mean: np.ndarray) -> float:
    about_origin = (screen.norms * weights).sum() / weights.sum() / screen.scale**2
    return max(about_origin - ((mean - screen.origin) ** 2).sum(), 0) / len(mean)


def _refills(
    rows: Rows, centres: Centres, labels: np.ndarray, weights: np.ndarray, sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Empty clusters, and for them the rows farthest from their centres, of clusters that can spare them."""
    (present,) = weights.nonzero()
    members = np.zeros(len(sizes), np.intp)
    members[labels[present]] = present
    # Copies of one point cannot be parted, even if rounding has left their mean a hair away from them.
    differs = own_distances(rows, as_centres(rows, take(rows, members)), labels)[present] > 0
    spare = np.where(np.bincount(labels[present], differs, len(sizes)) > 0, sizes - 1, 0)
    squares = own_distances(rows, centres, labels)
    candidates = present[(spare[labels[present]] > 0) & (squares[present] > 0)]
    (empty,) = (sizes == 0).nonzero()
    donors: list[int] = []
    for row in candidates[np.argsort(-squares[candidates], kind="stable")]:
        if len(donors) == len(empty):
            break
        if spare[labels[row]]:
            spare[labels[row]] -= 1
            donors.append(row)
    return empty[: len(donors)], np.array(donors, np.intp)
