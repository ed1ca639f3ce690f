"""Exact leave-one-out residuals of ridge regression, from one factorisation of all the rows."""

from collections.abc import Callable

import numpy as np

from mercer.linalg.spectrum import EPSILON
from mercer.linear_model.problem import LeastSquares

_CHUNK_ENTRIES = 1 << 15  # of residuals; two such arrays stay in a core's own cache
_LEAST_CHUNK_ROWS = 512
_INVERSES_FROM = 100  # rows; with fewer, the eigenvectors cost little


def leave_one_out_residuals(problem: LeastSquares, alphas: np.ndarray) -> np.ndarray:
    """√wᵢ times the error on row i of the fit to the other rows, of shape (n_alphas, n_targets, n_rows)."""
    residuals = np.empty((len(alphas), problem.targets.shape[1], problem.data.shape[0]))

    def keep(first: int, chunk: np.ndarray) -> None:
        residuals[:, :, first : first + chunk.shape[2]] = chunk

    _for_chunks(problem, alphas, keep)
    return residuals


def leave_one_out_errors(problem: LeastSquares, alphas: np.ndarray) -> np.ndarray:
    """The mean squares of those residuals, of shape (n_alphas, n_targets), without storing them."""
    sums: dict[int, np.ndarray] = {}
    _for_chunks(problem, alphas, lambda first, chunk: sums.update({first: np.vecdot(chunk, chunk)}))
    return np.sum([sums[first] for first in sorted(sums)], axis=0) / problem.data.shape[0]


def _by_inverses(problem: LeastSquares, alphas: np.ndarray) -> np.ndarray | None:
    """For wide data: with G = (XXᵀ + αI)⁻¹, the residuals are Gy over G's diagonal. That needs no eigenvector.

    None if the data are not such, or if rounding would spoil it.
    """
    data = problem.data
    if data.tall or data.short < _INVERSES_FROM or not problem.is_resolved(alphas).all():
        return None
    unit = data.root * (problem.fit_intercept / np.sqrt(data.weight))
    solved = problem.reduced.solve_shifted(np.c_[problem.targets, unit], alphas).transpose(1, 2, 0)
    whole = problem.reduced.inverse_diagonals(alphas)
    diagonals = whole - unit * solved[:, -1]  # the intercept is not penalised
    return solved[:, :-1] / diagonals[:, None] if (diagonals > whole / 100).all() else None


def _for_chunks(problem: LeastSquares, alphas: np.ndarray, visit: Callable[[int, np.ndarray], None]) -> None:
    """Call ``visit(first row, residuals)``, from any thread, on runs of rows that cover the data.

    Each is the ordinary residual over 1 − hᵢ, for the leverage hᵢ. Both are summed from what lies outside the
    span of the data and what the penalty holds back, so neither cancels when the fit nearly interpolates.
    """
    if (at_once := _by_inverses(problem, alphas)) is not None:
        return visit(0, at_once)
    data, spectrum = problem.data, problem.spectrum
    rank = spectrum.rank
    values, coordinates = spectrum.values[:rank], problem.coordinates(spectrum)
    n_targets, n_alphas = coordinates.shape[1], len(alphas)
    held_back = alphas[:, None] / (values**2 + alphas[:, None])
    # How many roundings there are in each column of U.
    roundings = (spectrum.values[0] / values) ** np.where(np.arange(rank) < spectrum.n_strong, 2, 1)
    for_leverage = np.array([np.ones(rank), roundings])
    for_squares = np.c_[held_back, np.ones(n_alphas)]  # the last column adds the share outside the span
    for_vectors = (held_back[:, None] * coordinates.T).reshape(n_alphas * n_targets, rank)
    length = max(_LEAST_CHUNK_ROWS, _CHUNK_ENTRIES // len(for_vectors))

    def fill(span: slice, U: np.ndarray) -> None:
        vectors, squares = U.T, np.empty((rank + 1, len(U)))
        leverage, rounding = for_leverage @ np.square(vectors, out=squares[:rank])
        outside = problem.targets[span].T - coordinates.T @ vectors
        squares[rank] = 1 - leverage - problem.fit_intercept * data.root[span] ** 2 / data.weight
        inside = np.flatnonzero(squares[rank] <= EPSILON * (16 + 4 * rounding + rank))
        outside[:, inside], squares[rank, inside] = 0, 0
        for first in range(0, len(U), length):
            rows = slice(first, first + length)
            residuals = (for_vectors @ vectors[:, rows]).reshape(n_alphas, n_targets, -1)
            residuals += outside[:, rows]
            residuals /= (for_squares @ squares[:, rows])[:, None]
            visit((span.start or 0) + first, residuals)

    spectrum.for_left_blocks(fill)
