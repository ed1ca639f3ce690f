"""Nesterov's momentum over batches of SMO steps.

At large C, SMO zigzags slowly along a flat valley. Carrying on in the direction of the last batch needs almost
no kernel values, since the gradient is linear in β, and saves between a half and four fifths of the steps.
"""

import numpy as np

from mercer._machine import simd
from mercer._machine.jit import inlined
from mercer._machine.tags import tag_of, tagged
from mercer.dual.cholesky import add_row
from mercer.dual.optimality import BETA, BOUND, can_fall, can_rise, group_of
from mercer.dual.smo import EARLIER_BETA, EARLIER_GRADIENT, GRADIENT, MOVE, set_marks


@inlined
def review_batch(scratch: np.ndarray, variables: np.ndarray) -> tuple[int, int, bool]:
    """The numbers of variables that are free and that came to a bound, and whether the move still leads downhill."""
    span = scratch.shape[1]
    n_free = n_landed = simd.spread(variables, 0)
    for k in range(0, span, simd.lanes(variables)):
        beta, bound = simd.load(variables, BETA * span + k), simd.load(variables, BOUND * span + k)
        move = beta - simd.load(variables, EARLIER_BETA * span + k)
        simd.store(scratch, MOVE * span + k, move)
        free = simd.where_less(0, simd.minimum(simd.absolute(beta), simd.absolute(bound - beta)), 1, 0)
        n_free, n_landed = n_free + free, n_landed + simd.where_less(0, simd.absolute(move), 1 - free, 0)
    slope = earlier_slope = simd.spread(scratch, 0)
    for k in range(0, span, simd.lanes(scratch)):
        move = simd.load(scratch, MOVE * span + k)
        slope = simd.fma(move, simd.load(scratch, GRADIENT * span + k), slope)
        earlier_slope = simd.fma(move, simd.load(scratch, EARLIER_GRADIENT * span + k), earlier_slope)
    downhill = simd.total(slope) > 0 and simd.total(slope + earlier_slope) > 0
    return int(simd.total(n_free)), int(simd.total(n_landed)), downhill


@inlined
def _extend(array: np.ndarray, field: int, earlier_field: int, share: float) -> None:
    span = array.shape[1]
    for k in range(0, span, simd.lanes(array)):
        now = simd.load(array, field * span + k)
        simd.store(array, field * span + k, simd.fma(now - simd.load(array, earlier_field * span + k), share, now))
        simd.store(array, earlier_field * span + k, now)


@inlined
def _furthest_out(variables: np.ndarray) -> int:
    span = variables.shape[1]
    worst = simd.spread(variables, -np.inf)
    for k in range(0, span, simd.lanes(variables)):
        beta, bound = simd.load(variables, BETA * span + k), simd.load(variables, BOUND * span + k)
        excess = simd.maximum(beta - simd.maximum(bound, 0), simd.minimum(bound, 0) - beta)
        worst = simd.maximum(tagged(excess, k), worst)
    return tag_of(simd.largest(worst))


@inlined
def coast(K: np.ndarray, scratch: np.ndarray, variables: np.ndarray, per_sign: bool, share: float) -> None:
    """Repeat ``share`` of the move since the last call. What passes a bound is handed to other variables."""
    _extend(variables, BETA, EARLIER_BETA, share)
    _extend(scratch, GRADIENT, EARLIER_GRADIENT, share)
    beta, bound, size, stride = variables[BETA], variables[BOUND], len(K), K.shape[1]
    while share:
        k = _furthest_out(variables)
        inside = min(max(beta[k], min(bound[k], 0.0)), max(bound[k], 0.0))
        excess = beta[k] - inside
        if not abs(excess) > 0:
            return
        beta[k] = inside
        set_marks(scratch, k, inside, bound[k], per_sign)
        add_row(scratch, GRADIENT, K, k * stride, excess, 0, size)
        # The free variables take it if they can, and on a second lap any others.
        j = k
        for visit in range(2 * size):
            j = j + 1 if j + 1 < size else 0
            free = can_rise(beta[j], bound[j]) & can_fall(beta[j], bound[j])
            if (free | (visit >= size)) & (group_of(bound[j], per_sign) == group_of(bound[k], per_sign)):
                limit = max(bound[j], 0.0) if excess > 0 else min(bound[j], 0.0)
                room = limit - beta[j]
                if room * excess > 0:
                    fits = abs(excess) < abs(room)
                    add_row(scratch, GRADIENT, K, j * stride, -excess if fits else -room, 0, size)
                    beta[j], excess = beta[j] + excess if fits else limit, 0.0 if fits else excess - room
                    set_marks(scratch, j, beta[j], bound[j], per_sign)
                    if not excess:
                        break
