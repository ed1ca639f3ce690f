"""Ridge regression that chooses its own penalty."""

import contextlib
from typing import Any, Self

import numpy as np
import sklearn.linear_model

from mercer._contract.arguments import keep_arguments, validate_arguments
from mercer._contract.private import constraints_of
from mercer._machine.threads import single_threaded_blas
from mercer.linalg.interruption import all_or_nothing
from mercer.linear_model.base import LinearModel, Regression, answer_splits, share
from mercer.linear_model.choosing import PenaltyChoice, check_left_out
from mercer.linear_model.leave_one_out import leave_one_out_errors, leave_one_out_residuals
from mercer.linear_model.problem import LeastSquares, predictions
from mercer.linear_model.ridge import Ridge, checked_penalties
from mercer.paths import collect, together

_THREADS_FROM = 5e6  # multiplications in the Gram matrix; below it, threads only contend


class RidgeCV(PenaltyChoice, Regression, LinearModel):
    """:class:`Ridge` with the penalty that does best in cross-validation; the first, if several tie.

    Parameters
    ----------
    alphas : array-like of shape (n_alphas,)
        Positive for leave-one-out; with a splitter, zero too.
    fit_intercept : bool
    scoring : str, callable or None
        By default R², or the negative mean squared error if rows are left out one at a time.
    cv : int, splitter, iterable of splits, or None
        None is exact leave-one-out, at the cost of about three fits.
    store_cv_results : bool
        For leave-one-out: keep ``cv_results_``.
    alpha_per_target : bool
        For leave-one-out: choose a penalty for each target.
    gcv_mode
        Accepted as in scikit-learn, with no effect.

    Attributes
    ----------
    alpha_, best_score_ : float or ndarray of shape (n_targets,)
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    cv_results_ : ndarray of shape (n_samples[, n_targets], n_alphas)
        Each row's weighted squared error when left out; or its prediction, if ``scoring`` is given.
    """

    _parameter_constraints = constraints_of(sklearn.linear_model.RidgeCV)

    def __init__(
        self,
        alphas: Any = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: Any = None,
        cv: Any = None,
        gcv_mode: str | None = None,
        store_cv_results: bool = False,
        alpha_per_target: bool = False,
    ) -> None:
        keep_arguments(locals())

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Choose the penalty and fit all the rows with it. ``groups`` goes to the splitter."""
        validate_arguments(self)
        alphas = checked_penalties(self.alphas, "alphas")
        X, y, weights = self._checked(X, y, sample_weight)
        Y = self._encode(y, weights)[0]
        if (splits := self._splits(X, y, groups, alphas)) is None:
            problem = LeastSquares.of(X, Y, weights, self.fit_intercept)
            self._leave_one_out(problem, X, Y, y.ndim == 1, alphas)
        else:
            problem = self._cross_validate(X, Y.reshape(y.shape), weights, splits, alphas)
        chosen, own = np.unique(self.alpha_, return_inverse=True)
        self._store(problem.ridge(chosen)[:, own, np.arange(Y.shape[1])], y.ndim == 1)
        return self

    def _leave_one_out(self, problem: LeastSquares, X: Any, Y: np.ndarray, flat: bool, alphas: np.ndarray) -> None:
        weights, root = problem.data.weights, problem.data.root
        check_left_out(alphas, root)
        if self.scoring is None and not self.store_cv_results:
            return self._choose_by_errors(alphas, leave_one_out_errors(problem, alphas))
        left_out = Y[:, :, None] - leave_one_out_residuals(problem, alphas).T / np.where(root, root, 1)[:, None, None]
        if len(idle := np.flatnonzero(root == 0)):  # these rows are left out of every fit
            left_out[idle] = predictions(problem.ridge(alphas), X[idle]).T
        self._choose_by_rows(alphas, left_out, Y, flat, weights)

    def _cross_validate(self, X: Any, y: np.ndarray, weights: Any, splits: Any, alphas: np.ndarray) -> LeastSquares:
        """Choose the penalty by the plan of a search over ``Ridge``. Give the problem on all the rows."""
        ridge = Ridge(fit_intercept=self.fit_intercept)
        judge, shared = self._judge(ridge, X, y, weights, splits, alphas), share(ridge, X, y, weights, splits)
        leaves = answer_splits([{"alpha": alpha} for alpha in alphas.tolist()], [0], len(splits))
        with single_threaded_blas() if len(splits) > 1 else contextlib.nullcontext():
            scores = collect(together(leaves), shared, judge, threaded=X.size * min(X.shape) >= _THREADS_FROM)
        self._choose_by_splits(alphas, scores)
        return shared[2].full
