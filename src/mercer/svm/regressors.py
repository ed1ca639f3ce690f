"""Support vector regression."""

from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from mercer._contract.arguments import keep_arguments
from mercer._contract.private import Interval
from mercer.svm.base import COST, NU, BaseSVM
from mercer.svm.formulations import EpsilonRegression, Formulation, NuRegression


class BaseSVR(RegressorMixin, BaseSVM):
    """One machine, whose value is the prediction."""

    def predict(self, X: Any) -> np.ndarray:
        """The predicted value for each row."""
        return self._evaluate(X, self._rule().predictions)


class SVR(BaseSVR):
    """ε-support vector regression: minimise ½‖w‖² + C Σ max(0, |yᵢ − f(xᵢ)| − ``epsilon``).

    A drop-in for ``sklearn.svm.SVR``. The other parameters and the attributes are those of ``SVC``.
    """

    _parameter_constraints = BaseSVM._parameter_constraints | {
        "C": COST,
        "epsilon": [Interval(Real, 0, None, closed="left")],
    }
    epsilon: float

    def __init__(
        self, *, kernel: Any = "rbf", degree: int = 3, gamma: Any = "scale", coef0: float = 0.0, tol: float = 1e-3,
        C: float = 1.0, epsilon: float = 0.1, shrinking: bool = True, cache_size: float | None = None,
        verbose: bool = False, max_iter: int = -1, warm_start: bool = False, n_jobs: int | None = None,
    ) -> None:  # fmt: skip
        keep_arguments(locals())

    def _formulation(self) -> Formulation:
        return EpsilonRegression(self.epsilon)


class NuSVR(BaseSVR):
    """ν-support vector regression: the tube's width is fitted, so that at most ``nu`` of the rows lie outside.

    A drop-in for ``sklearn.svm.NuSVR``. The other parameters and the attributes are those of ``SVC``.
    """

    _parameter_constraints = BaseSVM._parameter_constraints | {
        "C": [Interval(Real, 0, None, closed="neither")],
        "nu": NU,
    }
    nu: float

    def __init__(
        self, *, nu: float = 0.5, C: float = 1.0, kernel: Any = "rbf", degree: int = 3, gamma: Any = "scale",
        coef0: float = 0.0, shrinking: bool = True, tol: float = 1e-3, cache_size: float | None = None,
        verbose: bool = False, max_iter: int = -1, warm_start: bool = False, n_jobs: int | None = None,
    ) -> None:  # fmt: skip
        keep_arguments(locals())

    def _formulation(self) -> Formulation:
        return NuRegression(self.nu)
