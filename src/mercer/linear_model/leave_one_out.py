"""Exact leave-one-out residuals of ridge regression, from one factorisation of all the rows."""

import numpy as np

from mercer.linalg import Spectrum
from mercer.linalg.spectrum import EPSILON
from mercer.linear_model.problem import LeastSquares


def leave_one_out_residuals(problem: LeastSquares, spectrum: Spectrum, alphas: np.ndarray) -> np.ndarray:
    """√wᵢ times the error on row i of the fit to the other rows, of shape (n_alphas, n_targets, n_rows).

    That is the ordinary residual over 1 − hᵢ, for the leverage hᵢ. Both are summed from what lies outside the
    span of the data and what the penalty holds back, so neither cancels when the fit nearly interpolates.
    """
    data, rank = problem.data, spectrum.rank
    values, coordinates = spectrum.values[:rank], problem.coordinates(spectrum)
    n_targets, n_alphas = coordinates.shape[1], len(alphas)
    held_back = alphas[:, None] / (values**2 + alphas[:, None])
    # How many roundings there are in each column of U.
    roundings = (spectrum.values[0] / values) ** np.where(np.arange(rank) < spectrum.n_strong, 2, 1)
    for_squares = np.vstack([held_back, np.ones(rank), roundings])
    for_vectors = np.r_[
        (held_back[:, None] * coordinates.T).reshape(n_alphas * n_targets, rank), coordinates.T
    ]
    residuals = np.empty((n_alphas, n_targets, data.shape[0]))

    def fill(span: slice, U: np.ndarray) -> None:
        fitted, sums = for_vectors @ U.T, for_squares @ np.square(U).T
        outside = problem.targets[span].T - fitted[-n_targets:]
        share_outside = 1 - sums[-2] - problem.fit_intercept * data.root[span] ** 2 / data.weight
        inside = share_outside <= EPSILON * (16 + 4 * sums[-1] + rank)
        outside[:, inside], share_outside[inside] = 0, 0
        numerator, denominator = fitted[:-n_targets].reshape(n_alphas, n_targets, -1), sums[:-2]
        numerator += outside
        denominator += share_outside
        np.divide(numerator, denominator[:, None], out=residuals[:, :, span])

    spectrum.for_left_blocks(fill)
    return residuals
