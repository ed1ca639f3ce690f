"""Small problems: each is one working set, solved for all its costs in one compiled call, alone or with others."""

import itertools
from typing import NamedTuple

import numpy as np

from mercer._machine.threads import parallel_map
from mercer.dual.inner import NO_MEMBERS, Manner, solve_sets
from mercer.dual.optimality import BETA, BOUND, RESIDUAL
from mercer.dual.problem import Problem, Settings
from mercer.dual.proof import ALLOWED, Proof, prove, summing_doubts
from mercer.kernels.gram import Gram
from mercer.kernels.maps import UNMAPPED

SMALL_PROBLEM = 1024  # variables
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
    if single := single and gram.suits_float32:
        largest_term = max(gram.magnitude * scales[-1] * abs(problem.bound).max(), abs(problem.target).max())
        single = largest_term * _FLOAT32_ERROR < settings.tol
    dtype = np.float32 if single else np.float64
    results, steps = np.zeros((2, len(scales), len(rows))), np.full(aims.shape, -1)
    manner = Manner(problem.per_sign, scales, settings.max_iter, start_counted=False, head_start=0.0)
    stored = gram.in_memory(rows, dtype)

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
    reached = steps >= 0
    doubts, finer = summing_doubts(gram, problem, edges, results[BETA], dtype), [np.float64] if single else []
    proof = prove(gram, problem, edges, scales, results, np.where(reached, aims, np.inf), doubts, finer)
    return Attempt(results[BETA], steps, proof, reached & (proof.gap <= ALLOWED * aims) & (steps != settings.max_iter))
