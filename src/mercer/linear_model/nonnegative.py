"""Ridge regression with no negative coefficient: plain ridge on the right set of features.

It minimises ‖y − Xw‖² + α‖w‖² over w ≥ 0. With the gradient g = (XᵀX + αI)w − Xᵀy, the solution has gⱼ = 0 for each
*free* coefficient, wⱼ > 0, and gⱼ ≥ 0 for the others.
"""

import numpy as np
import scipy.optimize

from mercer.linalg.interruption import matmul
from mercer.linalg.rounding import GRAM_RESOLUTION
from mercer.linear_model.problem import LeastSquares, solve_by_cholesky

_MOST_EXCHANGES = 50  # a handful is usual


def nonnegative_ridge(problem: LeastSquares, alphas: np.ndarray) -> np.ndarray:
    """The solution of shape (n_features + 1, 1, n_targets), given a penalty for each target."""
    spectrum, size = problem.spectrum, problem.data.shape[1]
    factor, targets = spectrum.factor(), problem.coordinates(spectrum)
    if spectrum.eliminated:
        targets = matmul(spectrum.eliminated.rotation, targets)
    gram, solutions = matmul(factor.T, factor), np.empty((size + 1, 1, len(alphas)))
    for column, (alpha, target) in enumerate(zip(alphas, targets.T, strict=True)):
        weights = _by_exchanges(gram, alpha, target @ factor)
        if weights is None:
            stacked = np.r_[factor, np.sqrt(alpha) * np.eye(size)]
            weights = scipy.optimize.nnls(stacked, np.r_[target, np.zeros(size)], maxiter=30 * size)[0]
        solution = np.r_[weights, problem.target_mean[column] - problem.data.mean @ weights]
        if spectrum.eliminated and spectrum.values[0] ** 2 * GRAM_RESOLUTION**2 > spectrum.values[-1] ** 2 + alpha:
            solution = _by_trials(problem, column, alpha, solution)
        solutions[:, 0, column] = solution
    return solutions


def _by_trials(problem: LeastSquares, column: int, alpha: float, start: np.ndarray) -> np.ndarray:
    """Lawson and Hanson's method, for data so uneven that rounding hides the sign of a gradient.

    A coefficient wants to rise just when it is positive in the fit that frees it too, so each is tried.
    """
    X, y, size = problem.data.stored_rows(), problem.Y[:, [column]], len(start) - 1

    def fitted(free: np.ndarray) -> np.ndarray:
        solution = np.r_[np.zeros(size), problem.target_mean[column]]
        if free.any():
            some = LeastSquares.of(X[:, np.flatnonzero(free)], y, problem.data.weights, problem.fit_intercept)
            solution[np.append(free, True)] = some.ridge(np.array([alpha]))[:, 0, 0]
        return solution

    def towards(goal: np.ndarray, solution: np.ndarray) -> np.ndarray:
        while len(negative := np.flatnonzero(goal[:-1] < 0)):
            shares = solution[negative] / (solution[negative] - goal[negative])
            solution = solution + shares.min() * (goal - solution)
            solution[negative[shares.argmin()]] = 0
            goal = fitted(solution[:-1] > 0)
        return goal

    solution, seen = towards(fitted(start[:-1] > 0), start), set()
    while (chosen := (solution[:-1] > 0).tobytes()) not in seen:  # no set is swept twice, so this ends
        seen.add(chosen)
        for feature in np.flatnonzero(solution[:-1] <= 0):
            if (goal := fitted((solution[:-1] > 0) | (np.arange(size) == feature)))[feature] > 0:
                solution = towards(goal, solution)
    return solution


def _by_exchanges(gram: np.ndarray, alpha: float, right_side: np.ndarray) -> np.ndarray | None:
    """Block principal pivoting, which heeds Ctrl-C as SciPy's routine does not. None if it cannot be trusted or cycles.

    Each round frees every coefficient that wants to rise, and fixes at zero every one that is negative.
    """
    sizes, free = gram.diagonal(), right_side > 0
    if alpha <= GRAM_RESOLUTION * sizes.sum() and solve_by_cholesky(gram, sizes, alpha, right_side[:, None]) is None:
        return None
    for _ in range(_MOST_EXCHANGES):
        weights = np.zeros(len(gram))
        if free.any():
            found = solve_by_cholesky(gram[np.ix_(free, free)], sizes[free], alpha, right_side[free, None])
            if found is None:
                return None
            weights[free] = found[:, 0]
        wrong = np.where(free, weights < 0, gram @ weights < right_side)
        if not wrong.any():
            return weights
        free ^= wrong
    return None
