"""Each row's nearest centre, kept up to date by the triangle inequality as the centres move.

Slots are grouped into *bands* of whole vectors, with neighbouring centres in one band. A row keeps an upper
bound on the distance to its own centre and, for each lane of each band, a lower bound on the distance to the
other centres there. A band is revisited only if one of its bounds no longer clears the upper one. Bounds
are stored relative to the total distance travelled, so a row that is skipped is never written to.
"""

from typing import Any, NamedTuple

import numpy as np

from mercer._machine import simd
from mercer._machine.aligned import aligned_empty, aligned_scratch
from mercer._machine.jit import inlined, jit
from mercer._machine.rows import Rows
from mercer._machine.simd import square_roots
from mercer._machine.tags import TAG_LIMIT, tag_of, tagged
from mercer._machine.threads import map_shares
from mercer.cluster.rows import Centres, distance
from mercer.cluster.screen import (
    BATCH,
    FAR,
    LANES,
    UNDERFLOW,
    Panel,
    Screen,
    bracket_width,
    compute_floors,
    load_centre,
    make_panel,
)

_ROUNDING = 2.0**-21  # covers a few float32 operations


class _Bounds(NamedTuple):
    labels: np.ndarray
    upper: np.ndarray  # less the travel of the row's centre
    lower: np.ndarray  # (n_rows, n_bands, LANES), plus the drift
    travel: np.ndarray  # the length of each centre's path
    drift: np.ndarray  # (n_bands, LANES): the sum, over steps, of the longest step in each lane
    slot_of: np.ndarray
    band_of: np.ndarray
    centre_of: np.ndarray
    band_size: int  # in vectors


class _Batch(NamedTuple):
    """Rows in doubt, and what has been found out about them."""

    rows: np.ndarray
    radius: np.ndarray  # an upper bound on the distance to the nearest centre
    best: np.ndarray  # the least floor so far
    best_slot: np.ndarray
    seen: np.ndarray  # (BATCH, n_bands): whose floors have been computed
    floors: np.ndarray  # (BATCH, n_slots)
    chosen: np.ndarray  # scratch: positions, their rows and their places in ``floors``


class Assignment:
    """The labels of rows under ``centres``, which the caller moves in place and reports to ``moved``."""

    def __init__(self, rows: Rows, screen: Screen, centres: Centres, once: bool = False) -> None:
        n_centres = len(centres.points)
        n_vectors = -(-n_centres // LANES)
        # More bands prune better, until reading a row's bounds costs as much as reading the row.
        band_size = n_vectors if once else -(-n_vectors // max(1, int(screen.rows.mean_length) // 8))
        band_size = min(band_size, TAG_LIMIT // LANES)
        n_bands = -(-n_vectors // band_size)
        self.rows, self.screen, self.centres = rows, screen, centres
        self.panel = make_panel(n_vectors, rows.n_features)
        self.labels = np.zeros(rows.n_rows, np.int32)
        centre_of = _neighbours_together(centres.points - screen.origin, band_size * LANES)
        slot_of = np.argsort(centre_of)
        self.bounds = _Bounds(
            self.labels,
            np.empty(rows.n_rows),
            aligned_empty((rows.n_rows, n_bands, LANES), np.float32),
            np.zeros(n_centres),
            np.zeros((n_bands, LANES), np.float32),
            slot_of,
            slot_of // (band_size * LANES),
            centre_of,
            band_size,
        )
        self._scan_cost = rows.n_rows * (1 + 2 * n_bands)
        self._vector_cost = 10 + screen.rows.mean_length / 3
        self.moved(np.full(n_centres, np.inf))

    def forget(self) -> None:
        """Drop the bounds, as when labels have been changed from outside."""
        self._has_bounds = False
        self._expected_vectors = self.rows.n_rows * len(self.panel.values)
        self.bounds.travel.fill(0)
        self.bounds.drift.fill(0)

    def moved(self, steps: np.ndarray) -> None:
        """Take note that the centres have moved by these distances."""
        # After a step across the whole data the bounds say nothing, and the totals would swamp later ones.
        if _follow(self.screen, self.centres, self.panel, self.bounds, steps) > 2:
            self.forget()

    def update(self) -> None:
        """Give each row its nearest centre, the lowest-numbered of several."""
        cost = self._scan_cost + self._expected_vectors * self._vector_cost
        state = self.rows, self.screen, self.centres, self.panel, self.bounds, self._has_bounds
        self._expected_vectors = sum(map_shares(_assign, self.rows.n_rows, cost, *state))
        self._has_bounds = True


def _neighbours_together(points: np.ndarray, size: int) -> np.ndarray:
    """An order in which each run of ``size`` points is compact, by halving across the widest spread."""
    if len(points) <= size:
        return np.arange(len(points))
    centred = points - points.mean(axis=0)
    centred /= np.abs(centred).max() or 1
    along = np.einsum("ij,ij->i", centred, centred)
    for _ in range(3):
        along = np.einsum("ij,j", centred, np.einsum("i,ij", along, centred))
    halves = np.split(np.argsort(along), [-(-len(points) // size) // 2 * size])
    return np.concatenate([half[_neighbours_together(centred[half], size)] for half in halves])


@jit
def _follow(screen: Screen, centres: Centres, panel: Panel, bounds: _Bounds, steps: np.ndarray) -> float:
    longest, before = 0.0, bounds.drift.copy()
    for centre in range(len(steps)):
        if steps[centre]:
            slot, step = bounds.slot_of[centre], steps[centre] * screen.scale
            load_centre(screen, panel, slot, centres, centre)
            bounds.travel[centre] += step
            at = bounds.band_of[centre], slot % LANES
            bounds.drift[at] = max(bounds.drift[at], (before[at] + step) * (1 + _ROUNDING))
            longest = max(longest, step)
    return longest


@jit
def _assign(
    begin: int,
    end: int,
    rows: Rows,
    screen: Screen,
    centres: Centres,
    panel: Panel,
    bounds: _Bounds,
    has_bounds: bool,
) -> int:
    """Update a range of rows, and count the vectors of floors that it took."""
    batch = _Batch(
        np.empty(BATCH, np.int64),
        np.empty(BATCH),
        np.empty(BATCH, np.float32),
        np.empty(BATCH, np.int64),
        np.empty((BATCH, len(bounds.drift)), np.bool_),
        aligned_scratch(BATCH * len(panel.floors), panel.floors),
        np.empty((3, BATCH), np.int64),
    )
    n_vectors = 0
    while begin < end:
        begin, count = _collect(begin, end, bounds, has_bounds, batch)
        n_vectors += _search(count, screen, panel, bounds, has_bounds, batch)
        _settle(count, rows, screen, centres, panel, bounds, batch)
    return n_vectors


@inlined
def _shortfall(bounds: _Bounds, row: int, band: int) -> Any:
    """A band's lower bounds, negated."""
    return simd.load(bounds.drift, band * LANES) - simd.load(bounds.lower, (row * len(bounds.drift) + band) * LANES)


@jit(_nrt=False, no_cpython_wrapper=True)
def _collect(row: int, end: int, bounds: _Bounds, has_bounds: bool, batch: _Batch) -> tuple[int, int]:
    """Fill the batch with rows whose bounds do not prove their label. Return the next row and the count."""
    count = 0
    while row < end and count < BATCH:
        batch.rows[np.uintp(count)] = row
        if has_bounds:
            worst = _shortfall(bounds, row, 0)
            for band in range(1, len(bounds.drift)):
                worst = simd.maximum(worst, _shortfall(bounds, row, band))
            radius = simd.item(bounds.upper, row) + simd.item(bounds.travel, simd.item(bounds.labels, row))
            count += simd.largest(worst) + radius >= 0
        else:
            count += 1
        row += 1
    return row, count


@jit(_nrt=False, no_cpython_wrapper=True)
def _search(count: int, screen: Screen, panel: Panel, bounds: _Bounds, has_bounds: bool, batch: _Batch) -> int:
    """Compute floors for each row's own band, and then for the bands that its new radius does not rule out."""
    n_slots, n_bands, n_vectors = len(panel.floors), len(bounds.drift), 0
    positions, rows, places = batch.chosen[0], batch.chosen[1], batch.chosen[2]
    for position in range(count):
        batch.radius[position], batch.best[position] = np.inf, np.inf
        for band in range(n_bands):
            batch.seen[position, band] = False
    for turn in range(2 * n_bands if has_bounds and n_bands > 1 else n_bands):
        band, size = turn % n_bands, 0
        for position in range(count):
            row = batch.rows[position]
            if turn < n_bands:
                wanted = not has_bounds or simd.item(bounds.band_of, simd.item(bounds.labels, row)) == band
            else:
                may_hold = simd.largest(_shortfall(bounds, row, band)) + batch.radius[position] >= 0
                wanted = may_hold & ~batch.seen[position, band]
            positions[np.uintp(size)], rows[np.uintp(size)] = position, row
            size += wanted
        first, stop = band * bounds.band_size, min((band + 1) * bounds.band_size, len(panel.values))
        for vector in range(first, stop):
            for at in range(size):
                places[at] = positions[at] * n_slots + vector * LANES
            compute_floors(screen, rows[:size], panel, vector, batch.floors, places)
        n_vectors += size * (stop - first)
        for at in range(size):
            places[at] = _lowest(batch.floors, positions[at] * n_slots, first, stop)
        for at in range(size):
            held, slot = np.uintp(positions[at]), places[at]
            batch.seen[held, np.uintp(band)] = True
            floor = simd.item(batch.floors, positions[at] * n_slots + slot)
            if floor < batch.best[held]:
                batch.best[held], batch.best_slot[held] = floor, slot
                batch.radius[held] = _root_above(floor + bracket_width(screen, rows[at], panel, slot))
    return n_vectors


@inlined
def _root_above(squared: float) -> float:
    return np.sqrt(np.float32(squared)) * (1 + _ROUNDING)


@inlined
def _lowest(floors: np.ndarray, offset: int, first: int, stop: int) -> int:
    """The slot of the least floor in a range of vectors, or of a near tie, which `_settle` then sorts out."""
    offset += first * LANES
    best = tagged(simd.load(floors, offset) * -1, 0)
    for at in range(LANES, (stop - first) * LANES, LANES):
        best = simd.maximum(tagged(simd.load(floors, offset + at) * -1, at), best)
    return first * LANES + tag_of(simd.largest(best))


@jit(_nrt=False, no_cpython_wrapper=True)
def _settle(
    count: int, rows: Rows, screen: Screen, centres: Centres, panel: Panel, bounds: _Bounds, batch: _Batch
) -> None:
    """Turn the floors into labels and fresh bounds."""
    n_slots = len(panel.floors)
    for position in range(count):
        batch.floors[np.uintp(position * n_slots + batch.best_slot[position])] = FAR
    for position in range(count):
        row, slot, radius = batch.rows[position], batch.best_slot[position], batch.radius[position]
        if _renew_lower_bounds(position, n_slots, bounds, batch) <= radius * radius:
            floors = batch.floors[position * n_slots : (position + 1) * n_slots]
            floors[slot] = batch.best[position]
            nearest, least = 0, np.inf
            for centre in range(len(centres.points)):
                if batch.seen[position, bounds.band_of[centre]] and floors[bounds.slot_of[centre]] <= radius * radius:
                    exact = distance(rows, row, centres, centre)
                    if exact < least:
                        nearest, least = centre, exact
            slot, radius = bounds.slot_of[nearest], _root_above(least * screen.scale**2 + UNDERFLOW)
            floors[slot] = FAR
            _renew_lower_bounds(position, n_slots, bounds, batch)
        centre = simd.item(bounds.centre_of, slot)
        bounds.labels[np.uintp(row)] = centre
        bounds.upper[np.uintp(row)] = radius - simd.item(bounds.travel, centre)


@inlined
def _renew_lower_bounds(position: int, n_slots: int, bounds: _Bounds, batch: _Batch) -> float:
    """Set the bounds of the bands that were seen from their floors, and return the least of those."""
    n_bands, span = len(bounds.drift), bounds.band_size * LANES
    overall = simd.spread(batch.floors, FAR)
    for band in range(n_bands):
        if batch.seen[position, band]:
            lowest = simd.spread(batch.floors, FAR)
            for slot in range(band * span, min((band + 1) * span, n_slots), LANES):
                lowest = simd.minimum(simd.load(batch.floors, position * n_slots + slot), lowest)
            overall = simd.minimum(lowest, overall)
            at = (batch.rows[position] * n_bands + band) * LANES
            renewed = square_roots(lowest) + simd.load(bounds.drift, band * LANES)
            simd.store(bounds.lower, at, renewed * (1 - _ROUNDING))
    return -simd.largest(overall * -1)
