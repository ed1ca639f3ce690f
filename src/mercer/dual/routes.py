"""Whether a problem should be one working set, with its whole block of kernel values, or take rounds of smaller ones.

The whole block is mirrored, needs no Python between rounds and serves every cost, but each step goes over all the
variables. Rounds compute only the rows of support vectors, though several times over. So it turns on their share.
"""

from typing import Any

import numpy as np

from mercer._machine.costs import (
    COSTS,
    ROUNDS,
    SCATTERED_PICKS,
    SMALL_PROBLEM,
    TRIAL_ROWS,
    USUAL_PASSES,
    USUAL_READINGS,
)
from mercer._machine.tags import TAG_LIMIT
from mercer.dual.inner import NO_MEMBERS, Manner, solve_sets
from mercer.dual.optimality import BETA
from mercer.dual.problem import Problem, Settings
from mercer.kernels.gram import Gram
from mercer.kernels.maps import UNMAPPED
from mercer.kernels.matrix import MatrixGram
from mercer.kernels.stored import StoredGram


def most_variables(memory: float) -> int:
    """In a set whose block and factor fit in so many bytes, and whose positions SMO can tell apart."""
    return int(min((memory / 16) ** 0.5, TAG_LIMIT))


def break_even_share(gram: Gram, size: Any, n_stages: int, has_block: bool = False) -> Any:
    """The share of support vectors from which one set is quicker. Times are for each entry of the block."""
    whole = USUAL_READINGS * COSTS.read + (0 if has_block else gram.cost / 2 + COSTS.write)
    in_rounds = (
        gram.cost * (SCATTERED_PICKS if isinstance(gram, StoredGram | MatrixGram) else USUAL_PASSES) + COSTS.write
    )
    # A later cost starts near its answer, and so takes fewer rounds than the first.
    return (whole / n_stages**0.5 - ROUNDS / size**2) / in_rounds


def is_always_one_set(gram: Gram, size: Any, n_stages: int, memory: int) -> Any:
    """Whatever its share of support vectors."""
    return (size <= SMALL_PROBLEM) | (size <= most_variables(memory)) & (break_even_share(gram, size, n_stages) <= 0)


def is_one_set(gram: Gram, problem: Problem, scales: np.ndarray, settings: Settings) -> bool:
    size = problem.bound.size
    if is_always_one_set(gram, size, len(scales), settings.memory):
        return True
    share = break_even_share(gram, size, len(scales))
    return (
        size <= most_variables(settings.memory)
        and share < 1
        and share < _expected_share(gram, problem, scales, settings)
    )


def _expected_share(gram: Gram, problem: Problem, scales: np.ndarray, settings: Settings) -> float:
    """Of the variables that will not be zero. A few rows, solved on trial, have about the root of that share."""
    if problem.start is not None:
        return np.count_nonzero(problem.start) / problem.start.size
    some = slice(None, None, len(problem.rows) // TRIAL_ROWS + 1)
    trial = Problem(problem.rows[some].copy(), problem.target[..., some], problem.bound[..., some])
    rows = trial.variable_rows()
    K = gram.block(rows, rows, np.float32 if gram.suits_float32 else np.float64)
    initial = np.array([trial.target.ravel(), np.zeros(len(rows)), trial.bound.ravel()])
    manner = Manner(problem.per_sign, scales, 4 * len(rows), start_counted=True, head_start=0.0)
    results, steps = np.zeros((2, len(scales), len(rows))), np.full((1, len(scales)), -1)
    aims = settings.aims(problem, gram.magnitude, scales)
    solve_sets(UNMAPPED, K, NO_MEMBERS, np.array((0, len(rows))), initial, manner, aims, results, steps)
    return float(np.mean(results[BETA, steps[0] >= 0] != 0)) ** 2
