"""Exact leave-one-out residuals of ridge regression, from one factorisation of all the rows.

With X = U·diag(s)·Vᵀ, the fitted values are Hy for H = U·diag(s²/(s² + α))·Uᵀ, plus the intercept's part. Leaving out
row i gives it the residual (y − Hy)ᵢ/(1 − hᵢ), where the leverage hᵢ is on H's diagonal.
"""

from collections.abc import Callable

import numpy as np

from mercer._machine.threads import check_cancelled
from mercer.linalg import centred
from mercer.linalg.graded import arithmetic_noise
from mercer.linalg.interruption import matmul
from mercer.linalg.rounding import EPSILON, unevenness
from mercer.linear_model.problem import LeastSquares

_CHUNK_ENTRIES = 1 << 15  # of residuals; two such arrays stay in a core's own cache
_LEAST_CHUNK_ROWS = 512
_TRUSTED = 1e7  # a number that is this many times its rounding error has seven digits
_RESIDUAL_ENTRIES = 1 << 22
_INVERSES_FROM = 100  # rows; with fewer, the eigenvectors cost little


def leave_one_out_residuals(problem: LeastSquares, alphas: np.ndarray) -> np.ndarray:
    """√wᵢ times the error on row i of the fit to the other rows, of shape (n_alphas, n_targets, n_rows)."""
    residuals = np.empty((len(alphas), problem.targets.shape[1], problem.data.shape[0]))

    def keep(first: int, chunk: np.ndarray) -> None:
        residuals[:, :, first : first + chunk.shape[2]] = chunk

    rows, delicate = _for_chunks(problem, alphas, keep)
    residuals[:, :, rows] = delicate
    return residuals


def leave_one_out_errors(problem: LeastSquares, alphas: np.ndarray) -> np.ndarray:
    """The mean squares of those residuals, of shape (n_alphas, n_targets), without storing them."""
    sums: dict[int, np.ndarray] = {}
    _, delicate = _for_chunks(problem, alphas, lambda first, chunk: sums.update({first: np.vecdot(chunk, chunk)}))
    sums[-1] = np.vecdot(delicate, delicate)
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
    uncentred = problem.reduced.inverse_diagonals(alphas)
    diagonals = uncentred - unit * solved[:, -1]  # the intercept is not penalised
    return solved[:, :-1] / diagonals[:, None] if (diagonals > uncentred / 100).all() else None


def _for_chunks(
    problem: LeastSquares, alphas: np.ndarray, visit: Callable[[int, np.ndarray], None]
) -> tuple[np.ndarray, np.ndarray]:
    """Call ``visit(first row, residuals)``, from any thread, on runs of rows that cover the data.

    Each is the ordinary residual over 1 − hᵢ, for the leverage hᵢ. Both are summed from what lies outside the
    span of the data and what the penalty holds back. Rows for which 1 − hᵢ is lost in rounding even so are visited
    with zeros, and returned with their true residuals.
    """
    data, n_targets, n_alphas = problem.data, problem.targets.shape[1], len(alphas)
    none = np.empty(0, int), np.empty((n_alphas, n_targets, 0))
    if (at_once := _by_inverses(problem, alphas)) is not None:
        visit(0, at_once)
        return none
    spectrum = problem.spectrum
    rank = spectrum.rank
    values, coordinates = spectrum.values[:rank], problem.coordinates(spectrum)
    held_back = alphas[:, None] / (values**2 + alphas[:, None])
    # How many roundings there are in each column of U.
    powers = np.where(np.arange(rank) < spectrum.n_strong, 2, bool(spectrum.n_strong))
    roundings = (spectrum.values[0] / values) ** powers
    for_leverage = np.array([np.ones(rank), roundings, held_back[alphas.argmin()]])
    for_squares = np.c_[held_back, np.ones(n_alphas)]  # the last column adds the share outside the span
    for_vectors = (held_back[:, None] * coordinates.T).reshape(n_alphas * n_targets, rank)
    length = max(_LEAST_CHUNK_ROWS, _CHUNK_ENTRIES // len(for_vectors))
    delicate: dict[int, np.ndarray] = {}  # each such row of U

    offset_blur = 0.0
    if not problem.fit_intercept:  # an offset that is left in the targets rounds each residual too
        sizes, spreads = np.abs(problem.Y).max(axis=0), problem.Y.std(axis=0)
        offset_blur = min(_TRUSTED * EPSILON * (sizes[spreads > 0] / spreads[spreads > 0]).max(initial=0), 0.01)

    def residuals_of(vectors: np.ndarray, outside: np.ndarray, squares: np.ndarray) -> np.ndarray:
        residuals = matmul(for_vectors, vectors).reshape(n_alphas, n_targets, -1)
        residuals += outside
        residuals /= (for_squares @ squares)[:, None]
        return residuals

    def fill(span: slice, U: np.ndarray) -> None:
        start, vectors, squares = span.start or 0, U.T, np.empty((rank + 1, len(U)))
        leverage, rounding, least = for_leverage @ np.square(vectors, out=squares[:rank])
        outside = problem.targets[span].T - matmul(coordinates.T, vectors)
        squares[rank] = 1 - leverage - problem.fit_intercept * data.root[span] ** 2 / data.weight
        blur = _TRUSTED * EPSILON * (16 + 4 * rounding + rank)
        lost = np.flatnonzero(squares[rank] + least < np.maximum(blur, offset_blur))
        delicate.update(zip((start + lost).tolist(), U[lost], strict=True))
        squares[rank, lost] = np.inf
        for first in range(0, len(U), length):
            rows = slice(first, first + length)
            visit(start + first, residuals_of(vectors[:, rows], outside[:, rows], squares[:, rows]))

    spectrum.for_left_blocks(fill)
    if not delicate:
        return none
    rows = np.array(sorted(delicate))
    U = np.array([delicate[row] for row in rows.tolist()])
    lengths, outside = _outside_the_span(problem, rows, U)
    noise = arithmetic_noise(data.shape) * np.sqrt(1 + U**2 @ roundings**2)
    inside, least = lengths <= noise, U**2 @ for_leverage[2]
    lengths[inside], outside[:, inside] = 0, 0
    # A row that all but makes a direction by itself, as a huge one does, has only rounding in the rest of its row of U.
    shaky = np.minimum(_TRUSTED * np.maximum(noise, EPSILON * roundings.max(initial=0)), 1e-4)
    alone = np.where(
        inside,
        least <= shaky**2 * for_leverage[2].max(initial=0),
        np.maximum(lengths, least) < np.maximum(_TRUSTED * noise, shaky),
    )
    if not _interpolates(problem) and (inside & (least < _TRUSTED * noise)).any():
        # Beside values so large, a part outside the span may be smaller than rounding and still be real.
        hidden = noise * np.sqrt(alphas.min()) / np.sqrt(np.maximum(least, np.finfo(float).tiny))
        alone |= inside & (1e3 * hidden > values[0] / unevenness(data.stored_rows(), data.root, True))
    residuals = residuals_of(U.T, outside, np.r_[U.T**2, [np.where(alone, 1, lengths**2)]])
    for at in np.flatnonzero(alone):
        residuals[:, :, at] = _by_refitting(problem, alphas, rows[at])
    return rows, residuals


def _interpolates(problem: LeastSquares) -> bool:
    return bool(problem.spectrum.rank + problem.fit_intercept >= np.count_nonzero(problem.data.root))


def _outside_the_span(problem: LeastSquares, rows: np.ndarray, U: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """‖z‖ and Yᵀz, for the part z of each row's unit vector that no fit can reach. 1 − hᵢ keeps half the digits."""
    data, spectrum = problem.data, problem.spectrum
    lengths, outside = np.zeros(len(rows)), np.zeros((problem.targets.shape[1], len(rows)))
    if _interpolates(problem):
        return lengths, outside
    unit, step = data.root * (problem.fit_intercept / np.sqrt(data.weight)), max(16, _RESIDUAL_ENTRIES // data.shape[0])
    for first in range(0, len(rows), step):
        some = slice(first, first + step)
        Z = -spectrum.combine_left(U[some].T)
        Z[rows[some], np.arange(Z.shape[1])] += 1
        Z -= np.outer(unit, unit @ Z)
        Z -= spectrum.combine_left(spectrum.coordinates(Z))  # again, for what rounding left
        lengths[some], outside[:, some] = np.linalg.norm(Z, axis=0), matmul(problem.targets.T, Z)
    return lengths, outside


def _by_refitting(problem: LeastSquares, alphas: np.ndarray, row: int) -> np.ndarray:
    check_cancelled()
    data, others = problem.data, np.delete(np.arange(len(problem.Y)), row)
    rest = centred(data.X, data.weights, centre=problem.fit_intercept, rows=others)
    predictions = problem.with_data(rest, problem.Y[others], data.row(row)).ridge(alphas)[-1]
    return data.root[row] * (problem.Y[row] - predictions)
