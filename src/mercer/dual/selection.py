"""Choosing the variables of the next working set."""

import numpy as np

from mercer._machine import simd
from mercer._machine.jit import inlined, pasted
from mercer.dual.optimality import BOTTOM, LEVEL, TOP, can_fall, can_rise, group_of

FEWEST_NEW, _USUAL_SET = 256, 2048  # variables
_HARD = 30  # steps for each variable, after which it pays to have every free one in the set
_BISECTIONS = 24


@inlined
def _take_best(scores: np.ndarray, wanted: int, taken: np.ndarray) -> None:
    """Mark about ``wanted`` of the highest scores, the very highest among them. Bisection vectorises."""
    lanes = simd.lanes(scores)
    highest, lowest = simd.spread(scores, -np.inf), simd.spread(scores, -np.inf)
    for k in range(0, len(scores), lanes):
        score = simd.load(scores, k)
        highest = simd.maximum(score, highest)
        lowest = simd.maximum(simd.where_less(-np.inf, score, 0 - score, score), lowest)
    # At most ``wanted`` scores exceed ``high``; those from ``low`` up fill the places that are left.
    high, low, above = simd.largest(highest), -simd.largest(lowest), 0
    for _ in range(_BISECTIONS):
        middle, counts = np.float32(0.5) * (low + high), simd.spread(scores, 0)
        if not low < middle < high or above > 0.9 * wanted:
            break
        for k in range(0, len(scores), lanes):
            counts = counts + simd.where_less(middle, simd.load(scores, k), 1, 0)
        if simd.total(counts) > wanted:
            low = middle
        else:
            high, above = middle, int(simd.total(counts))
    for k in range(len(taken)):
        taken[k] |= scores[k] > high
    room = wanted - above if above <= 0.9 * wanted else 0
    for floor in (high, low):
        for k in range(len(taken) if room else 0):
            if room and floor <= scores[k] <= high and scores[k] > -np.inf and not taken[k]:
                taken[k], room = True, room - 1


@inlined
def _newcomers(size: int, n_rows: int, n_free: int, n_iter: int, largest: int) -> tuple[int, bool]:
    """How many variables to bring in, and whether there is room for every free one beside them."""
    # Each round pays for the free variables' rows, so it should bring in a fair number of others.
    n_new, usual = max(FEWEST_NEW, n_free // 2, int(10 * np.sqrt(n_rows))), min(largest, _USUAL_SET)
    if n_iter > _HARD * size and n_free + FEWEST_NEW <= largest:
        return min(n_new, largest - n_free), True
    return (n_new, True) if n_free + n_new <= usual else (usual // 2, False)


@pasted
def choose(
    residual: np.ndarray,
    beta: np.ndarray,
    bound: np.ndarray,
    per_sign: bool,
    thresholds: np.ndarray,
    recent: np.ndarray,
    n_rows: int,
    n_free: int,
    n_iter: int,
    largest: int,
) -> np.ndarray:
    """The positions of the free variables, and of some others from both ends of each group.

    If the free ones are too many, only some that are ``recent`` stay. That is left marking the newcomers.
    """
    size = len(beta)
    n_new, all_free = _newcomers(size, n_rows, n_free, n_iter, largest)
    scores = np.empty((size + 15) // 16 * 16, np.float32)
    for k in range(size, len(scores)):
        scores[k] = -np.inf
    taken, room = np.empty(size, np.bool_), size if all_free else n_new
    for k in range(size):
        stays = (recent[k] | all_free) & can_rise(beta[k], bound[k]) & can_fall(beta[k], bound[k]) & (room > 0)
        taken[k], recent[k], room = stays, stays, room - stays
    for group in range(1 + per_sign):
        gap = thresholds[group, TOP] - thresholds[group, BOTTOM]
        if not np.isfinite(gap):
            continue
        for end in (TOP, BOTTOM):
            extreme, level, unit = (
                thresholds[group, end],
                thresholds[group, LEVEL],
                (1 if end == TOP else -1) / (abs(gap) + 1e-300),
            )
            for k in range(size):
                movable = can_rise(beta[k], bound[k]) if end == TOP else can_fall(beta[k], bound[k])
                score = max((residual[k] - level) * unit, -1e4)
                # The worst violators tend to be neighbours, of which one step mends many. Chance spreads the choice.
                luck = np.int32((np.uint32(k + n_iter) * np.uint32(2654435761)) & np.uint32(0xFFFFFF)) / 0x1000000
                score = score * luck * luck if (score > 0) & (residual[k] != extreme) else score
                scores[k] = score if movable & ~recent[k] & (group_of(bound[k], per_sign) == group) else -np.inf
            _take_best(scores, max(n_new // (2 + 2 * per_sign), 1), taken)
    chosen, count = np.empty(size + 1, np.int64), 0
    for k in range(size):
        chosen[np.uintp(count)] = k
        count += taken[k]
        recent[k] ^= taken[k]
    return chosen[:count]
