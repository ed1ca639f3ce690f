"""LIBSVM's optimality conditions, in terms of the residual r = target − Kβ. Group 1 is the negative
variables of a problem with a constraint per sign; all others are in group 0."""

import numpy as np

from mercer._machine import simd
from mercer._machine.jit import array_jit, inlined, jit

RESIDUAL, BETA, BOUND = 0, 1, 2  # the lines of an array of variables
TOP, BOTTOM, LEVEL = 0, 1, 2  # the marks of a group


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
def survey(residual: np.ndarray, beta: np.ndarray, bound: np.ndarray, per_sign: bool, marks: np.ndarray) -> tuple:
    """Return the KKT gap and the number of free variables, and fill ``marks[group]``.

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
        marks[group, TOP], marks[group, BOTTOM], marks[group, LEVEL] = top, bottom, level
        gap, n_free = max(gap, top - bottom) if np.isfinite(total) else np.inf, n_free + count
    return gap, n_free


@jit
def drop_crumbs(beta: np.ndarray, bound: np.ndarray, per_sign: bool) -> bool:
    """Where a group's only free variables are a rounding away from a bound, put them on it. Say if any were.

    Classes of equal weight leave such a crumb at a small cost, and it would pin the level to its own margin.
    Callers do this once, and go on solving if the variables turn out to have mattered.
    """
    largest, dropped = 0.0, False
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
def clearance_of(residual: float, beta: float, bound: float, per_sign: bool, marks: np.ndarray) -> float:
    """How far a residual is from making its variable half of a violating pair; at most 0 if it is one."""
    first_top, first_bottom, second_top, second_bottom = (
        marks[0, TOP],
        marks[0, BOTTOM],
        marks[1, TOP],
        marks[1, BOTTOM],
    )
    top, bottom = (second_top, second_bottom) if group_of(bound, per_sign) else (first_top, first_bottom)
    return min(
        bottom - residual if can_rise(beta, bound) else np.inf, residual - top if can_fall(beta, bound) else np.inf
    )


@array_jit
def clearance(whole: np.ndarray, per_sign: bool, marks: np.ndarray) -> np.ndarray:
    """The least clearance of each row's variables, from their residuals, β and bounds."""
    result = np.empty(whole.shape[2])
    for copy in range(whole.shape[1]):
        for k in range(len(result)):
            own = clearance_of(whole[RESIDUAL, copy, k], whole[BETA, copy, k], whole[BOUND, copy, k], per_sign, marks)
            result[k] = min(result[k], own) if copy else own
    return result
