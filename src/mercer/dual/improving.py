"""SMO and Newton's method in turn, on variables whose block K of kernel values is in memory."""

from typing import NamedTuple

import numpy as np

from mercer._machine import simd
from mercer._machine.aligned import aligned_zeros
from mercer._machine.jit import inlined, pasted
from mercer.dual import momentum, newton, smo
from mercer.dual.optimality import BETA, BOUND, survey

# Modelled nanoseconds after which the compiled code returns, so that Ctrl-C gets its turn.
LONGEST_CALL = 1.5e8


class Pace(NamedTuple):
    """What is carried from one turn to the next."""

    steps: int
    elapsed: float  # modelled nanoseconds
    credit: float  # of those, what Newton's method may spend
    ridge: float
    churn: int  # the variables that reached or left a bound in SMO's last turn


@inlined
def step_nanoseconds(size: int, itemsize: int) -> float:
    return 45 + 0.04 * size * itemsize


@inlined
def subtract_rows(K: np.ndarray, beta: np.ndarray, before: np.ndarray, residual: np.ndarray) -> None:
    """Bring the residual up to date with the move from ``before`` to ``beta``, in float64."""
    size, stride = len(beta), K.shape[1]
    starts, moves, count = np.zeros(size + 4, np.int64), np.zeros(size + 4), np.uintp(0)
    for k in range(size):
        starts[count], moves[count] = k * stride, beta[k] - before[k]
        count += np.uintp(beta[k] != before[k])
    change = aligned_zeros(1, stride, moves)[0]
    for at in range(0, np.intp(count), 4):
        a, b, c, d = starts[at], starts[at + 1], starts[at + 2], starts[at + 3]
        of_a, of_b, of_c, of_d = moves[at], moves[at + 1], moves[at + 2], moves[at + 3]
        for k in range(0, size, simd.lanes(K)):
            total = simd.fma(simd.widened(simd.load(K, a + k)), of_a, simd.widened(simd.load(K, b + k)) * of_b)
            total = simd.fma(simd.widened(simd.load(K, d + k)), of_d, total)
            simd.add_into(change, k, simd.fma(simd.widened(simd.load(K, c + k)), of_c, total))
    for k in range(size):
        residual[k] -= change[k]


@pasted
def _smo_turn(
    K: np.ndarray,
    scratch: np.ndarray,
    variables: np.ndarray,
    per_sign: bool,
    tol: float,
    allowed: int,
    least_curvature: float,
    n_free: int,
    streak: int,
) -> tuple[int, int]:
    """Batches of SMO with momentum between them, for about a step for each pair of variables.

    Return the number of steps, and the streak.
    """
    taken = 0
    while taken < 32 + 0.4 * len(K):
        batch = 16 + n_free // 14 if allowed < 0 else min(16 + n_free // 14, allowed - taken)
        moved = smo.smo_steps(K, scratch, variables, per_sign, tol, batch, least_curvature)
        taken += moved
        if moved < batch or taken == allowed:
            break
        n_free, n_landed, downhill = momentum.review_batch(scratch, variables)
        streak = streak + 1 if downhill and n_landed < 0.3 * batch else 0
        momentum.coast(K, scratch, variables, per_sign, np.float32(streak / (streak + 4)))
    return taken, streak


@pasted
def improve(
    K: np.ndarray,
    scratch: np.ndarray,
    variables: np.ndarray,
    residual: np.ndarray,
    per_sign: bool,
    tol: float,
    max_steps: int,
    least_curvature: float,
    pace: Pace,
    streak: int,
) -> tuple[Pace, int, bool]:
    """Take one turn. ``streak`` counts the batches since the momentum was dropped, and is negative before the first.

    Also return whether the work has ended: at ``tol``, or at some limit.
    """
    steps, elapsed, credit, ridge, churn = pace
    size, is_stuck = len(K), False
    beta, bounds, before, thresholds = variables[BETA, :size], variables[BOUND, :size], np.empty(size), np.zeros((2, 3))
    gap, n_free = survey(residual, beta, bounds, per_sign, thresholds)
    if not tol <= gap < np.inf:
        return pace, streak, True
    for k in range(size):
        before[k] = beta[k]
    # Newton is tried once few variables change sides and SMO has used as much time as Newton would,
    # so neither can waste much.
    if n_free > 2 and credit > newton.factor_nanoseconds(n_free) * (1 if churn <= 0.05 * n_free + 2 else 20):
        matrix, gradient, free, pivots = newton.reduce_to_free(K, residual, beta, bounds, per_sign, ridge)
        spent = newton.newton_steps(matrix, gradient, free, pivots, beta, bounds, per_sign, LONGEST_CALL)
        subtract_rows(K, beta, before, residual)
        credit, ridge, streak = min(credit - abs(spent), 0.0), ridge * (10 if spent < 0 else 1), -1
    else:
        smo.load_gradient(scratch, residual, beta, bounds, per_sign, thresholds)
        allowed = max_steps - steps if max_steps >= 0 else -1
        taken, streak = _smo_turn(K, scratch, variables, per_sign, 0.99 * tol, allowed, least_curvature, n_free, streak)
        smo.store_gradient(scratch, residual, bounds, per_sign, thresholds)
        steps, is_stuck, churn, spent = steps + taken, taken == 0, 0, taken * step_nanoseconds(size, K.itemsize)
        for k in range(size):
            churn += ((before[k] == 0) | (before[k] == bounds[k])) != ((beta[k] == 0) | (beta[k] == bounds[k]))
        # A small free set is settled in a step or two. A large one meets many bounds on the way.
        credit += spent * min(max((100 / (n_free + 1)) ** 2, 0.3), 4.0)
    elapsed += abs(spent)
    return Pace(steps, elapsed, credit, ridge, churn), streak, is_stuck or steps == max_steps or elapsed > LONGEST_CALL
