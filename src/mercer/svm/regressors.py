"""Support vector regression."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from mercer._contract.arguments import keep_arguments
from mercer._contract.private import Interval
from mercer.dual import PrecisionError, Problem, Settings
from mercer.dual.effort import REMEDY
from mercer.svm import formulations
from mercer.svm.base import COST, NU, BaseSVM
from mercer.svm.formulations import Machine
from mercer.svm.spaces import Space
from mercer.svm.training import Sample


class BaseSVR(RegressorMixin, BaseSVM):
    """One machine, whose value is the prediction."""

    def _tolerance(self, sample: Sample) -> float:
        """Targets in tiny units get a tolerance to match."""
        spread = float(np.ptp(sample.y))
        return float(self.tol * min(1.0, spread if spread > 1e-9 * abs(sample.y[0]) else 1.0))

    def _train_one(
        self,
        space: Space,
        costs: Sequence[float],
        problem: Problem,
        settings: Settings,
        guess: np.ndarray | None,
    ) -> list[Machine]:
        centre = float(problem.target.mean())  # centred targets keep their digits
        try:
            machines = formulations.train(
                space, problem._replace(target=problem.target - centre), costs, settings, guess
            )
        except PrecisionError as error:
            if costs[-1] < np.inf:
                raise
            raise PrecisionError(
                "No curve that float64 can hold keeps every row within epsilon, as C=inf demands. Lower C."
            ) from error
        return [machine._replace(intercept=machine.intercept + centre) for machine in machines]

    def predict(self, X: Any) -> np.ndarray:
        """The predicted value for each row."""
        return self._evaluate(X, lambda decisions: decisions[0])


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

    def _problem(self, rows: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Problem:
        return formulations.epsilon_svr(rows, y, weights, self.epsilon)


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

    def _problem(self, rows: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Problem:
        return formulations.nu_svr(rows, y, weights, self.nu)

    def _train_one(
        self,
        space: Space,
        costs: Sequence[float],
        problem: Problem,
        settings: Settings,
        guess: np.ndarray | None,
    ) -> list[Machine]:
        try:
            machines = super()._train_one(space, costs, problem, settings, guess)
        except PrecisionError:
            machines = []
        if machines and all(one.cut_short or abs(one.coef.sum()) <= 1e-7 * np.abs(one.coef).sum() for one in machines):
            return machines
        # If the curve does not use up ν, the tube has no width, and each small coefficient is the difference of two
        # variables as large as C. The same curve comes without that loss of digits from an ε of zero.
        exact = super()._train_one(space, costs, problem._replace(start=None, per_sign=False), settings, None)
        allowed = self.nu * problem.bound[0].sum()
        fits = [np.abs(one.coef).sum() <= cost * allowed for one, cost in zip(exact, costs, strict=True)]
        if not machines and not all(fits):
            raise PrecisionError(f"Float64 cannot resolve this tube. {REMEDY}")
        return [exact[stage] if fit else machines[stage] for stage, fit in enumerate(fits)]
