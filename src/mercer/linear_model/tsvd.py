"""Least squares within the span of the leading singular vectors."""

import numbers
from typing import Any

import numpy as np

from mercer._contract.arguments import keep_arguments
from mercer._contract.private import Interval
from mercer.linear_model.base import Classification, PathValues, Regression, Regularised
from mercer.linear_model.problem import LeastSquares


class _TSVD(Regularised):
    _path_parameters = ("rank",)
    _parameter_constraints = {
        **Regularised._parameter_constraints,
        "rank": [Interval(numbers.Integral, 1, None, closed="left"), None],
    }

    def _solve(self, problem: LeastSquares, settings: PathValues) -> np.ndarray:
        ranks = np.array([min(setting["rank"] or np.inf, problem.data.short) for setting in settings], int)
        if ranks.min() == problem.data.short:  # nothing is cut, so the normal equations may serve
            return problem.ridge(np.zeros(1)).repeat(len(ranks), axis=1)
        spectrum = problem.leading(int(ranks.max()))
        return problem.filtered(spectrum, (np.arange(spectrum.rank)[:, None] < ranks)[:, :, None])


class TSVD(Regression, _TSVD):
    """Truncated SVD regression: w = Σ(uᵢᵀy/sᵢ)vᵢ over the ``rank`` largest singular values.

    Parameters
    ----------
    rank : int or None
        None, or any number from the rank of X up, gives the least-squares solution of minimum norm, X†y. A
        singular value that is lost in rounding is never inverted.
    fit_intercept : bool
        Centre X and y first, which makes this principal component regression.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    """

    fits_targets_apart = True

    def __init__(self, rank: int | None = None, *, fit_intercept: bool = True) -> None:
        keep_arguments(locals())


class TSVDClassifier(Classification, _TSVD):
    """:class:`TSVD` fitted to ±1, with the ``class_weight`` and attributes of :class:`RidgeClassifier`."""

    _parameter_constraints = {**_TSVD._parameter_constraints, **Classification._class_constraints}

    def __init__(self, rank: int | None = None, *, fit_intercept: bool = True, class_weight: Any = None) -> None:
        keep_arguments(locals())
