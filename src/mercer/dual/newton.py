"""Newton's method on the free variables, which finishes in a step what SMO would crawl through at large C.

Free variable a rises by dₐ while its group's pivot p falls by as much. With q the pivot of b, the minimum is at

    M d = g,  where M[a, b] = K[a, b] − K[a, q] − K[p, b] + K[p, q] and g[a] = r[a] − r[p].
"""

import numpy as np

from mercer._machine import simd
from mercer._machine.jit import inlined, jit
from mercer.dual import cholesky
from mercer.dual.optimality import can_fall, can_rise, group_of


@inlined
def factor_nanoseconds(n_free: int) -> float:
    """A model of the time to set up and factorise, used only to share effort with SMO."""
    return 1500 + 60.0 * n_free + 0.7 * n_free**2 + 0.005 * n_free**3


@inlined
def _room(beta: float, bound: float, direction: float) -> float:
    """The multiple of ``direction`` that takes a variable to a bound."""
    if direction == 0:
        return np.inf
    return ((max(bound, 0.0) if direction > 0 else min(bound, 0.0)) - beta) / direction


@jit
def newton_steps(
    matrix: np.ndarray,
    gradient: np.ndarray,
    free: np.ndarray,
    pivots: np.ndarray,
    beta: np.ndarray,
    bound: np.ndarray,
    per_sign: bool,
    allowance: float,
) -> float:
    """Head for the minimum over the free variables, fixing each one that meets a bound on the way.

    ``matrix`` is M and ``gradient`` is g. Return the modelled time, negated if the matrix is not definite.
    """
    size = len(free)
    spent = factor_nanoseconds(size)
    if not cholesky.factorise(matrix, size):
        return -spent
    direction, work, pivot_direction = np.zeros(len(gradient)), np.zeros(len(gradient)), np.zeros(2)
    allowance += spent
    while spent < allowance:
        spent += 300 + 35.0 * size + 0.12 * size**2
        cholesky.solve(matrix, size, gradient, direction, work)
        length, blocker, blocked_direction = 1.0, -1, 0.0
        pivot_direction[0] = pivot_direction[1] = 0
        for k in range(size + 1 + per_sign):
            variable = free[k] if k < size else pivots[k - size]
            if variable < 0:
                continue
            heading = direction[k] if k < size else pivot_direction[k - size]
            if k < size:
                pivot_direction[group_of(bound[variable], per_sign)] -= heading
            room = _room(beta[variable], bound[variable], heading)
            if room < length:
                length, blocker, blocked_direction = room, k, heading
        for k in range(size + 1 + per_sign):
            variable = free[k] if k < size else pivots[k - size]
            if variable >= 0:
                low, high = min(bound[variable], 0.0), max(bound[variable], 0.0)
                moved = beta[variable] + length * (direction[k] if k < size else pivot_direction[k - size])
                beta[variable] = min(max(moved, low), high) if k != blocker else high if blocked_direction > 0 else low
        if blocker < 0 or blocker >= size:
            break
        for k in range(size):
            gradient[k] *= 1 - length
        gradient[blocker] = 0
        cholesky.drop(matrix, size, blocker, work)
    return spent


@inlined
def reduce_to_free(
    K: np.ndarray, residual: np.ndarray, beta: np.ndarray, bound: np.ndarray, per_sign: bool, ridge: float
) -> tuple:
    """The first four arguments of ``newton_steps``. The pivots are the variables furthest from a bound."""
    pivots, margins = np.empty(2, np.int64), np.zeros(2)
    pivots[0] = pivots[1] = -1
    for k in range(len(beta)):
        group, margin = group_of(bound[k], per_sign), min(abs(beta[k]), abs(bound[k] - beta[k]))
        if margin > margins[group]:
            pivots[group], margins[group] = k, margin
    free, partners, size = np.empty(len(beta), np.int64), np.empty(len(beta), np.int64), 0
    for k in range(len(beta)):
        pivot = pivots[group_of(bound[k], per_sign)]
        if can_rise(beta[k], bound[k]) and can_fall(beta[k], bound[k]) and k != pivot:
            free[size], partners[size] = k, pivot
            size += 1
    width = simd.wide_lanes(margins)
    span = (size + width - 1) // width * width
    matrix, gradient = np.zeros((span, span + 8)), np.zeros(span)
    for a in range(size):
        own, pivot = free[a] * K.shape[1], partners[a] * K.shape[1]
        for b in range(a, size):
            other, partner = simd.item(free, b), simd.item(partners, b)
            to_other = np.float64(simd.item(K, own + other)) - simd.item(K, pivot + other)
            to_partner = np.float64(simd.item(K, own + partner)) - simd.item(K, pivot + partner)
            matrix[np.uintp(a), np.uintp(b)] = to_other - to_partner
        # The ridge covers the rounding of the four values, and turns a singular step into a long one.
        matrix[a, a] += ridge * (abs(matrix[a, a]) + abs(K[free[a], free[a]]) + abs(K[partners[a], partners[a]]))
        matrix[a, a] += 1e-100
        gradient[a] = residual[free[a]] - residual[partners[a]]
    return matrix, gradient, free[:size], pivots
