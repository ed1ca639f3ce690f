"""A metric, as the map of the rows after which their plain distance is the learned one."""

from typing import NamedTuple

import numpy as np

from mercer._machine.jit import jit
from mercer._machine.threads import map_row_chunks

PIECES = 32  # of a warped column
_MOST_DEVIATIONS = 4


class Metric(NamedTuple):
    """Column j is multiplied by ``scales[j]``, unless it is among the ``warped``. Those go from their ``knots`` to
    their ``heights`` along straight lines, and stay level beyond. Then the rows are multiplied by ``mixing``."""

    scales: np.ndarray
    warped: np.ndarray
    knots: np.ndarray
    heights: np.ndarray
    mixing: np.ndarray | None

    def unmixed(self, X: np.ndarray) -> np.ndarray:
        scales = self.scales.astype(np.float64)
        scales[self.warped] = 1
        Z = np.multiply(X, scales, order="C")
        if self.knots.size:
            columns, curves = self.warped.astype(np.int64), np.ascontiguousarray([self.knots, self.heights], np.float64)
            map_row_chunks(lambda rows: _warp(Z[rows], columns, curves[0], curves[1]), Z.shape)
        return Z

    def map(self, X: np.ndarray) -> np.ndarray:
        return self.unmixed(X) if self.mixing is None else self.unmixed(X) @ self.mixing

    def extended(self) -> "Metric":
        """Each warp goes on at its mean slope for as far again, to either side, so that a trend can be followed."""

        def widened(points: np.ndarray) -> np.ndarray:
            return np.c_[2 * points[:, 0] - points[:, -1], points, 2 * points[:, -1] - points[:, 0]]

        return self._replace(knots=widened(self.knots), heights=widened(self.heights))

    def importances(self, X: np.ndarray) -> np.ndarray:
        """Each column's share of the squared distance between two rows, were the columns independent."""
        shares = self.unmixed(X).var(axis=0) * (1 if self.mixing is None else np.square(self.mixing).sum(axis=1))
        return shares / (shares.sum() or 1)


@jit(_nrt=False)
def _warp(Z: np.ndarray, columns: np.ndarray, knots: np.ndarray, heights: np.ndarray) -> None:
    """``np.interp`` on each of the columns, in place. Counting knots is far quicker than its search, which branches."""
    last = knots.shape[1] - 1
    for row in range(len(Z)):
        for at in range(min(len(columns), len(knots))):
            x, count = Z[row, columns[at]], 0
            for knot in range(last + 1):
                count += knots[at, knot] <= x
            below = max(count - 1, 0)
            height = heights[at, below]
            if 0 < count <= last:
                share = (x - knots[at, below]) / (knots[at, count] - knots[at, below])
                height += share * (heights[at, count] - height)
            Z[row, columns[at]] = x if np.isnan(x) else height


def graded_columns(X: np.ndarray) -> np.ndarray:
    """A mask of the columns that have more than two values."""
    return ((X.min(axis=0) < X) & (X.max(axis=0) > X)).any(axis=0)


def starting_metric(X: np.ndarray, scaling: str, has_knots: bool, power: int, usual_distance: float) -> Metric:
    """All the columns count alike, and two rows lie at about the usual distance, in the norm of that power."""
    graded, spans = graded_columns(X), np.ptp(X, axis=0)
    with np.errstate(over="ignore", invalid="ignore"):
        units = np.ones(len(spans)) if scaling == "none" else np.where(graded, X.std(axis=0), spans)
    if not np.isfinite(units + spans).all():
        raise ValueError("The spread of a column overflows float64. Scale the data.")
    scales = np.divide(1, units, out=np.zeros(len(units)), where=(spans > 0) & (units > 0))
    warped = np.flatnonzero(graded & (scales > 0) & (has_knots or scaling == "rank"))
    knots, heights = np.empty((2, len(warped), PIECES + 1))
    for at, column in enumerate(warped):
        ordered = np.sort(X[:, column])
        knots[at] = _knots(ordered)
        heights[at] = _tempered(ordered, knots[at]) if scaling == "rank" else (knots[at] - ordered[0]) * scales[column]
    Z = Metric(scales, warped, knots, heights, None).map(X)
    distance = 2**0.5 * np.linalg.norm(Z - Z.mean(axis=0), power, axis=1).mean()
    factor = usual_distance / (distance or 1)
    return Metric(scales * factor, warped, knots, (heights - heights[:, :1]) * factor, None)


def _knots(ordered: np.ndarray) -> np.ndarray:
    """Every value, if they are few. Otherwise quantiles, half of them of the distinct values, since one may abound."""
    distinct = np.unique(ordered)
    if len(distinct) <= PIECES + 1:
        return np.pad(distinct, (0, PIECES + 1 - len(distinct)), "edge")
    shares = np.linspace(0, 1, PIECES + 1)
    picks = [(distinct, shares[::2]), (ordered, shares[1::2])]
    return np.sort(np.concatenate([values[np.rint(own * (len(values) - 1)).astype(int)] for values, own in picks]))


def _tempered(ordered: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The mean of the clipped standard score and the standardised rank, which pulls in a long tail."""
    ranks, own_ranks = (ordered.searchsorted(x) + ordered.searchsorted(x, "right") for x in (values, ordered))
    scores = np.clip((values - ordered.mean()) / ordered.std(), -_MOST_DEVIATIONS, _MOST_DEVIATIONS)
    return (scores + ranks / own_ranks.std()) / 2
