"""Choosing the variables of the next tile."""

import numpy as np

from mercer.dual.optimality import can_fall, can_rise, group_of
from mercer.jit import inlined, jit


@inlined
def _replace_least(scores: np.ndarray, owners: np.ndarray, score: float, owner: int) -> None:
    """Put an entry in place of the root of a min-heap."""
    at = 0
    while 2 * at + 1 < len(scores):
        child = 2 * at + 1
        child += child + 1 < len(scores) and scores[child + 1] < scores[child]
        if scores[child] >= score:
            break
        scores[at], owners[at] = scores[child], owners[child]
        at = child
    scores[at], owners[at] = score, owner


@jit
def choose(
    residual: np.ndarray, beta: np.ndarray, bound: np.ndarray, per_sign: bool, keep: np.ndarray, n_new: int
) -> np.ndarray:
    """The free variables marked in ``keep``, and about ``n_new`` others from both ends of each group."""
    n_ends = 2 + 2 * per_sign
    length = max(n_new // n_ends, 1)
    scores, owners = np.empty((n_ends, length)), np.empty((n_ends, length), np.int64)
    for end in range(n_ends):
        for at in range(length):
            scores[end, at], owners[end, at] = -np.inf, -1
    taken = np.zeros(len(beta), np.bool_)
    for k in range(len(beta)):
        rises, falls = can_rise(beta[k], bound[k]), can_fall(beta[k], bound[k])
        if rises & falls & keep[k]:
            taken[k] = True
            continue
        end = 2 * group_of(bound[k], per_sign)
        if rises & (residual[k] > scores[end, 0]):
            _replace_least(scores[end], owners[end], residual[k], k)
        if falls & (-residual[k] > scores[end + 1, 0]):
            _replace_least(scores[end + 1], owners[end + 1], -residual[k], k)
    for end in range(n_ends):
        for owner in owners[end]:
            if owner >= 0:
                taken[owner] = True
    return taken
