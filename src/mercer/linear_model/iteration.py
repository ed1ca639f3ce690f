"""Landweber's iteration, w ← w − τXᵀ(Xw − y), in which stopping early is the regularisation."""

import numbers
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator, aslinearoperator, eigsh
from sklearn.utils.validation import check_is_fitted, check_scalar

from mercer._contract.arguments import keep_arguments, validate_arguments
from mercer._contract.attributes import check_attributes
from mercer._contract.checking import checked_array
from mercer._contract.private import Interval, checked_weights
from mercer._machine.threads import check_cancelled
from mercer.linalg.interruption import all_or_nothing
from mercer.linear_model.base import Classification, PathValues, Regression, Regularised
from mercer.linear_model.problem import LeastSquares, centred_targets


def checked_step(step: float | None, top: float) -> float:
    """The step τ, by default 1/s₁² for ``top`` = s₁². One that does not converge is refused."""
    if step is None:
        return 1 / top if top else 1.0
    if not (step > 0 and step * top < 2 * (1 - 1e-12)):
        raise ValueError(
            f"With step={step:.6g} the iteration would oscillate or diverge. It converges only for "
            f"0 < step < 2/s₁² = {2 / top if top else np.inf:.6g}. Leave step=None for a safe one."
        )
    return step


def landweber_factors(squares: np.ndarray, step: Any, n_iter: Any) -> np.ndarray:
    """1 − (1 − τs²)ᵏ, accurate however small τs² is."""
    moved = step * squares
    return np.where(moved < 0.5, -np.expm1(n_iter * np.log1p(-np.minimum(moved, 0.5))), 1 - (1 - moved) ** n_iter)


def _safe_step(operator: LinearOperator, step: float | None) -> float:
    normal = operator.T @ operator if operator.shape[0] >= operator.shape[1] else operator @ operator.T
    size = normal.shape[0]
    start = np.random.default_rng(0).standard_normal(size)
    unit = np.linalg.norm(normal @ start) / np.linalg.norm(start)
    if not np.isfinite(unit):
        raise ValueError("The operator gives values that are NaN or infinite.")
    if size <= 20 or not unit:
        return checked_step(step, np.linalg.eigvalsh(normal @ np.eye(size))[-1] if unit else 0.0)

    def top(tol: float) -> float:
        return unit * eigsh(normal / unit, 1, which="LA", v0=start, tol=tol, return_eigenvectors=False)[0]

    rough = top(1e-4)  # from below, and ample for any step but one at the very bound
    return checked_step(step, top(1e-10) if step and 1.99 < step * rough < 2 else rough)


def _iterates(operator: LinearOperator, y: np.ndarray, step: float, w: np.ndarray) -> Iterator[np.ndarray]:
    """The start and then each iterate."""
    adjoint, ceiling = operator.T, None
    while True:
        yield w
        check_cancelled()
        residual = operator @ w - y
        size = np.sqrt(np.square(residual).sum())
        ceiling = ceiling or 1.001 * size + 1e-6 * np.abs(y).sum()
        if not size <= ceiling:
            raise ValueError("The iteration diverges. Check that the operator's rmatvec is its transpose.")
        w = w - step * (adjoint @ residual)


def landweber(X: Any, y: Any, n_iter: int, step: float | None = None, start: Any = None) -> np.ndarray:
    """Take ``n_iter`` steps of w ← w − τXᵀ(Xw − y). The limit is X†y + (I − X†X)·start.

    Parameters
    ----------
    X : array-like, sparse matrix or LinearOperator of shape (n, d)
        Only its products are used.
    y : array-like of shape (n,) or (n, n_targets)
    n_iter : int
    step : float, optional
        τ; by default 1/s₁², for the largest singular value s₁. One of 2/s₁² or more is refused.
    start : array-like of shape (d,) or (d, n_targets), optional
        Zero by default.

    Returns
    -------
    ndarray of shape (d,) or (d, n_targets)
    """
    check_scalar(n_iter, "n_iter", numbers.Integral, min_val=0)
    operator = aslinearoperator(X if _is_operator(X) else checked_array(X, accept_sparse="csr", dtype=np.float64))
    y = _checked_targets(y, operator, np.float64)
    w = np.zeros((operator.shape[1], *y.shape[1:]))
    if start is not None:
        w += np.asarray_chkfinite(start).reshape(w.shape)
    iterates = _iterates(operator, y, _safe_step(operator, step), w)
    return next(w for count, w in enumerate(iterates) if count == n_iter)


def _is_operator(X: Any) -> bool:
    return not sp.issparse(X) and hasattr(X, "matvec")


def _checked_targets(y: Any, operator: LinearOperator, dtype: Any) -> np.ndarray:
    y = checked_array(y, ensure_2d=False, dtype=dtype, input_name="y")
    if len(y) != operator.shape[0]:
        raise ValueError(f"X has {operator.shape[0]} rows but y has {len(y)}.")
    return y


class _Landweber(Regularised):
    _path_parameters = ("n_iter", "step")
    _parameter_constraints = {
        **Regularised._parameter_constraints,
        "n_iter": [Interval(numbers.Integral, 0, None, closed="left")],
        "step": [Interval(numbers.Real, 0, None, closed="neither"), None],
    }

    def _solve(self, problem: LeastSquares, settings: PathValues) -> np.ndarray:
        if problem.iterates:
            top = problem.leading(1).values[0] ** 2
            coefficients = self._iterate(problem.data.operator(), problem.targets, settings, top)
            return problem.with_intercepts(coefficients)
        spectrum = problem.spectrum
        steps = np.array([checked_step(setting["step"], spectrum.values[0] ** 2) for setting in settings])
        counts = np.array([setting["n_iter"] for setting in settings])
        factors = landweber_factors(spectrum.values[: spectrum.rank, None] ** 2, steps, counts)
        return problem.filtered(spectrum, factors[:, :, None])

    @staticmethod
    def _iterate(operator: LinearOperator, targets: np.ndarray, settings: PathValues, top: Any = None) -> np.ndarray:
        found = np.zeros((operator.shape[1], len(settings), targets.shape[1]))
        for step in {setting["step"] for setting in settings}:
            counts = np.array([setting["n_iter"] if setting["step"] == step else -1 for setting in settings])
            safe = _safe_step(operator, step) if top is None else checked_step(step, top)
            iterates = _iterates(operator, targets, safe, np.zeros_like(found[:, 0]))
            for count, w in zip(range(counts.max() + 1), iterates, strict=False):
                found[:, counts == count] = w[:, None]
        return found

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. ``X`` is an array, a sparse matrix or a SciPy ``LinearOperator``."""
        if not _is_operator(X):
            return super().fit(X, y, sample_weight)
        validate_arguments(self)
        operator = aslinearoperator(X)
        y = _checked_targets(y, operator, None)
        Y, weights = self._encode(y, checked_weights(sample_weight, y))
        targets, target_mean = centred_targets(Y, weights, self.fit_intercept)
        mean = operator.T @ (weights / weights.sum()) * self.fit_intercept
        shift = aslinearoperator(np.ones((len(y), 1))) @ aslinearoperator(mean[None])
        weighted = aslinearoperator(sp.diags_array(np.sqrt(weights))) @ (operator - shift)
        coefficients = self._iterate(weighted, targets, [self._setting({})])[:, 0]
        solution = np.r_[coefficients, [target_mean - mean @ coefficients]]
        self._store(solution, y.ndim == 1 and isinstance(self, Regression))
        self.n_features_in_ = operator.shape[1]
        self.__dict__.pop("feature_names_in_", None)
        return self

    def _scores(self, X: Any) -> np.ndarray:
        if not _is_operator(X):
            return super()._scores(X)
        check_is_fitted(self)
        check_attributes(self)
        return aslinearoperator(X) @ self.coef_.T + self.intercept_


class Landweber(Regression, _Landweber):
    """``n_iter`` steps of w ← w − τXᵀ(Xw − y) from zero: the filter factors are 1 − (1 − τs²)ᵏ.

    For an array the factors are applied directly, so any number of steps costs the same. An operator or a
    large sparse matrix is iterated on.

    Parameters
    ----------
    n_iter : int
        Fewer steps regularise more. The limit is the least-squares solution of minimum norm.
    step : float or None
        τ; by default 1/s₁², for the largest singular value s₁. One of 2/s₁² or more is refused.
    fit_intercept : bool
        Centre X and y first.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    """

    def __init__(self, n_iter: int = 1000, *, step: float | None = None, fit_intercept: bool = True) -> None:
        keep_arguments(locals())


class LandweberClassifier(Classification, _Landweber):
    """:class:`Landweber` on ±1, with the ``class_weight`` and attributes of :class:`RidgeClassifier`."""

    _parameter_constraints = {**_Landweber._parameter_constraints, **Classification._class_constraints}

    def __init__(
        self,
        n_iter: int = 1000,
        *,
        step: float | None = None,
        fit_intercept: bool = True,
        class_weight: Any = None,
    ) -> None:
        keep_arguments(locals())
