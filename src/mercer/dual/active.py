"""The variables that are still in play, and a round's work on them. It is compiled, so threads rarely meet at the GIL.

``state`` has a line each for the residual, β and the bound. Its first ``len(positions) * copies`` columns are in
use: the active rows' first variables, then their second ones if rows of K serve twice.
"""

import numpy as np

from mercer import simd
from mercer.dual.optimality import BETA, BOUND, RESIDUAL, clearance_of, survey
from mercer.dual.selection import choose
from mercer.dual.tile import subtract_rows
from mercer.jit import inlined, jit

FEWEST_NEW, _USUAL_TILE = 256, 2048  # variables
_HARD = 30  # steps for each variable, after which it pays to have every free one in the tile
_WORTH_SHRINKING = 0.75  # the share of the rows that would stay


@inlined
def _shrink(
    whole: np.ndarray, state: np.ndarray, recent: np.ndarray, positions: np.ndarray, per_sign: bool, marks: np.ndarray
) -> np.ndarray:
    """If many rows are in no violating pair, hand them back to ``whole``. Return the positions that stay."""
    count, copies = len(positions), whole.shape[1]
    near, n_near = np.zeros(count, np.bool_), 0
    for copy in range(copies):
        for row in range(count):
            k = np.uintp(copy * count + row)
            near[row] |= clearance_of(state[RESIDUAL, k], state[BETA, k], state[BOUND, k], per_sign, marks) <= 0
    for row in range(count):
        n_near += near[row]
    if n_near >= _WORTH_SHRINKING * count:
        return positions
    staying, to = np.empty(n_near + 1, np.int64), np.uintp(0)
    for copy in range(copies):
        for row in range(count):
            k, position = np.uintp(copy * count + row), np.uintp(positions[row])
            residual, beta = state[RESIDUAL, k], state[BETA, k]
            whole[RESIDUAL, copy, position], whole[BETA, copy, position] = residual, beta
            state[RESIDUAL, to], state[BETA, to], state[BOUND, to], recent[to] = (
                residual,
                beta,
                state[BOUND, k],
                recent[k],
            )
            staying[to - np.uintp(copy * n_near)] = position
            to += np.uintp(near[row])
    return staying[:n_near]


@jit
def next_tile(
    whole: np.ndarray,
    state: np.ndarray,
    recent: np.ndarray,
    positions: np.ndarray,
    outside: np.ndarray,
    fitted: np.ndarray,
    may_shrink: bool,
    per_sign: bool,
    marks: np.ndarray,
    goal: float,
    n_iter: int,
    largest_tile: int,
) -> tuple[float, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Take ``fitted`` off the residuals ``outside`` the last tile. Then, short of ``goal``, shrink and choose.

    Return the gap, the active positions, and the tile's variables with their positions and their columns of ``state``.
    """
    count, copies = len(positions), whole.shape[1]
    for copy in range(copies):
        for at, row in enumerate(outside):
            state[RESIDUAL, np.uintp(copy * count + row)] -= fitted[at]
    size = count * copies
    gap, n_free = survey(state[RESIDUAL, :size], state[BETA, :size], state[BOUND, :size], per_sign, marks)
    if not goal <= gap < np.inf:
        return gap, positions, positions[:0], positions[:0], np.empty((3, 0))
    if may_shrink and count > 2 * FEWEST_NEW:
        positions = _shrink(whole, state, recent, positions, per_sign, marks)
        count, size = len(positions), len(positions) * copies
    # Each round pays for the free variables' rows, so it should bring in a fair number of others.
    n_new, usual = max(FEWEST_NEW, n_free // 2, int(5 * np.sqrt(count))), min(largest_tile, _USUAL_TILE)
    if n_iter > _HARD * size and n_free + FEWEST_NEW <= largest_tile:
        all_free, n_new = True, min(n_new, largest_tile - n_free)
    else:
        all_free = n_free + n_new <= usual
        n_new = n_new if all_free else usual // 2
    residual, beta, bound = state[RESIDUAL, :size], state[BETA, :size], state[BOUND, :size]
    chosen = choose(residual, beta, bound, per_sign, marks, recent, all_free, n_new, n_iter)
    places, part = np.empty(len(chosen), np.int64), np.empty((3, len(chosen)))
    for at, k in enumerate(chosen):
        places[at] = simd.item(positions, k if k < count else k - count)
        part[RESIDUAL, at], part[BETA, at], part[BOUND, at] = residual[k], beta[k], bound[k]
    return gap, positions, chosen, places, part


@jit
def take_moves(
    state: np.ndarray,
    rows: np.ndarray,
    chosen: np.ndarray,
    tile: np.ndarray,
    rounding: np.ndarray,
    part: np.ndarray,
    solved: np.ndarray,
    copies: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float, float]:
    """Enter a tile's solution, and bring its own rows' residuals up to date from its values.

    Return the rows that moved with their changes, the places in ``rows`` of those outside the tile, the variance
    that rounding adds, and the fall of the objective for each unit of distance.
    """
    count, before, after, residual = len(rows), part[BETA], solved[BETA, 0], part[RESIDUAL]
    moved, changes = np.empty(len(chosen), np.int64), np.empty(len(chosen))
    n_moved, variance, fall, length = np.uintp(0), 0.0, 0.0, 0.0
    for at, k in enumerate(chosen):
        state[BETA, np.uintp(k)], change = after[at], after[at] - before[at]
        moved[n_moved], changes[n_moved] = simd.item(rows, k if k < count else k - count), change
        n_moved += np.uintp(change != 0)
        variance, length = variance + (change * rounding[at]) ** 2, length + change * change
        fall += change * (residual[at] + solved[RESIDUAL, 0, at]) / 2
    # The tile's own residuals have drifted over its many steps.
    shift = np.zeros(len(chosen))
    subtract_rows(tile, after, before, shift)
    inside = np.zeros(count, np.bool_)
    for at, k in enumerate(chosen):
        row = k if k < count else k - count
        for copy in range(0 if inside[row] else copies):
            state[RESIDUAL, copy * count + row] += shift[at]
        inside[row] = True
    outside, n_outside = np.empty(count + 1, np.int64), np.uintp(0)
    for row in range(count):
        outside[n_outside] = row
        n_outside += np.uintp(not inside[row])
    return moved[:n_moved], changes[:n_moved], outside[:n_outside], variance, fall / np.sqrt(length)
