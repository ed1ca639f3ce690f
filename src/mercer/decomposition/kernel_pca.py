"""Principal components in a kernel's feature space."""

import copy
import functools
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
import sklearn.decomposition
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import gen_batches
from sklearn.utils.extmath import row_norms
from sklearn.utils.validation import check_is_fitted, validate_data

from mercer._contract.arguments import keep_arguments, validate_arguments
from mercer._contract.arrays import dense
from mercer._contract.checking import checked_array, checked_rows, require_fitted
from mercer._contract.gate import plain
from mercer._contract.private import StrOptions, _num_samples, _safe_indexing, constraints_of
from mercer._conventions.kernel_names import NAMES
from mercer._machine.memory import require_memory
from mercer._machine.threads import limit_threads
from mercer.decomposition.kernel_axes import Axes, axes_of_gram, axes_of_rows, finite
from mercer.decomposition.stacks import as_rows, checksums, keep_if_needed, result_type
from mercer.kernels import Kernel, Linear, as_kernel
from mercer.kernels.gram import Mixture
from mercer.linalg import centred
from mercer.linalg.data import projected
from mercer.linalg.eigen import fix_signs
from mercer.linalg.interruption import all_or_nothing, matmul
from mercer.linalg.lapack import lapack
from mercer.linalg.spectrum import completion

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
        A :mod:`mercer.kernels` object, or the name of one; "cosine" or
        "precomputed"; or, as in scikit-learn, a function of two single rows. A function gets the rows as they were
        given, and they need not be numbers.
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
        **constraints_of(sklearn.decomposition.KernelPCA),
        "kernel": [StrOptions({*NAMES, "cosine", "precomputed"}), callable],
    }
    # The parts of `Axes` that do not follow from the eigenpairs.
    origin_: Any = None
    weights_: Any = None
    origin_scores_: Any = None
    checksums_: Any = None  # of the attributes that they stand in for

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
        keep_arguments(locals())

    def _kernel(self) -> Kernel | None:
        """None for one that is precomputed or a function of two rows."""
        if self.kernel == "precomputed" or (callable(self.kernel) and not isinstance(self.kernel, Kernel)):
            return None
        name = "linear" if self.kernel == "cosine" else self.kernel
        kernel = as_kernel(name, gamma=self.gamma_, degree=self.degree, coef0=self.coef0)
        return kernel.by_position(getattr(self, "feature_names_in_", None))

    def _is_linear(self) -> bool:
        return self.kernel in ("linear", "cosine") or type(self.kernel) is Linear

    def _checked(self, X: Any, reset: bool) -> Any:
        """Numbers as a float matrix; for a Python function, the user's own rows."""
        if not callable(self.kernel) or getattr(self.kernel, "needs_numbers", False):
            return checked_rows(self, as_rows(X)[0], reset=reset, **_INPUT)
        if len(getattr(X, "shape", ())) == 2:
            validate_data(self, X, reset=reset, skip_check_array=True)
        elif reset:
            for stale in ("n_features_in_", "feature_names_in_"):
                self.__dict__.pop(stale, None)
        if not _num_samples(X):
            raise ValueError("X has no rows.")
        return plain(X).tocsr() if sp.issparse(X) else X

    def _prepared(self, X: Any) -> Any:
        if self.kernel != "cosine":
            return X
        lengths = finite(row_norms(X := X.astype(np.float64)))
        scales = 1 / np.where(lengths > 0, lengths, 1)
        return sp.diags_array(scales) @ X if sp.issparse(X) else X * scales[:, None]

    def _gram(self, X: Any, Y: Any) -> tuple[np.ndarray, float]:
        """The kernel's values less a constant, which would hide the digits of a wide kernel, and that constant."""
        if self.kernel == "precomputed":
            return np.array(dense(X), np.float64, order="C"), 0.0
        if (kernel := self._kernel()) is None:
            return _pair_by_pair(functools.partial(self.kernel, **(self.kernel_params or {})), X, Y), 0.0
        rows = np.arange(_num_samples(Y))
        with limit_threads(self.n_jobs):
            gram = kernel.gram(self._prepared(Y))
            if X is Y:
                return np.ascontiguousarray(gram.block(rows, rows)[:, : len(rows)]), gram.offset
            columns = np.arange(_num_samples(X))
            return gram.against(self._prepared(X)).block(rows, columns)[:, : len(columns)].T, gram.offset

    @all_or_nothing
    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the components of ``X``, a table or a stack of images; ``y`` is ignored."""
        validate_arguments(self)
        X = self._checked(X, reset=True)
        size = _num_samples(X)
        if self.kernel == "precomputed" and X.shape[1] != size:
            raise ValueError(f"A precomputed kernel must be a square matrix, not {size} x {X.shape[1]}.")
        if self.fit_inverse_transform and (self.kernel == "precomputed" or sp.issparse(X)):
            raise ValueError("Cannot fit_inverse_transform with a precomputed kernel or a sparse matrix.")
        if self.fit_inverse_transform or not self._is_linear():
            require_memory((16 if self.n_components else 40) * size**2, f"Kernel PCA of {size:,} samples")
        self.X_fit_ = X = (X.copy() if hasattr(X, "copy") else copy.copy(X)) if self.copy_X else X
        self.gamma_ = 1 / getattr(self, "n_features_in_", 1) if self.gamma is None else self.gamma
        wanted = min(self.n_components or size, size)
        if self._is_linear():
            axes = axes_of_rows(self._prepared(X), wanted)
        else:
            axes = axes_of_gram(self._gram(X, X)[0], wanted)
        count = len(axes.values) if self.remove_zero_eig or self.n_components is None else wanted
        self._store(axes, count)
        for stale in ("X_transformed_fit_", "dual_coef_"):
            self.__dict__.pop(stale, None)
        if self.fit_inverse_transform:
            self._fit_inverse(np.array(checked_array(as_rows(X)[0]), np.float64, order="F"))
        return self

    def _store(self, axes: Axes, count: int) -> None:
        vectors, zeros = completion(axes.vectors, count), (0, count - len(axes.values))
        signs = np.where(fix_signs(vectors.T), -1.0, 1.0)
        self.eigenvalues_, self.eigenvectors_ = np.pad(axes.values, zeros), vectors
        self.gram_means_ = np.zeros(len(vectors)) if self._is_linear() else axes.origin
        keep_if_needed(self, origin_=None, weights_=None, origin_scores_=None, checksums_=None)
        if axes.weights is not None and axes.origin_scores is not None:
            self.origin_, self.weights_ = axes.origin, np.pad(axes.weights, ((0, 0), zeros)) * signs
            self.origin_scores_ = np.pad(axes.origin_scores, zeros) * signs
            self.checksums_ = self._checksums()

    def _checksums(self) -> np.ndarray:
        rows: Any = self.X_fit_ if self._is_linear() else np.empty(0)  # another kernel reads them itself
        return checksums(self.eigenvalues_, self.eigenvectors_, rows.data if sp.issparse(rows) else rows)

    def _fit_inverse(self, targets: np.ndarray) -> None:
        """Kernel ridge regression from the scores to the ``targets``, which are overwritten."""
        size = len(targets)
        scores = self.X_transformed_fit_ = self.eigenvectors_ * np.sqrt(self.eigenvalues_)
        try:
            gram, offset = self._gram(scores, scores)
        except ValueError as error:
            raise ValueError(
                "fit_inverse_transform applies the kernel to the scores, which have other columns than X and can be "
                f"negative. This kernel cannot take them: {error}"
            ) from error
        gram += offset
        gram.flat[:: size + 1] += self.alpha
        if lapack("dposv", "L", size, targets.shape[1], finite(gram), size, targets, size):
            raise np.linalg.LinAlgError("The kernel matrix of the scores, plus alpha, is singular. Raise alpha.")
        self.dual_coef_ = targets

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """Fit, and give the scores of the training samples without computing the kernel again."""
        self.fit(X)
        return (self.eigenvectors_ * np.sqrt(self.eigenvalues_)).astype(result_type(self.X_fit_), copy=False)

    def transform(self, X: Any) -> np.ndarray:
        """The scores, of shape (n_samples, n_components)."""
        require_fitted(self, "eigenvalues_")
        X, weights = self._checked(X, reset=False), self.weights_
        if weights is None:
            weights = self.eigenvectors_ / np.sqrt(np.where(self.eigenvalues_ > 0, self.eigenvalues_, np.inf))
            weights -= weights.mean(axis=0)  # which centres each row of kernel values, and cancels any constant
        elif not np.array_equal(self._checksums(), self.checksums_):
            raise ValueError(
                "eigenvalues_, eigenvectors_ or X_fit_ was altered after the fit. On data of such uneven size the "
                "scores cannot be derived from them again. Fit again, or alter the scores instead."
            )
        scores = self._linear_scores(X, weights) if self._is_linear() else self._kernel_scores(X, weights)
        if self.origin_scores_ is not None:
            scores += self.origin_scores_
        return finite(scores.astype(result_type(X), copy=False))

    def _linear_scores(self, X: Any, weights: np.ndarray) -> np.ndarray:
        X = self._prepared(X)
        if self.weights_ is not None:
            return projected(X, weights, self.origin_)
        known = centred(self._prepared(self.X_fit_))
        scores, step = np.empty((X.shape[0], weights.shape[1])), max(1, _BATCH_ENTRIES // X.shape[1])
        for first in range(0, weights.shape[1], step):
            axes = known.transposed_dot(weights[:, first : first + step])
            scores[:, first : first + step] = projected(X, axes, known.mean) - known.remainder @ axes
        return scores

    def _kernel_scores(self, X: Any, weights: np.ndarray) -> np.ndarray:
        kernel, size = self._kernel(), _num_samples(X)
        if not len(weights) == len(self.gram_means_) == _num_samples(self.X_fit_):
            raise ValueError("The arrays of this KernelPCA do not fit X_fit_. Was it altered after its fit?")
        if kernel is None or not kernel.needs_numbers or not 0 < weights.shape[1] <= _FEW_COMPONENTS:
            batches = gen_batches(size, max(512, _BATCH_ENTRIES // len(weights)))
            blocks = (self._gram(_safe_indexing(X, rows), self.X_fit_)[0] for rows in batches)
            return np.concatenate([matmul(block - self.gram_means_, weights) for block in blocks])
        mixture, sums = Mixture.plain(np.arange(len(weights)), np.ascontiguousarray(weights.T, np.float64)), []
        with limit_threads(self.n_jobs):
            gram = kernel.gram(self.X_fit_)
            for rows in gen_batches(size, max(512, _BATCH_ENTRIES // X.shape[1])):
                sums.append(gram.against(X[rows]).mix(mixture, np.arange(rows.stop - rows.start)).T)
        return np.concatenate(sums) - self.gram_means_ @ weights

    def inverse_transform(self, X: Any) -> np.ndarray:
        """Approximate pre-images, as rows, of these scores."""
        if not self.fit_inverse_transform:
            raise NotFittedError("inverse_transform needs a model fitted with fit_inverse_transform=True.")
        check_is_fitted(self, "dual_coef_")
        X, known = (checked_array(scores, dtype=np.float64) for scores in (X, self.X_transformed_fit_))
        if X.shape[1] != known.shape[1]:
            raise ValueError(f"X has {X.shape[1]} columns for {known.shape[1]} components.")
        gram, offset = self._gram(X, known)
        return matmul(gram + offset, self.dual_coef_)

    @property
    def _n_features_out(self) -> int:
        return len(self.eigenvalues_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _pair_by_pair(function: Callable[[Any, Any], Any], X: Any, Y: Any) -> np.ndarray:
    rows = _single_rows(X)
    columns, gram = rows if Y is X else _single_rows(Y), np.empty((len(rows), _num_samples(Y)))
    for i, row in enumerate(rows):
        first = i if Y is X else 0
        gram[i, first:] = [np.asarray(dense(function(row, column))).item() for column in columns[first:]]
        if Y is X:
            gram[i:, i] = gram[i, i:]
    return gram


def _single_rows(X: Any) -> list[Any]:
    if sp.issparse(X):
        return [X[[i]] for i in range(X.shape[0])]
    return list(X.to_numpy() if hasattr(X, "to_numpy") else X)
