"""Principal components in a kernel's feature space."""

from typing import Any, Self

import numpy as np
import scipy.linalg
import scipy.sparse as sp
import sklearn.decomposition
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin, _fit_context
from sklearn.exceptions import NotFittedError
from sklearn.metrics import pairwise_kernels
from sklearn.preprocessing import normalize
from sklearn.utils import gen_batches
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from mercer.decomposition.stacks import as_rows, result_type
from mercer.kernels import Kernel, Linear, as_kernel
from mercer.kernels.catalogue import NAMES
from mercer.linalg import leading_eigenpairs
from mercer.linalg.eigen import with_fixed_signs
from mercer.linalg.spectrum import EPSILON
from mercer.memory import require_memory
from mercer.threads import limit_threads

_BATCH_ENTRIES = 1 << 22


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

    def _gram(self, X: Any, Y: Any) -> np.ndarray:
        if self.kernel == "precomputed":
            return X.toarray().astype(np.float64) if sp.issparse(X) else X.astype(np.float64)
        if callable(self.kernel) and not isinstance(self.kernel, Kernel):
            X, Y = X.astype(np.float64), Y.astype(np.float64)
            return pairwise_kernels(X, Y, metric=self.kernel, **(self.kernel_params or {}))
        with limit_threads(self.n_jobs):
            if self.kernel == "cosine":
                return Linear()(normalize(X.astype(np.float64)), normalize(Y.astype(np.float64)))
            kernel = as_kernel(self.kernel, gamma=self.gamma_, degree=self.degree, coef0=self.coef0)
            return kernel(X, None if Y is X else Y)

    def _training_gram(self, X: Any) -> np.ndarray:
        """The kernel between samples and the training data, up to terms that centring removes."""
        Y = self.X_fit_
        if (self.kernel == "linear" or isinstance(self.kernel, Linear)) and not sp.issparse(Y):
            origin = Y.mean(axis=0, dtype=np.float64)  # an offset would swamp the products
            X, Y = np.asarray(X - origin), Y - origin
        return self._gram(X, Y)

    @_fit_context(prefer_skip_nested_validation=True)
    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the components of ``X``, a table or a stack of images; ``y`` is ignored."""
        X = validate_data(self, as_rows(X)[0], accept_sparse="csr", dtype=[np.float64, np.float32], copy=self.copy_X)
        size = X.shape[0]
        if self.kernel == "precomputed" and X.shape[1] != size:
            raise ValueError(f"A precomputed kernel must be a square matrix, not {size} x {X.shape[1]}.")
        if self.fit_inverse_transform and (self.kernel == "precomputed" or sp.issparse(X)):
            raise ValueError("Cannot fit_inverse_transform with a precomputed kernel or a sparse matrix.")
        require_memory((16 if self.n_components else 40) * size**2, f"Kernel PCA of {size:,} samples")
        self.X_fit_, self.gamma_ = X, 1 / X.shape[1] if self.gamma is None else self.gamma
        gram = self._training_gram(X)
        self.gram_means_ = gram.mean(axis=0)
        noise = 4 * size * EPSILON * max(np.abs(gram.diagonal()).max(), np.abs(self.gram_means_).max())
        values, vectors = leading_eigenpairs(self._centre(gram).T, min(self.n_components or size, size))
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
        if self.fit_inverse_transform:
            scores = self.X_transformed_fit_ = self.eigenvectors_ * np.sqrt(self.eigenvalues_)
            gram = self._gram(scores, scores)
            gram.flat[:: size + 1] += self.alpha
            self.dual_coef_ = scipy.linalg.solve(gram, X, assume_a="pos", overwrite_a=True)
        return self

    def _centre(self, gram: np.ndarray) -> np.ndarray:
        gram -= self.gram_means_
        gram -= gram.mean(axis=1, keepdims=True)
        return gram

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """Fit, and give the scores of the training samples without computing the kernel again."""
        self.fit(X)
        return (self.eigenvectors_ * np.sqrt(self.eigenvalues_)).astype(result_type(self.X_fit_), copy=False)

    def transform(self, X: Any) -> np.ndarray:
        """The scores, of shape (n_samples, n_components)."""
        check_is_fitted(self, "eigenvalues_")
        X = validate_data(self, as_rows(X)[0], accept_sparse="csr", dtype=[np.float64, np.float32], reset=False)
        weights = self.eigenvectors_ / np.sqrt(np.where(self.eigenvalues_ > 0, self.eigenvalues_, np.inf))
        batches = gen_batches(X.shape[0], max(512, _BATCH_ENTRIES // len(weights)))
        scores = [self._centre(self._training_gram(X[batch])) @ weights for batch in batches]
        return np.concatenate(scores, dtype=result_type(X))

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
