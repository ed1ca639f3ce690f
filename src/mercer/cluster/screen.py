"""A float32 copy of the data that brackets squared distances quickly.

The copy is centred and scaled into the unit ball, and is compressed where that pays. For a row x and a centre
c, with e = slack·(‖x‖² + ‖c‖²), float32 arithmetic gives a *floor* f with f ≤ ‖x − c‖² ≤ f + 2e. Only what
those brackets leave open is decided in float64.
"""

from typing import NamedTuple

import numpy as np

from mercer._machine import simd
from mercer._machine.aligned import aligned_empty
from mercer._machine.jit import inlined, jit
from mercer._machine.panels import DOT, narrow_sums, sparse_dot
from mercer._machine.rows import Rows
from mercer._machine.threads import map_shares
from mercer.cluster.rows import Centres, dense_row, request, require_finite, squared_gap, take

LANES = simd.VECTOR_BYTES // 4
BATCH = 256  # rows whose floors are computed together
FAR = 1e30  # the floor of a slot that holds no centre
UNDERFLOW = 1e-35
_SAMPLE_ROWS = 31


class Screen(NamedTuple):
    """The rows less ``origin``, times ``scale``."""

    rows: Rows
    norms: np.ndarray  # squared, in float64
    origin: np.ndarray
    scale: float
    slack: float


class Panel(NamedTuple):
    """Centres in the screen's coordinates, one to a *slot*. ``LANES`` slots make a vector."""

    values: np.ndarray  # (n_vectors, n_features, LANES), times −2
    floors: np.ndarray  # each slot's part of f
    errors: np.ndarray  # each slot's part of 2e


def make_screen(rows: Rows) -> Screen:
    """Copy the rows, and refuse them if they are not finite."""
    n_rows, n_features, cost = rows.n_rows, rows.n_features, len(rows.values) / 2
    origin, is_sparse = np.zeros(n_features), len(rows.starts) > 0
    if not is_sparse:
        # A median is as good an origin as the mean, and turns a common value into zeros.
        sample = take(rows, slice(None, None, -(-n_rows // _SAMPLE_ROWS)))
        origin = np.sort(sample, axis=0)[len(sample) // 2].copy()
    norms, starts = np.empty(n_rows), np.zeros(n_rows + 1, np.int64)
    map_shares(_survey, n_rows, cost, rows, origin, norms, starts[1:])
    require_finite(norms.max(), rows.values)
    longest = starts.max()
    size = starts.cumsum(out=starts)[-1]
    if not is_sparse and 3 * size / n_rows + 32 > n_features:
        starts, size = starts[:0], n_rows * n_features
    scale = 2.0 ** -max(int(np.frexp(np.sqrt(norms.max()))[1]), -500)
    norms *= scale**2
    values, features = np.empty(size, np.float32), np.empty(size if len(starts) else 0, np.uint32)
    screen = Screen(
        Rows(values, features, starts, n_rows, n_features), norms, origin, scale, (int(longest) + 8) * 2.0**-24
    )
    map_shares(_fill, n_rows, cost, rows, screen)
    return screen


def make_panel(n_vectors: int, n_features: int) -> Panel:
    values = aligned_empty((n_vectors, n_features, LANES), np.float32)
    values.fill(0)
    return Panel(values, np.full(n_vectors * LANES, FAR, np.float32), np.zeros(n_vectors * LANES))


@jit(_nrt=False)
def _survey(begin: int, end: int, rows: Rows, origin: np.ndarray, norms: np.ndarray, lengths: np.ndarray) -> None:
    for row in range(begin, end):
        if len(rows.starts):
            norms[row], lengths[row] = 0, rows.starts[row + 1] - rows.starts[row]
            for value in rows.values[rows.starts[row] : rows.starts[row + 1]]:
                norms[row] += np.float64(value) ** 2
        else:
            values, length = dense_row(rows, row), 0
            for feature in range(len(values)):
                length += values[feature] != origin[feature]
            norms[row], lengths[row] = squared_gap(values, origin), length


@jit(_nrt=False)
def _fill(begin: int, end: int, rows: Rows, screen: Screen) -> None:
    copy, origin, scale = screen.rows, screen.origin, screen.scale
    if len(rows.starts):
        for at in range(np.uintp(rows.starts[begin]), np.uintp(rows.starts[end])):
            copy.values[at], copy.features[at] = rows.values[at] * scale, rows.features[at]
        return
    for row in range(begin, end):
        values = dense_row(rows, row)
        if len(copy.starts):
            # Every entry is written, and overwritten if it is zero: a branch here would be mispredicted.
            to, stop, feature = np.uintp(copy.starts[row]), np.uintp(copy.starts[row + 1]), np.uintp(0)
            while to < stop:
                difference = values[feature] - origin[feature]
                copy.values[to], copy.features[to] = difference * scale, feature
                to += np.uintp(difference != 0)
                feature += np.uintp(1)
        else:
            out = copy.values[row * len(values) : (row + 1) * len(values)]
            for column in range(len(values)):
                out[column] = (values[column] - origin[column]) * scale


@inlined
def load_centre(screen: Screen, panel: Panel, slot: int, centres: Centres, centre: int) -> None:
    point, scale = centres.points[centre], screen.scale
    norm = squared_gap(point, screen.origin) * scale * scale
    panel.floors[slot] = norm * (1 - screen.slack) - UNDERFLOW
    panel.errors[slot] = 2 * (norm * screen.slack + UNDERFLOW)
    if norm > 1e20:  # too far outside the data for float32, so its bracket is left open above
        panel.floors[slot], panel.errors[slot], scale = 1e19, np.inf, 0.0
    column = panel.values[slot // LANES, :, slot % LANES]
    for feature in range(len(point)):
        column[feature] = -2 * scale * (point[feature] - screen.origin[feature])


@inlined
def bracket_width(screen: Screen, row: int, panel: Panel, slot: int) -> float:
    return 2 * screen.slack * simd.item(screen.norms, row) + simd.item(panel.errors, slot)


@jit(_nrt=False, no_cpython_wrapper=True)
def compute_floors(
    screen: Screen, rows: np.ndarray, panel: Panel, vector: int, out: np.ndarray, places: np.ndarray
) -> None:
    """Store the floors between ``rows[i]`` and one vector of the panel at offset ``places[i]`` of ``out``."""
    points, products, last = screen.rows, panel.values[vector], len(rows) - 1
    if len(points.starts):
        for at in range(len(rows)):
            ahead = simd.item(rows, min(at + 2, last))
            request(points.values, simd.item(points.starts, ahead), simd.item(points.starts, ahead + 1))
            request(points.features, simd.item(points.starts, ahead), simd.item(points.starts, ahead + 1))
            simd.store(out, places[at], sparse_dot(points, rows[at], None, products, simd.spread(products, 0)))
    else:
        depth = points.n_features
        for first in range(0, len(rows), 8):
            sums = narrow_sums(DOT, points.values, rows, (first, last), (depth, 1), products, (0, LANES), (0, depth))
            for at in range(8):
                simd.store(out, simd.item(places, min(first + at, last)), sums[at])
    centres = simd.load(panel.floors, vector * LANES)
    for at in range(len(rows)):
        norms = centres + simd.item(screen.norms, rows[at]) * (1 - screen.slack)
        simd.store(out, places[at], simd.maximum(simd.load(out, places[at]) + norms, 0))
