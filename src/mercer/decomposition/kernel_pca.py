"""Principal components in a kernel's feature space."""

from typing import Any, Self

import numpy as np
import scipy.linalg
import scipy.sparse as sp
import sklearn.decomposition
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.metrics import pairwise_kernels
from sklearn.preprocessing import normalize
from sklearn.utils import gen_batches
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.validation import check_array, check_is_fitted

from mercer.arguments import validate_arguments
from mercer.arrays import dense
from mercer.checking import checked_rows, require_fitted
from mercer.decomposition.stacks import as_rows, result_type
from mercer.kernels import Kernel, Linear, as_kernel
from mercer.kernels.catalogue import NAMES
from mercer.kernels.gram import Mixture
from mercer.linalg import leading_eigenpairs
from mercer.linalg.eigen import with_fixed_signs
from mercer.linalg.lapack import blas, blas_threads_for
from mercer.linalg.spectrum import EPSILON
from mercer.memory import require_memory
from mercer.threads import limit_threads

_BATCH_ENTRIES = 1 << 22
_FEW_COMPONENTS = 64  # up to so many, kernel values are quicker summed as they are made than stored
_INPUT: dict[str, Any] = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}


class KernelPCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Exact PCA of the samples' images in a kernel's feature space, from the centred Gram matrix.

    Parameters
    ----------
    n_components : int or None
        By default, all those with a non-zero eigenvalue.
    kernel : str, Kernel or callable
        A :mod:`mercer.kernels` object; "linear", "poly", "rbf", "sigmoid", "laplacian", "cauchy", "cosine" or
        "precomputed"; or, as in scikit-learn, a function of two single rows.
    gamma, degree, coef0 : float
        For a kernel given by name. ``gamma`` is 1/n_features by default.
    kernel_params : dict or None
        Keyword arguments for a kernel function.
    alpha : float
        The penalty of the kernel ridge regression that ``inverse_transform`` uses.
    fit_inverse_transform : bool
    remove_zero_eig : bool
        Drop the components with a zero eigenvalue, which otherwise score zero.
    copy_X : bool
        Keep a copy of the training data, not a reference.
    n_jobs : int or None
        Threads for the kernel; by default every core.
    eigen_solver, tol, max_iter, iterated_power, random_state
        Accepted as in scikit-learn, with no effect.

    Attributes
    ----------
    eigenvalues_ : ndarray of shape (n_components,)
        Of the centred Gram matrix, decreasing.
    eigenvectors_ : ndarray of shape (n_samples, n_components)
    X_fit_ : ndarray or sparse matrix of shape (n_samples, n_features)
    gamma_ : float
    dual_coef_, X_transformed_fit_ : ndarray
        With ``fit_inverse_transform``.
    """

    _parameter_constraints = {
        **sklearn.decomposition.KernelPCA._parameter_constraints,
        "kernel": [StrOptions({*NAMES, "cosine", "precomputed"}), callable],
    }

    def __init__(
        self,
        n_components: int | None = None,
        *,
        kernel: Any = "linear",
        gamma: float | None = None,
        degree: int = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        alpha: float = 1.0,
        fit_inverse_transform: bool = False,
        eigen_solver: str = "auto",
        tol: float = 0,
        max_iter: int | None = None,
        iterated_power: int | str = "auto",
        remove_zero_eig: bool = False,
        random_state: Any = None,
        copy_X: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.kernel_params = kernel_params
        self.alpha = alpha
        self.fit_inverse_transform = fit_inverse_transform
        self.eigen_solver = eigen_solver
        self.tol = tol
        self.max_iter = max_iter
        self.iterated_power = iterated_power
        self.remove_zero_eig = remove_zero_eig
        self.random_state = random_state
        self.copy_X = copy_X
        self.n_jobs = n_jobs

    def _kernel(self) -> Kernel | None:
        """None for one that is precomputed or a function of two rows."""
        if self.kernel == "precomputed" or (callable(self.kernel) and not isinstance(self.kernel, Kernel)):
            return None
        name = "linear" if self.kernel == "cosine" else self.kernel
        return as_kernel(name, gamma=self.gamma_, degree=self.degree, coef0=self.coef0)

    def _prepared(self, X: Any) -> Any:
        return normalize(X.astype(np.float64)) if self.kernel == "cosine" else X

    def _gram(self, X: Any, Y: Any) -> np.ndarray:
        if self.kernel == "precomputed":
            return dense(X).astype(np.float64)
        if (kernel := self._kernel()) is None:
            X, Y = X.astype(np.float64), Y.astype(np.float64)
            return pairwise_kernels(X, Y, metric=self.kernel, **(self.kernel_params or {}))
        with limit_threads(self.n_jobs):
            return kernel(self._prepared(X), None if Y is X else self._prepared(Y))

    def _moved(self, X: Any) -> Any:
        """For the linear kernel, the samples less the training mean, since an offset would swamp the products."""
        if (self.kernel == "linear" or isinstance(self.kernel, Linear)) and not sp.issparse(self.X_fit_):
            return np.asarray(X - self.X_fit_.mean(axis=0, dtype=np.float64))
        return X

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the components of ``X``, a table or a stack of images; ``y`` is ignored."""
        validate_arguments(self)
        X = checked_rows(self, as_rows(X)[0], **_INPUT)
        size = X.shape[0]
        if self.kernel == "precomputed" and X.shape[1] != size:
            raise ValueError(f"A precomputed kernel must be a square matrix, not {size} x {X.shape[1]}.")
        if self.fit_inverse_transform and (self.kernel == "precomputed" or sp.issparse(X)):
            raise ValueError("Cannot fit_inverse_transform with a precomputed kernel or a sparse matrix.")
        require_memory((16 if self.n_components else 40) * size**2, f"Kernel PCA of {size:,} samples")
        self.X_fit_ = X = X.copy() if self.copy_X else X
        self.gamma_ = 1 / X.shape[1] if self.gamma is None else self.gamma
        moved = self._moved(X)
        gram = np.ascontiguousarray(self._gram(moved, moved))
        with np.errstate(over="ignore", invalid="ignore"):
            self.gram_means_ = means = _finite(gram.mean(axis=0))
        noise = 4 * size * EPSILON * max(np.abs(gram.diagonal()).max(), np.abs(means).max())
        with blas_threads_for(size):  # centre the one triangle that is read
            blas("dsyr2", "L", size, -1.0, means - means.mean() / 2, 1, np.ones(size), 1, gram, size)
        values, vectors = leading_eigenpairs(gram.T, min(self.n_components or size, size))
        if values[-1] < -max(noise, (1e-5 if X.dtype == np.float64 else 5e-3) * values[0]):
            raise ValueError(
                f"The kernel is not positive semidefinite: it has the eigenvalue {values[-1]:.3g} on X. "
                "Use a Mercer kernel, or fewer components."
            )
        values = np.where(values > noise, values, 0)
        count = np.count_nonzero(values) if self.remove_zero_eig or self.n_components is None else len(values)
        self.eigenvalues_, self.eigenvectors_ = (
            values[:count],
            with_fixed_signs(vectors[:, :count].T.copy()).T,
        )
        for stale in ("X_transformed_fit_", "dual_coef_"):
            self.__dict__.pop(stale, None)
        if self.fit_inverse_transform:
            scores = self.X_transformed_fit_ = self.eigenvectors_ * np.sqrt(self.eigenvalues_)
            gram = self._gram(scores, scores)
            gram.flat[:: size + 1] += self.alpha
            self.dual_coef_ = scipy.linalg.solve(gram, X, assume_a="pos", overwrite_a=True)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """Fit, and give the scores of the training samples without computing the kernel again."""
        self.fit(X)
        return (self.eigenvectors_ * np.sqrt(self.eigenvalues_)).astype(result_type(self.X_fit_), copy=False)

    def transform(self, X: Any) -> np.ndarray:
        """The scores, of shape (n_samples, n_components)."""
        require_fitted(self, "eigenvalues_")
        X = checked_rows(self, as_rows(X)[0], reset=False, **_INPUT)
        weights = self.eigenvectors_ / np.sqrt(np.where(self.eigenvalues_ > 0, self.eigenvalues_, np.inf))
        weights -= weights.mean(axis=0)  # which centres each row of kernel values, and cancels any constant in them
        known, kernel = self._moved(self.X_fit_), self._kernel()
        if kernel is None or not kernel.needs_numbers or not 0 < weights.shape[1] <= _FEW_COMPONENTS:
            batches = gen_batches(X.shape[0], max(512, _BATCH_ENTRIES // len(weights)))
            scores = [(self._gram(self._moved(X[rows]), known) - self.gram_means_) @ weights for rows in batches]
            return _finite(np.concatenate(scores, dtype=result_type(X)))
        mixture, scores = Mixture.plain(np.arange(len(weights)), np.ascontiguousarray(weights.T)), []
        with limit_threads(self.n_jobs):
            gram = kernel.gram(self._prepared(known))
            for rows in gen_batches(X.shape[0], max(512, _BATCH_ENTRIES // X.shape[1])):
                new = self._prepared(self._moved(X[rows]))
                sums = gram.against(new).mix(mixture, np.arange(new.shape[0]))
                scores.append(sums.T - (self.gram_means_ - gram.offset) @ weights)
        return _finite(np.concatenate(scores, dtype=result_type(X)))

    def inverse_transform(self, X: Any) -> np.ndarray:
        """Approximate pre-images, as rows, of these scores."""
        if not self.fit_inverse_transform:
            raise NotFittedError("inverse_transform needs a model fitted with fit_inverse_transform=True.")
        check_is_fitted(self, "dual_coef_")
        return self._gram(check_array(X), self.X_transformed_fit_) @ self.dual_coef_

    @property
    def _n_features_out(self) -> int:
        return len(self.eigenvalues_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _finite(sums: np.ndarray) -> np.ndarray:
    if not np.isfinite(sums).all():
        raise ValueError("The kernel's values overflow, or are NaN. Rescale the data, or check the kernel.")
    return sums
