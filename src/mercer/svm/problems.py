"""Each kind of SVM as the dual problem of ``mercer.dual``, in LIBSVM's scaling.

Minimise ½βᵀKβ − tᵀβ, with each βᵢ between 0 and its bound, and Σβ (or the sum of each sign) as at the start.
A ``Problem`` lists the rows, t, the bounds and the start. Regression has two variables for a row, one of each sign.
"""

import numpy as np

from mercer.dual import Problem
from mercer.dual.problem import fill_in_order


def c_svc(rows: np.ndarray, signs: np.ndarray, weights: np.ndarray) -> Problem:
    """With C = 1; other costs scale it."""
    return Problem(rows, signs, signs * weights)


def nu_svc(rows: np.ndarray, signs: np.ndarray, weights: np.ndarray, nu: float) -> Problem:
    half, start = nu * weights.sum() / 2, np.empty(len(rows))
    sides = signs > 0, signs < 0
    lighter = min(weights[side].sum() for side in sides)
    if half > lighter * (1 + 1e-12):
        raise ValueError(
            f"The specified nu is infeasible: with these class sizes it can be at most "
            f"{2 * lighter / weights.sum():.3g}."
        )
    for side in sides:
        start[side] = fill_in_order(weights[side], half)
    return Problem(rows, np.zeros(len(rows)), signs * weights, signs * start, per_sign=True)


def one_class(rows: np.ndarray, weights: np.ndarray, nu: float) -> Problem:
    return Problem(rows, np.zeros(len(rows)), weights, fill_in_order(weights, nu * weights.sum()))


def epsilon_svr(rows: np.ndarray, y: np.ndarray, weights: np.ndarray, epsilon: float) -> Problem:
    return Problem(rows, np.array([y - epsilon, y + epsilon]), np.array([weights, -weights]))


def nu_svr(rows: np.ndarray, y: np.ndarray, weights: np.ndarray, nu: float) -> Problem:
    # The two variables of a row start equal and opposite, so that Kβ starts at zero.
    start = fill_in_order(weights, nu * weights.sum() / 2)
    return Problem(rows, np.array([y, y]), np.array([weights, -weights]), np.array([start, -start]), per_sign=True)
