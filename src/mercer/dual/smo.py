"""Sequential minimal optimisation on a working set, with LIBSVM's second-order choice of the pair.

Raising βᵢ and lowering βⱼ by δ lowers the objective by δs − δ²c/2, where the slope s is rᵢ − rⱼ and the curvature
c is Kᵢᵢ + Kⱼⱼ − 2Kᵢⱼ. The best step is δ = s/c, which gains s²/2c. So the *leader* i is the variable with the largest
residual that can rise, and its *partner* j the one with the largest gain that can fall.
"""

import numpy as np

from mercer._machine import simd
from mercer._machine.aligned import aligned_zeros
from mercer._machine.jit import inlined
from mercer._machine.tags import marked, set_mark, tag_of
from mercer.dual.optimality import BETA, BOUND, LEVEL, can_fall, can_rise, group_of

# The fields of ``scratch``, in K's precision. RISE and FALL have one for each group, and hold the marks of ``tags.py``.
GRADIENT, DIAGONAL, RISE, FALL, EARLIER_GRADIENT, MOVE, N_FIELDS = 0, 1, 2, 4, 6, 7, 8
_CACHED_BYTES, _AHEAD_BYTES = 1 << 24, 3072
EARLIER_BETA = 0  # with BETA and BOUND, the fields of ``variables``, which is always float64


@inlined
def working_arrays(K: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """``scratch`` and ``variables`` for a working set, padded to whole vectors with variables that cannot move."""
    span = (len(K) + simd.lanes(K) - 1) // simd.lanes(K) * simd.lanes(K)
    scratch, variables = aligned_zeros(N_FIELDS, span, K), aligned_zeros(3, span, np.empty(0))
    for field in range(RISE, FALL + 2):
        for k in range(span):
            scratch[field, k] = np.nan
    for k in range(len(K)):
        scratch[DIAGONAL, k] = K[k, k]
    return scratch, variables


@inlined
def set_marks(scratch: np.ndarray, k: int, beta: float, bound: float, per_sign: bool) -> None:
    group, span = group_of(bound, per_sign), scratch.shape[1]
    set_mark(scratch, (RISE + group) * span + k, k, can_rise(beta, bound))
    set_mark(scratch, (FALL + group) * span + k, k, can_fall(beta, bound))


@inlined
def level_of(bound: float, per_sign: bool, thresholds: np.ndarray) -> float:
    return thresholds[1, LEVEL] if group_of(bound, per_sign) else thresholds[0, LEVEL]


@inlined
def load_gradient(
    scratch: np.ndarray,
    residual: np.ndarray,
    beta: np.ndarray,
    bound: np.ndarray,
    per_sign: bool,
    thresholds: np.ndarray,
) -> None:
    """Measured from the level, the residuals that matter are small and keep their digits."""
    for k in range(len(beta)):
        gradient = residual[k] - level_of(bound[k], per_sign, thresholds)
        scratch[EARLIER_GRADIENT, k] += gradient - scratch[GRADIENT, k]
        scratch[GRADIENT, k] = gradient
        set_marks(scratch, k, beta[k], bound[k], per_sign)


@inlined
def store_gradient(
    scratch: np.ndarray, residual: np.ndarray, bound: np.ndarray, per_sign: bool, thresholds: np.ndarray
) -> None:
    for k in range(len(residual)):
        residual[k] = scratch[GRADIENT, k] + level_of(bound[k], per_sign, thresholds)


@inlined
def _move_pair(scratch: np.ndarray, variables: np.ndarray, per_sign: bool, i: int, j: int, wanted: float) -> float:
    """Raise βᵢ and lower βⱼ by ``wanted``, or as far as the bounds allow. Return the step."""
    betas, bounds = BETA * scratch.shape[1], BOUND * scratch.shape[1]
    rising, falling = simd.item(variables, betas + i), simd.item(variables, betas + j)
    ceiling, floor = max(simd.item(variables, bounds + i), 0.0), min(simd.item(variables, bounds + j), 0.0)
    step = min(wanted, ceiling - rising, falling - floor)
    # Land on a bound exactly, or a crumb would stay behind as a support vector.
    stretched = step * (1 + 1e-14)
    rising = ceiling if stretched >= ceiling - rising else rising + step
    falling = floor if stretched >= falling - floor else falling - step
    variables[BETA, np.uintp(i)], variables[BETA, np.uintp(j)] = rising, falling
    set_marks(scratch, i, rising, simd.item(variables, bounds + i), per_sign)
    set_marks(scratch, j, falling, simd.item(variables, bounds + j), per_sign)
    return step


@inlined
def _gap(scratch: np.ndarray, per_sign: bool) -> float:
    """Of the gradient as it stands, to one part in 250."""
    span, gap = scratch.shape[1], 0.0
    for group in range(1 + per_sign):
        top = minus_bottom = simd.spread(scratch, -np.inf)
        for k in range(0, span, simd.lanes(scratch)):
            gradient = simd.load(scratch, k)
            top = simd.maximum(marked(gradient, simd.load(scratch, (RISE + group) * span + k)), top)
            falling = marked(0 - gradient, simd.load(scratch, (FALL + group) * span + k))
            minus_bottom = simd.maximum(falling, minus_bottom)
        gap = max(gap, simd.largest(top) + simd.largest(minus_bottom))
    return gap


@inlined
def smo_steps(
    K: np.ndarray,
    scratch: np.ndarray,
    variables: np.ndarray,
    per_sign: bool,
    tol: float,
    limit: int,
    least_curvature: float,
) -> int:
    """Move up to ``limit`` pairs, or until the gap is below ``tol``. Return the number moved.

    One pass applies the last step, finds the best partner for the leading riser, and picks the next leader.
    That one is a step out of date when its turn comes, which costs less than a second pass would.
    """
    stride, span, lanes, real = K.shape[1], scratch.shape[1], simd.lanes(K), scratch.dtype.type
    steps = idle = group = lead = i = j = 0
    step, fetched, ahead = 0.0, span * (K.nbytes > _CACHED_BYTES), _AHEAD_BYTES // K.itemsize
    while steps < limit:
        own_group, group = group, group ^ per_sign
        rises, falls, own_mark = (RISE + group) * span, (FALL + own_group) * span, (RISE + own_group) * span + lead
        can_lead = not np.isnan(simd.item(scratch, own_mark))
        pending = (simd.item(K, j * stride + lead) - simd.item(K, i * stride + lead)) * real(step)
        top, own = simd.item(scratch, lead) + pending, simd.item(scratch, DIAGONAL * span + lead)
        if steps and not idle:  # once it has moved, this leader is a poor choice for the next
            set_mark(scratch, own_mark, lead, False)
        leader, partner = simd.spread(K, -np.inf), simd.spread(K, 0)
        for k in range(0, span, lanes):
            if k + ahead < fetched:  # the hardware is slow to follow two rows that are new at every step
                simd.prefetch(K, j * stride + k + ahead)
                simd.prefetch(K, lead * stride + k + ahead)
            change = simd.load(K, j * stride + k) - simd.load(K, i * stride + k)
            gradient = simd.fma(change, step, simd.load(scratch, k))
            simd.store(scratch, k, gradient)
            leader = simd.maximum(marked(gradient, simd.load(scratch, rises + k)), leader)
            slope = simd.maximum(top - gradient, 0)
            curvature = simd.fma(simd.load(K, lead * stride + k), -2, simd.load(scratch, DIAGONAL * span + k) + own)
            gain = slope * slope / simd.maximum(curvature, least_curvature)
            partner = simd.maximum(marked(gain, simd.load(scratch, falls + k)), partner)
        set_mark(scratch, own_mark, lead, can_lead)
        i, j, lead = lead, tag_of(simd.largest(partner)), tag_of(simd.largest(leader))
        for k in range(0, min(ahead, fetched), 64 // K.itemsize):
            simd.prefetch(K, j * stride + k)
            simd.prefetch(K, lead * stride + k)
        rate, step = top - simd.item(scratch, j), 0.0
        # An outdated leader may be level with its partner, and then rounding must not decide if that is a step.
        least_rate = 0.0 if idle else tol / 1000
        can_move = can_lead and rate > least_rate and i != j and not np.isnan(simd.item(scratch, falls + j))
        # The gap is at least the rate. A look at it costs a third of a step.
        if (not can_move or (rate < tol and not steps % 4)) and _gap(scratch, per_sign) < tol:
            return steps
        if not (can_move and steps + idle):  # the first pass only finds a leader
            # Only a leader that was picked with no step pending, and no rival barred, speaks for its group.
            idle += 1
            if idle > 2 + per_sign:
                return steps
            continue
        bend = np.float64(own) + simd.item(scratch, DIAGONAL * span + j) - 2.0 * simd.item(K, i * stride + j)
        step = _move_pair(scratch, variables, per_sign, i, j, rate / max(bend, least_curvature))
        steps, idle = steps + 1, 0
    for k in range(0, span, lanes):
        change = simd.load(K, j * stride + k) - simd.load(K, i * stride + k)
        simd.store(scratch, k, simd.fma(change, step, simd.load(scratch, k)))
    return steps
