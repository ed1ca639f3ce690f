"""Support vector classifiers."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from mercer._contract.arguments import keep_arguments
from mercer._contract.private import Hidden, StrOptions
from mercer.svm.base import COST, NU, BaseSVM
from mercer.svm.formulations import CostClassification, Formulation, NuClassification
from mercer.svm.probability import calibrate, probabilities
from mercer.svm.rules import Vote
from mercer.svm.spaces import Space
from mercer.svm.specification import Specification
from mercer.svm.validation import Sample


class BaseSVC(ClassifierMixin, BaseSVM):
    """One machine for each pair of classes, and a vote."""

    _parameter_constraints = BaseSVM._parameter_constraints | {
        # The word is scikit-learn's default, and arrives with the parameters of one of its models.
        "probability": ["boolean", Hidden(StrOptions({"deprecated"}))],
        "class_weight": [StrOptions({"balanced"}), dict, None],
        "decision_function_shape": [StrOptions({"ovr", "ovo"})],
        "break_ties": ["boolean"],
        "random_state": ["random_state"],
    }
    probability: Any
    class_weight: Any
    decision_function_shape: str
    break_ties: bool
    random_state: Any

    def _calibrates(self) -> bool:
        return bool(self.probability) and self.probability != "deprecated"

    def _rule(self) -> Vote:
        return Vote(self.decision_function_shape, self.break_ties)

    def specify(self) -> Specification:
        return super().specify()._replace(calibrates=self._calibrates(), random_state=self.random_state)

    def _n_uses(self) -> int:
        return super()._n_uses() * (3 if self._calibrates() else 1)

    def _describe(self, space: Space, sample: Sample, memory: int) -> None:
        self.probA_ = self.probB_ = np.empty(0)
        if self._calibrates():
            asked = self.specify()
            (self.probA_,), (self.probB_,) = calibrate(asked, space, sample, [float(asked.cost)], memory)
        self.classes_: Any = sample.classes
        self.class_weight_ = sample.class_weights

    def decision_function(self, X: Any) -> np.ndarray:
        """For two classes, a value that is positive for ``classes_[1]``. For more, a score for each class,
        or with ``decision_function_shape="ovo"`` for each pair, positive for its first class."""
        return self._evaluate(X, lambda decisions: self._rule().scores(decisions, self.classes_))

    def predict(self, X: Any) -> np.ndarray:
        """The class that wins the pairs' vote, or with ``probability=True`` the most probable one."""
        self._check_fitted()
        (rule := self._rule()).check()
        if self._calibrates() and len(self.probA_):
            return self.classes_[self._evaluate(X, lambda decisions: self._probabilities(decisions).argmax(axis=1))]
        return self._evaluate(X, lambda decisions: rule.predictions(decisions, self.classes_), rule.needs_only_signs)

    def _probabilities(self, decisions: np.ndarray) -> np.ndarray:
        return probabilities(decisions, self.probA_, self.probB_, len(self.classes_))

    def _offers_probabilities(self) -> bool:
        if not self._calibrates():
            raise AttributeError("predict_proba is not available when probability=False")
        return True

    @available_if(_offers_probabilities)
    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each class, in the order of ``classes_``."""
        self._check_fitted()
        if not len(self.probA_):
            raise NotFittedError("predict_proba is not available when fitted with probability=False")
        return self._evaluate(X, self._probabilities)

    @available_if(_offers_probabilities)
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithm of ``predict_proba``."""
        return np.log(self.predict_proba(X))


class SVC(BaseSVC):
    """C-support vector classification: minimise ½‖w‖² + C Σ ξᵢ with yᵢ (wᵀφ(xᵢ) + b) ≥ 1 − ξᵢ, ξᵢ ≥ 0.

    A drop-in for ``sklearn.svm.SVC``. More than two classes are handled pair by pair.

    Parameters
    ----------
    C : float
        The cost of slack. ``numpy.inf`` asks for a hard margin, and raises ``NotSeparableError`` if there is none.
    kernel : str, Kernel or callable
        "rbf", "linear", "poly", "sigmoid", "laplacian", "cauchy", "matern", "chi2", "intersection", "minmax",
        "tanimoto", "precomputed", an object from ``mercer.kernels``, or a function of two blocks of rows.
    degree, gamma, coef0
        Parameters of the named kernels. ``gamma="scale"`` is 1 / (columns x variance), "auto" 1 / columns.
    shrinking : bool
        No effect: the solver always shrinks, and checks every row before it stops.
    probability : bool
        Also fit probabilities, on held-out folds. ``predict`` then returns the most probable class.
    tol : float
        LIBSVM's stopping tolerance. The violation recomputed in float64 is within twice this.
    cache_size : float, optional
        The memory budget in megabytes. By default a quarter of what the process may use.
    class_weight : dict or "balanced", optional
        A weight of k counts each row of the class k times.
    verbose : bool
        Report the steps and support vectors on standard error.
    max_iter : int
        A limit on the solver's steps for each machine, or -1 for none.
    decision_function_shape : {"ovr", "ovo"}
        A score for each class, or for each pair.
    break_ties : bool
        Settle tied votes by confidence, rather than for the first class.
    random_state : int or RandomState, optional
        Shuffles the folds of ``probability``. None gives the same folds every time.
    warm_start : bool
        Start from the last fit's coefficients, matching rows by position.
    n_jobs : int, optional
        Threads; by default every usable core. Results do not depend on it.

    Attributes
    ----------
    classes_, class_weight_, coef_, dual_coef_, intercept_, n_iter_, n_support_, support_, support_vectors_
        As in scikit-learn.
    kernel_ : Kernel or None
        The kernel with its parameters resolved.
    """

    _parameter_constraints = BaseSVC._parameter_constraints | {"C": COST}

    def __init__(
        self, *, C: float = 1.0, kernel: Any = "rbf", degree: int = 3, gamma: Any = "scale", coef0: float = 0.0,
        shrinking: bool = True, probability: bool = False, tol: float = 1e-3, cache_size: float | None = None,
        class_weight: Any = None, verbose: bool = False, max_iter: int = -1, decision_function_shape: str = "ovr",
        break_ties: bool = False, random_state: Any = None, warm_start: bool = False, n_jobs: int | None = None,
    ) -> None:  # fmt: skip
        keep_arguments(locals())

    def _formulation(self) -> Formulation:
        return CostClassification()


class NuSVC(BaseSVC):
    """ν-support vector classification: at most ν of the rows are margin errors, and at least ν support vectors.

    A drop-in for ``sklearn.svm.NuSVC``. The other parameters and the attributes are those of ``SVC``.
    """

    _parameter_constraints = BaseSVC._parameter_constraints | {"nu": NU}
    nu: float

    def __init__(
        self, *, nu: float = 0.5, kernel: Any = "rbf", degree: int = 3, gamma: Any = "scale", coef0: float = 0.0,
        shrinking: bool = True, probability: bool = False, tol: float = 1e-3, cache_size: float | None = None,
        class_weight: Any = None, verbose: bool = False, max_iter: int = -1, decision_function_shape: str = "ovr",
        break_ties: bool = False, random_state: Any = None, warm_start: bool = False, n_jobs: int | None = None,
    ) -> None:  # fmt: skip
        keep_arguments(locals())

    def _formulation(self) -> Formulation:
        return NuClassification(self.nu)
