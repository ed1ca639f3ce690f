"""Proving that a point is optimal, whatever rounding has done to its residuals.

Each residual is known to within its doubt, from ``kernels/precision.py``. The KKT violation is then at most the
highest that a rising variable's residual could be, less the lowest that a falling one's could be. While that is
over twice the aim, the residuals that stand in the way are recomputed in a finer precision.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mercer._machine.jit import jit
from mercer._machine.threads import parallel_map
from mercer.dual.optimality import BETA, BOTTOM, RESIDUAL, TOP, can_fall, can_rise, extremes, group_of, survey
from mercer.dual.problem import Problem
from mercer.kernels.gram import Gram, Mixture
from mercer.kernels.precision import exposures, plain_sums, precise_sums

ALLOWED = 1.99  # times the aim
_BOUNDLESS = 1e300  # stands for a doubt that is not a finite number
_FEASIBLE = 1e-6  # the error in a held sum, as a share of its terms


class Proof(NamedTuple):
    """What is known of some points. The first axes of each array are the problem and the stage."""

    gap: np.ndarray  # a bound on the KKT violation
    seen: np.ndarray  # the violation that the computed residuals show; infinite if they overflow or a sum is lost
    thresholds: np.ndarray  # as from ``survey``, with TOP and BOTTOM moved out by their doubts

    @classmethod
    def empty(cls, n_problems: int, n_stages: int) -> "Proof":
        shape = n_problems, n_stages
        return cls(np.full(shape, np.inf), np.empty(shape), np.zeros((*shape, 2, 3)))


@jit(fastmath={"reassoc"})
def _bracket(
    residuals: np.ndarray,
    betas: np.ndarray,
    doubts: np.ndarray,
    bound: np.ndarray,
    start: np.ndarray,
    edges: np.ndarray,
    scales: np.ndarray,
    per_sign: bool,
    aims: np.ndarray,
    gaps: np.ndarray,
    seen: np.ndarray,
    thresholds: np.ndarray,
    suspects: np.ndarray,
) -> None:
    """Fill what a ``Proof`` has not proved yet, and flag the variables whose doubts stand in the way."""
    for problem in range(len(edges) - 1):
        first, end = edges[problem], edges[problem + 1]
        bounds, highs, lows = np.empty(end - first), np.empty(end - first), np.empty(end - first)
        middles, own_suspects = np.zeros(2), suspects[first:end]
        for stage in range(len(scales)):
            residual, beta, doubt = residuals[stage, first:end], betas[stage, first:end], doubts[stage, first:end]
            own, allowed, scale = thresholds[problem, stage], ALLOWED * aims[problem, stage], scales[stage]
            if gaps[problem, stage] <= allowed < np.inf:
                continue
            for k in range(len(bounds)):
                error = doubt[k] + 2e-16 * abs(residual[k])
                bounds[k] = bound[np.uintp(first + k)] * scale
                highs[k], lows[k] = residual[k] + error, residual[k] - error
            gap = shown = survey(residual, beta, bounds, per_sign, own)[0]
            for group in range(1 + per_sign if shown < np.inf else 0):
                if own[group, TOP] > -np.inf and own[group, BOTTOM] < np.inf:
                    middles[group] = (own[group, TOP] + own[group, BOTTOM]) / 2
                top, bottom, _, _ = extremes(highs, lows, beta, bounds, per_sign, group)
                drift = size = 0.0
                for k in range(len(bounds)):
                    value = beta[k] if group_of(bounds[k], per_sign) == group else 0.0
                    drift, size = drift + value, size + abs(value)
                for k in range(len(bounds) if len(start) else 0):
                    value = start[np.uintp(first + k)] * scale if group_of(bounds[k], per_sign) == group else 0.0
                    drift, size = drift - value, size + abs(value)
                own[group, TOP], own[group, BOTTOM], gap = top, bottom, max(gap, top - bottom)
                if abs(drift) > _FEASIBLE * size:
                    gap = shown = np.inf
            gaps[problem, stage], seen[problem, stage] = gap, shown
            middle, second_middle = middles[0], middles[1]
            for k in range(len(bounds) if allowed < gap and shown < np.inf else 0):
                excess = residual[k] - (second_middle if group_of(bounds[k], per_sign) else middle)
                # Mending large errors moves the middle, so the net is cast a little wider for them.
                room = allowed / 2 - doubt[k] - max(doubt[k] - allowed / 2, 0) / 4
                too_high = can_rise(beta[k], bounds[k]) & (excess >= room)
                too_low = can_fall(beta[k], bounds[k]) & (-excess >= room)
                own_suspects[k] |= (too_high | too_low) & (doubt[k] > allowed / 100)


def summing_doubts(
    gram: Gram, problem: Problem, edges: np.ndarray, betas: np.ndarray, dtype: type, least: float = 0.0
) -> np.ndarray:
    """The doubts of residuals that were summed from ``betas``, with an exposure of ``least`` or more."""
    rows, shape = problem.variable_rows(), (len(edges) - 1, len(betas))
    mixture = Mixture(rows, betas, edges, np.arange(math.prod(shape)).reshape(shape), math.prod(shape))
    exposure = np.maximum(exposures(gram, mixture, dtype), least).reshape(shape).T
    with np.errstate(over="ignore", invalid="ignore"):
        return gram.column_errors(dtype)[rows] * (exposure if shape[0] == 1 else exposure.repeat(np.diff(edges), 1))


def prove(
    gram: Gram,
    problem: Problem,
    edges: np.ndarray,
    scales: np.ndarray,
    results: np.ndarray,
    aims: np.ndarray,
    doubts: np.ndarray,
    dtypes: Sequence[type],
) -> Proof:
    """Bound the violations of problems laid end to end, as ``solve_sets`` leaves them.

    Residuals and their ``doubts`` are mended in place: by sums in each of the ``dtypes``, and then by precise ones.
    """
    rows, limits, (n_problems, n_stages) = problem.variable_rows(), _limits(problem), aims.shape
    np.fmin(doubts, _BOUNDLESS, out=doubts)
    proof, suspects = Proof.empty(n_problems, n_stages), np.zeros(len(rows), bool)

    ways: list[Any] = [*(functools.partial(plain_sums, dtype=dtype) for dtype in dtypes), precise_sums]

    def judge(some: slice) -> None:
        stages = edges[some.start : some.stop + 1], scales, problem.per_sign, aims[some]
        _bracket(results[RESIDUAL], results[BETA], doubts, *limits, *stages, *(part[some] for part in proof), suspects)

    @np.errstate(over="ignore", invalid="ignore")
    def mend(number: int) -> None:
        first, end = edges[number : number + 2]
        size = (end - first) // problem.bound.ndim
        own, copies = rows[first : first + size], np.arange(first, end, size)[:, None]
        beta = results[BETA, :, first:end].reshape(n_stages, -1, size).sum(axis=1)
        for way in ways:
            done, own_suspects = np.zeros(size, bool), suspects[first:end].reshape(-1, size)
            stages = (proof.gap[number] > ALLOWED * aims[number]).nonzero()[0]
            # Each pass adds to ``done``, so the loop ends.
            while len(near := (own_suspects.any(axis=0) > done).nonzero()[0]):
                used = beta[stages].any(axis=0).nonzero()[0]
                sums, errors = way(gram, own[used], beta[stages].take(used, axis=1), own[near])
                place = stages[:, None, None], copies + near
                results[RESIDUAL][place] = problem.target.ravel()[place[1]] - sums[:, None]
                doubts[place], done[near], own_suspects[:] = np.fmin(errors, _BOUNDLESS)[:, None], True, False
                judge(slice(number, number + 1))
            if not own_suspects.any():
                return

    judge(slice(0, n_problems))
    if suspects.any():
        doubted = np.flatnonzero((proof.gap > ALLOWED * aims).any(axis=1)).tolist()
        parallel_map(mend, doubted, threaded=len(doubted) > 1)
    return proof


def _limits(problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    return problem.bound.ravel(), np.empty(0) if problem.start is None else problem.start.ravel()


def prove_residuals(problem: Problem, residual: np.ndarray, beta: np.ndarray, doubts: np.ndarray) -> Proof:
    """What residuals with these doubts prove of one point, with nothing recomputed."""
    proof, size = Proof.empty(1, 1), beta.size
    arrays = (np.ascontiguousarray(array).reshape(1, size) for array in (residual, beta, np.fmin(doubts, _BOUNDLESS)))
    stages = np.array((0, size)), np.ones(1), problem.per_sign, np.full((1, 1), np.inf)
    _bracket(*arrays, *_limits(problem), *stages, *proof, np.zeros(size, bool))
    return proof
