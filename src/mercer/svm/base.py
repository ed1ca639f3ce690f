"""What the five estimators share: fitting, fitted attributes and prediction."""

import abc
import sys
import weakref
from collections.abc import Callable, Sequence
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator

from mercer._contract.arguments import validate_arguments
from mercer._contract.arrays import dense
from mercer._contract.attributes import check_attributes
from mercer._contract.checking import count_rows, require_fitted
from mercer._contract.private import Interval, StrOptions, _align_api_if_sparse, _safe_indexing
from mercer._conventions.kernel_names import NAMES
from mercer._machine.memory import memory_budget
from mercer._machine.threads import limit_threads, map_row_chunks
from mercer.kernels import FeatureMap, Kernel
from mercer.kernels.gram import Mixture
from mercer.kernels.sums import writable
from mercer.kernels.watching import lock_large_arrays, snapshots
from mercer.paths import Step
from mercer.svm.expansion import Expansion
from mercer.svm.first_answers import first_decisions, needs_no_compiler
from mercer.svm.formulations import Formulation
from mercer.svm.path import plan_svm_path
from mercer.svm.prediction import Evaluator
from mercer.svm.rules import Rule
from mercer.svm.spaces import Space
from mercer.svm.specification import Specification
from mercer.svm.training import Trained, pair_targets, train
from mercer.svm.validation import Data, Sample, check_data, check_rows, require_two_classes, take_sample

COST = [Interval(Real, 0, None, closed="right")]
NU = [Interval(Real, 0, 1, closed="right")]
_WATCHED = ("dual_coef_", "intercept_", "n_support_", "support_", "support_vectors_", "kernel_")
_WATCHED_IF_LINEAR = ("normals_", "intercept_")

# Support vectors laid out for prediction, kept beside their models so that none is pickled or saved.
_evaluators: weakref.WeakKeyDictionary[Any, tuple[Any, Evaluator]] = weakref.WeakKeyDictionary()


class BaseSVM(BaseEstimator, abc.ABC):
    """A kernel machine. Subclasses state their dual problem."""

    _parameter_constraints: dict[str, Any] = {
        "kernel": [StrOptions({*NAMES, "precomputed"}), callable],
        "degree": [Interval(Integral, 0, None, closed="left")],
        "gamma": [StrOptions({"scale", "auto"}), Interval(Real, 0, None, closed="left")],
        "coef0": [Interval(Real, None, None, closed="neither")],
        "tol": [Interval(Real, 0, None, closed="neither")],
        "shrinking": ["boolean"],
        "cache_size": [Interval(Real, 0, None, closed="neither"), None],
        "verbose": ["verbose"],
        "max_iter": [Interval(Integral, -1, None, closed="left")],
        "warm_start": ["boolean"],
        "n_jobs": [Integral, None],
    }
    takes_batches = True
    kernel: Any
    degree: int
    gamma: Any
    coef0: float
    tol: float
    cache_size: float | None
    verbose: bool
    max_iter: int
    warm_start: bool
    n_jobs: int | None

    @abc.abstractmethod
    def _formulation(self) -> Formulation: ...

    def _rule(self) -> Rule:
        return Rule()

    def specify(self) -> Specification:
        """What the parameters ask for, as the record that ``mercer.svm.training`` works from."""
        kernel = self.kernel, self.gamma, self.degree, self.coef0
        cost, class_weight = getattr(self, "C", 1.0), getattr(self, "class_weight", None)
        return Specification(self._formulation(), self._rule(), cost, *kernel, self.tol, self.max_iter, class_weight)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to the rows of ``X``. A weight of k counts as k copies of a row, and of zero as none.

        A fit that fails or is interrupted leaves the model as it was.
        """
        validate_arguments(self)
        before = vars(self).copy()
        try:
            with limit_threads(self.n_jobs):
                self._fit(self.specify(), check_data(self, X, y, sample_weight, self._rule().target))
        except BaseException:
            self.__dict__ = before
            raise
        if self.verbose:
            print(
                f"[Mercer] {np.sum(self.n_iter_):,} steps, {len(self.support_):,} support vectors",
                file=sys.stderr,
            )
        return self

    def _fit(self, asked: Specification, data: Data) -> None:
        sample = take_sample(data, np.arange(len(data.y)), asked.class_weight)
        require_two_classes(data, sample)
        kernel = asked.kernel_for(data, sample)
        space, memory = data.spaces().of(kernel, self._n_uses(), memory_budget(self.cache_size))
        guess = self._previous_table(sample, len(data.y)) if self.warm_start else None
        trained = train(asked, space, sample, [float(asked.cost)], memory, guess)
        self._describe(space, sample, memory)
        self._store(data.X, kernel, trained, sample.classes is not None)

    def _n_uses(self) -> int:
        """About how many times over the solver will want each kernel value."""
        return 2

    def _describe(self, space: Space, sample: Sample, memory: int) -> None:
        """Set the fitted attributes that are a subclass's own."""

    @property
    def _sign(self) -> int:
        """scikit-learn reports a binary classifier with the opposite sign to LIBSVM's."""
        return -1 if len(self.n_support_) == 2 else 1

    def _signed(self, table: np.ndarray) -> np.ndarray:
        """Between the two conventions. The table of many classes is large, and needs no copy."""
        return 0.0 - table if self._sign < 0 else table

    def _store(self, X: Any, kernel: Kernel | None, trained: Trained, has_classes: bool) -> None:
        mixture, intercepts, normals = trained.expansion
        like_X = _align_api_if_sparse if sp.issparse(X) else np.asarray
        self.kernel_ = kernel
        self.support_ = mixture.rows.astype(np.int32)
        self.n_support_ = (mixture.segments[1:] - mixture.segments[:-1]).astype(np.int32)
        if kernel is None:
            self.support_vectors_: Any = np.empty((0, 0))
        elif not kernel.needs_numbers:
            self.support_vectors_ = _safe_indexing(X, mixture.rows)
        elif isinstance(X, np.ndarray):
            self.support_vectors_ = vectors = np.empty(
                (len(mixture.rows), X.shape[1]), float if X.itemsize > 1 else "f4"
            )
            map_row_chunks(lambda part: np.copyto(vectors[part], X[mixture.rows[part]]), vectors.shape)
        else:
            self.support_vectors_ = like_X(X[mixture.rows].astype(np.float64, copy=False))
        self.dual_coef_: Any = like_X(self._signed(mixture.weights))
        self.intercept_ = self._sign * intercepts + 0.0
        self.normals_: Any = None if normals is None else like_X(self._sign * normals)
        self.n_iter_: Any = trained.n_iter[0] if has_classes else int(trained.n_iter[0, 0])
        self.fit_status_ = int(trained.cut_short)
        self.shape_fit_ = X.shape if hasattr(X, "shape") else (count_rows(X),)

    def _previous_table(self, sample: Sample, n_samples: int) -> np.ndarray | None:
        """The last fit's coefficients over the sample's rows. Rows are matched by position."""
        if not hasattr(self, "support_") or len(self.n_support_) != len(sample.segments) - 1:
            return None
        table = np.zeros((self.dual_coef_.shape[0], max(n_samples, self.shape_fit_[0])))
        table[:, self.support_] = self._sign * dense(self.dual_coef_)
        return table[:, sample.rows]

    def _expansion(self) -> Expansion:
        """The fitted machines over the support vectors, with LIBSVM's signs."""
        check_attributes(self)
        segments = np.concatenate([[0], np.cumsum(self.n_support_, dtype=np.int64)])
        weights, targets = writable(self._signed(dense(self.dual_coef_))), pair_targets(len(self.n_support_))
        mixture = Mixture(np.arange(len(self.support_)), weights, segments, targets, len(self.intercept_))
        normals = None if self.normals_ is None else self._sign * self.normals_
        if normals is not None and normals.shape[0] == 1:
            normals = dense(normals)
        return Expansion(mixture, self._sign * self.intercept_, normals)

    def _evaluate(self, X: Any, finish: Callable[[np.ndarray], np.ndarray], signs_only: bool = False) -> np.ndarray:
        self._check_fitted()
        X = check_rows(self, X, "precomputed" if self.kernel_ is None else self.kernel_, reset=False)
        if self.normals_ is None and needs_no_compiler(self.kernel_, self.support_vectors_, X, self.intercept_):
            decisions = first_decisions(self.kernel_, self.support_vectors_, self._expansion(), X, self.tol)
            if decisions is not None:
                return finish(decisions)
        watched, held = _WATCHED if self.normals_ is None else _WATCHED_IF_LINEAR, vars(self).get
        known, evaluator = _evaluators.get(self, (None, None))
        if evaluator is None or known != snapshots(map(held, watched)):
            lock_large_arrays(self, watched)
            evaluator = Evaluator(self.kernel_, self.support_vectors_, self.support_, self._expansion(), self.tol)
            _evaluators[self] = snapshots(map(held, watched)), evaluator
        return evaluator.map(X, finish, signs_only, self.n_jobs, self.cache_size)

    def _check_fitted(self) -> None:
        require_fitted(self, "support_")

    @property
    def coef_(self) -> Any:
        """w for each machine: a weight for each column under the linear kernel, or each feature of a `FeatureMap`."""
        if getattr(self, "normals_", None) is not None:
            coef = self.normals_.copy()
        elif isinstance(kernel := getattr(self, "kernel_", None), FeatureMap) and len(self.support_):
            coef = self._sign * self._expansion().mixture.combine(kernel.features(self.support_vectors_))
        else:
            raise AttributeError("coef_ is only available when fitted with a linear kernel or a FeatureMap")
        (coef.data if sp.issparse(coef) else coef).flags.writeable = False
        return coef

    @property
    def _gamma(self) -> float:
        """The value that "scale" or "auto" came to. scikit-learn's users read it under this name."""
        return getattr(self.kernel_, "gamma", 0.0)

    def plan_path(self, candidates: Sequence[dict[str, Any]], n_splits: int, batch: int = 1) -> Step | None:
        """Share Gram matrices between candidates and folds, and warm-start along C. See ``mercer.paths``."""
        return plan_svm_path(self, candidates, n_splits, batch)

    def product_slack(self, candidates: Sequence[dict[str, Any]], n_rows: int) -> float:
        """If a plan needs only the rows' dot products, an error in a squared length that cannot show; and else 0."""
        asked, costs = self.specify(), [candidate.get("C", getattr(self, "C", 1.0)) for candidate in candidates]
        is_plain = all(candidate.keys() <= {"C"} for candidate in candidates) and not isinstance(
            asked.class_weight, dict
        )
        is_linear = isinstance(self.kernel, str) and self.kernel == "linear" and asked.formulation.has_fixed_bounds
        are_numbers = all(isinstance(value, Real) and float(value) > 0 for value in (self.tol, *costs))
        if not (is_plain and is_linear and are_numbers):
            return 0.0
        return self.tol / 10 / max(costs) / (n_rows if asked.class_weight else 1)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = isinstance(self.kernel, str) and self.kernel == "precomputed"
        tags.input_tags.sparse = not tags.input_tags.pairwise
        return tags
