"""Kernel ridge regression, its classifier, and the form that chooses its own penalty."""

import os
from collections.abc import Sequence
from numbers import Real
from typing import Any, Self

import numpy as np

from mercer._contract.arguments import keep_arguments, validate_arguments
from mercer._contract.private import Interval, metric_parts
from mercer._parts import Progress
from mercer.kernel_ridge.held_out import held_out_scores
from mercer.kernel_ridge.passes import targets_and_weights
from mercer.kernel_ridge.path import answer_splits, plan_ridge_path
from mercer.kernel_ridge.streaming import OffersCentres
from mercer.kernel_ridge.system import System
from mercer.linalg.interruption import all_or_nothing
from mercer.linear_model import RidgeCV
from mercer.linear_model.base import Classification, Regression, as_answers
from mercer.linear_model.choosing import PenaltyChoice, check_left_out
from mercer.linear_model.ridge import checked_penalties
from mercer.paths import Step


class _KernelRidge(OffersCentres):
    alpha: Any
    _parameter_constraints = OffersCentres._parameter_constraints | {
        "alpha": [Interval(Real, 0, None, closed="left"), "array-like"]
    }

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. ``y`` may have several columns, and a weight of k counts as k copies of a row.

        With ``n_centres``, X may also be a Dask array, or the path of Parquet files whose columns ``y`` and
        ``sample_weight`` name.
        """
        validate_arguments(self)
        alphas = checked_penalties(self.alpha, "alpha")
        if self.n_centres:
            with self._low_rank(X, y, sample_weight) as problem:
                self._fit_low_rank(problem, alphas)
            return self
        with self._exactly(X):
            X, y, weights = self._checked(X, y, sample_weight)
            (Y, weights), (gram, memory) = self._encode(y, weights), self._gram(X)
            flat = Y.shape[1] == 1 if isinstance(self, Classification) else y.ndim == 1
            self._fit(X, System(gram, Y, weights, self.fit_intercept), alphas, memory, flat)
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
    n_centres : int, optional
        Let f be a sum over only so many rows, drawn at random (Nyström's method). Every row still counts in the loss.
        The rows then stream, time is linear in them, and memory is about 40 × ``n_centres``² bytes.
    tol : float
        With ``n_centres``: how far the fitted values may lie from those of the true minimum, as a share of the
        residuals' size.
    random_state : int or RandomState, optional
        Draws the centres.
    client : dask.distributed.Client or str, optional
        With ``n_centres``: a cluster to fit on, or its scheduler's address.
    progress : callable, optional
        Called with the work done and the work in all, an estimate that may grow.

    Attributes
    ----------
    dual_coef_ : ndarray of shape (n_samples,) or (n_samples, n_targets)
    intercept_ : float or ndarray of shape (n_targets,)
    X_fit_ : ndarray or sparse matrix of shape (n_samples, n_features)
        With ``n_centres`` these are the centres, and ``dual_coef_`` has a row for each.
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
        n_centres: int | None = None,
        tol: float = 1e-4,
        random_state: Any = None,
        client: Any = None,
        progress: Progress | None = None,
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
        n_centres: int | None = None,
        tol: float = 1e-4,
        random_state: Any = None,
        client: Any = None,
        progress: Progress | None = None,
    ) -> None:
        keep_arguments(locals())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = not self.n_centres
        return tags


class KernelRidgeCV(PenaltyChoice, Regression, OffersCentres):
    """:class:`KernelRidge` with the penalty that does best in cross-validation; the first, if several tie.

    Parameters
    ----------
    alphas, scoring, cv, store_cv_results, alpha_per_target
        As for `mercer.linear_model.RidgeCV`. With ``cv=None`` the rows are left out one at a time, exactly.
        With ``n_centres``, the centres are drawn once, from all the rows, and serve every split.

    Attributes
    ----------
    alpha_, best_score_, cv_results_
        As for `mercer.linear_model.RidgeCV`.
    """

    _parameter_constraints = OffersCentres._parameter_constraints | {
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
        n_centres: int | None = None,
        tol: float = 1e-4,
        random_state: Any = None,
        client: Any = None,
        progress: Progress | None = None,
    ) -> None:
        keep_arguments(locals())

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Choose the penalty and fit all the rows with it. ``groups`` goes to the splitter."""
        validate_arguments(self)
        alphas = checked_penalties(self.alphas, "alphas")
        if self.n_centres:
            self._fit_on_centres(X, y, sample_weight, groups, alphas)
        else:
            with self._exactly(X):
                self._fit_exactly(*self._checked(X, y, sample_weight), groups, alphas)
        return self

    def _ridge(self) -> KernelRidge:
        names = OffersCentres._parameter_constraints.keys() - {"client", "progress"}
        return KernelRidge(**{name: getattr(self, name) for name in names})

    def _fit_on_centres(self, X: Any, y: Any, sample_weight: Any, groups: Any, alphas: np.ndarray) -> None:
        """The targets and the held-out scores come to this machine. The rows stay where they are."""
        with self._low_rank(X, y, sample_weight) as problem:
            ys, each = zip(*problem.parts.map(targets_and_weights), strict=True)
            y, weights = np.concatenate(ys), None if sample_weight is None else np.concatenate(each)
            Y = self._encode(y, weights)[0]
            if (splits := self._splits(Y, y, groups, alphas)) is None:
                check_left_out(alphas, np.ones(len(y)) if weights is None else weights)
                self._choose_by_rows(alphas, problem.left_out(alphas), Y, y.ndim == 1, weights)
            else:
                if isinstance(X, str | os.PathLike) and callable(self.scoring) and not metric_parts(self.scoring):
                    raise ValueError("With Parquet files, scoring must be a name or come from make_scorer.")
                judge = self._judge(ridge := self._ridge(), X, Y.reshape(y.shape), weights, splits, alphas)
                scores = enumerate(problem.held_out(splits, alphas, len(y)))
                self._choose_by_splits(alphas, [judge(at, as_answers(ridge, own)) for at, own in scores])
            self._fit_low_rank(problem, np.ravel(self.alpha_))

    def _fit_exactly(self, X: Any, y: np.ndarray, weights: Any, groups: Any, alphas: np.ndarray) -> None:
        Y, (gram, memory) = self._encode(y, weights)[0], self._gram(X)
        if (splits := self._splits(X, y, groups, alphas)) is None:
            check_left_out(alphas, np.ones(len(y)) if weights is None else weights)
            singles = [(None, row) for row in np.arange(len(y))[:, None]]
            each = held_out_scores(gram, Y, weights, self.fit_intercept, singles, alphas, memory)
            self._choose_by_rows(alphas, np.concatenate(each, axis=2).T, Y, y.ndim == 1, weights)
        else:
            judge = self._judge(ridge := self._ridge(), X, Y.reshape(y.shape), weights, splits, alphas)
            answers = answer_splits(ridge, gram, y, weights, splits, alphas, memory)
            self._choose_by_splits(alphas, [judge(*own) for own in enumerate(answers)])
        self._fit(X, System(gram, Y, weights, self.fit_intercept), np.ravel(self.alpha_), memory, y.ndim == 1)
