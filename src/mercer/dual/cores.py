"""Shrinking within a working set.

A step reads two rows of the block, though most variables soon settle on a bound. So the later steps run on a *core*:
a compact copy of the block of those that are free or nearly so, which fits a nearer cache. It may shrink again.
"""

import numpy as np

from mercer._machine import simd
from mercer._machine.aligned import aligned_scratch
from mercer._machine.costs import COSTS
from mercer._machine.jit import inlined, pasted
from mercer.dual import smo
from mercer.dual.improving import Pace, improve, step_nanoseconds
from mercer.dual.optimality import BETA, BOUND, can_fall, can_rise, survey
from mercer.kernels.maps import UNMAPPED, Formula
from mercer.kernels.matrix import copy_block
from mercer.kernels.tiles import SPAN

_MARGIN = 0.4  # of the gap: a residual that is further than this from moving its variable seldom gets there
_LARGEST_CORE = 1 << 24  # bytes


@inlined
def block_of(formula: Formula, block: np.ndarray, members: np.ndarray) -> np.ndarray:
    size, span = len(members), (len(members) + SPAN - 1) // SPAN * SPAN + simd.lanes(block)
    K = aligned_scratch(size * span, block)[: size * span].reshape((size, span))
    copy_block(0, size, formula, block, members, members, K)
    return K


@pasted
def _next_core(
    K: np.ndarray, variables: np.ndarray, residual: np.ndarray, per_sign: bool, tol: float, steps: int
) -> np.ndarray:
    """The variables to keep, or none if the steps that are likely to remain would not repay the copy."""
    size, thresholds = len(K), np.zeros((2, 3))
    beta, bound = variables[BETA, :size], variables[BOUND, :size]
    gap, _ = survey(residual, beta, bound, per_sign, thresholds)
    core, count, margin = np.empty(size + 1, np.int64), 0, _MARGIN * gap + tol
    for k in range(size):
        pull, core[np.uintp(count)] = residual[k] - smo.level_of(bound[k], per_sign, thresholds), k
        count += (can_rise(beta[k], bound[k]) & (pull > -margin)) | (can_fall(beta[k], bound[k]) & (pull < margin))
    remaining = max(steps, count) * min(np.log(gap / tol) / 4, 1.0)
    saving = remaining * (step_nanoseconds(size, K.itemsize) - step_nanoseconds(count, K.itemsize))
    copying = count * (size + count / 2) * COSTS.read * K.itemsize / 4 + 40 * size
    return core[: count if saving > copying and count > 1 and count * count * K.itemsize < _LARGEST_CORE else 0]


@pasted
def improve_in_cores(
    K: np.ndarray,
    scratch: np.ndarray,
    variables: np.ndarray,
    residual: np.ndarray,
    per_sign: bool,
    tol: float,
    max_steps: int,
    least_curvature: float,
    may_shrink: bool,
    pace: Pace,
) -> tuple[Pace, bool]:
    """``improve`` until it ends, which leaves the residual out of date. Also return whether any were set aside."""
    beta, size, members, streak, has_ended = variables[BETA], len(K), np.empty(len(K), np.int64), -1, False
    for k in range(size):
        members[k] = k
    while not has_ended:
        core = _next_core(K, variables, residual, per_sign, tol, pace.steps)
        if may_shrink and len(core):
            K, wider, streak = block_of(UNMAPPED, K, core), variables, -1
            scratch, variables = smo.working_arrays(K)
            for at, k in enumerate(core):
                variables[BETA, at], variables[BOUND, at] = wider[BETA, k], wider[BOUND, k]
                residual[at], members[at] = residual[k], members[k]
            residual = residual[: len(core)]
        pace, streak, has_ended = improve(
            K, scratch, variables, residual, per_sign, tol, max_steps, least_curvature, pace, streak
        )
        for at in range(len(K)):
            beta[members[at]] = variables[BETA, at]
    return pace, len(K) < size
