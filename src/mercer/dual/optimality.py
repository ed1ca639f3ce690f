"""LIBSVM's optimality conditions, for the problem: minimise ½ βᵀKβ − targetᵀβ, with βᵢ between 0 and boundᵢ.

The *residual* r = target − Kβ is minus the gradient, and a variable is *free* if it lies on neither limit. Σβ is held
within each *group*: with ``per_sign`` the negative variables are group 1, and all others are group 0. So one variable
can rise only if another of its group falls, and β is optimal when, in each group,

    gap = max{rᵢ : βᵢ can rise} − min{rⱼ : βⱼ can fall} ≤ 0.
"""

import numpy as np

from mercer._machine import simd
from mercer._machine.jit import array_jit, inlined, jit

RESIDUAL, BETA, BOUND = 0, 1, 2  # the fields, or first axis, of an array of variables
TOP, BOTTOM, LEVEL = 0, 1, 2  # the thresholds of a group


@inlined
def can_rise(beta: float, bound: float) -> bool:
    return beta < max(bound, 0.0)


@inlined
def can_fall(beta: float, bound: float) -> bool:
    return beta > min(bound, 0.0)


@inlined
def group_of(bound: float, per_sign: bool) -> int:
    return int(per_sign & (bound < 0))


@jit(fastmath=False)  # or it would inherit that of its first caller
def extremes(
    highs: np.ndarray, lows: np.ndarray, beta: np.ndarray, bound: np.ndarray, per_sign: bool, group: int
) -> tuple[float, float, float, int]:
    """In one group, the largest of the ``highs`` that can rise and the least of the ``lows`` that can fall, and the
    sum of the highs and their count over the free variables. The sum is NaN if any high is not finite."""
    top = minus_bottom = simd.spread(beta, -np.inf)
    total = count = simd.spread(beta, 0)
    positive, negative = 1.0 - group, 1.0 if group == per_sign else 0.0
    for k in range(0, len(beta), simd.lanes(beta)):
        left = len(beta) - k
        high, low = simd.load_some(highs, k, left), simd.load_some(lows, k, left)
        value, limit = simd.load_some(beta, k, left), simd.load_some(bound, k, left)
        member = simd.where_less(limit, 0, negative, positive)
        rises = simd.where_less(value, simd.maximum(limit, 0), member, 0)
        falls = simd.where_less(simd.minimum(limit, 0), value, member, 0)
        top = simd.maximum(simd.where_less(0, rises, high, -np.inf), top)
        minus_bottom = simd.maximum(simd.where_less(0, falls, 0 - low, -np.inf), minus_bottom)
        total, count = simd.fma(high, rises * falls, total), simd.fma(rises, falls, count)
    return simd.largest(top), -simd.largest(minus_bottom), simd.total(total), int(simd.total(count))


@jit
def survey(residual: np.ndarray, beta: np.ndarray, bound: np.ndarray, per_sign: bool, thresholds: np.ndarray) -> tuple:
    """Return the KKT gap and the number of free variables, and fill ``thresholds[group]``.

    TOP is the largest residual that can rise, BOTTOM the smallest that can fall, and LEVEL the intercept:
    the mean over the free variables, or with none the middle of the allowed interval.
    The gap is infinite if a residual is not finite.
    """
    gap, n_free = 0.0, 0
    for group in range(1 + per_sign):
        top, bottom, total, count = extremes(residual, residual, beta, bound, per_sign, group)
        if count:
            level = total / count
        elif top > -np.inf and bottom < np.inf:
            level = (top + bottom) / 2
        else:
            level = top if top > -np.inf else bottom if bottom < np.inf else 0.0
        thresholds[group, TOP], thresholds[group, BOTTOM], thresholds[group, LEVEL] = top, bottom, level
        gap, n_free = max(gap, top - bottom) if np.isfinite(total) else np.inf, n_free + count
    return gap, n_free


@jit
def drop_crumbs(beta: np.ndarray, bound: np.ndarray, per_sign: bool, largest: float) -> bool:
    """Where a group's only free variables are a rounding away from a bound, put them on it. Say if any were.

    Classes of equal weight leave such a crumb at a small cost, and it would pin the level to its own margin.
    So does a start that shrinks to nothing, and ``largest`` is the size of that start.
    Callers do this once, and go on solving if the variables turn out to have mattered.
    """
    dropped = False
    for k in range(len(beta)):
        largest = max(largest, abs(beta[k]))
    for group in range(1 + per_sign):
        n_crumbs = n_free = 0
        for k in range(len(beta)):
            room = min(abs(beta[k]), abs(bound[k] - beta[k])) * (group_of(bound[k], per_sign) == group)
            n_free, n_crumbs = n_free + (room > 0), n_crumbs + (0 < room < min(1e-10 * largest, 1e-3 * abs(bound[k])))
        for k in range(len(beta) if 0 < n_free == n_crumbs else 0):
            if group_of(bound[k], per_sign) == group:
                beta[k], dropped = bound[k] if 2 * abs(beta[k]) > abs(bound[k]) else 0.0, True
    return dropped


@inlined
def clearance_of(residual: float, beta: float, bound: float, per_sign: bool, thresholds: np.ndarray) -> float:
    """How far a residual is from making its variable half of a violating pair; at most 0 if it is one."""
    first, second = (thresholds[0, TOP], thresholds[0, BOTTOM]), (thresholds[1, TOP], thresholds[1, BOTTOM])
    top, bottom = second if group_of(bound, per_sign) else first
    return min(
        bottom - residual if can_rise(beta, bound) else np.inf, residual - top if can_fall(beta, bound) else np.inf
    )


@array_jit
def clearance(state: np.ndarray, per_sign: bool, thresholds: np.ndarray) -> np.ndarray:
    """The least clearance of each row's variables, from their residuals, β and bounds."""
    result = np.empty(state.shape[2])
    for copy in range(state.shape[1]):
        for k in range(len(result)):
            residual, beta, bound = state[RESIDUAL, copy, k], state[BETA, copy, k], state[BOUND, copy, k]
            own = clearance_of(residual, beta, bound, per_sign, thresholds)
            result[k] = min(result[k], own) if copy else own
    return result
