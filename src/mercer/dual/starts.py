"""Where to start: from the solution for a lower cost, or with no solution yet, from a corner of the box."""

import numpy as np

from mercer._machine.jit import inlined, jit

_PROBED_ROWS = 16


@jit
def warm_factor(beta: np.ndarray, bound: np.ndarray, ratio: float, must_scale: bool) -> float:
    """What to multiply a solution by to start on bounds ``ratio`` times as wide.

    Scaling keeps the variables at a bound there. Where few are, the solution changes little and is better kept.
    """
    at_bound = nonzero = 0
    for k in range(len(beta)):
        at_bound += beta[k] == bound[k]
        nonzero += beta[k] != 0
    return ratio if must_scale or ratio < 1 or at_bound > 0.2 * nonzero else 1.0


@inlined
def try_corner(K: np.ndarray, target: np.ndarray, bound: np.ndarray, beta: np.ndarray) -> None:
    """Move a zero β to the bounds that the targets pull it to, as far as Σβ = 0 allows, if that is better.

    At a small cost nearly every variable ends there, and SMO would take a step for each pair. The corner's objective
    is below that of zero if βᵀKβ < 2 targetᵀβ, which a few rows show well enough for a start.
    """
    totals, used = np.zeros(2), np.zeros(2)
    for k in range(len(beta)):
        totals[int(bound[k] < 0)] += abs(bound[k]) * (target[k] * bound[k] > 0)
    total = min(totals[0], totals[1])
    for k in range(len(beta)):
        side, size = int(bound[k] < 0), abs(bound[k]) * (target[k] * bound[k] > 0)
        size = size if used[side] + size <= total else max(total - used[side], 0.0)
        beta[k], used[side] = np.copysign(size, bound[k]), used[side] + size
    # Each side is averaged apart, since the probes would not cancel what all the rows' sums share.
    fitted, wanted, weights = np.zeros(2), np.zeros(2), np.zeros(2)
    for k in range(0, len(beta), len(beta) // _PROBED_ROWS + 1):
        side, row_sum = int(bound[k] < 0), 0.0
        for other in range(len(beta) if beta[k] else 0):
            row_sum += K[k, other] * beta[other]
        fitted[side] += abs(beta[k]) * row_sum
        wanted[side] += abs(beta[k]) * target[k]
        weights[side] += abs(beta[k])
    if not fitted[0] / weights[0] - fitted[1] / weights[1] < 2 * (wanted[0] / weights[0] - wanted[1] / weights[1]):
        for k in range(len(beta)):
            beta[k] = 0
