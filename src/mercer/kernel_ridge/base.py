"""What the kernel ridge estimators share: their kernel, their input, and their predictions."""

import functools
import weakref
from numbers import Real
from typing import Any

import numpy as np
import scipy.sparse as sp
import sklearn.kernel_ridge
from sklearn.base import BaseEstimator
from sklearn.metrics import pairwise_kernels
from sklearn.metrics.pairwise import additive_chi2_kernel
from sklearn.utils import gen_batches
from sklearn.utils.extmath import row_norms
from sklearn.utils.validation import check_consistent_length, validate_data

from mercer._contract.arrays import dense
from mercer._contract.attributes import check_attributes
from mercer._contract.checking import checked_rows, checked_rows_and_targets, count_rows, require_fitted, take_rows
from mercer._contract.private import Interval, StrOptions, checked_weights, constraints_of
from mercer._conventions.kernel_names import NAMES
from mercer._machine.memory import memory_budget
from mercer.kernel_ridge.solving import solve
from mercer.kernel_ridge.system import System, finite, kernel_sums
from mercer.kernels import FeatureMap, Function, Kernel, as_kernel
from mercer.kernels.base import FLOATS
from mercer.kernels.gram import Gram
from mercer.kernels.rows import own_rows, training_rows
from mercer.kernels.sharing import SharedGrams, remembered_for
from mercer.kernels.watching import lock_large_arrays, snapshots

_BATCH_ENTRIES = 1 << 20
_INPUT: dict[str, Any] = {"accept_sparse": "csr", "dtype": FLOATS}
# By model: what it held, and its rows as the sweep reads them, which take longer to lay out than a row to predict.
_grams: weakref.WeakKeyDictionary[Any, tuple[Any, Gram]] = weakref.WeakKeyDictionary()


def _unit_rows(X: Any) -> Any:
    lengths = finite(row_norms(X := X.astype(np.float64)))
    lengths[lengths == 0] = 1
    if sp.issparse(X):
        X.data /= lengths.repeat(np.diff(X.indptr))
        return X
    return np.divide(X, lengths[:, None], out=X)


def _additive_chi2(A: Any, B: Any) -> np.ndarray:
    return additive_chi2_kernel(A.astype(np.float64), B.astype(np.float64))


def distinct_penalties(alphas: np.ndarray, n_targets: int) -> tuple[np.ndarray, np.ndarray]:
    """Of one penalty, or one for each target: the distinct ones, and the place of each among those."""
    if len(alphas) not in (1, n_targets):
        raise ValueError(f"alpha has {len(alphas)} penalties for {n_targets} targets.")
    return np.unique(alphas, return_inverse=True)


class KernelModel(BaseEstimator):
    """A model that scores a sample by Σcᵢk(xᵢ, x) + b."""

    kernel: Any
    gamma: Any
    degree: Any
    coef0: Any
    kernel_params: Any
    fit_intercept: bool
    cache_size: Any
    dual_coef_: Any
    intercept_: Any
    _encode: Any
    _decode: Any
    _parameter_constraints: dict[str, Any] = {
        **{name: constraints_of(sklearn.kernel_ridge.KernelRidge)[name] for name in ("gamma", "degree", "coef0")},
        "kernel": [StrOptions({*NAMES, "cosine", "additive_chi2", "polynomial", "precomputed"}), callable],
        "kernel_params": [dict, None],
        "fit_intercept": ["boolean"],
        "cache_size": [Interval(Real, 0, None, closed="neither"), None],
    }

    @property
    def kernel_(self) -> Kernel | None:
        """The kernel as an object, or None if it is precomputed."""
        require_fitted(self, "dual_coef_")
        return self._kernel()

    def _kernel(self) -> Kernel | None:
        kernel = self.kernel
        if isinstance(kernel, Kernel):
            return kernel.by_position(getattr(self, "feature_names_in_", None))
        if callable(kernel):
            return Function(functools.partial(pairwise_kernels, metric=kernel, **(self.kernel_params or {})))
        if kernel == "cosine":
            return FeatureMap(_unit_rows)
        if kernel == "additive_chi2":
            return Function(_additive_chi2)
        if kernel == "precomputed":
            return None
        usual = 1.0 if kernel == "chi2" else 1 / self.n_features_in_
        degree = int(self.degree) if self.degree == int(self.degree) else self.degree
        name = "poly" if kernel == "polynomial" else kernel
        return as_kernel(name, usual if self.gamma is None else self.gamma, degree, self.coef0)

    @property
    def _takes_objects(self) -> bool:
        return not getattr(self.kernel, "needs_numbers", True)

    def _checked(self, X: Any, y: Any, sample_weight: Any) -> tuple[Any, np.ndarray, Any]:
        if self._takes_objects:
            y = validate_data(self, y=y, multi_output=True)
            check_consistent_length(X, y)
            validate_data(self, X, skip_check_array=True)
            X = training_rows(self._kernel(), X)
        else:
            X, y = checked_rows_and_targets(self, X, y, multi_output=True, **_INPUT)
        if self.kernel == "precomputed" and X.shape[0] != X.shape[1]:
            raise ValueError(f"A precomputed kernel must be a square matrix, not {X.shape[0]} x {X.shape[1]}.")
        y = dense(y)
        return X, y, None if sample_weight is None else checked_weights(sample_weight, y)

    def _gram(self, X: Any) -> tuple[Gram, int]:
        """The Gram matrix of checked rows, and the bytes that are left for solving."""
        kernel, memory = self._kernel(), memory_budget(self.cache_size)
        if kernel is not None and (kernel.needs_numbers or isinstance(kernel, FeatureMap)):
            return kernel.gram(X), memory
        grams = SharedGrams(X if kernel else dense(X), np.zeros(count_rows(X), int), functions=remembered_for(X))
        return grams.gram(kernel, 1, memory)

    def _fit(self, X: Any, system: System, alphas: np.ndarray, memory: int, flat: bool) -> None:
        """Solve with one penalty, or one for each target, and keep the model in scikit-learn's shapes."""
        distinct, own = distinct_penalties(alphas, n_targets := len(system.targets))
        coefficients = system.coefficients(solve(system, distinct, memory)[own, np.arange(n_targets)])
        dual, intercepts = np.zeros((count_rows(X), n_targets)), system.intercepts(coefficients)
        dual[system.rows] = coefficients.T
        self.dual_coef_, self.intercept_ = (dual[:, 0], intercepts[0]) if flat else (dual, intercepts)
        # A copy, or else the model would change with the user's array. A precomputed matrix is never read again.
        self.X_fit_ = X.copy() if hasattr(X, "copy") and self.kernel != "precomputed" else X

    def _scores(self, X: Any) -> np.ndarray:
        require_fitted(self, "dual_coef_")
        if self._takes_objects:
            check_attributes(self)
            X = own_rows(validate_data(self, X, reset=False, skip_check_array=True))
        else:
            X = checked_rows(self, X, reset=False, **_INPUT)
        if len(self.dual_coef_) != count_rows(self.X_fit_):
            raise ValueError(
                f"The arrays of this {type(self).__name__} do not fit X_fit_. Was it altered after its fit?"
            )
        if self.kernel == "precomputed":
            return X @ self.dual_coef_ + self.intercept_
        gram, rows, n_new = self._fitted_gram(), np.arange(len(self.dual_coef_)), count_rows(X)
        lines = np.ascontiguousarray(self.dual_coef_.reshape(len(rows), -1).T, np.float64)
        length = (X.nnz // n_new if sp.issparse(X) else np.prod(getattr(X, "shape", ())[1:])) + gram.row_length
        scores = np.empty((n_new, len(lines)))
        for batch in gen_batches(n_new, max(512, _BATCH_ENTRIES // int(length + len(lines)))):
            new = X if batch.stop - batch.start == n_new else take_rows(X, batch)
            scores[batch] = kernel_sums(gram.against(new), rows, lines, np.arange(batch.stop - batch.start)).T
        return scores.reshape(n_new, *self.dual_coef_.shape[1:]) + self.intercept_

    def _fitted_gram(self) -> Gram:
        kernel: Any = self._kernel()
        known, gram = _grams.get(self, (None, None))
        if gram is None or known != snapshots([self.X_fit_, kernel]):
            lock_large_arrays(self, ["X_fit_"])
            gram = kernel.gram(self.X_fit_)
            _grams[self] = snapshots([self.X_fit_, kernel]), gram
        return gram

    def predict(self, X: Any) -> np.ndarray:
        """The predicted target or class of each sample."""
        return self._decode(self._scores(X))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags
