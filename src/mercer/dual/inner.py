"""The inner level: a working set, whose block K of kernel values is in memory, solved by SMO and Newton in turn."""

from typing import NamedTuple

import numpy as np

from mercer._machine import simd
from mercer._machine.jit import inlined, jit, pasted
from mercer.dual import momentum, newton, smo
from mercer.dual.optimality import BETA, BOUND, RESIDUAL, drop_crumbs, survey
from mercer.kernels.maps import Formula
from mercer.kernels.matrix import copy_block
from mercer.kernels.tiles import SPAN

# Modelled nanoseconds after which the compiled code returns, so that Ctrl-C gets its turn.
_LONGEST_CALL = 1.5e8
_MOST_GROWTH = 20  # of the errors in a residual
_REFRESHES, _MOST_CRUMBS = 3, 16
_TINY = 32  # variables, for which two more digits cost nothing and make the answer the same on every CPU
NO_MEMBERS = np.empty(0, np.int64)


class Manner(NamedTuple):
    """What the problems of one call have in common."""

    per_sign: bool
    scales: np.ndarray  # of the bounds, one for each stage
    max_steps: int  # for a stage; negative for no limit
    start_counted: bool  # whether the residual at the start is given in place of the target
    head_start: float  # Newton's first credit


@inlined
def subtract_rows(K: np.ndarray, beta: np.ndarray, before: np.ndarray, residual: np.ndarray) -> None:
    """Bring the residual up to date with the move from ``before`` to ``beta``."""
    size, stride = len(beta), K.shape[1]
    starts, moves, count = np.zeros(size + 4, np.int64), np.zeros(size + 4), np.uintp(0)
    for k in range(size):
        starts[count], moves[count] = k * stride, beta[k] - before[k]
        count += np.uintp(beta[k] != before[k])
    change = np.zeros(stride)
    # Four rows are summed in K's precision for each, slower, addition in float64.
    for at in range(0, np.intp(count), 4):
        a, b, c, d = starts[at], starts[at + 1], starts[at + 2], starts[at + 3]
        of_a, of_b, of_c, of_d = moves[at], moves[at + 1], moves[at + 2], moves[at + 3]
        for k in range(0, size, simd.lanes(K)):
            total = simd.fma(simd.load(K, a + k), of_a, simd.load(K, b + k) * of_b)
            simd.add_into(change, k, simd.fma(simd.load(K, c + k), of_c, simd.fma(simd.load(K, d + k), of_d, total)))
    for k in range(size):
        residual[k] -= change[k]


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


@pasted
def _smo_chunk(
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

    ``streak`` counts the batches since the momentum was last dropped. Return it after the number of steps.
    """
    taken = 0
    while taken < 64 + len(K) // 2:
        batch = 16 + n_free // 7 if allowed < 0 else min(16 + n_free // 7, allowed - taken)
        moved = smo.smo_steps(K, scratch, variables, per_sign, tol, batch, least_curvature)
        taken += moved
        if moved < batch or taken == allowed:
            break
        n_free, n_landed, downhill = momentum.review_batch(scratch, variables)
        streak = streak + 1 if downhill and n_landed < 0.3 * batch else 0
        momentum.coast(K, scratch, variables, per_sign, np.float32(streak / (streak + 4)))
    return taken, streak


@pasted
def _solve_stages(
    K: np.ndarray,
    initial: np.ndarray,
    at: int,
    manner: Manner,
    aims: np.ndarray,
    elapsed: float,
    results: np.ndarray,
    n_steps: np.ndarray,
) -> float:
    """Solve the problem whose variables start at ``at``. Return the modelled time that the call has now taken."""
    per_sign, scales, max_steps, start_counted, head_start = manner
    size, end = len(K), at + len(K)
    target, start, bound = initial[RESIDUAL, at:end], initial[BETA, at:end], initial[BOUND, at:end]
    scratch, variables = smo.working_arrays(K)
    beta, bounds = variables[BETA, :size], variables[BOUND, :size]
    residual, before, thresholds = np.empty(size), np.empty(size), np.zeros((2, 3))
    largest = largest_start = 0.0
    for k in range(size):
        largest = max(largest, abs(K[0, k]), abs(K[k, k]))
        largest_start = max(largest_start, abs(start[k]))
    least_curvature = 1e-12 * min(largest, 1.0) if largest else 1e-12
    step_nanoseconds = 45 + 0.04 * size * K.itemsize
    ridge = 4e-7 if K.itemsize == 4 else 2e-15

    for stage in range(len(scales)):
        factor = warm_factor(beta, bounds, scales[stage] / scales[stage - 1], largest_start > 0) if stage else 1.0
        afresh = not stage or factor > _MOST_GROWTH  # scaling the residual scales its errors
        tol = aims[stage] / 100 if size <= _TINY and max_steps < 0 and not start_counted else aims[stage]
        for k in range(size):
            previous, wider = beta[k] if stage else start[k], bound[k] * scales[stage]
            beta[k] = wider if factor != 1 and previous == bounds[k] else previous * factor
            bounds[k], before[k] = wider, 0.0
            residual[k] = target[k] if afresh else target[k] - factor * (target[k] - residual[k])
        # Newton is tried once few variables change sides and SMO has used as much time as Newton would,
        # so neither can waste much.
        steps, credit, stuck, churn, streak, counted = 0, head_start, False, 0, -1, start_counted or not afresh
        fresh, refreshes = stage > 0 and factor == 1, 0
        while True:
            if not counted:
                subtract_rows(K, beta, before, residual)
            gap, n_free = survey(residual, beta, bounds, per_sign, thresholds)
            spent_all = steps == max_steps or elapsed > _LONGEST_CALL or (stuck and not fresh)
            if spent_all or not tol <= gap < np.inf or (fresh and (gap < 1.3 * tol or refreshes == _REFRESHES)):
                if start_counted or fresh:
                    break
                # The residual has drifted over the steps. Summed afresh, its error has a bound.
                if gap < tol and not refreshes and n_free < _MOST_CRUMBS:
                    drop_crumbs(beta, bounds, per_sign, largest_start)
                for k in range(size):
                    residual[k], before[k] = target[k], 0.0
                counted, fresh, refreshes, streak = False, True, refreshes + 1, -1
                continue
            fresh = stuck = False
            for k in range(size):
                before[k] = beta[k]
            if n_free > 2 and credit > newton.factor_nanoseconds(n_free) * (1 if churn <= 0.05 * n_free + 2 else 20):
                matrix, gradient, free, pivots = newton.reduce_to_free(K, residual, beta, bounds, per_sign, ridge)
                spent = newton.newton_steps(matrix, gradient, free, pivots, beta, bounds, per_sign, _LONGEST_CALL)
                if spent < 0:
                    ridge *= 10
                credit, elapsed, streak, counted = min(credit - abs(spent), 0.0), elapsed + abs(spent), -1, False
                continue
            smo.load_gradient(scratch, residual, beta, bounds, per_sign, thresholds)
            allowed = max_steps - steps if max_steps >= 0 else -1
            taken, streak = _smo_chunk(
                K, scratch, variables, per_sign, 0.99 * tol, allowed, least_curvature, n_free, streak
            )
            smo.store_gradient(scratch, residual, bounds, per_sign, thresholds)
            churn = 0
            for k in range(size):
                churn += ((before[k] == 0) | (before[k] == bounds[k])) != ((beta[k] == 0) | (beta[k] == bounds[k]))
            counted = True
            steps, stuck, elapsed = steps + taken, taken == 0, elapsed + taken * step_nanoseconds
            # A small free set is settled in a step or two. A large one meets many bounds on the way.
            credit += taken * step_nanoseconds * min(max((200 / (n_free + 1)) ** 2, 0.5), 15.0)
        for k in range(size):
            results[RESIDUAL, stage, np.uintp(at + k)], results[BETA, stage, np.uintp(at + k)] = residual[k], beta[k]
        n_steps[stage] = steps
        if steps == max_steps or elapsed > _LONGEST_CALL or not gap < np.inf:
            break
    return elapsed


@jit
def solve_sets(
    formula: Formula,
    block: np.ndarray,
    members: np.ndarray,
    edges: np.ndarray,
    initial: np.ndarray,
    manner: Manner,
    aims: np.ndarray,
    results: np.ndarray,
    n_steps: np.ndarray,
) -> float:
    """Solve problems for their bounds times each of the scales in turn, each stage from the one before.

    A problem's variables are the columns of ``initial`` between two of the ``edges``. Its fields are the target, a
    start that is feasible for the first scale, and the bound.
    ``members`` has each variable's row of ``block``, counted from the first edge; if it is empty, there is one
    problem and the block is its K.

    Stage s heads for a gap of ``aims[problem, s]``. ``results[:, s]`` gets its residuals and β, and
    ``n_steps[problem, s]`` its steps. If the time or ``max_steps`` runs out, that stage holds the point reached and
    the later ones are not written. Return the modelled time.
    """
    elapsed = 0.0
    for problem in range(len(edges) - 1):
        at, size, K = edges[problem], edges[problem + 1] - edges[problem], block
        if len(members):
            own, lanes = members[at - edges[0] : at - edges[0] + size], simd.lanes(block)
            span = (size + SPAN - 1) // SPAN * SPAN + lanes
            K = simd.aligned_scratch(size * span, block)[: size * span].reshape((size, span))
            copy_block(0, size, formula, block, own, own, K)
        elapsed = _solve_stages(K, initial, at, manner, aims[problem], elapsed, results, n_steps[problem])
    return elapsed
