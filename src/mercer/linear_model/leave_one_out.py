"""Exact leave-one-out residuals of ridge regression, from one factorisation of all the rows."""

import numpy as np

from mercer.linalg import Spectrum
from mercer.linalg.spectrum import EPSILON
from mercer.linear_model.problem import LeastSquares


def leave_one_out_residuals(problem: LeastSquares, spectrum: Spectrum, alphas: np.ndarray) -> np.ndarray:
    """√wᵢ times the error on row i of the fit to the other rows, of shape (n_rows, n_targets, n_alphas).

    That is the ordinary residual over 1 − hᵢ, for the leverage hᵢ. Both are summed from what lies outside the
    span of the data and what the penalty holds back, so neither cancels when the fit nearly interpolates.
    """
    data, rank = problem.data, spectrum.rank
    values, coordinates = spectrum.values[:rank], problem.coordinates(spectrum)
    n_targets, n_alphas = coordinates.shape[1], len(alphas)
    held_back = alphas / (values[:, None] ** 2 + alphas)
    # How many roundings there are in each column of U.
    roundings = (spectrum.values[0] / values) ** np.where(np.arange(rank) < spectrum.n_strong, 2, 1)
    for_squares = np.c_[held_back, np.ones(rank), roundings]
    terms = (coordinates[:, :, None] * held_back[:, None]).reshape(rank, n_targets * n_alphas)
    for_vectors = np.c_[terms, coordinates]
    residuals = np.empty((data.shape[0], n_targets, n_alphas))

    def fill(span: slice, U: np.ndarray) -> None:
        fitted, sums = U @ for_vectors, np.square(U) @ for_squares
        outside = problem.targets[span] - fitted[:, -n_targets:]
        share_outside = 1 - sums[:, -2] - problem.fit_intercept * data.root[span] ** 2 / data.weight
        inside = share_outside <= EPSILON * (16 + 4 * sums[:, -1] + rank)
        outside[inside], share_outside[inside] = 0, 0
        numerator = fitted[:, :-n_targets].reshape(-1, n_targets, n_alphas) + outside[:, :, None]
        np.divide(numerator, (sums[:, :-2] + share_outside[:, None])[:, None], out=residuals[span])

    spectrum.for_left_blocks(fill)
    return residuals
