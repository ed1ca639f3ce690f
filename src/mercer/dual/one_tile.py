"""Small problems: a whole path of costs in one compiled call, on one tile."""

import numpy as np

from mercer.dual.optimality import survey
from mercer.dual.problem import Problem, Settings, Solution
from mercer.dual.tile import GAP, LEVELS, STEPS, solve_tile
from mercer.kernels.gram import Gram, Mixture

ONE_TILE = 768  # variables
_TINY = 32  # variables, for which two more digits cost nothing and make the answer the same on every CPU
_WORTH_FLOAT32 = 300  # variables
_FLOAT32_ERROR = 3e-7  # in a residual, for each unit of cost and of kernel value


def solve_in_one_tile(
    gram: Gram, problem: Problem, start: np.ndarray, scales: np.ndarray, settings: Settings
) -> tuple[list[Solution], np.ndarray]:
    """The leading solutions that rounding has not harmed, and a start for the next."""
    bound, tol = problem.bound.ravel(), settings.tol
    rows = problem.rows if problem.bound.ndim == 1 else np.tile(problem.rows, 2)
    single = len(bound) > _WORTH_FLOAT32 or gram.in_precision(np.float64) is not gram
    single = single and gram.suits_float32 and gram.magnitude * scales[-1] * abs(bound).max() * _FLOAT32_ERROR < tol
    dtype = np.float32 if single else np.float64
    results, report = np.empty((2, len(scales), len(bound))), np.empty((len(scales), 4))
    n_solved = solve_tile(
        gram.block(rows, rows, dtype),
        problem.target.ravel(),
        start.ravel(),
        bound,
        problem.per_sign,
        scales,
        False,
        tol / 100 if len(bound) <= _TINY and settings.max_iter < 0 else tol,
        settings.max_iter,
        results,
        report,
    )
    betas = results[0]
    noise = np.sqrt(np.square(betas[:n_solved] * gram.row_rounding(rows, dtype)).sum(axis=1))
    trusted = noise < tol / 2
    if single and not trusted.all():
        doubted = np.flatnonzero(~trusted)
        levels, reach = report[doubted, LEVELS:], noise[doubted] + tol
        report[doubted, GAP] = _exact_gaps(gram, problem, rows, scales[doubted], results[:, doubted], levels, reach)
        trusted[doubted] = report[doubted, GAP] < 1.9 * tol
    solutions = []
    for stage in range(min(n_solved + 1, len(scales))):
        start, steps = betas[stage].reshape(start.shape), int(report[stage, STEPS])
        cut_short = stage == n_solved and steps == settings.max_iter
        if not (cut_short or (stage < n_solved and trusted[stage])):
            break
        levels = report[stage, LEVELS:] - (0.0 if problem.start is None else gram.offset * start.sum())
        solutions.append(Solution(start, levels, report[stage, GAP], steps, cut_short))
        if cut_short and stage + 1 < len(scales):
            start = start * (scales[stage + 1] / scales[stage])
    return solutions, start


def _exact_gaps(
    gram: Gram,
    problem: Problem,
    rows: np.ndarray,
    scales: np.ndarray,
    results: np.ndarray,
    levels: np.ndarray,
    reach: np.ndarray,
) -> list[float]:
    """The solutions' gaps, with each residual that is within ``reach`` of its level recomputed in float64."""
    (betas, residuals), bound, marks = np.ascontiguousarray(results), problem.bound.ravel(), np.empty((2, 3))
    own_level = np.where(bound < 0, levels[:, 1:], levels[:, :1]) if problem.per_sign else levels[:, :1]
    near = np.flatnonzero((np.abs(residuals - own_level) < reach[:, None]).any(axis=0))
    used = np.flatnonzero(betas.any(axis=0))
    residuals[:, near] = problem.target.ravel()[near] - gram.mix(Mixture.plain(rows[used], betas[:, used]), rows[near])
    stages = zip(residuals, betas, scales, strict=True)
    return [survey(residual, beta, bound * scale, problem.per_sign, marks)[0] for residual, beta, scale in stages]
