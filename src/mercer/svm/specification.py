"""What an estimator's parameters ask for, as a record that a fit, a search and a certificate all read."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from mercer._conventions.kernel_names import NAMES
from mercer.kernels import Kernel, as_kernel
from mercer.svm.formulations import Formulation
from mercer.svm.gamma import entry_moments
from mercer.svm.rules import Rule
from mercer.svm.validation import Data, Sample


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
        return isinstance(self.kernel, str) and "gamma" in NAMES.get(self.kernel, ("", ()))[1] and self.gamma == "scale"

    def scale_gammas(self, X: Any, sample: Sample) -> np.ndarray:
        """One for each of the sample's fits. The chi-squared distance is a squared one, divided by the entries."""
        means, variances = entry_moments(X, sample)
        return np.where(variances > 0, (means if self.kernel == "chi2" else 1) / (X.shape[1] * variances + 1e-300), 1.0)

    def kernel_for(self, data: Data, sample: Sample | None) -> Kernel | None:
        """The kernel object, or None for a precomputed matrix."""
        if not isinstance(self.kernel, str):
            return (
                clone(self.kernel).by_position(data.names)
                if isinstance(self.kernel, Kernel)
                else as_kernel(self.kernel)
            )
        if self.kernel == "precomputed":
            return None
        gamma = 1 / data.X.shape[1] if isinstance(self.gamma, str) else self.gamma
        if self.gamma_depends_on_rows and sample:
            gamma = abs(float(self.scale_gammas(data.X, sample)[0]))  # the kernel itself refuses negative entries
        return as_kernel(self.kernel, gamma, self.degree, self.coef0)
