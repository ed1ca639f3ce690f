"""The distances of rows, dense or sparse, to centres, in full precision."""

from typing import Any, NamedTuple

import numpy as np

from mercer._machine.jit import inlined, jit, pasted
from mercer._machine.rows import Rows
from mercer._machine.simd import item, prefetch
from mercer._machine.threads import map_shares


class Centres(NamedTuple):
    """Float64 points. For sparse rows ``norms`` holds each squared length as a sum of two floats."""

    points: np.ndarray
    norms: np.ndarray


def as_centres(rows: Rows, points: np.ndarray) -> Centres:
    centres = Centres(np.array(points, np.float64, order="C"), np.zeros((len(points), 2)))
    if len(rows.starts):
        _measure_all(centres)
    return centres


def take(rows: Rows, chosen: Any) -> np.ndarray:
    """The chosen rows as a dense float64 array."""
    if not len(rows.starts):
        return rows.values.reshape(-1, rows.n_features)[chosen].astype(np.float64)
    points = np.zeros((len(chosen), rows.n_features))
    for point, row in zip(points, chosen, strict=True):
        entries = slice(rows.starts[row], rows.starts[row + 1])
        point[rows.features[entries]] = rows.values[entries]
    return points


@pasted
def dense_row(rows: Rows, row: int) -> np.ndarray:
    return rows.values[np.uintp(row * rows.n_features) : np.uintp((row + 1) * rows.n_features)]


@inlined
def request(array: np.ndarray, start: int, stop: int) -> None:
    """Start loading a stretch that is needed soon: the hardware cannot foresee a jump to another row."""
    step = 64 // array.itemsize
    for at in range(start, min(stop, start + 32 * step), step):
        prefetch(array, at)


@inlined
def add_exactly(high: float, low: float, term: float) -> tuple[float, float]:
    """Add to a sum held in two floats, the second of which collects the first's rounding errors."""
    total = high + term
    kept = total - high
    return total, low + ((high - (total - kept)) + (term - kept))


@inlined
def measure(centres: Centres, centre: int) -> None:
    high = low = 0.0
    for value in centres.points[centre]:
        high, low = add_exactly(high, low, value * value)
    centres.norms[centre, 0], centres.norms[centre, 1] = high, low


@jit(_nrt=False)
def _measure_all(centres: Centres) -> None:
    for centre in range(len(centres.points)):
        measure(centres, centre)


@jit(_nrt=False, no_cpython_wrapper=True, fastmath={"reassoc"})
def squared_gap(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for at in range(len(a)):
        difference = a[at] - b[at]
        total += difference * difference
    return total


@inlined
def distance(rows: Rows, row: int, centres: Centres, centre: int) -> float:
    """The squared distance, from differences, so that no offset of the data costs accuracy."""
    point = centres.points[centre]
    if not len(rows.starts):
        if rows.n_features >= 8:
            return squared_gap(dense_row(rows, row), point)
        total = 0.0
        for feature in range(rows.n_features):  # too short to repay a vectorised loop
            total += (item(rows.values, row * rows.n_features + feature) - point[feature]) ** 2
        return total
    total, high, low = 0.0, centres.norms[centre, 0], centres.norms[centre, 1]
    for at in range(np.uintp(rows.starts[row]), np.uintp(rows.starts[row + 1])):
        value = point[np.uintp(rows.features[at])]
        total += (rows.values[at] - value) ** 2
        high, low = add_exactly(high, low, -value * value)  # leaves the centre's length on the other features
    return total + max(high + low, 0.0)


@jit(_nrt=False)
def _own(begin: int, end: int, rows: Rows, centres: Centres, labels: np.ndarray, out: np.ndarray) -> None:
    for row in range(begin, end):
        out[row] = distance(rows, row, centres, labels[row])


@jit(_nrt=False)
def _all(begin: int, end: int, rows: Rows, centres: Centres, out: np.ndarray) -> None:
    for row in range(begin, end):
        for centre in range(out.shape[1]):
            out[row, centre] = distance(rows, row, centres, centre)


def own_distances(rows: Rows, centres: Centres, labels: np.ndarray) -> np.ndarray:
    """Each row's squared distance to the centre that its label names."""
    out = np.empty(rows.n_rows)
    map_shares(_own, rows.n_rows, rows.n_rows * (5 + rows.mean_length / 3), rows, centres, labels, out)
    return out


def all_distances(rows: Rows, centres: Centres) -> np.ndarray:
    """The squared distance of each row to each centre. Rows that are not finite are refused."""
    out = np.empty((rows.n_rows, len(centres.points)))
    map_shares(_all, rows.n_rows, out.size * (3 + rows.mean_length / 10), rows, centres, out)
    require_finite(out[:, 0].max(), rows.values)
    return out


def require_finite(greatest_square: float, values: np.ndarray) -> None:
    """Check the data by a squared distance that was computed from it, which saves a pass."""
    if not greatest_square < 1e290:
        if np.isfinite(values).all():
            raise ValueError("X holds values so large that squared distances overflow. Rescale it.")
        raise ValueError("X contains NaN or infinity. Impute or drop those entries.")
