"""The linear kernel on wide sparse data: one variable at a time, at the cost of its row's non-zeros.

The intercept b is the multiplier of Σβ, found by the method of multipliers, so it stays unpenalised. With w = Xᵀβ
(``normal``), e the ``excess`` of Σβ over its start and ρ the ``penalty``, a step moves βᵢ, within its bounds, by
(targetᵢ − w·xᵢ − b − ρe) / (‖xᵢ‖² + ρ).
"""

from typing import Any

import numpy as np

from mercer._machine import simd
from mercer._machine.jit import jit
from mercer._machine.threads import check_cancelled
from mercer.dual.optimality import LEVEL, can_fall, can_rise, group_of, survey
from mercer.dual.problem import Problem, Settings, Solution, nearest_start
from mercer.kernels.points import squared_norms

_ENTRIES_A_CALL = 1e8
_MAX_PASSES = 600  # over the data's non-zeros, after which the two-level solver is the better bet


@jit(fastmath={"reassoc", "contract"})
def _sweep(
    values: np.ndarray,
    features: np.ndarray,
    starts: np.ndarray,
    norms: np.ndarray,
    target: np.ndarray,
    bound: np.ndarray,
    per_sign: bool,
    beta: np.ndarray,
    normal: np.ndarray,
    levels: np.ndarray,
    excess: np.ndarray,
    penalty: float,
    tol: float,
    seed: int,
) -> float:
    """Shuffled passes that drop settled variables, until the rest violate by under ``tol``. Return the work."""
    order = np.empty(len(beta), np.int64)
    for k in range(len(beta)):
        order[k] = k
    count, work, clear, state = len(beta), 0.0, np.inf, np.uint64(seed)
    while work < _ENTRIES_A_CALL:
        worst, at = 0.0, 0
        while at < count:
            state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            pick = at + np.int64((state >> np.uint64(32)) * np.uint64(count - at) >> np.uint64(32))
            order[at], order[pick] = order[pick], order[at]
            k = order[at]
            row, group = k % len(norms), group_of(bound[k], per_sign)
            residual = target[k] - levels[group] - penalty * excess[group]
            for entry in range(starts[row], starts[row + 1]):
                residual -= simd.item(values, entry) * simd.item(normal, simd.item(features, entry))
            work += starts[row + 1] - starts[row] + 10
            if not (can_rise(beta[k], bound[k]) if residual > 0 else can_fall(beta[k], bound[k])):
                if abs(residual) > clear:
                    count -= 1
                    order[at] = order[count]
                    order[count] = k
                else:
                    at += 1
                continue
            moved = min(max(beta[k] + residual / (norms[row] + penalty), min(bound[k], 0.0)), max(bound[k], 0.0))
            step, beta[k] = moved - beta[k], moved
            excess[group] += step
            levels[group] += penalty * excess[group] * 8 / (count + 80)
            for entry in range(starts[row], starts[row + 1]):
                normal[np.uintp(simd.item(features, entry))] += step * simd.item(values, entry)
            worst, at = max(worst, abs(residual)), at + 1
        if worst < tol:
            break
        clear = 0.5 * worst
    return work


def descend_coordinates(X: Any, problem: Problem, settings: Settings) -> Solution:
    """A feasible point, whose ``gap`` says whether it is already the solution. ``X`` is CSR."""
    target, bound = problem.target.ravel(), problem.bound.ravel()
    beta = np.zeros(len(bound)) if problem.start is None else problem.start.ravel().copy()
    values, features, starts = X.data, X.indices.astype(np.int32, copy=False), X.indptr.astype(np.int64)
    norms = squared_norms(X)
    penalty = 0.03 * float(norms.mean()) or 1.0
    normal = beta.reshape(-1, len(norms)).sum(axis=0) @ X if beta.any() else np.zeros(X.shape[1])
    thresholds, work, tol, n_iter = np.zeros((2, 3)), 0.0, 0.4 * settings.tol, 0
    while True:
        check_cancelled()
        n_iter += 1
        state = beta, normal, thresholds[:, LEVEL].copy(), np.zeros(2)
        work += _sweep(values, features, starts, norms, target, bound, problem.per_sign, *state, penalty, tol, n_iter)
        feasible = nearest_start(problem, beta).ravel()
        mended = np.flatnonzero(feasible != beta)
        normal += (feasible - beta)[mended] @ X[mended % len(norms)]
        beta = feasible
        gap = survey((problem.target - X @ normal).ravel(), beta, bound, problem.per_sign, thresholds)[0]
        work += X.nnz
        if gap < settings.tol or work > _MAX_PASSES * X.nnz:
            return Solution(beta.reshape(problem.bound.shape), thresholds[:, LEVEL], gap, n_iter, False, normal)
