"""The variables that are still in play during one pass, and the bookkeeping of a round.

That is compiled, so that threads rarely meet at the GIL. Compiled code sees the active variables as ``state``, whose
first columns are in use: the active rows' first variables, then their second ones if rows of K serve twice.
"""

from typing import NamedTuple

import numpy as np

from mercer._machine import simd
from mercer._machine.jit import array_jit, inlined
from mercer.dual.optimality import BETA, BOUND, RESIDUAL, clearance_of, survey
from mercer.dual.selection import FEWEST_NEW, choose

_WORTH_SHRINKING = 0.75  # the share of the rows that would stay
_CROWDED_SHARE = 2 / 3  # of the active variables are free, and then a set should take them all


class Choice(NamedTuple):
    """The variables of the next working set; none if the active ones meet the goal, or have overflowed."""

    gap: float
    variables: np.ndarray
    positions: np.ndarray  # of their rows in the problem
    initial: np.ndarray  # their residuals, β and bounds


class Moves(NamedTuple):
    """What solving a working set changed, and where Kβ must still be brought up to date."""

    rows: np.ndarray
    changes: np.ndarray
    columns: np.ndarray
    variance: float  # the square of their exposure to rounding
    slope: float  # the fall of the objective for each unit of distance


class ActiveSet:
    """Compact copies of the variables in ``full_state``, which gets them back as they are set aside.

    A set that takes them all may have up to ``most``.
    """

    def __init__(self, full_state: np.ndarray, rows: np.ndarray, per_sign: bool, most: int) -> None:
        self.full_state, self.all_rows, self.per_sign, self.copies = full_state, rows, per_sign, full_state.shape[1]
        self.state, self.recent = full_state.reshape(3, -1).copy(), np.zeros(full_state[0].size, bool)
        self.positions, self.rows, self.most = np.arange(len(rows)), rows, most
        self.outside = self.positions[:0]  # the places of the last ``Moves.columns``
        self.shrinkings: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []  # positions before and after, and β

    def _field(self, field: int) -> np.ndarray:
        return self.state[field, : len(self.rows) * self.copies].reshape(self.copies, -1)

    def next_set(
        self, fitted: np.ndarray, may_shrink: bool, goal: float, n_iter: int, largest: int, worth_all: float
    ) -> Choice:
        """Take the last moves' ``fitted`` values off the residual, set settled rows aside, and choose."""
        arrays = self.full_state, self.state, self.recent, self.positions, self.outside, fitted
        staying, *choice = _next_set(*arrays, self.per_sign, may_shrink, goal, n_iter, largest, worth_all, self.most)
        if len(staying) < len(self.positions):
            before, self.positions, self.rows = self.positions, staying, self.all_rows[staying]
            self.shrinkings.append((before, staying, self._field(BETA).copy()))
        return Choice(*choice)

    def take(self, choice: Choice, solved: np.ndarray, scales: np.ndarray) -> Moves:
        """Enter a working set's solution. ``scales`` are the problem's rows' factors in the bound on rounding."""
        arrays = self.state, self.rows, choice.variables, choice.initial, solved, scales[choice.positions]
        self.outside, *moves = _take_moves(*arrays, self.copies)
        return Moves(*moves)

    def close(self) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Hand everything back. For each group that was set aside, return its positions, and the positions and
        changes of the variables that may have moved since."""
        for field in (RESIDUAL, BETA):
            for target, values in zip(self.full_state[field], self._field(field), strict=True):
                target[self.positions] = values
        stayed, groups = np.zeros(len(self.all_rows), bool), []
        for before, after, beta in reversed(self.shrinkings):
            stayed[after] = True
            groups.append((before[~stayed[before]], after, self.full_state[BETA].take(after, axis=1) - beta))
        return groups


@inlined
def _shrink(
    full_state: np.ndarray,
    state: np.ndarray,
    recent: np.ndarray,
    positions: np.ndarray,
    per_sign: bool,
    thresholds: np.ndarray,
) -> np.ndarray:
    """If many rows are in no violating pair, hand them back to ``full_state``. Return the positions that stay."""
    count, copies = len(positions), full_state.shape[1]
    near, n_near = np.zeros(count, np.bool_), 0
    for copy in range(copies):
        for row in range(count):
            k = np.uintp(copy * count + row)
            near[row] |= clearance_of(state[RESIDUAL, k], state[BETA, k], state[BOUND, k], per_sign, thresholds) <= 0
    for row in range(count):
        n_near += near[row]
    if n_near >= _WORTH_SHRINKING * count:
        return positions
    staying, to = np.empty(n_near + 1, np.int64), np.uintp(0)
    for copy in range(copies):
        for row in range(count):
            k, position = np.uintp(copy * count + row), np.uintp(positions[row])
            full_state[RESIDUAL, copy, position] = state[RESIDUAL, to] = state[RESIDUAL, k]
            full_state[BETA, copy, position] = state[BETA, to] = state[BETA, k]
            state[BOUND, to], recent[to] = state[BOUND, k], recent[k]
            staying[to - np.uintp(copy * n_near)] = position
            to += np.uintp(near[row])
    return staying[:n_near]


@array_jit
def _next_set(
    full_state: np.ndarray,
    state: np.ndarray,
    recent: np.ndarray,
    positions: np.ndarray,
    outside: np.ndarray,
    fitted: np.ndarray,
    per_sign: bool,
    may_shrink: bool,
    goal: float,
    n_iter: int,
    largest: int,
    worth_all: float,
    most: int,
) -> tuple:
    count, copies, thresholds = len(positions), full_state.shape[1], np.zeros((2, 3))
    for copy in range(copies):
        for at, row in enumerate(outside):
            state[RESIDUAL, np.uintp(copy * count + row)] -= fitted[at]
    size = count * copies
    gap, n_free = survey(state[RESIDUAL, :size], state[BETA, :size], state[BOUND, :size], per_sign, thresholds)
    if not goal <= gap < np.inf:
        return positions, gap, positions[:0], positions[:0], np.empty((3, 0))
    if may_shrink and count > 2 * FEWEST_NEW:
        positions = _shrink(full_state, state, recent, positions, per_sign, thresholds)
        count, size = len(positions), len(positions) * copies
    residual, beta, bound = state[RESIDUAL, :size], state[BETA, :size], state[BOUND, :size]
    chosen = choose(residual, beta, bound, per_sign, thresholds, recent, count, n_free, n_iter, largest)
    # Rounds converge slowly once the free variables no longer fit in one set.
    is_crowded = n_free > max(len(chosen), _CROWDED_SHARE * size) and size <= most
    if is_crowded or (len(chosen) > worth_all and count == full_state.shape[2]):
        chosen = np.arange(size)
    places, initial = np.empty(len(chosen), np.int64), np.empty((3, len(chosen)))
    for at, k in enumerate(chosen):
        places[at] = simd.item(positions, k if k < count else k - count)
        initial[RESIDUAL, at], initial[BETA, at], initial[BOUND, at] = residual[k], beta[k], bound[k]
    return positions, gap, chosen, places, initial


@array_jit
def _take_moves(
    state: np.ndarray,
    rows: np.ndarray,
    chosen: np.ndarray,
    initial: np.ndarray,
    solved: np.ndarray,
    scales: np.ndarray,
    copies: int,
) -> tuple:
    count, before, after = len(rows), initial[BETA], solved[BETA, 0]
    moved, changes = np.empty(len(chosen), np.int64), np.empty(len(chosen))
    n_moved, variance, fall, length = np.uintp(0), 0.0, 0.0, 0.0
    for at, k in enumerate(chosen):
        state[BETA, np.uintp(k)], change = after[at], after[at] - before[at]
        moved[n_moved], changes[n_moved] = simd.item(rows, k if k < count else k - count), change
        n_moved += np.uintp(change != 0)
        variance, length = variance + (change * scales[at]) ** 2, length + change * change
        fall += change * (initial[RESIDUAL, at] + solved[RESIDUAL, 0, at]) / 2
    inside = np.zeros(count, np.bool_)
    for at, k in enumerate(chosen):  # the solver has brought the set's own rows up to date
        row = np.uintp(k if k < count else k - count)
        for copy in range(0 if inside[row] else copies):
            state[RESIDUAL, np.uintp(copy * count) + row] += solved[RESIDUAL, 0, at] - initial[RESIDUAL, at]
        inside[row] = True
    outside, columns, n_outside = np.empty(count, np.int64), np.empty(count, np.int64), np.uintp(0)
    for place in range(count):
        outside[n_outside], columns[n_outside] = place, rows[place]
        n_outside += np.uintp(not inside[place])
    return (
        outside[:n_outside],
        moved[:n_moved],
        changes[:n_moved],
        columns[:n_outside],
        variance,
        fall / np.sqrt(length),
    )
