"""The inner level: a problem whose kernel values are all in memory, solved by SMO and Newton in turn."""

import numpy as np

from mercer.dual import momentum, newton, smo
from mercer.dual.cholesky import add_row
from mercer.dual.optimality import LEVEL, survey
from mercer.jit import inlined, jit

# Modelled nanoseconds after which the compiled code returns, so that Ctrl-C gets its turn.
_LONGEST_CALL = 1.5e8
_MOST_GROWTH = 20
GAP, STEPS, LEVELS = 0, 1, 2  # columns of a report


@inlined
def _subtract_rows(tile: np.ndarray, beta: np.ndarray, before: np.ndarray, residual: np.ndarray) -> None:
    """Bring the residual up to date with the move from ``before`` to ``beta``."""
    change = np.zeros(tile.shape[1])
    for k in range(len(beta)):
        if beta[k] != before[k]:
            add_row(change, 0, tile, k * tile.shape[1], beta[k] - before[k], 0, len(beta))
    for k in range(len(beta)):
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


@jit
def solve_tile(
    tile: np.ndarray,
    target: np.ndarray,
    start: np.ndarray,
    bound: np.ndarray,
    per_sign: bool,
    scales: np.ndarray,
    start_counted: bool,
    tol: float,
    max_steps: int,
    results: np.ndarray,
    report: np.ndarray,
) -> int:
    """Solve for the bounds times each of ``scales`` in turn, each from the one before.

    ``start`` is feasible for the first. With ``start_counted``, ``target`` is already the residual there.
    ``results[:, s]`` gets a solution and its residual, and ``report[s]`` its gap, steps and two levels. Return the
    number solved to ``tol``; if the time or ``max_steps`` ran out, the next row holds the point reached.
    """
    size = len(bound)
    lines, variables = smo.working_lines(tile)
    beta, bounds = variables[smo.BETA, :size], variables[smo.BOUND, :size]
    residual, before, marks = np.empty(size), np.zeros(size), np.zeros((2, 3))
    largest, must_scale = 0.0, False
    for k in range(size):
        largest = max(largest, abs(tile[0, k]), abs(tile[k, k]))
        must_scale |= start[k] != 0
    least_curvature = 1e-12 * min(largest, 1.0) if largest else 1e-12
    step_nanoseconds = 45 + 0.04 * size * tile.itemsize
    ridge = 4e-7 if tile.itemsize == 4 else 2e-15
    elapsed, growth = 0.0, np.inf

    for stage in range(len(scales)):
        factor = warm_factor(beta, bounds, scales[stage] / scales[stage - 1], must_scale) if stage else 1.0
        # Scaling the residual scales its errors, so now and then it is computed afresh.
        afresh = growth * factor > _MOST_GROWTH
        growth = 1.0 if afresh else growth * factor
        for k in range(size):
            previous, wider = beta[k] if stage else start[k], bound[k] * scales[stage]
            beta[k] = wider if factor != 1 and previous == bounds[k] else previous * factor
            bounds[k], before[k] = wider, 0.0 if afresh and not start_counted else beta[k]
            residual[k] = target[k] if afresh else target[k] - factor * (target[k] - residual[k])
        # Newton is tried once few variables change sides and SMO has used as much time as Newton would,
        # so neither can waste much.
        steps, credit, stuck, churn, streak = 0, 0.0, False, 0, -1
        while True:
            _subtract_rows(tile, beta, before, residual)
            gap, n_free = survey(residual, beta, bounds, per_sign, marks)
            if gap < tol or steps == max_steps or elapsed > _LONGEST_CALL or stuck:
                break
            if n_free > 2 and credit > newton.factor_nanoseconds(n_free) * (1 if churn <= 0.05 * n_free + 2 else 20):
                for k in range(size):
                    before[k] = beta[k]
                matrix, gradient, free, pivots = newton.reduce_to_free(tile, residual, beta, bounds, per_sign, ridge)
                spent = newton.newton_steps(matrix, gradient, free, pivots, beta, bounds, per_sign, _LONGEST_CALL)
                if spent < 0:
                    ridge *= 10
                credit, elapsed = min(credit - abs(spent), 0.0), elapsed + abs(spent)
                streak = -1
                continue
            for k in range(size):
                before[k] = beta[k]
            smo.load_gradient(lines, residual, beta, bounds, per_sign, marks)
            taken = 0
            while taken < 64 + size // 2:
                batch = 16 + n_free // 7
                batch = batch if max_steps < 0 else min(batch, max_steps - steps - taken)
                moved = smo.smo_steps(tile, lines, beta, bounds, per_sign, 0.99 * tol, batch, least_curvature)
                taken += moved
                if moved < batch or steps + taken == max_steps:
                    break
                n_free, n_landed, downhill = momentum.review_batch(lines, variables)
                streak = streak + 1 if downhill and n_landed < 0.3 * batch else 0
                momentum.coast(tile, lines, variables, per_sign, np.float32(streak / (streak + 4)))
            smo.store_gradient(lines, residual, bounds, per_sign, marks)
            churn = 0
            for k in range(size):
                churn += ((before[k] == 0) | (before[k] == bounds[k])) != ((beta[k] == 0) | (beta[k] == bounds[k]))
                before[k] = beta[k]
            steps, stuck = steps + taken, taken == 0
            # A small free set is settled in a step or two. A large one meets many bounds on the way.
            credit += taken * step_nanoseconds * min(max((200 / (n_free + 1)) ** 2, 0.5), 15.0)
            elapsed += taken * step_nanoseconds
        for k in range(size):
            results[0, stage, k], results[1, stage, k] = beta[k], residual[k]
        report[stage, GAP], report[stage, STEPS] = gap, steps
        report[stage, LEVELS], report[stage, LEVELS + 1] = marks[0, LEVEL], marks[1, LEVEL]
        if not gap < tol:
            return stage
    return len(scales)
