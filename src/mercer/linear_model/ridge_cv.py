"""Ridge regression that chooses its own penalty."""

import contextlib
import inspect
import warnings
from typing import Any, Self

import numpy as np
import sklearn.linear_model
from sklearn.base import clone
from sklearn.metrics import check_scoring
from sklearn.model_selection import LeaveOneOut, check_cv

from mercer._contract.arguments import validate_arguments
from mercer._contract.private import constraints_of, metric_parts
from mercer._machine.threads import single_threaded_blas
from mercer.linalg.interruption import all_or_nothing
from mercer.linear_model.base import LinearModel, Regression, answer_splits, share
from mercer.linear_model.folds import as_positions
from mercer.linear_model.leave_one_out import leave_one_out_errors, leave_one_out_residuals
from mercer.linear_model.problem import LeastSquares, predictions
from mercer.linear_model.ridge import Ridge, checked_penalties
from mercer.paths import Answers, collect, together
from mercer.paths.scoring import score_answers

_THREADS_FROM = 5e6  # multiplications in the Gram matrix; below it, threads only contend


class RidgeCV(Regression, LinearModel):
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
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.scoring = scoring
        self.cv = cv
        self.gcv_mode = gcv_mode
        self.store_cv_results = store_cv_results
        self.alpha_per_target = alpha_per_target

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Choose the penalty and fit all the rows with it. ``groups`` goes to the splitter."""
        validate_arguments(self)
        alphas = checked_penalties(self.alphas, "alphas")
        X, y, weights = self._checked(X, y, sample_weight)
        Y = self._encode(y, weights)[0]
        if self.cv is None or (isinstance(self.cv, LeaveOneOut) and alphas.all()):
            problem = LeastSquares.of(X, Y, weights, self.fit_intercept)
            self._leave_one_out(problem, X, Y, y.ndim == 1, alphas)
        else:
            for name in ("store_cv_results", "alpha_per_target"):
                if getattr(self, name):
                    raise ValueError(f"cv!=None and {name}=True are incompatible")
            y = Y.reshape(y.shape)
            problem = self._cross_validate(X, y, weights, check_cv(self.cv).split(X, y, groups), alphas)
        chosen, own = np.unique(self.alpha_, return_inverse=True)
        self._store(problem.ridge(chosen)[:, own, np.arange(Y.shape[1])], y.ndim == 1)
        return self

    def _choose(self, alphas: np.ndarray, scores: np.ndarray) -> None:
        """``scores`` has a row for each penalty, and perhaps a column for each target."""
        if np.isnan(scores).all(axis=0).any():
            raise ValueError("Every penalty scored NaN, so none can be chosen. Check the scorer and the splits.")
        self.alpha_, self.best_score_ = alphas[np.nanargmax(scores, axis=0)], np.nanmax(scores, axis=0)

    def _leave_one_out(self, problem: LeastSquares, X: Any, Y: np.ndarray, flat: bool, alphas: np.ndarray) -> None:
        if not alphas.all():
            raise ValueError("Leave-one-out needs alphas > 0. To try zero, give cv a splitter.")
        weights, root = problem.data.weights, problem.data.root
        if np.count_nonzero(root) < 2:
            raise ValueError("Leave-one-out needs at least 2 rows with weight; got 1 sample.")
        separately = self.alpha_per_target and Y.shape[1] > 1
        if self.scoring is None:
            if self.store_cv_results:
                results = np.square(leave_one_out_residuals(problem, alphas).T)
                scores = -results.mean(axis=0).T
            else:
                scores = -leave_one_out_errors(problem, alphas)
            scores = scores if separately else scores.mean(axis=1)
        else:
            results = leave_one_out_residuals(problem, alphas).T
            results = Y[:, :, None] - results / np.where(root > 0, root, 1)[:, None, None]
            if len(idle := np.flatnonzero(root == 0)):  # these rows are left out of every fit
                results[idle] = predictions(problem.ridge(alphas), X[idle]).T
            columns = list(range(Y.shape[1])) if separately or flat else [slice(None)]
            answers = [(Answers(results.transpose(2, 0, 1)[..., j]), Y[:, j]) for j in columns]
            scorer = check_scoring(scoring=self.scoring)
            params = _weight_params(scorer, weights)
            scores = np.transpose([score_answers(scorer, self, *pair, params) for pair in answers])
            scores = scores if separately else scores[:, 0]
        self._choose(alphas, scores)
        if self.store_cv_results:
            self.cv_results_ = results[:, 0] if flat else results

    def _cross_validate(self, X: Any, y: np.ndarray, all_weights: Any, splits: Any, alphas: np.ndarray) -> LeastSquares:
        """Choose the penalty by the plan of a search over ``Ridge``. Give the problem on all the rows."""
        if not (splits := as_positions(splits, len(y))):
            raise ValueError("cv gave no splits.")
        if not all(len(test) for _, test in splits):
            raise ValueError("cv gave a split with no rows to test on.")
        scoring = self.scoring or ("r2" if min(len(test) for _, test in splits) > 1 else "neg_mean_squared_error")
        scorer, ridge = check_scoring(scoring=scoring), Ridge(fit_intercept=self.fit_intercept)
        shared = share(ridge, X, y, all_weights, splits)

        def weights_of(rows: np.ndarray) -> Any:
            return None if all_weights is None else all_weights[rows]

        def judge(split: int, answers: Answers) -> Any:
            train, test = splits[split]
            params = _weight_params(scorer, weights_of(test))
            if all_weights is not None and not all_weights[test].any():
                return None
            if metric_parts(scorer):
                return score_answers(scorer, ridge, answers, y[test, 0] if y.shape[1:] == (1,) else y[test], params)
            # A plain function may look inside the model, so it gets real ones.
            fits = (clone(ridge).set_params(alpha=alpha).fit(X[train], y[train], weights_of(train)) for alpha in alphas)
            return [scorer(fitted, X[test], y[test], **params) for fitted in fits]

        leaves = answer_splits([{"alpha": alpha} for alpha in alphas.tolist()], [0], len(splits))
        with single_threaded_blas() if len(splits) > 1 else contextlib.nullcontext():
            scores = collect(together(leaves), shared, judge, threaded=X.size * min(X.shape) >= _THREADS_FROM)
        self._choose(alphas, np.mean([own for own in scores if own] or [alphas * np.nan], axis=0))
        return shared[2].full


def _weight_params(scorer: Any, weights: Any) -> dict[str, Any]:
    if weights is None:
        return {}
    parts = metric_parts(scorer)
    if "sample_weight" in inspect.signature(parts.metric if parts else scorer).parameters:
        return {"sample_weight": weights}
    warnings.warn("The scorer takes no sample_weight, so the scores are unweighted.", stacklevel=2)
    return {}
