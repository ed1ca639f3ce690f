"""The Bayes rule for Gaussians that are fitted from data."""

import contextlib
from collections.abc import Callable, Iterator
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import assert_all_finite
from sklearn.utils.multiclass import check_classification_targets

from mercer._contract.arguments import keep_arguments, validate_arguments
from mercer._contract.attributes import check_attributes
from mercer._contract.checking import checked_rows, checked_rows_and_targets, require_fitted
from mercer._contract.private import Interval, StrOptions
from mercer._machine.memory import require_memory
from mercer._machine.threads import limit_threads, map_row_chunks, parallel_map, single_threaded_blas
from mercer.bayes.covariance import TRIANGULAR_FROM, Covariance, from_residuals, from_scatter
from mercer.bayes.decisions import check_costs, check_priors, decide, log_posteriors
from mercer.linalg import Gaussian, centred
from mercer.linalg.data import projected
from mercer.linalg.lapack import mirrored

_THREADS_FROM = 1 << 17  # values
_WIDEST_CHUNK = 1024  # wider rows count as this, so that a chunk has rows enough for a quick product
_SHARP = 1e-2  # the spread given to a column that has none within the classes, as a share of its range


class GaussianBayes(ClassifierMixin, BaseEstimator):
    """Fit a Gaussian to each class, and decide by the Bayes rule.

    Each column is divided by its pooled within-class standard deviation, so the result does not depend on
    the columns' units. There each sample covariance S, with divisor n − 1 (or n − n_classes if shared),
    becomes (1 − ρ)·S + ρ·(tr S / d)·I. With more columns than rows no d x d matrix is formed.

    Parameters
    ----------
    covariance : {"separate", "shared"}, default="separate"
        One covariance for each class (quadratic boundaries), or one for all (linear boundaries).
    shrinkage : "auto" or float, default="auto"
        ρ, from 0 to 1. "auto" is the oracle approximating shrinkage, which fades as the rows grow.
    priors : array-like of shape (n_classes,), optional
        By default the classes' shares of the training rows.
    costs : array-like of shape (n_classes, n_classes), optional
        ``costs[i, j]`` is the cost of predicting class j when it is i. It changes `predict` alone.
    n_jobs : int, optional
        The number of threads; every core by default.

    Attributes
    ----------
    classes_, priors_ : ndarray of shape (n_classes,)
    means_ : ndarray of shape (n_classes, n_features)
    scale_ : ndarray of shape (n_features,)
        What each column is divided by; 0 for a constant column, which is ignored.
    covariances_ : list of Covariance
        One, or one for each class, over the scaled columns that vary. Each has its ρ as ``shrinkage``.
    coef_ : ndarray of shape (n_classes, n_features)
        With a shared covariance, Σ⁻¹(μₖ − μ), where μ is the mean of the class means.
    """

    _parameter_constraints: dict = {
        "covariance": [StrOptions({"separate", "shared"})],
        "shrinkage": [StrOptions({"auto"}), Interval(Real, 0, 1, closed="both")],
        "priors": ["array-like", None],
        "costs": ["array-like", None],
        "n_jobs": [Integral, None],
    }

    def __init__(
        self,
        covariance: str = "separate",
        *,
        shrinkage: float | str = "auto",
        priors: ArrayLike | None = None,
        costs: ArrayLike | None = None,
        n_jobs: int | None = None,
    ) -> None:
        keep_arguments(locals())

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Estimate the priors, means and covariances."""
        validate_arguments(self)
        # The class means vouch for X being finite, which saves a pass.
        data, labels = checked_rows_and_targets(self, X, y, dtype=[np.float64, np.float32], ensure_all_finite=False)
        if labels.dtype.kind not in "biu":
            check_classification_targets(labels)
        classes, counts = np.unique(labels, return_counts=True)
        if len(classes) < 2:
            raise ValueError(f"y holds only one class, {classes[0]}; at least two are needed.")
        priors = counts / len(labels) if self.priors is None else check_priors(self.priors, len(classes))
        check_costs(self.costs, len(classes))
        with _threads(self.n_jobs, data.size):
            members = [np.flatnonzero(labels == label) for label in classes]
            fitted = _fit_gaussians(data, members, self.covariance == "shared", self.shrinkage)
        self.classes_, self.priors_ = classes, priors
        self.means_, self.scale_, self.covariances_ = fitted
        if self.covariance == "shared":
            self.coef_ = _linear_coefficients(self.means_, self.scale_, self.covariances_[0])
        elif hasattr(self, "coef_"):
            del self.coef_
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The class of least expected cost, which without costs is the most probable."""
        require_fitted(self, "means_")
        costs = check_costs(self.costs, len(self.classes_))
        return self._map_log_joint(X, lambda log_joint: self.classes_.take(decide(log_joint, costs)))

    def predict_log_proba(self, X: ArrayLike) -> np.ndarray:
        """The logarithms of the posteriors, of shape (n_samples, n_classes)."""
        return self._map_log_joint(X, log_posteriors)

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """The posteriors, of shape (n_samples, n_classes)."""
        return np.exp(self.predict_log_proba(X))

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """The log posteriors; for two classes, the log odds of the second."""
        logs = self.predict_log_proba(X)
        return logs[:, 1] - logs[:, 0] if len(self.classes_) == 2 else logs

    def densities(self) -> list[Gaussian]:
        """Each class's Gaussian in the data's own units, for `BayesRule` or a plot."""
        require_fitted(self, "means_")
        check_attributes(self)
        d, used = len(self.scale_), self.scale_ > 0
        require_memory(16 * d**2 * len(self.covariances_), f"A covariance matrix of {d:,} columns")
        matrices = np.tile(np.eye(d), (len(self.covariances_), 1, 1))  # any variance serves a constant column
        for matrix, covariance in zip(matrices, self.covariances_, strict=True):
            matrix[np.ix_(used, used)] = covariance.toarray() * np.outer(self.scale_[used], self.scale_[used])
        return [Gaussian(mean, matrices[k % len(matrices)]) for k, mean in enumerate(self.means_)]

    def _map_log_joint(self, X: Any, finish: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """``finish`` of log πₖpₖ(x), less a term that all classes share, a block of rows at a time."""
        require_fitted(self, "means_")
        data = checked_rows(self, X, reset=False, dtype=[np.float64, np.float32], ensure_all_finite=False)
        # A linear rule reads each value once, so only its scores need to stay in the cache.
        width = data.shape[1] if len(self.covariances_) > 1 else max(data.shape[1] // 4, len(self.classes_))
        with np.errstate(divide="ignore"):
            log_priors = np.log(self.priors_)[:, None]

        @np.errstate(over="ignore", invalid="ignore")
        def work(rows: slice) -> np.ndarray:
            logs = log_densities(data[rows])
            if not np.isfinite(logs).all():
                assert_all_finite(data, input_name="X")
                raise ValueError("X holds values so far from every class that their distances overflow.")
            logs += log_priors
            return finish(logs.T)

        with _threads(self.n_jobs, data.size):
            log_densities = self._linear_terms() if len(self.covariances_) == 1 else self._quadratic_terms(len(data))
            return np.concatenate(map_row_chunks(work, (len(data), min(2 * width, _WIDEST_CHUNK))))

    def _linear_terms(self) -> Callable[[np.ndarray], np.ndarray]:
        centre = self.means_.mean(axis=0)
        constants = np.einsum("kd,kd->k", self.coef_, self.means_ - centre)[:, None] / 2
        return lambda rows: np.subtract(projected(rows, self.coef_.T, centre).T, constants, order="C")

    def _quadratic_terms(self, n_rows: int) -> Callable[[np.ndarray], np.ndarray]:
        used, centre = np.flatnonzero(self.scale_), self.means_.mean(axis=0)
        means = (self.means_ - centre)[:, used] / self.scale_[used]
        constants = [[covariance.log_determinant()] for covariance in self.covariances_]
        measures = [covariance.measure_for(n_rows) for covariance in self.covariances_]

        def log_densities(rows: np.ndarray) -> np.ndarray:
            rows = np.subtract(rows, centre, order="C" if len(centre) >= TRIANGULAR_FROM else "K")
            if len(used) < len(centre):
                assert_all_finite(rows, input_name="X")
                rows = rows.take(used, axis=1)
            rows /= self.scale_[used]
            distances = [measure(rows - mean) for measure, mean in zip(measures, means, strict=True)]
            return np.add(distances, constants) / -2

        return log_densities


@contextlib.contextmanager
def _threads(n_jobs: int | None, n_values: int) -> Iterator[None]:
    is_small = n_values < _THREADS_FROM
    with limit_threads(1 if is_small else n_jobs), contextlib.nullcontext() if is_small else single_threaded_blas():
        yield


def _linear_coefficients(means: np.ndarray, scale: np.ndarray, covariance: Covariance) -> np.ndarray:
    """Σ⁻¹(μₖ − μ) for each class, in the data's own units."""
    used, coefficients = scale > 0, np.zeros_like(means)
    coefficients[:, used] = covariance.solve((means - means.mean(axis=0))[:, used] / scale[used]) / scale[used]
    return coefficients


def _fit_gaussians(
    X: np.ndarray, members: list[np.ndarray], shared: bool, shrinkage: float | str
) -> tuple[np.ndarray, np.ndarray, list[Covariance]]:
    """The means, the columns' scales and the covariances."""
    is_tall = len(X) >= X.shape[1] * len(members)  # so the scatter matrices are no larger than the data

    def summarise(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, Any]:
        if is_tall:
            data = centred(X[rows], tall=True)
            scatter = mirrored(data.gram()[0])
            return data.mean, scatter.diagonal(), scatter
        data = centred(X[rows])
        residuals = data.toarray()
        return data.mean, np.einsum("ij,ij->j", residuals, residuals), None

    class_means, squares, scatters = zip(*parallel_map(summarise, members), strict=True)
    means = np.array(class_means)
    scale = np.sqrt(sum(squares) / max(len(X) - len(members), 1))
    if not np.isfinite(scale).all():
        raise ValueError("The squares of the data overflow double precision. Rescale the data.")
    # A column that is constant within each class, up to rounding, is measured by its steps between them.
    rounding = 4 * np.finfo(np.float64).eps * abs(means).max(axis=0)
    steps = np.ptp(means, axis=0)
    scale = np.where(scale > rounding, scale, np.where(steps > rounding, _SHARP * steps, 0))
    used = np.flatnonzero(scale)

    def estimate(group: list[int]) -> Covariance:
        freedom = sum(len(members[k]) - 1 for k in group)
        if not len(used):
            return Covariance(np.empty((0, 0)), np.empty(0), 1.0, 1.0)
        if is_tall:
            scatter = np.sum([scatters[k] for k in group], axis=0)[used][:, used] / scale[used] / scale[used, None]
            if covariance := from_scatter(scatter, freedom, shrinkage):
                return covariance
        residuals = np.concatenate([X[np.ix_(members[k], used)] - means[k, used] for k in group])
        residuals /= scale[used]
        return from_residuals(residuals, freedom, shrinkage)

    everyone = list(range(len(members)))
    return means, scale, parallel_map(estimate, [everyone] if shared else [[k] for k in everyone])
