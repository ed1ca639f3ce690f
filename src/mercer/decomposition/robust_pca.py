"""PCA that a few gross errors cannot mislead."""

import numbers
import warnings
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import assert_all_finite
from sklearn.utils.validation import check_is_fitted

from mercer._contract.arguments import keep_arguments, validate_arguments
from mercer._contract.private import Interval
from mercer._machine.memory import require_memory
from mercer.decomposition.pursuit import constrained_split, principal_component_pursuit, robust_scores
from mercer.decomposition.stacks import Subspace, result_type
from mercer.linalg.eigen import with_fixed_signs
from mercer.linalg.interruption import all_or_nothing


class RobustPCA(Subspace):
    """Split data M into a part L of low rank and a part S of sparse errors, of any size. M is not centred.

    By default this is principal component pursuit, which minimises ‖L‖_* + λΣ|Sᵢⱼ| subject to L + S = M.
    Given ``nuclear_bound`` and ``n_outliers``, it minimises ‖M − L − S‖_F² subject to ‖L‖_* ≤ t and ‖S‖₀ ≤ K
    instead. ``X`` is a table or a stack of images, such as the frames of a video.

    Parameters
    ----------
    sparsity : float or None
        λ; by default 1/√max(n_samples, n_features). A larger one makes S sparser.
    nuclear_bound : float or None
        t, for the constrained form.
    n_outliers : int or None
        K, for the constrained form.
    tol : float
        Pursuit stops when ‖M − L − S‖_F ≤ tol·‖L‖_F; the constrained form, when a round gains less than this
        share of its objective.
    max_iter : int

    Attributes
    ----------
    low_rank_, sparse_ : ndarray, the shape of ``X``
    components_ : ndarray of shape (n_components_, n_features), or a stack of images
        An orthonormal basis of the rows of L: its right singular vectors.
    singular_values_ : ndarray of shape (n_components_,)
    n_components_ : int
        The rank of L.
    sparsity_ : float
        λ, which ``transform`` uses for either form.
    objective_curve_ : ndarray of shape (n_iter_,)
    n_iter_ : int
    """

    _accept_sparse = False
    _parameter_constraints = {
        "sparsity": [Interval(numbers.Real, 0, None, closed="neither"), None],
        "nuclear_bound": [Interval(numbers.Real, 0, None, closed="left"), None],
        "n_outliers": [Interval(numbers.Integral, 0, None, closed="left"), None],
        "tol": [Interval(numbers.Real, 0, 1, closed="left")],
        "max_iter": [Interval(numbers.Integral, 1, None, closed="left")],
    }

    def __init__(
        self,
        sparsity: float | None = None,
        *,
        nuclear_bound: float | None = None,
        n_outliers: int | None = None,
        tol: float = 1e-7,
        max_iter: int = 1000,
    ) -> None:
        keep_arguments(locals())

    @all_or_nothing
    def fit(self, X: Any, y: Any = None) -> Self:
        """Split ``X``; ``y`` is ignored."""
        validate_arguments(self)
        if (self.nuclear_bound is None) != (self.n_outliers is None):
            raise ValueError("The constrained form needs both nuclear_bound and n_outliers.")
        X, shape = self._first_rows(X)
        require_memory(40 * X.size, f"Robust PCA of {X.shape[0]:,} x {X.shape[1]:,} data")
        sparsity = float(self.sparsity or max(X.shape) ** -0.5)
        if self.nuclear_bound is None or self.n_outliers is None:
            split = principal_component_pursuit(X, sparsity, self.tol, self.max_iter)
        else:
            split = constrained_split(X, self.nuclear_bound, self.n_outliers, self.tol, self.max_iter)
        if not split.converged:
            message = f"Robust PCA did not reach tol={self.tol} in {self.max_iter} iterations. Raise max_iter."
            warnings.warn(message, ConvergenceWarning, stacklevel=4)
        dtype = result_type(X)
        self.low_rank_: np.ndarray = split.low_rank.astype(dtype, copy=False).reshape(len(X), *shape)
        self.sparse_: np.ndarray = split.sparse.astype(dtype, copy=False).reshape(len(X), *shape)
        self.n_components_ = len(split.components)
        self.components_ = with_fixed_signs(np.ascontiguousarray(split.components)).reshape(self.n_components_, *shape)
        self.singular_values_, self.sparsity_ = split.singular_values, sparsity
        self.objective_curve_, self.n_iter_ = split.objectives, len(split.objectives)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """The coordinates of each sample's low-rank part, which its own gross errors do not disturb."""
        X = self._new_rows(X)
        assert_all_finite(X, input_name="X")
        scores = np.empty((len(X), 0))
        if self.n_components_:
            scores = robust_scores(X, self._basis, self.singular_values_, self.sparsity_)
        return scores.astype(result_type(X), copy=False)

    def inverse_transform(self, X: Any) -> np.ndarray:
        """The samples, or images, that have these coordinates."""
        check_is_fitted(self)
        return self._combine(X)
