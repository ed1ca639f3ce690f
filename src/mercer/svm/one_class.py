"""The one-class SVM."""

from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin

from mercer._contract.arguments import keep_arguments
from mercer.svm.base import NU, BaseSVM
from mercer.svm.formulations import Formulation, OneClass
from mercer.svm.rules import InsideOrOut, Rule


class OneClassSVM(OutlierMixin, BaseSVM):
    """Novelty detection: a region of feature space that leaves out at most ``nu`` of the training rows.

    A drop-in for ``sklearn.svm.OneClassSVM``. The other parameters and the attributes are those of ``SVC``.
    """

    _parameter_constraints = BaseSVM._parameter_constraints | {"nu": NU}
    nu: float

    def __init__(
        self, *, kernel: Any = "rbf", degree: int = 3, gamma: Any = "scale", coef0: float = 0.0, tol: float = 1e-3,
        nu: float = 0.5, shrinking: bool = True, cache_size: float | None = None, verbose: bool = False,
        max_iter: int = -1, warm_start: bool = False, n_jobs: int | None = None,
    ) -> None:  # fmt: skip
        keep_arguments(locals())

    def _formulation(self) -> Formulation:
        return OneClass(self.nu)

    def _rule(self) -> Rule:
        return InsideOrOut()

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to the rows of ``X``; ``y`` is ignored."""
        return super().fit(X, y, sample_weight)

    @property
    def offset_(self) -> np.ndarray:
        """The threshold on ``score_samples``."""
        return -self.intercept_

    def decision_function(self, X: Any) -> np.ndarray:
        """Positive for a row inside the region."""
        return self._evaluate(X, self._rule().scores)

    def score_samples(self, X: Any) -> np.ndarray:
        """The decision value before the threshold is taken off."""
        return self.decision_function(X) + self.offset_

    def predict(self, X: Any) -> np.ndarray:
        """+1 for a row inside the region, and -1 for an outlier."""
        return self._evaluate(X, self._rule().predictions, signs_only=True)
