"""The solver's entry points, and the order in which it tries its routes and precisions."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from mercer._machine.costs import SMALL_PROBLEM
from mercer._machine.threads import parallel_map
from mercer.dual.descent import Descent
from mercer.dual.effort import REMEDY, PrecisionError
from mercer.dual.merging import Merger
from mercer.dual.optimality import LEVEL
from mercer.dual.problem import Problem, Settings, Solution, checked_problem
from mercer.dual.proof import ALLOWED, Proof, prove_residuals
from mercer.dual.routes import is_one_set
from mercer.dual.small import Attempt, attempt_small
from mercer.dual.starts import warm_factor
from mercer.kernels.gram import UNIT, Gram
from mercer.kernels.sums import exact_sum, segment_sums

_RECHECKS = 6
_DEFAULTS = Settings()


def solve(gram: Gram, problem: Problem, settings: Settings = _DEFAULTS) -> Solution:
    """Solve to a KKT violation that is proved to be within twice ``settings.tol``, or raise ``PrecisionError``."""
    return solve_path(gram, problem, [1.0], settings)[0]


def solve_path(gram: Gram, problem: Problem, scales: Sequence[float], settings: Settings = _DEFAULTS) -> list[Solution]:
    """Solve with the bounds and the start times each of the rising ``scales``, each from the one before."""
    problem, stages = checked_problem(problem, gram.n_rows), np.array(scales, float)
    if problem.bound.size <= SMALL_PROBLEM or gram.twins is None:
        return _solve_distinct(gram, problem, stages, settings)
    merger = Merger(problem, gram.twins)
    solutions = _solve_distinct(gram, merger.merged, stages, settings)
    return [
        rewritten(one, merger.spread(one.beta, scale), gram.offset)
        for one, scale in zip(solutions, stages, strict=True)
    ]


def rewritten(solution: Solution, beta: np.ndarray, offset: float, unit: float = 1.0) -> Solution:
    """The same solution in another ``unit``, or over other variables, where it is ``beta``.

    Writing it anew rounds Σβ. A wide kernel's ``offset`` would add that to every value, so the levels take it up.
    """
    shift = offset * (exact_sum(beta) - exact_sum(solution.beta) / unit) if offset else 0.0
    normal = None if solution.normal is None else solution.normal / unit
    levels, limits = solution.levels / unit - shift, solution.limits / unit - shift
    return solution._replace(beta=beta, levels=levels, gap=solution.gap / unit, normal=normal, limits=limits)


def _solve_distinct(gram: Gram, problem: Problem, stages: np.ndarray, settings: Settings) -> list[Solution]:
    if not is_one_set(gram, problem, stages, settings):
        return _descend_path(gram, problem, problem.scaled(stages[0]).start, 0, stages, settings)
    attempt = attempt_small(gram, problem, np.array((0, problem.bound.size)), [0, 1], stages, settings)
    return _finish_path(gram, problem, stages, settings, attempt)


class Paths(NamedTuple):
    """The solutions of problems laid end to end. Each array has a row for each scale."""

    beta: np.ndarray
    level: np.ndarray
    n_iter: np.ndarray
    cut_short: bool
    normals: Any = None  # for the linear kernel, a matrix with each problem's w for each scale in turn


def solve_many(
    gram: Gram, problem: Problem, edges: np.ndarray, blocks: list[int], scales: Sequence[float], settings: Settings
) -> Paths:
    """``solve_path`` for many problems that have Σβ = 0 and are small, at little cost for each.

    They lie end to end in ``problem``, between the ``edges``. Those between two of the ``blocks`` have
    few rows in all, whose kernel values they share.
    """
    stages = np.array(scales, float)
    attempt = attempt_small(gram, problem, edges, blocks, stages, settings)
    betas, steps = attempt.beta, attempt.steps.T
    sums = segment_sums(betas, edges, np.arange(steps.size).reshape(steps.T.shape), steps.size).reshape(steps.T.shape)
    levels = (attempt.proof.thresholds[..., 0, LEVEL] - gram.offset * sums).T

    def finish(number: int) -> bool:
        own = slice(edges[number], edges[number + 1])
        one = Problem(problem.rows[own], problem.target[own], problem.bound[own])
        solutions = _finish_path(gram, one, stages, settings, attempt.only(number, own))
        for stage, solution in enumerate(solutions):
            betas[stage, own] = solution.beta
            levels[stage, number], steps[stage, number] = solution.levels[0], solution.n_iter
        return any(solution.cut_short for solution in solutions)

    unsettled = np.flatnonzero(~attempt.proved.all(axis=1)).tolist()
    return Paths(betas, levels, steps, bool(unsettled) and any(parallel_map(finish, unsettled)))


def _solution(proof: Proof, stage: int, beta: np.ndarray, n_iter: int, cut_short: bool, offset: float) -> Solution:
    """One problem's solution, whose residuals left out the kernel's ``offset``."""
    thresholds = proof.thresholds[0, stage] - offset * exact_sum(beta) if offset else proof.thresholds[0, stage]
    return Solution(
        beta, thresholds[:, LEVEL], float(proof.gap[0, stage]), n_iter, cut_short, None, thresholds[:, :LEVEL]
    )


def _finish_path(
    gram: Gram, problem: Problem, scales: np.ndarray, settings: Settings, attempt: Attempt
) -> list[Solution]:
    """Keep the stages of a small problem's attempt that are proved, and solve the others by descent."""
    solutions: list[Solution] = []
    for stage, (proved, steps) in enumerate(zip(attempt.proved[0].tolist(), attempt.steps[0].tolist(), strict=True)):
        beta = attempt.beta[stage].reshape(problem.bound.shape)
        if steps < 0:
            beta, bound = solutions[-1].beta, problem.bound.ravel() * scales[stage - 1]
            beta = beta * warm_factor(beta.ravel(), bound, scales[stage] / scales[stage - 1], problem.start is not None)
        if not proved and not (0 <= steps == settings.max_iter and attempt.proof.seen[0, stage] < np.inf):
            return solutions + _descend_path(gram, problem, beta, max(steps, 0), scales[stage:], settings)
        cut_short = not proved and not attempt.proof.gap[0, stage] < settings.tol
        solutions.append(_solution(attempt.proof, stage, beta, steps, cut_short, gram.offset))
    return solutions


@np.errstate(over="ignore", invalid="ignore")  # an unbounded problem overflows, and is then refused
def _descend_path(
    gram: Gram, problem: Problem, start: np.ndarray | None, n_iter: int, scales: np.ndarray, settings: Settings
) -> list[Solution]:
    dtype = np.float32 if problem.bound.size > SMALL_PROBLEM and gram.suits_float32 else np.float64
    descent = Descent(gram, problem.scaled(scales[0]), settings, dtype, start, n_iter)
    solutions = []
    for stage, (scale, aim) in enumerate(zip(scales, settings.aims(problem, gram.magnitude, scales)[0], strict=True)):
        if stage:
            descent.widen(problem.scaled(scale), scale / scales[stage - 1])
        descent.stages_left = len(scales) - stage
        proof = _descend(descent, aim)
        beta, cut_short = descent.beta.reshape(problem.bound.shape).copy(), False
        if descent.is_cut_short():
            cut_short = not proof.gap[0, 0] < settings.tol
        else:
            _check_reached(proof, descent.unit, gram.magnitude, beta, settings)
        solutions.append(_solution(proof, 0, beta, descent.n_iter, cut_short, gram.offset))
    return solutions


def _descend(descent: Descent, aim: float) -> Proof:
    """Descend until the aim is proved, or for as long as that can help."""
    # Along flat directions, mending float32's errors can take moves so long that they bring as many new ones.
    for _ in range(_RECHECKS if descent.dtype is np.float32 else 0):
        descent.run(aim, noise_share=2e-4)
        if descent.is_cut_short():
            return descent.prove(np.inf)
        if not descent.gap < aim or descent.is_lost():
            break
        if (proof := descent.prove(aim)).gap[0, 0] <= ALLOWED * aim:
            return proof
    went_uphill = False
    if descent.dtype is np.float32:
        descent.restart(np.float64)
        went_uphill = descent.unit > 0 > descent.fall()
    if went_uphill or descent.is_lost():
        descent.rewind()
    goal, rechecks = aim, _RECHECKS
    while True:
        descent.run(goal, noise_share=0.5)
        if descent.is_cut_short():
            return descent.prove(np.inf)
        if descent.is_lost() and not descent.leapt and descent.may_leap():
            descent.rewind()
            descent.leap(goal)
        elif descent.gap < np.inf and descent.has_stalled and descent.may_leap():
            descent.leap(goal)
        else:
            proof, rechecks = descent.prove(aim), rechecks - 1
            gap, seen = proof.gap[0, 0], proof.seen[0, 0]
            doubt = (gap - seen) / 2
            if gap <= ALLOWED * aim or not rechecks or not (doubt < aim or doubt < seen):
                return proof
            goal = max(min(1.5 * (aim - doubt), aim), doubt / 10)
            descent.restart(np.float64, precisely=True)


@np.errstate(over="ignore", invalid="ignore")
def proved_by_normal(
    X: Any, problem: Problem, beta: np.ndarray, normal: np.ndarray, n_iter: int, cut_short: bool, settings: Settings
) -> Solution:
    """The solution of a linear route, judged by the residuals of the w that will predict."""
    entries = X.ravel() if isinstance(X, np.ndarray) else X.data
    squares, roundings = entries @ entries, X.shape[1] * UNIT[np.float64]
    sizes = np.sqrt(squares * (normal @ normal))
    if not sizes * roundings < settings.tol / 200:  # then each row's own bound is worth a pass over the data
        sizes, roundings = abs(X) @ np.abs(normal), min(roundings, 3 * X.shape[1] ** 0.5 * UNIT[np.float64])
    doubts = sizes * roundings + np.abs(problem.target) * UNIT[np.float64]
    proof = prove_residuals(problem, problem.target - X @ normal, beta, doubts)
    if not cut_short:
        _check_reached(proof, np.abs(problem.target).max(), squares / X.shape[0], beta, settings)
    return _solution(proof, 0, beta, n_iter, cut_short, 0.0)._replace(normal=normal)


def _check_reached(proof: Proof, target: float, magnitude: float, beta: np.ndarray, settings: Settings) -> None:
    """Raise unless ``tol`` is proved, or all that is amiss is a ``tol`` far finer than the default."""
    reached, largest = proof.gap[0, 0] / 2, np.abs(beta).max()
    if reached <= settings.tol:
        return
    if proof.seen[0, 0] == np.inf:
        raise PrecisionError(f"The dual coefficients overflow, or lose all their digits. {REMEDY}")
    size = target or magnitude * largest
    if not settings.settle or not reached < _DEFAULTS.tol * min(size, 1):
        looser = f" A tol of {10 ** np.ceil(np.log10(2 * reached)):g} may also do." if reached < 0.05 * size else ""
        raise PrecisionError(
            f"Float64 cannot resolve this problem: with usual kernel values of {magnitude:.1e} and dual "
            f"coefficients up to {largest:.1e}, rounding errors reach {reached:.1e}. {REMEDY}{looser}"
        )
    warn_unreached(settings.tol, 2 * reached)


def warn_unreached(tol: float, reached: float) -> None:
    message = f"tol={tol:.1e} is finer than float64 can resolve here. The KKT violation is at most {reached:.1e}."
    warnings.warn(message, ConvergenceWarning, stacklevel=2)
