"""The Fukunaga-Koontz transform: a basis whose best directions for one class are the worst for the other."""

import numbers
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets

from mercer._contract.arguments import keep_arguments, validate_arguments
from mercer._contract.checking import checked_rows_and_targets
from mercer._contract.private import Interval
from mercer.decomposition.stacks import Subspace, as_rows, result_type
from mercer.linalg import Centred, centred, factorise, leading_eigenpairs
from mercer.linalg.centring import Derived, Differences
from mercer.linalg.data import projected
from mercer.linalg.eigen import with_fixed_signs
from mercer.linalg.interruption import all_or_nothing, factored, matmul
from mercer.linalg.lapack import blas_threads_for, mirrored
from mercer.linalg.rounding import GRAM_RESOLUTION, precision_of


def _whitening(parts: list[Centred], X: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The roots of the non-zero eigenvalues of S₁ + S₂, their vectors, and PᵀS₁P."""
    if all(part.tall for part in parts):
        first, second = (mirrored(part.gram()[0]) for part in parts)
        squares, V = leading_eigenpairs(first + second, len(first))
        if squares[-1] > GRAM_RESOLUTION * squares[0]:
            with blas_threads_for(len(V)):
                return np.sqrt(squares), V, matmul(matmul(V.T, first), V) / np.sqrt(np.outer(squares, squares))
    one, other = (part.differences() for part in parts)
    split, offset = len(one.rows), np.maximum(np.abs(one.offset), np.abs(other.offset))
    within = Differences(np.r_[one.rows, other.rows], offset, lambda L: np.r_[one.mix(L[:split]), other.mix(L[split:])])
    spectrum = factorise(Derived(within, precision_of(X)))
    if not (rank := spectrum.rank):
        raise ValueError("Neither class varies: the samples of each are all the same.")
    whitened = spectrum.left_vectors(rank)[:split]
    return spectrum.values[:rank], spectrum.right_vectors(rank), matmul(whitened.T, whitened)


class FukunagaKoontz(ClassifierMixin, Subspace):
    """A transformer and classifier for two classes that differ in their scatter.

    With S₁ and S₂ the scatter matrices of the classes, each about its own mean, P whitens S₁ + S₂ on its
    range, and the components are P times the eigenvectors of PᵀS₁P. A component with eigenvalue λ for the
    first class has 1 − λ for the second. ``X`` is a table or a stack of images, and may be wide.

    Both classes have a diagonal covariance in this basis, and ``predict`` is the Gaussian Bayes rule on the
    components kept. Where the means differ in a direction in which neither class varies, that counts too.

    Parameters
    ----------
    n_components : int or None
        How many to keep, half from each end of the spectrum; an odd one goes to the first class. By default,
        and at most, the rank of S₁ + S₂.
    shrinkage : float in (0, 1]
        For classifying: how far each class's variances move towards the pooled ones, away from zero.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features), or a stack of images
        From those that best describe ``classes_[0]`` to those that best describe ``classes_[1]``.
    eigenvalues_ : ndarray of shape (n_components,)
        λ for ``classes_[0]``, decreasing, between 0 and 1.
    classes_, class_count_ : ndarray of shape (2,)
    means_ : ndarray of shape (2, n_features), or two images
    mean_ : ndarray, the shape of one sample
        The mean of all the samples, which ``transform`` subtracts.
    null_coef_ : ndarray of shape (n_features,)
        The classifier's weights on the directions in which neither class varies.
    """

    _accept_sparse = False
    _parameter_constraints = {
        "n_components": [Interval(numbers.Integral, 1, None, closed="left"), None],
        "shrinkage": [Interval(numbers.Real, 0, 1, closed="right")],
    }

    def __init__(self, n_components: int | None = None, *, shrinkage: float = 0.05) -> None:
        keep_arguments(locals())

    @all_or_nothing
    def fit(self, X: Any, y: Any) -> Self:
        """Find the shared basis of the two classes in ``y``."""
        validate_arguments(self)
        X, shape = as_rows(X)
        X, y = checked_rows_and_targets(self, X, y, ensure_all_finite=False)  # the means vouch for X
        check_classification_targets(y)
        classes, counts = np.unique(y, return_counts=True)
        if len(classes) != 2:
            found = "1 class" if len(classes) == 1 else f"{len(classes)} classes: wrap it in OneVsOneClassifier"
            raise ValueError(f"Only binary classification is supported, and y has {found}.")
        parts = [centred(X[y == label]) for label in classes]
        means = np.array([part.mean for part in parts])
        step = (means[1] - means[0]) + (parts[1].remainder - parts[0].remainder)
        values, V, first_scatter = _whitening(parts, X)
        rank = len(values)
        eigenvalues, rotation = leading_eigenpairs(first_scatter, rank)
        # With wide data whole blocks of eigenvalues tie at 1 and at 0. Order each by variance in the data.
        for tied, sign in ((eigenvalues > 1 - 1e-8, -1), (eigenvalues < 1e-8, 1)):
            if tied.sum() > 1:
                scaled = rotation[:, tied] / values[:, None]
                rotation[:, tied] = matmul(rotation[:, tied], factored(np.linalg.svd, scaled, False)[2][::sign].T)
        count = min(self.n_components or rank, rank)
        ends = np.r_[: count - count // 2, rank - count // 2 : rank]
        components = with_fixed_signs(matmul(rotation[:, ends].T / values, V.T))

        shape = shape or (X.shape[1],)
        self.classes_, self.class_count_ = classes, counts
        self.components_ = components.reshape(count, *shape)
        self.eigenvalues_ = np.clip(eigenvalues[ends], 0, 1)
        self.means_ = means.reshape(2, *shape)
        self.mean_ = (means[0] + step * (counts[1] / len(y))).reshape(shape)
        self.null_coef_ = np.zeros(X.shape[1])
        if rank < X.shape[1]:
            # A new sample does vary there: by about a training sample's distance from the span of the
            # others, shared among those directions, and by no more than the least variance seen.
            variance = min(1 / np.mean(values**-2) / (X.shape[1] - rank), values[-1] ** 2 / len(y))
            self.null_coef_ = (step - V @ (step @ V)) / variance
        return self

    def transform(self, X: Any) -> np.ndarray:
        """The coordinates of x − ``mean_``, of shape (n_samples, n_components)."""
        X = self._new_rows(X)
        return projected(X, self._basis.T, self.mean_.ravel(), result_type(X))

    def decision_function(self, X: Any) -> np.ndarray:
        """The log odds of ``classes_[1]`` against ``classes_[0]``."""
        X, counts = self._new_rows(X), self.class_count_
        middle = self.means_.mean(axis=0).ravel()
        half_step = self._basis @ (self.means_[1].ravel() - middle)
        scatters = np.array([self.eigenvalues_, 1 - self.eigenvalues_])
        first, second = 1 / ((1 - self.shrinkage) * scatters / counts[:, None] + self.shrinkage / counts.sum())
        # With z the coordinates about the middle, twice the odds are Σ(z + h)²·first − (z − h)²·second, and constants.
        linear = self.null_coef_ + (half_step * (first + second)) @ self._basis
        constant = np.log(counts[1] / counts[0]) + (half_step**2 @ (first - second) + np.log(second / first).sum()) / 2
        both = projected(X, np.c_[self._basis.T, linear], middle)
        odds = np.einsum("ij,ij,j->i", both[:, :-1], both[:, :-1], (first - second) / 2) + both[:, -1] + constant
        if not np.isfinite(odds).all():
            raise ValueError("X holds values so far from both classes that their distances overflow.")
        return odds

    def predict(self, X: Any) -> np.ndarray:
        """The more probable class of each sample."""
        second = self.decision_function(X) > 0
        return self.classes_[second.astype(int)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
