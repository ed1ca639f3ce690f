"""Principal component analysis and the best approximation of a given rank."""

import numbers
from typing import Any, Self

import numpy as np
import scipy.special
import sklearn.decomposition
from sklearn.utils.validation import check_is_fitted, check_scalar

from mercer._contract.arguments import keep_arguments, validate_arguments
from mercer._contract.arrays import dense
from mercer._contract.attributes import check_attributes
from mercer._contract.checking import checked_array
from mercer._contract.private import constraints_of
from mercer.decomposition.stacks import Subspace, as_rows, checksums, keep_if_needed, result_type
from mercer.decomposition.streaming import Summary, anchor_scores, extended, summarised
from mercer.linalg import Spectrum, centred, factorise
from mercer.linalg.data import centred_as_checked, projected
from mercer.linalg.eigen import fix_signs
from mercer.linalg.interruption import all_or_nothing, matmul
from mercer.linalg.spectrum import count_for_share

_SMALL_FACTOR = 1 << 14  # entries; a fit this small keeps all that partial_fit needs to go on
_FAR_MEAN = 100  # times a component's spread; measured from so far, its float32 scores would keep five digits
_TIE = 1e-8  # singular values closer than this, relatively, are equal


class PCA(Subspace):
    """Exact principal component analysis: the top eigenvectors of the covariance matrix.

    ``X`` is a table, dense or sparse, or a stack of images of shape (n_samples, height, width[, channels]).
    For a stack, ``mean_``, each component and each reconstruction is an image.

    Parameters
    ----------
    n_components : int, float, "mle" or None
        How many components to keep; or the share of the variance, between 0 and 1, that they must reach; or
        the count that Minka's rule picks. By default, min(n_samples, n_features).
    whiten : bool
        Scale the scores to unit variance. A component without variance scores zero.
    centre : bool
        Subtract the mean. If False, variances are mean squares about the origin, with divisor n.
    copy, svd_solver, tol, iterated_power, n_oversamples, power_iteration_normalizer, random_state
        Accepted as in scikit-learn, with no effect: the result is exact and ``X`` is never changed.

    Attributes
    ----------
    components_ : ndarray of shape (n_components_, n_features) or (n_components_, height, width[, channels])
        Orthonormal, each with its largest entry positive.
    mean_ : ndarray, the shape of one sample, always float64
    explained_variance_ : ndarray of shape (n_components_,)
        The eigenvalues, with divisor n − 1.
    explained_variance_ratio_, singular_values_ : ndarray of shape (n_components_,)
    noise_variance_ : float
        The mean of the discarded variances.
    residuals_ : ndarray of shape (n_components_ + 1,)
        Entry k is the sum of squared reconstruction errors on the training data with k components.
    is_unique_ : bool
        Whether the subspace is the only best one, as it is unless the next eigenvalue ties with the last.
    n_components_, n_samples_ : int
    """

    n_components: float | str | None
    _parameter_constraints = constraints_of(sklearn.decomposition.PCA) | {"centre": ["boolean"]}
    # The parts of a `Summary`, and the anchor's scores if they serve `transform`.
    mean_remainder_: Any = None
    anchor_: Any = None
    anchor_steps_: Any = None
    anchor_scores_: Any = None
    checksums_: Any = None  # of the mean that the anchor goes with, and of the component of each of its scores

    def __init__(
        self,
        n_components: float | str | None = None,
        *,
        whiten: bool = False,
        centre: bool = True,
        copy: bool = True,
        svd_solver: str = "auto",
        tol: float = 0.0,
        iterated_power: int | str = "auto",
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
        random_state: Any = None,
    ) -> None:
        keep_arguments(locals())

    @all_or_nothing
    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the components of ``X``; ``y`` is ignored."""
        validate_arguments(self)
        X, shape = self._first_rows(X, ensure_all_finite=False)
        self._check_count(min(X.shape), f"min(n_samples, n_features)={min(X.shape)}")
        if self.n_components == "mle" and X.shape[0] < X.shape[1]:
            raise ValueError("n_components='mle' is only supported if n_samples >= n_features")
        small = min(X.shape) * X.shape[1] <= _SMALL_FACTOR
        keep: float | None = None
        if not small and isinstance(self.n_components, numbers.Real):
            count = isinstance(self.n_components, numbers.Integral)
            keep = int(self.n_components) + 1 if count else float(self.n_components)
        spectrum = factorise(centred_as_checked(X, None, self.centre), keep)
        anchored = spectrum.n_strong < spectrum.rank
        # The anchor's steps go with the factor, which is no larger than the components if they are all kept.
        resumable = small or (
            anchored and self._count(spectrum.values**2, spectrum.total, X.shape[0], min(X.shape)) >= spectrum.rank
        )
        self._store(spectrum, summarised(spectrum, anchored, resumable), shape, result_type(X))
        return self

    @all_or_nothing
    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add a batch of any size. The result is that of ``fit`` on all the batches together.

        Between calls the model holds a factor of at most n_features² numbers. Until it has seen
        ``n_components`` samples it has fewer components.
        """
        validate_arguments(self)
        if hasattr(self, "components_"):
            X, shape = self._new_rows(X), self.mean_.shape
            seen = Summary(self.n_samples_, self.mean_.ravel(), self.mean_remainder_, self._factor_so_far())
            if self.anchor_ is not None and checksums(self.mean_)[0] == self.checksums_[0]:
                seen = seen._replace(anchor=self.anchor_, steps=self.anchor_steps_)
        else:
            X, shape = self._first_rows(X, ensure_all_finite=False)
            seen = Summary(0, np.zeros(X.shape[1]), None, np.empty((0, X.shape[1])))
        self._check_count(X.shape[1], f"n_features={X.shape[1]}")
        self._store(*extended(seen, centred_as_checked(X, None, self.centre)), shape, result_type(X))
        return self

    def _factor_so_far(self) -> np.ndarray:
        if self.factor_ is not None:
            return self.factor_
        if self.residuals_[-1]:
            raise ValueError(
                "fit discarded the components beyond n_components, so partial_fit cannot go on from it. "
                "Give every batch, the first too, to partial_fit."
            )
        return self.singular_values_[:, None] * self._basis

    def _check_count(self, most: int, limit: str) -> None:
        if isinstance(self.n_components, numbers.Integral) and int(self.n_components) > most:
            raise ValueError(f"n_components={self.n_components} must be between 0 and {limit}.")

    def _count(self, squares: np.ndarray, total: float, n_samples: int, most: int) -> int:
        if self.n_components is None:
            return most
        if isinstance(self.n_components, str):
            return min(most, _most_probable_rank(squares, n_samples))
        if isinstance(self.n_components, numbers.Integral):
            return min(most, int(self.n_components))
        return min(most, count_for_share(squares, total, float(self.n_components)))

    def _store(self, spectrum: Spectrum, summary: Summary, shape: tuple[int, ...], dtype: type) -> None:
        n_samples, mean = summary.n_rows, summary.mean.reshape(shape)
        values, most = spectrum.values, min(n_samples, mean.size)
        if len(values) == spectrum.data.short < most:  # a summary of repeated rows is shorter than they are
            values = np.pad(values, (0, most - len(values)))
        squares = values**2
        count = self._count(squares, spectrum.total, n_samples, most)
        divisor = max(n_samples - self.centre, 1)
        # Summing from the small end keeps the small residuals accurate.
        residuals = np.concatenate(((spectrum.remaining(),), squares[::-1])).cumsum()[::-1]
        components = spectrum.right_vectors(count).T
        flipped = fix_signs(components)
        last, following = values[count - 1], values[count] if count < len(values) else 0

        self.components_ = components.astype(dtype, "C", copy=False).reshape(count, *mean.shape)
        self.mean_, self.n_components_, self.n_samples_ = mean, count, n_samples
        least = squares[max(min(count, spectrum.rank) - 1, 0)]
        if spectrum.rank and not 1e-37 * divisor < least <= squares[0] < 1e38:
            dtype = np.float64  # the variances lie beyond float32's range
        self.singular_values_: np.ndarray = values[:count].astype(dtype)
        self.explained_variance_: np.ndarray = (squares[:count] / divisor).astype(dtype)
        self.explained_variance_ratio_: np.ndarray = (squares[:count] / (spectrum.total or 1)).astype(dtype)
        self.residuals_ = residuals[: count + 1]
        self.noise_variance_ = float(residuals[count] / divisor / max(most - count, 1))
        self.is_unique_ = bool(count in (0, mean.size) or last - following > _TIE * last)
        self.factor_ = summary.factor
        scores = _scores_of_far_anchor(spectrum, summary, components, flipped)
        keep_if_needed(
            self,
            mean_remainder_=summary.remainder,
            anchor_=summary.anchor,
            anchor_steps_=summary.steps,
            anchor_scores_=scores,
            checksums_=None if summary.anchor is None else checksums(mean, *(() if scores is None else self._basis)),
        )

    def _scores(self, X: Any, scale: Any = None, dtype: type = np.float64) -> np.ndarray:
        """Aᵀ(x − μ)/``scale``. If a huge row has dragged the mean away, they are measured from an ordinary row."""
        basis, origin, shift = self._basis.T, self.mean_.ravel(), None
        if self.anchor_scores_ is not None:
            origin, shift = self.anchor_, (self.anchor_ - origin) @ basis
            count = min(len(shift), len(self.anchor_scores_))
            unedited = checksums(self.mean_, *basis.T[:count]) == self.checksums_[: count + 1]
            np.copyto(shift[:count], self.anchor_scores_[:count], where=unedited[0] & unedited[1:])
        elif self.mean_remainder_ is not None:
            shift = -(self.mean_remainder_ @ basis)
        if scale is not None:
            basis, shift = basis / scale, None if shift is None else shift / scale
        scores = projected(X, basis, origin, dtype)
        if shift is not None:
            scores += shift.astype(dtype)
        return scores

    def _scale(self) -> Any:
        return np.sqrt(self.explained_variance_, dtype=np.float64) if self.whiten else 1.0

    def transform(self, X: Any) -> np.ndarray:
        """The scores Aᵀ(x − μ), of shape (n_samples, n_components_)."""
        X = self._new_rows(X)
        scale = np.where(self.explained_variance_ > 0, self._scale(), np.inf) if self.whiten else None
        return self._scores(X, scale, result_type(X))

    def inverse_transform(self, X: Any) -> np.ndarray:
        """The samples, or images, μ + Aθ that have these scores."""
        check_is_fitted(self)
        return self._combine(X, self._scale(), self.mean_)

    def reconstruct(self, X: Any) -> np.ndarray:
        """Each sample's nearest point in the subspace."""
        X = self._new_rows(X)
        return self._combine(self._scores(X), origin=self.mean_).astype(result_type(X), copy=False)

    def _model_variances(self) -> tuple[np.ndarray, float]:
        """Probabilistic PCA's variances along the components, and across them; all are positive."""
        check_is_fitted(self)
        along = np.maximum(self.explained_variance_, self.noise_variance_, dtype=np.float64)
        across = self.noise_variance_ if self.n_components_ < self.mean_.size else along[-1]
        if not (along.all() and across):
            raise ValueError("The model's covariance is singular. Keep fewer components than the data's rank.")
        return along, across

    def _spectral_matrix(self, along: np.ndarray, across: float) -> np.ndarray:
        check_attributes(self)
        matrix = matmul(self._basis.T * (along - across), self._basis)
        matrix.flat[:: len(matrix) + 1] += across
        return matrix.astype(self.components_.dtype, copy=False)

    def get_covariance(self) -> np.ndarray:
        """The covariance matrix of the probabilistic PCA model."""
        check_is_fitted(self)
        return self._spectral_matrix(self.explained_variance_, self.noise_variance_)

    def get_precision(self) -> np.ndarray:
        """The inverse of ``get_covariance()``."""
        along, across = self._model_variances()
        return self._spectral_matrix(1 / along, 1 / across)

    def score_samples(self, X: Any) -> np.ndarray:
        """The log-likelihood of each sample under probabilistic PCA, or −inf if that model is singular."""
        X = self._new_rows(X)
        try:
            along, across = self._model_variances()
        except ValueError:
            return np.full(X.shape[0], -np.inf)
        scores, size = self._scores(X), self.mean_.size
        rest = centred(X, centre=self.mean_.ravel()).toarray() - matmul(scores, self._basis)
        rest *= len(along) < size  # with every component, it is only rounding
        distances = scores**2 @ (1 / along) + np.einsum("ij,ij->i", rest, rest) / across
        log_determinant = np.log(along).sum() + (size - len(along)) * np.log(across)
        return -(distances + log_determinant + size * np.log(2 * np.pi)) / 2

    def score(self, X: Any, y: Any = None) -> float:
        """The mean of ``score_samples(X)``."""
        return float(self.score_samples(X).mean())


def _scores_of_far_anchor(spectrum: Spectrum, summary: Summary, components: np.ndarray, flipped: np.ndarray) -> Any:
    """The anchor's scores, or None if the mean lies near enough to it to measure from."""
    if summary.anchor is None or summary.steps is None:
        return None
    real = min(len(components), spectrum.rank)
    distances = np.abs(components[:real]) @ np.abs(summary.mean - summary.anchor)
    if (distances <= _FAR_MEAN * spectrum.values[:real] / np.sqrt(summary.n_rows)).all():
        return None
    scores = np.pad(anchor_scores(spectrum, summary.steps)[:real], (0, len(components) - real))
    return np.where(flipped, -scores, scores)


def _most_probable_rank(squares: np.ndarray, n_samples: int) -> int:
    """The rank with the greatest evidence under probabilistic PCA, by Minka's Laplace approximation."""
    size, rank = len(squares), int(np.count_nonzero(squares))
    if rank < size or size == 1:
        return max(rank, 1)  # a model without noise explains the data with unbounded likelihood
    squares, evidence, prior, curvature = squares / squares[0], [], 0.0, 0.0

    def log_sum(gaps: np.ndarray) -> float:
        return float(np.log(np.maximum(gaps, np.finfo(float).tiny)).sum())

    for k in range(1, size):
        kept, noise, half = squares[:k], squares[k:].mean(), (size - k + 1) / 2
        prior += scipy.special.gammaln(half) - half * np.log(np.pi) - np.log(2)
        curvature += log_sum(kept[-1] - squares[k:]) + log_sum(1 / kept[-1] - 1 / kept[:-1])
        n_angles = size * k - k * (k + 1) / 2
        hessian = curvature + (size - k) * log_sum(1 / noise - 1 / kept)
        likelihood = -n_samples / 2 * (log_sum(kept) + (size - k) * np.log(noise))
        evidence.append(prior + likelihood - hessian / 2 + (n_angles + k) / 2 * np.log(2 * np.pi / n_samples))
    return 1 + int(np.argmax(evidence))


def low_rank(M: Any, rank: int) -> np.ndarray:
    """The nearest matrix of at most the given rank, in the Frobenius and the spectral norm.

    Parameters
    ----------
    M : array-like or sparse matrix of shape (n, d), or a stack of n images
        It is not centred.
    rank : int

    Returns
    -------
    ndarray, the shape of ``M``
    """
    check_scalar(rank, "rank", numbers.Integral, min_val=0)
    M, shape = as_rows(M)
    M = checked_array(M, accept_sparse="csr", input_name="M")
    if rank >= min(M.shape):
        nearest = dense(M).copy()
    else:
        data = centred(M, centre=False)
        basis = factorise(data, max(int(rank), 1)).short_vectors[:, :rank]
        nearest = matmul(data.times(basis), basis.T) if data.tall else matmul(basis, data.times(basis).T)
    return nearest.astype(result_type(M), copy=False).reshape(M.shape[0], *(shape or M.shape[1:]))
