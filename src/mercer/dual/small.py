"""Problems that are one working set: each is solved for all its costs in one compiled call, alone or with others."""

import itertools
from typing import NamedTuple

import numpy as np

from mercer._machine.costs import SMALL_PROBLEM
from mercer._machine.threads import parallel_map
from mercer.dual.inner import NO_MEMBERS, Manner, solve_sets
from mercer.dual.optimality import BETA, BOUND, RESIDUAL
from mercer.dual.problem import Problem, Settings
from mercer.dual.proof import ALLOWED, Proof, prove, summing_doubts
from mercer.kernels.gram import Gram
from mercer.kernels.maps import UNMAPPED

_WORTH_FLOAT32 = 300  # variables
_FLOAT32_ERROR = 3e-7  # the usual one in a residual, for each unit of cost and of kernel value
_WORTH_THREADS = 1500  # variables times stages


class Attempt(NamedTuple):
    """What ``solve_sets`` made of problems laid end to end. The last three are indexed by problem first."""

    beta: np.ndarray  # (stages, variables)
    steps: np.ndarray  # negative for a stage that was not reached
    proof: Proof
    proved: np.ndarray

    def only(self, number: int, variables: slice) -> "Attempt":
        one = slice(number, number + 1)
        proof = Proof(*(part[one] for part in self.proof))
        return Attempt(self.beta[:, variables], self.steps[one], proof, self.proved[one])


def attempt_small(
    gram: Gram, problem: Problem, edges: np.ndarray, blocks: list[int], scales: np.ndarray, settings: Settings
) -> Attempt:
    """Solve the problems between the ``edges``. Those between two of the ``blocks`` share their kernel values."""
    rows = problem.variable_rows()
    initial = np.empty((3, len(rows)))
    initial[RESIDUAL], initial[BOUND] = problem.target.ravel(), problem.bound.ravel()
    initial[BETA] = 0 if problem.start is None else problem.start.ravel() * scales[0]
    aims = settings.aims(problem, gram.magnitude, scales, edges)
    single = len(rows) > _WORTH_FLOAT32 * (len(edges) - 1) or gram.in_precision(np.float64) is not gram
    is_large, n_stages = len(rows) > SMALL_PROBLEM * (len(edges) - 1), len(scales)
    if single := single and gram.suits_float32:
        largest_terms = np.maximum(gram.magnitude * abs(problem.bound).max() * scales, abs(problem.target).max())
        n_single = int(np.count_nonzero(largest_terms * _FLOAT32_ERROR < settings.tol))
        # Large problems leave their highest costs to descent, rather than take float64 for them all.
        if single := n_single >= (1 if is_large else n_stages):
            n_stages = n_single
    dtype = np.float32 if single else np.float64
    results, steps = np.zeros((2, len(scales), len(rows))), np.full(aims.shape, -1)
    manner = Manner(problem.per_sign, scales[:n_stages], settings.max_iter, start_counted=False, head_start=0.0)
    stored = None if is_large else gram.in_memory(rows, dtype)

    def solve_block(span: tuple[int, int]) -> None:
        first, end = span
        own = slice(edges[first], edges[end])
        if stored:
            source = stored[0], stored[1], stored[2][own]
        else:
            used, members = np.unique(rows[own], return_inverse=True) if end - first > 1 else (rows[own], NO_MEMBERS)
            source = UNMAPPED, gram.block(used, used, dtype), members
        solve_sets(*source, edges[first : end + 1], initial, manner, aims[first:end], results, steps[first:end])

    parallel_map(solve_block, itertools.pairwise(blocks), len(blocks) > 2 and len(rows) * len(scales) > _WORTH_THREADS)
    if n_stages < len(scales) and problem.start is None:
        # Wider bounds change nothing for a solution that is on none of them.
        last = n_stages - 1
        is_held = np.logical_or.reduceat(results[BETA, last] == initial[BOUND] * scales[last], edges[:-1])
        is_final = ~is_held & (steps[:, last] >= 0) & (settings.max_iter < 0)
        np.copyto(results[:, n_stages:], results[:, last, None], where=np.repeat(is_final, np.diff(edges)))
        steps[is_final, n_stages:] = 0
    reached = steps >= 0
    doubts, finer = summing_doubts(gram, problem, edges, results[BETA], dtype), [np.float64] if single else []
    proof = prove(gram, problem, edges, scales, results, np.where(reached, aims, np.inf), doubts, finer)
    return Attempt(results[BETA], steps, proof, reached & (proof.gap <= ALLOWED * aims) & (steps != settings.max_iter))
