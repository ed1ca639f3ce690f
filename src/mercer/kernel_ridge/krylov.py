"""Solving (M + αI)u = t by products with M alone, until each residual is below ``RESIDUAL`` times its t."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import solve_banded

from mercer._machine.costs import COSTS, KRYLOV_STEP
from mercer._machine.threads import check_cancelled, parallel_map, single_threaded_blas
from mercer.linalg.symmetric import remove_span

RESIDUAL = 1e-10
Operator = Callable[[np.ndarray], np.ndarray]  # on the lines of an array


def _directions(targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Unit vectors and their lengths, found so that no square overflows. A zero stays zero."""
    peaks = np.abs(targets).max(axis=1, keepdims=True) + np.finfo(float).tiny
    lengths = np.linalg.norm(targets / peaks, axis=1, keepdims=True)
    return targets / peaks / np.where(lengths, lengths, 1), peaks * lengths


def conjugate_gradients(
    times: Operator, alpha: float, targets: np.ndarray, precondition: Operator, most_steps: int
) -> np.ndarray | None:
    """A solution for each line of ``targets``; None if the steps run out, or the matrix is not positive definite."""
    return solve_lines(lambda moves, _: times(moves) + alpha * moves, targets, most_steps, None, precondition)


def solve_lines(
    times: Callable[[np.ndarray, np.ndarray], np.ndarray],
    targets: np.ndarray,
    most_steps: int,
    allowed: np.ndarray | None,
    precondition: Operator = np.asarray,
) -> np.ndarray | None:
    """The same where each line has its own matrix, as ``times(vectors, their lines)``, and its allowed residual."""
    residuals, lengths = _directions(targets)
    allowed = RESIDUAL if allowed is None else allowed / np.where(lengths, lengths, 1)[:, 0]  # type: ignore[assignment]
    solutions, directions, levels = np.zeros(targets.shape), np.zeros(targets.shape), np.ones((len(targets), 1))
    for step in range(most_steps + 1):
        check_cancelled()
        if not len(open_ := np.flatnonzero(~(np.linalg.norm(residuals, axis=1) <= allowed))):
            return solutions * lengths
        if step == most_steps:
            break
        guesses = precondition(residuals[open_])
        level = np.vecdot(guesses, residuals[open_])[:, None]
        moves = directions[open_] = guesses + level / levels[open_] * directions[open_]
        products = times(moves, open_)
        if not ((curvatures := np.vecdot(moves, products)[:, None]) > 0).all():
            break
        solutions[open_] += level / curvatures * moves
        residuals[open_] -= level / curvatures * products
        levels[open_] = level
    return None


def shifted_solutions(times: Operator, alphas: np.ndarray, targets: np.ndarray, most_steps: int) -> np.ndarray | None:
    """The solutions for every α, of shape (n_alphas, *targets.shape), or None as above. Each line may have its own M.

    Lanczos's basis Q of a line's Krylov space makes QᵀMQ a tridiagonal T, whatever α is. So u = Q(T + αI)⁻¹Qᵀt, and
    the least α, whose residual is the greatest, says when to stop.
    """
    n_lines, vectors, lengths = len(targets), *_directions(targets)
    basis = np.empty((n_lines, most_steps, targets.shape[1]))  # only the pages that get used cost memory
    diagonals, besides = np.zeros((2, most_steps + 1, n_lines))
    pivots, residuals, counts = np.ones(n_lines), (lengths[:, 0] > 0) * 1.0, np.zeros(n_lines, int)
    with single_threaded_blas():
        for step in range(most_steps):
            check_cancelled()
            if not len(open_ := np.flatnonzero(residuals > RESIDUAL)):
                break
            basis[:, step], vectors = vectors, times(vectors)
            diagonals[step] = np.vecdot(basis[:, step], vectors)
            vectors -= diagonals[step, :, None] * basis[:, step] + besides[step, :, None] * basis[:, max(step - 1, 0)]
            # Without this, rounding would bring old directions back.
            pairs = [(basis[line, : step + 1], vectors[line]) for line in open_]
            parallel_map(lambda pair: remove_span(*pair), pairs, step * targets.size * COSTS.read > KRYLOV_STEP)
            beside = besides[step + 1] = np.linalg.norm(vectors, axis=1)
            vectors /= np.where(beside, beside, 1)[:, None]
            pivots[open_] = diagonals[step, open_] + alphas.min() - besides[step, open_] ** 2 / pivots[open_]
            if not (pivots > 0).all():
                return None
            residuals[open_] *= beside[open_] / pivots[open_]
            counts[open_] += 1
        if (residuals > RESIDUAL).any():
            return None
        solutions = np.zeros((len(alphas), *targets.shape))
        for line in np.flatnonzero(counts):
            count = counts[line]
            above, below, first = besides[:count, line], besides[1 : count + 1, line], np.eye(1, count)[0]
            bands = ([above, diagonals[:count, line] + alpha, below] for alpha in alphas)
            solutions[:, line] = np.array([solve_banded((1, 1), band, first) for band in bands]) @ basis[line, :count]
    return solutions * lengths
