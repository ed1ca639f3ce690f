"""What an estimator's parameters ask for, as a record that a fit, a search and a certificate all read."""

from typing import Any, NamedTuple

from sklearn.base import clone

from mercer._conventions.kernel_names import NAMES
from mercer.kernels import Kernel, as_kernel
from mercer.svm.formulations import Formulation
from mercer.svm.gamma import scale_gammas
from mercer.svm.rules import Rule
from mercer.svm.validation import Sample


class Specification(NamedTuple):
    """Its values are as the user gave them, and are checked apart from this."""

    formulation: Formulation
    rule: Rule
    cost: float
    kernel: Any
    gamma: Any
    degree: int
    coef0: float
    tol: float
    max_iter: int
    class_weight: Any
    calibrates: bool = False  # whether it also fits probabilities
    random_state: Any = None  # of the folds for those

    @property
    def gamma_depends_on_rows(self) -> bool:
        return (
            isinstance(self.kernel, str) and self.kernel in NAMES and self.kernel != "linear" and self.gamma == "scale"
        )

    def kernel_for(self, X: Any, sample: Sample | None) -> Kernel | None:
        """The kernel object, or None for a precomputed matrix."""
        if not isinstance(self.kernel, str):
            return clone(self.kernel) if isinstance(self.kernel, Kernel) else as_kernel(self.kernel)
        if self.kernel == "precomputed":
            return None
        gamma = 1 / X.shape[1] if isinstance(self.gamma, str) else self.gamma
        if self.gamma_depends_on_rows and sample:
            gamma = float(scale_gammas(X, sample)[0])
        return as_kernel(self.kernel, gamma, self.degree, self.coef0)
