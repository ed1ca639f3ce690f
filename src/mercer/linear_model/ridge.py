"""Least squares with a penalty on the squared length of the coefficients."""

from numbers import Real
from typing import Any

import numpy as np
import sklearn.linear_model

from mercer._contract.arguments import keep_arguments
from mercer._contract.private import Interval, constraints_of
from mercer.linear_model.base import Classification, PathValues, Regression, Regularised
from mercer.linear_model.nonnegative import nonnegative_ridge
from mercer.linear_model.problem import LeastSquares


def checked_penalties(alphas: Any, name: str) -> np.ndarray:
    """One or more penalties as a flat array."""
    alphas = np.ravel(alphas).astype(np.float64)
    if not len(alphas) or not (np.isfinite(alphas) & (alphas >= 0)).all():
        raise ValueError(f"{name} must be one or more finite numbers, none negative; got {alphas}.")
    return alphas


class _Ridge(Regularised):
    _path_parameters = ("alpha",)
    _parameter_constraints = constraints_of(sklearn.linear_model.Ridge) | {
        "alpha": [Interval(Real, 0, None, closed="left"), "array-like"]
    }

    def _solve(self, problem: LeastSquares, settings: PathValues) -> np.ndarray:
        requested, n_targets = [setting["alpha"] for setting in settings], problem.targets.shape[1]
        if all(np.isscalar(alpha) for alpha in requested) and not self.positive:
            return problem.ridge(np.array(requested, np.float64))
        penalties = [checked_penalties(alphas, "alpha") for alphas in requested]
        if wrong := {len(alphas) for alphas in penalties} - {1, n_targets}:
            raise ValueError(f"alpha has {wrong.pop()} penalties for {n_targets} targets.")
        table = np.array([np.broadcast_to(alphas, n_targets) for alphas in penalties])
        if self.positive:
            return np.concatenate([nonnegative_ridge(problem, alphas) for alphas in table], axis=1)
        return problem.ridge_by_spectrum(table)

    def _store(self, solution: np.ndarray, flat_intercept: bool) -> None:
        super()._store(solution, flat_intercept)
        self.n_iter_, self.solver_ = 1, "auto"


class Ridge(Regression, _Ridge):
    """Minimise ‖y − Xw − b‖² + α‖w‖², exactly: the filter factors are s²/(s² + α).

    Parameters
    ----------
    alpha : float or array-like of shape (n_targets,)
        Zero gives the least-squares solution of minimum norm, at any rank.
    fit_intercept : bool
        The intercept is not penalised.
    positive : bool
        Allow no negative coefficient.
    copy_X, max_iter, tol, solver, random_state
        Accepted as in scikit-learn, with no effect.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    """

    fits_targets_apart = True

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        solver: str = "auto",
        positive: bool = False,
        random_state: Any = None,
    ) -> None:
        keep_arguments(locals())


class RidgeClassifier(Classification, _Ridge):
    """:class:`Ridge` fitted to ±1, one class against the rest. It takes the same parameters, and one more.

    Parameters
    ----------
    class_weight : dict, "balanced" or None
        A factor on the weights of each class. "balanced" gives the classes equal total weight.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (n_features,) for two classes, else (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,)
    """

    _parameter_constraints = {**_Ridge._parameter_constraints, **Classification._class_constraints}

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        class_weight: Any = None,
        solver: str = "auto",
        positive: bool = False,
        random_state: Any = None,
    ) -> None:
        keep_arguments(locals())
