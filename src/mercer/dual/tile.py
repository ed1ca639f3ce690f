"""The inner level: a problem whose kernel values are all in memory, solved by SMO and Newton in turn."""

import numpy as np

from mercer._machine import simd
from mercer._machine.jit import inlined, jit, pasted
from mercer.dual import momentum, newton, smo
from mercer.dual.optimality import BETA, BOUND, RESIDUAL, drop_crumbs, survey

# Modelled nanoseconds after which the compiled code returns, so that Ctrl-C gets its turn.
_LONGEST_CALL = 1.5e8
_MOST_GROWTH = 20  # of the errors in a residual
_REFRESHES, _MOST_CRUMBS = 3, 16
_TINY = 32  # variables, for which two more digits cost nothing and make the answer the same on every CPU
NO_MEMBERS = np.empty(0, np.int64)


@inlined
def subtract_rows(tile: np.ndarray, beta: np.ndarray, before: np.ndarray, residual: np.ndarray) -> None:
    """Bring the residual up to date with the move from ``before`` to ``beta``."""
    size, stride = len(beta), tile.shape[1]
    starts, moves, count = np.zeros(size + 4, np.int64), np.zeros(size + 4), np.uintp(0)
    for k in range(size):
        starts[count], moves[count] = k * stride, beta[k] - before[k]
        count += np.uintp(beta[k] != before[k])
    change = np.zeros(stride)
    # Four rows are summed in the tile's precision for each, slower, addition in float64.
    for at in range(0, np.intp(count), 4):
        a, b, c, d = starts[at], starts[at + 1], starts[at + 2], starts[at + 3]
        of_a, of_b, of_c, of_d = moves[at], moves[at + 1], moves[at + 2], moves[at + 3]
        for k in range(0, size, simd.lanes(tile)):
            total = simd.fma(simd.load(tile, a + k), of_a, simd.load(tile, b + k) * of_b)
            simd.add_into(
                change, k, simd.fma(simd.load(tile, c + k), of_c, simd.fma(simd.load(tile, d + k), of_d, total))
            )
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
    tile: np.ndarray,
    lines: np.ndarray,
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
    while taken < 64 + len(tile) // 2:
        batch = 16 + n_free // 7 if allowed < 0 else min(16 + n_free // 7, allowed - taken)
        moved = smo.smo_steps(tile, lines, variables, per_sign, tol, batch, least_curvature)
        taken += moved
        if moved < batch or taken == allowed:
            break
        n_free, n_landed, downhill = momentum.review_batch(lines, variables)
        streak = streak + 1 if downhill and n_landed < 0.3 * batch else 0
        momentum.coast(tile, lines, variables, per_sign, np.float32(streak / (streak + 4)))
    return taken, streak


@pasted
def _solve_stages(
    tile: np.ndarray,
    given: np.ndarray,
    at: int,
    per_sign: bool,
    scales: np.ndarray,
    start_counted: bool,
    aims: np.ndarray,
    max_steps: int,
    head_start: float,
    elapsed: float,
    results: np.ndarray,
    n_steps: np.ndarray,
) -> float:
    """Solve the problem whose variables start at ``at``. Return the modelled time that the call has now taken."""
    size = len(tile)
    target, start, bound = given[RESIDUAL, at : at + size], given[BETA, at : at + size], given[BOUND, at : at + size]
    lines, variables = smo.working_lines(tile)
    beta, bounds = variables[BETA, :size], variables[BOUND, :size]
    residual, before, marks = np.empty(size), np.empty(size), np.zeros((2, 3))
    largest, must_scale = 0.0, False
    for k in range(size):
        largest = max(largest, abs(tile[0, k]), abs(tile[k, k]))
        must_scale |= start[k] != 0
    least_curvature = 1e-12 * min(largest, 1.0) if largest else 1e-12
    step_nanoseconds = 45 + 0.04 * size * tile.itemsize
    ridge = 4e-7 if tile.itemsize == 4 else 2e-15

    for stage in range(len(scales)):
        factor = warm_factor(beta, bounds, scales[stage] / scales[stage - 1], must_scale) if stage else 1.0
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
                subtract_rows(tile, beta, before, residual)
            gap, n_free = survey(residual, beta, bounds, per_sign, marks)
            spent_all = steps == max_steps or elapsed > _LONGEST_CALL or (stuck and not fresh)
            if spent_all or not tol <= gap < np.inf or (fresh and (gap < 1.3 * tol or refreshes == _REFRESHES)):
                if start_counted or fresh:
                    break
                # The residual has drifted over the steps. Summed afresh, its error has a bound.
                if gap < tol and not refreshes and n_free < _MOST_CRUMBS:
                    drop_crumbs(beta, bounds, per_sign)
                for k in range(size):
                    residual[k], before[k] = target[k], 0.0
                counted, fresh, refreshes, streak = False, True, refreshes + 1, -1
                continue
            fresh = stuck = False
            for k in range(size):
                before[k] = beta[k]
            if n_free > 2 and credit > newton.factor_nanoseconds(n_free) * (1 if churn <= 0.05 * n_free + 2 else 20):
                matrix, gradient, free, pivots = newton.reduce_to_free(tile, residual, beta, bounds, per_sign, ridge)
                spent = newton.newton_steps(matrix, gradient, free, pivots, beta, bounds, per_sign, _LONGEST_CALL)
                if spent < 0:
                    ridge *= 10
                credit, elapsed, streak, counted = min(credit - abs(spent), 0.0), elapsed + abs(spent), -1, False
                continue
            smo.load_gradient(lines, residual, beta, bounds, per_sign, marks)
            allowed = max_steps - steps if max_steps >= 0 else -1
            taken, streak = _smo_chunk(
                tile, lines, variables, per_sign, 0.99 * tol, allowed, least_curvature, n_free, streak
            )
            smo.store_gradient(lines, residual, bounds, per_sign, marks)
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
def solve_tiles(
    block: np.ndarray,
    members: np.ndarray,
    edges: np.ndarray,
    given: np.ndarray,
    per_sign: bool,
    scales: np.ndarray,
    start_counted: bool,
    aims: np.ndarray,
    max_steps: int,
    head_start: float,
    results: np.ndarray,
    n_steps: np.ndarray,
) -> float:
    """Solve problems for their bounds times each of ``scales`` in turn, each stage from the one before.

    A problem's variables are the columns of ``given`` between two of the ``edges``. Its lines hold the target (or,
    with ``start_counted``, the residual at the start), a start that is feasible for the first scale, and the bound.
    ``members`` has each variable's row of ``block``, counted from the first edge; if it is empty, there is one
    problem and the block is its tile.

    Stage s heads for a gap of ``aims[problem, s]``, with ``head_start`` as Newton's first credit. ``results[:, s]``
    gets its residuals and β, and ``n_steps[problem, s]`` its steps. If the time or ``max_steps`` runs out, that
    stage holds the point reached and the later ones are not written. Return the modelled time.
    """
    elapsed = 0.0
    for problem in range(len(edges) - 1):
        at, size, tile = edges[problem], edges[problem + 1] - edges[problem], block
        if len(members):
            own, lanes = members[at - edges[0] :], simd.lanes(block)
            tile = simd.aligned_zeros(size, (size + lanes - 1) // lanes * lanes, block)
            for row in range(size):
                for column in range(size):
                    tile[row, column] = simd.item(block, own[row] * block.shape[1] + own[column])
        own_aims, own_steps = aims[problem], n_steps[problem]
        elapsed = _solve_stages(
            tile,
            given,
            at,
            per_sign,
            scales,
            start_counted,
            own_aims,
            max_steps,
            head_start,
            elapsed,
            results,
            own_steps,
        )
    return elapsed
