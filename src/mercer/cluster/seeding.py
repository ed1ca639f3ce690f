"""Greedy k-means++: draw a few rows with odds ∝ weight × squared distance, and keep the most useful."""

from typing import NamedTuple

import numpy as np

from mercer._machine import simd
from mercer._machine.aligned import aligned_empty
from mercer._machine.jit import array_jit, jit
from mercer._machine.rows import Rows
from mercer._machine.threads import map_shares
from mercer.cluster.rows import Centres, as_centres, distance, own_distances, take
from mercer.cluster.screen import (
    BATCH,
    LANES,
    Panel,
    Screen,
    bracket_width,
    compute_floors,
    load_centre,
    make_panel,
)


class _Round(NamedTuple):
    rows: Rows
    screen: Screen
    trials: Centres
    weights: np.ndarray
    closest: np.ndarray  # each row's squared distance to the nearest centre so far
    floors: np.ndarray  # between the rows and the trials


def plus_plus(
    rows: Rows, screen: Screen, weights: np.ndarray, n_clusters: int, random_state: np.random.RandomState
) -> np.ndarray:
    """The rows to start from. Random numbers are used as scikit-learn uses them, so a seed means the same."""
    n_rows, n_trials = rows.n_rows, 2 + int(np.log(n_clusters))
    chosen = [random_state.choice(n_rows, p=weights / weights.sum())]
    closest = own_distances(rows, as_centres(rows, take(rows, chosen)), np.zeros(n_rows, np.int32))
    panel, n_batches = make_panel(-(-n_trials // LANES), rows.n_features), -(-n_rows // BATCH)
    floors = aligned_empty((n_rows, len(panel.floors)), np.float32)
    # One subtotal for each batch, so that the sums do not depend on how threads share the batches.
    odds, remaining = np.empty(n_batches), np.empty((n_batches, len(panel.floors)))
    odds[:] = np.add.reduceat(closest * weights, np.arange(0, n_rows, BATCH))
    while len(chosen) < n_clusters:
        trials = _draw(random_state.uniform(size=n_trials), odds, closest, weights)
        centres = as_centres(rows, take(rows, trials))
        _load(screen, panel, centres)
        state = _Round(rows, screen, centres, weights, closest, floors)
        map_shares(_try, n_batches, n_rows * (5 + screen.rows.mean_length / 3), state, panel, remaining)
        best = int(remaining.sum(axis=0)[:n_trials].argmin())
        map_shares(_adopt, n_batches, n_rows * (2 + rows.mean_length / 3 / len(chosen)), state, best, odds)
        chosen.append(trials[best])
    return np.array(chosen)


@array_jit
def _draw(uniforms: np.ndarray, odds: np.ndarray, closest: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each share of the total odds, the first row at which their running sum reaches it."""
    total, drawn = 0.0, np.zeros(len(uniforms), np.int64)
    for subtotal in odds:
        total += subtotal
    for trial in range(len(uniforms)):
        left, batch = uniforms[trial] * total, 0
        while batch < len(odds) - 1 and left > odds[batch]:
            left -= odds[batch]
            batch += 1
        for row in range(batch * BATCH, len(closest)):
            if weights[row]:
                drawn[trial] = row
                left -= closest[row] * weights[row]
                if left <= 0:
                    break
    return drawn


@jit(_nrt=False)
def _load(screen: Screen, panel: Panel, centres: Centres) -> None:
    for centre in range(len(centres.points)):
        load_centre(screen, panel, centre, centres, centre)


@jit
def _try(begin: int, end: int, state: _Round, panel: Panel, remaining: np.ndarray) -> None:
    """Total, for each trial centre, the inertia that would remain with it."""
    rows, screen, centres, weights, closest, floors = state
    n_slots, n_trials, scale = floors.shape[1], len(centres.points), screen.scale**2
    numbers, places, flat = np.empty(BATCH, np.int64), np.empty(BATCH, np.int64), floors.reshape(-1)
    halves, widest = np.zeros(n_slots, np.float32), 0
    for trial in range(n_trials):
        halves[trial] = panel.errors[trial] / 2
        widest = trial if halves[trial] > halves[widest] else widest
    for batch in range(begin, end):
        first = batch * BATCH
        count = min(BATCH, rows.n_rows - first)
        for vector in range(len(panel.values)):
            for at in range(count):
                numbers[at], places[at] = first + at, (first + at) * n_slots + vector * LANES
            compute_floors(screen, numbers[:count], panel, vector, flat, places)
        for slot in range(n_slots):
            remaining[batch, slot] = 0
        for row in range(first, first + count):
            current, weight = simd.item(closest, row) * scale, simd.item(weights, row)
            if bracket_width(screen, row, panel, widest) > 0.01 * current:  # too coarse to compare trials by
                for trial in range(n_trials):
                    exact = current
                    if floors[row, trial] < current:
                        exact = min(distance(rows, row, centres, trial) * scale, current)
                    remaining[batch, trial] += weight * exact
                continue
            for slot in range(0, n_slots, LANES):
                floor = simd.load(flat, row * n_slots + slot) + simd.item(screen.norms, row) * screen.slack
                middle = floor + simd.load(halves, slot)
                simd.add_into(remaining, batch * n_slots + slot, simd.minimum(middle, current) * weight)


@jit(_nrt=False)
def _adopt(begin: int, end: int, state: _Round, best: int, odds: np.ndarray) -> None:
    """Lower ``closest`` where the new centre is nearer, in full precision."""
    rows, screen, centres, weights, closest, floors = state
    scale = screen.scale**2
    for batch in range(begin, end):
        subtotal = 0.0
        for row in range(np.uintp(batch * BATCH), np.uintp(min((batch + 1) * BATCH, rows.n_rows))):
            if floors[row, np.uintp(best)] < closest[row] * scale:
                closest[row] = min(closest[row], distance(rows, np.intp(row), centres, best))
            subtotal += closest[row] * weights[row]
        odds[batch] = subtotal
