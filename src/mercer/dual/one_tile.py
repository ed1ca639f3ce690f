"""Small problems: a whole path of costs in one compiled call, on one tile, for one problem or for many."""

import itertools
from typing import NamedTuple

import numpy as np

from mercer.dual.optimality import BETA, BOUND, RESIDUAL, survey
from mercer.dual.problem import Problem, Settings, Solution
from mercer.dual.tile import GAP, LEVELS, N_REPORTED, NO_MEMBERS, SOLVED, STEPS, solve_tiles
from mercer.kernels.gram import Gram, Mixture
from mercer.threads import parallel_map

ONE_TILE = 768  # variables
_WORTH_FLOAT32 = 300  # variables
_FLOAT32_ERROR = 3e-7  # in a residual, for each unit of cost and of kernel value
_DRIFT = 80  # of a residual over many steps, in roundings of its starting size
_WORTH_THREADS = 1500  # variables times stages


class Attempt(NamedTuple):
    """What ``solve_tiles`` made of problems laid end to end."""

    results: np.ndarray
    reports: np.ndarray
    noise: np.ndarray  # a generous estimate of the residuals' error, for each problem and stage
    single: bool  # whether in float32

    def trusted(self, tol: float) -> np.ndarray:
        return (self.reports[..., SOLVED] > 0) & (self.noise < tol / 2)

    def only(self, number: int, variables: slice) -> "Attempt":
        one = slice(number, number + 1)
        return Attempt(self.results[..., variables], self.reports[one], self.noise[one], self.single)


def _variable_rows(problem: Problem) -> np.ndarray:
    return problem.rows if problem.bound.ndim == 1 else np.tile(problem.rows, 2)


def attempt_tiles(
    gram: Gram, problem: Problem, edges: np.ndarray, blocks: list[int], scales: np.ndarray, settings: Settings
) -> Attempt:
    """Solve the problems between the ``edges``. Those between two of the ``blocks`` share their kernel values."""
    rows, tol = _variable_rows(problem), settings.tol
    given = np.empty((3, len(rows)))
    given[RESIDUAL], given[BOUND] = problem.target.ravel(), problem.bound.ravel()
    given[BETA] = 0 if problem.start is None else problem.start.ravel() * scales[0]
    single = len(rows) > _WORTH_FLOAT32 * (len(edges) - 1) or gram.in_precision(np.float64) is not gram
    single = single and gram.suits_float32
    reach = float(abs(problem.target).max())
    single = single and max(gram.magnitude * scales[-1] * abs(problem.bound).max(), reach) * _FLOAT32_ERROR < tol
    dtype = np.float32 if single else np.float64
    results, reports = np.zeros((2, len(scales), len(rows))), np.zeros((len(edges) - 1, len(scales), N_REPORTED))
    manner = problem.per_sign, scales, False, tol, settings.max_iter

    def solve_block(span: tuple[int, int]) -> None:
        first, end = span
        used, members = rows[edges[first] : edges[end]], NO_MEMBERS
        if end - first > 1:
            used, members = np.unique(used, return_inverse=True)
        block = gram.block(used, used, dtype)
        solve_tiles(block, members, edges[first : end + 1], given, *manner, results, reports[first:end])

    run = parallel_map if len(blocks) > 2 and len(rows) * len(scales) > _WORTH_THREADS else map
    list(run(solve_block, itertools.pairwise(blocks)))
    errors = results[BETA] * gram.row_rounding(rows, dtype)
    if problem.start is not None:  # with no target, it is Kβ that is large
        reach = max(reach, np.ptp(results[RESIDUAL]))
    noise = np.sqrt(np.add.reduceat(errors * errors, edges[:-1], axis=1)).T + _DRIFT * np.finfo(dtype).eps * reach
    if not single:  # nothing finer will check it, so the estimate must cover every step's rounding
        noise *= np.sqrt(1 + reports[..., STEPS] / _DRIFT)
        np.maximum(reports[..., GAP], noise / 4, out=reports[..., GAP])
    return Attempt(results, reports, noise, single)


def accept(
    gram: Gram, problem: Problem, scales: np.ndarray, settings: Settings, attempt: Attempt
) -> tuple[list[Solution], np.ndarray]:
    """One problem's leading solutions that rounding has not harmed, and a start for the next."""
    tol, report, trusted = settings.tol, attempt.reports[0], attempt.trusted(settings.tol)[0]
    doubted = (report[:, SOLVED] > trusted).nonzero()[0]
    if attempt.single and len(doubted):
        results, levels, reach = attempt.results[:, doubted], report[doubted, LEVELS:], attempt.noise[0, doubted] + tol
        report[doubted, GAP] = _exact_gaps(gram, problem, scales[doubted], results, levels, reach)
        trusted[doubted] = report[doubted, GAP] < 1.9 * tol
    solutions = []
    for stage, (solved, gap, steps, *_) in enumerate(report.tolist()):
        beta = attempt.results[BETA, stage].reshape(problem.bound.shape)
        cut_short = not solved and steps == settings.max_iter and gap < np.inf
        if not (cut_short or trusted[stage]):
            break
        levels = report[stage, LEVELS:] - (0.0 if problem.start is None else gram.offset * beta.sum())
        solutions.append(Solution(beta, levels, gap, int(steps), cut_short))
        if cut_short:
            return solutions, beta * (scales[min(stage + 1, len(scales) - 1)] / scales[stage])
    return solutions, beta


def _exact_gaps(
    gram: Gram, problem: Problem, scales: np.ndarray, results: np.ndarray, levels: np.ndarray, reach: np.ndarray
) -> list[float]:
    """The solutions' gaps, with each residual that is within ``reach`` of its level recomputed in float64."""
    (residuals, betas), bound, marks = np.ascontiguousarray(results), problem.bound.ravel(), np.empty((2, 3))
    own_level = np.where(bound < 0, levels[:, 1:], levels[:, :1]) if problem.per_sign else levels[:, :1]
    near = np.flatnonzero((np.abs(residuals - own_level) < reach[:, None]).any(axis=0))
    rows, used = _variable_rows(problem), np.flatnonzero(betas.any(axis=0))
    residuals[:, near] = problem.target.ravel()[near] - gram.mix(Mixture.plain(rows[used], betas[:, used]), rows[near])
    stages = zip(residuals, betas, scales, strict=True)
    return [survey(residual, beta, bound * scale, problem.per_sign, marks)[0] for residual, beta, scale in stages]
