"""The inner level: a working set, whose block K of kernel values is in memory, solved for one cost after another."""

from typing import NamedTuple

import numpy as np

from mercer._machine.jit import jit, pasted
from mercer.dual import smo
from mercer.dual.cores import block_of, improve_in_cores
from mercer.dual.improving import LONGEST_CALL, Pace, subtract_rows
from mercer.dual.optimality import BETA, BOUND, RESIDUAL, drop_crumbs, survey
from mercer.dual.starts import try_corner, warm_factor
from mercer.kernels.maps import Formula

_SETBACKS = 3  # attempts that may set variables aside, and as many again that may not
_MOST_CRUMBS = 16
_TINY = 32  # variables, for which two more digits cost nothing and make the answer the same on every CPU
NO_MEMBERS = np.empty(0, np.int64)


class Manner(NamedTuple):
    """What the problems of one call have in common."""

    per_sign: bool
    scales: np.ndarray  # of the bounds, one for each stage
    max_steps: int  # for a stage; negative for no limit
    start_counted: bool  # whether the residual at the start is given in place of the target
    head_start: float  # Newton's first credit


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
    size, end, is_single = len(K), at + len(K), K.itemsize == 4
    target, start, bound = initial[RESIDUAL, at:end], initial[BETA, at:end], initial[BOUND, at:end]
    scratch, variables = smo.working_arrays(K)
    beta, bounds = variables[BETA, :size], variables[BOUND, :size]
    # SMO's residual drifts over the steps. The true one, where β was ``counted``, is the target plus ``shift``.
    residual, shift, counted, thresholds = np.empty(size), np.zeros(size), np.empty(size), np.zeros((2, 3))
    largest = largest_start = 0.0
    for k in range(size):
        largest = max(largest, abs(K[0, k]), abs(K[k, k]))
        largest_start, counted[k] = max(largest_start, abs(start[k])), start[k] * start_counted
    least_curvature = 1e-12 * min(largest, 1.0) if largest else 1e-12
    ridge = 4e-7 if is_single else 2e-15

    for stage in range(len(scales)):
        factor = warm_factor(beta, bounds, scales[stage] / scales[stage - 1], largest_start > 0) if stage else 1.0
        tol = aims[stage] / 100 if size <= _TINY and max_steps < 0 and not start_counted else aims[stage]
        for k in range(size):
            previous, wider = beta[k] if stage else start[k], bound[k] * scales[stage]
            beta[k] = wider if factor != 1 and previous == bounds[k] else previous * factor
            bounds[k], shift[k], counted[k] = wider, shift[k] * factor, beta[k] if stage else counted[k]
            residual[k] = target[k] + shift[k]
        if not (stage or largest_start or start_counted or per_sign) and max_steps < 0:
            try_corner(K, target, bounds, beta)
        pace, attempts, accepted = Pace(0, elapsed, head_start, ridge, 0), 0, tol
        must_count, may_have_crumbs = not stage, not start_counted
        while True:
            if must_count:
                # Beside float32 values, the errors of float64 sums are nothing. Otherwise the bound is for one sum.
                for k in range(0 if is_single else size):
                    shift[k], counted[k] = 0.0, start[k] * start_counted
                subtract_rows(K, beta, counted, shift)
                for k in range(size):
                    residual[k], counted[k] = target[k] + shift[k], beta[k]
            gap, n_free = survey(residual, beta, bounds, per_sign, thresholds)
            is_spent = pace.steps == max_steps or pace.elapsed > LONGEST_CALL or attempts == 2 * _SETBACKS
            if accepted <= gap < np.inf and not is_spent:
                pace, shrank = improve_in_cores(
                    K,
                    scratch,
                    variables,
                    residual,
                    per_sign,
                    tol,
                    max_steps,
                    least_curvature,
                    attempts < _SETBACKS,
                    pace,
                )
                attempts, accepted = attempts + 1, tol if shrank else 1.3 * tol  # the drift may add a little
            elif must_count or factor == 1 or is_single:
                has_crumbs, may_have_crumbs = may_have_crumbs and gap < tol and n_free < _MOST_CRUMBS, False
                if not (has_crumbs and drop_crumbs(beta, bounds, per_sign, largest_start)):
                    break
            must_count = True
        for k in range(size):
            results[RESIDUAL, stage, np.uintp(at + k)], results[BETA, stage, np.uintp(at + k)] = residual[k], beta[k]
        n_steps[stage], elapsed, ridge = pace.steps, pace.elapsed, pace.ridge
        if pace.steps == max_steps or elapsed > LONGEST_CALL or not gap < np.inf:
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
        at, end = edges[problem], edges[problem + 1]
        K = block_of(formula, block, members[at - edges[0] : end - edges[0]]) if len(members) else block
        elapsed = _solve_stages(K, initial, at, manner, aims[problem], elapsed, results, n_steps[problem])
    return elapsed
