"""Kernel ridge regression, its classifier, and the form that chooses its own penalty."""

from collections.abc import Sequence
from numbers import Real
from typing import Any, Self

import numpy as np

from mercer._contract.arguments import keep_arguments, validate_arguments
from mercer._contract.private import Interval
from mercer.kernel_ridge.base import KernelModel
from mercer.kernel_ridge.held_out import held_out_scores
from mercer.kernel_ridge.path import answer_splits, plan_ridge_path
from mercer.kernel_ridge.system import System
from mercer.linalg.interruption import all_or_nothing
from mercer.linear_model import RidgeCV
from mercer.linear_model.base import Classification, Regression
from mercer.linear_model.choosing import PenaltyChoice, check_left_out
from mercer.linear_model.ridge import checked_penalties
from mercer.paths import Step


class _KernelRidge(KernelModel):
    alpha: Any
    _parameter_constraints = KernelModel._parameter_constraints | {
        "alpha": [Interval(Real, 0, None, closed="left"), "array-like"]
    }

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. ``y`` may have several columns, and a weight of k counts as k copies of a row."""
        validate_arguments(self)
        X, y, weights = self._checked(X, y, sample_weight)
        (Y, weights), (gram, memory) = self._encode(y, weights), self._gram(X)
        flat = Y.shape[1] == 1 if isinstance(self, Classification) else y.ndim == 1
        self._fit(X, System(gram, Y, weights, self.fit_intercept), checked_penalties(self.alpha, "alpha"), memory, flat)
        return self

    def plan_path(self, candidates: Sequence[dict[str, Any]], n_splits: int) -> Step | None:
        """Plan one Gram matrix for each kernel, which serves every penalty and split; see :mod:`mercer.paths`."""
        return plan_ridge_path(self, candidates, n_splits)


class KernelRidge(Regression, _KernelRidge):
    """Minimise Σwᵢ‖yᵢ − f(xᵢ) − b‖² + α‖f‖² over the functions f = Σcᵢk(xᵢ, ·), exactly.

    Parameters
    ----------
    alpha : float or array-like of shape (n_targets,)
    kernel : str, Kernel or callable
        A :mod:`mercer.kernels` object, or the name of one, or of one of scikit-learn's; "precomputed"; or, as in
        scikit-learn, a function of two single rows. A function of two blocks goes in ``mercer.kernels.Function``.
    gamma, degree, coef0 : float
        For a kernel given by name. ``gamma`` is 1/n_features by default, and 1 for "chi2".
    kernel_params : dict or None
        Keyword arguments for a kernel function.
    fit_intercept : bool
        Fit b, which is not penalised.
    cache_size : float, optional
        The memory budget in megabytes, by default a quarter of the machine's. A Gram matrix that is larger is never
        formed: the fit iterates on its blocks, until the residual is 10⁻¹⁰ of the targets' length.

    Attributes
    ----------
    dual_coef_ : ndarray of shape (n_samples,) or (n_samples, n_targets)
    intercept_ : float or ndarray of shape (n_targets,)
    X_fit_ : ndarray or sparse matrix of shape (n_samples, n_features)
    """

    fits_targets_apart = True

    def __init__(
        self,
        alpha: Any = 1,
        *,
        kernel: Any = "linear",
        gamma: float | None = None,
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        fit_intercept: bool = False,
        cache_size: float | None = None,
    ) -> None:
        keep_arguments(locals())


class KernelRidgeClassifier(Classification, _KernelRidge):
    """:class:`KernelRidge` fitted to ±1, one class against the rest, and by default with an intercept.

    Parameters
    ----------
    class_weight : dict, "balanced" or None
        A factor on the weights of each class. "balanced" gives the classes equal total weight.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    dual_coef_ : ndarray of shape (n_samples,) for two classes, else (n_samples, n_classes)
    """

    _parameter_constraints = _KernelRidge._parameter_constraints | Classification._class_constraints

    def __init__(
        self,
        alpha: Any = 1,
        *,
        kernel: Any = "linear",
        gamma: float | None = None,
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        fit_intercept: bool = True,
        class_weight: Any = None,
        cache_size: float | None = None,
    ) -> None:
        keep_arguments(locals())


class KernelRidgeCV(PenaltyChoice, Regression, KernelModel):
    """:class:`KernelRidge` with the penalty that does best in cross-validation; the first, if several tie.

    Parameters
    ----------
    alphas, scoring, cv, store_cv_results, alpha_per_target
        As for `mercer.linear_model.RidgeCV`. With ``cv=None`` the rows are left out one at a time, exactly.

    Attributes
    ----------
    alpha_, best_score_, cv_results_
        As for `mercer.linear_model.RidgeCV`.
    """

    _parameter_constraints = KernelModel._parameter_constraints | {
        name: RidgeCV._parameter_constraints[name]
        for name in ("alphas", "scoring", "cv", "store_cv_results", "alpha_per_target")
    }

    def __init__(
        self,
        alphas: Any = (0.1, 1.0, 10.0),
        *,
        kernel: Any = "linear",
        gamma: float | None = None,
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        fit_intercept: bool = False,
        scoring: Any = None,
        cv: Any = None,
        store_cv_results: bool = False,
        alpha_per_target: bool = False,
        cache_size: float | None = None,
    ) -> None:
        keep_arguments(locals())

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Choose the penalty and fit all the rows with it. ``groups`` goes to the splitter."""
        validate_arguments(self)
        alphas = checked_penalties(self.alphas, "alphas")
        X, y, weights = self._checked(X, y, sample_weight)
        Y, (gram, memory) = self._encode(y, weights)[0], self._gram(X)
        if (splits := self._splits(X, y, groups, alphas)) is None:
            check_left_out(alphas, np.ones(len(y)) if weights is None else weights)
            singles = [(None, row) for row in np.arange(len(y))[:, None]]
            each = held_out_scores(gram, Y, weights, self.fit_intercept, singles, alphas, memory)
            self._choose_by_rows(alphas, np.concatenate(each, axis=2).T, Y, y.ndim == 1, weights)
        else:
            ridge = KernelRidge(**{name: getattr(self, name) for name in KernelModel._parameter_constraints})
            judge = self._judge(ridge, X, Y.reshape(y.shape), weights, splits, alphas)
            answers = answer_splits(ridge, gram, y, weights, splits, alphas, memory)
            self._choose_by_splits(alphas, [judge(*own) for own in enumerate(answers)])
        self._fit(X, System(gram, Y, weights, self.fit_intercept), np.ravel(self.alpha_), memory, y.ndim == 1)
        return self
