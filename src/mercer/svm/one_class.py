"""The one-class SVM."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin

from mercer._contract.arguments import keep_arguments
from mercer.dual import Problem, Settings
from mercer.svm import formulations
from mercer.svm.base import NU, BaseSVM
from mercer.svm.formulations import Machine
from mercer.svm.spaces import Space
from mercer.svm.training import Sample


def _labels(decisions: np.ndarray) -> np.ndarray:
    return np.where(decisions[0] > 0, 1, -1).astype(np.intp)


class OneClassSVM(OutlierMixin, BaseSVM):
    """Novelty detection: a region of feature space that leaves out at most ``nu`` of the training rows.

    A drop-in for ``sklearn.svm.OneClassSVM``. The other parameters and the attributes are those of ``SVC``.
    """

    _task = "outliers"
    _parameter_constraints = BaseSVM._parameter_constraints | {"nu": NU}
    nu: float

    def __init__(
        self, *, kernel: Any = "rbf", degree: int = 3, gamma: Any = "scale", coef0: float = 0.0, tol: float = 1e-3,
        nu: float = 0.5, shrinking: bool = True, cache_size: float | None = None, verbose: bool = False,
        max_iter: int = -1, warm_start: bool = False, n_jobs: int | None = None,
    ) -> None:  # fmt: skip
        keep_arguments(locals())

    def _problem(self, rows: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Problem:
        return formulations.one_class(rows, weights, self.nu)

    def _tolerance(self, sample: Sample) -> float:
        """Decision values shrink with Σα = νn, and the tolerance must shrink with them."""
        return float(self.tol * min(1.0, self.nu * sample.weights.sum()))

    def _predicts_by_signs(self) -> bool:
        return True

    def _train_one(
        self,
        space: Space,
        costs: Sequence[float],
        problem: Problem,
        settings: Settings,
        guess: np.ndarray | None,
    ) -> list[Machine]:
        (machine,) = formulations.train(space, problem, costs, settings, guess)
        # Rows on the boundary are inside. Left to rounding, about half of them would be called outliers.
        slack = 0.0 if machine.cut_short else machine.headroom + 1e-4 * settings.tol + 1e-13 * abs(machine.intercept)
        return [machine._replace(intercept=machine.intercept + slack)]

    def _predictions(self, decisions: np.ndarray, classes: Any) -> np.ndarray:
        return _labels(decisions)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to the rows of ``X``; ``y`` is ignored."""
        return super().fit(X, y, sample_weight)

    @property
    def offset_(self) -> np.ndarray:
        """The threshold on ``score_samples``."""
        return -self.intercept_

    def decision_function(self, X: Any) -> np.ndarray:
        """Positive for a row inside the region."""
        return self._evaluate(X, lambda decisions: decisions[0])

    def score_samples(self, X: Any) -> np.ndarray:
        """The decision value before the threshold is taken off."""
        return self.decision_function(X) + self.offset_

    def predict(self, X: Any) -> np.ndarray:
        """+1 for a row inside the region, and -1 for an outlier."""
        return self._evaluate(X, _labels, signs_only=True)
