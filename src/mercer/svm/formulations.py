"""What sets the five SVMs apart in training: each one's dual problem, its tolerance, and how it is solved."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from mercer.dual import PrecisionError, Problem, Settings
from mercer.dual.effort import REMEDY
from mercer.svm import problems
from mercer.svm.machines import Machine, solve_costs
from mercer.svm.margin_search import train_hard_margin, train_nu_svc
from mercer.svm.small_pairs import SmallTask, Solved, train_small_pairs, train_small_regressions
from mercer.svm.spaces import Space
from mercer.svm.validation import Sample


class Task(NamedTuple):
    """One machine to train, for each of the rising ``costs``. ``guess`` holds coefficients to start the first from."""

    space: Space
    problem: Problem
    costs: Sequence[float]
    settings: Settings
    guess: np.ndarray | None


class Formulation:
    """A kind of SVM, with its ν or ε. The cost C is left open, since a search tries several."""

    # Whether each row's bound is its own affair. Then Σβ = 0, and a row that is no support vector can be left out.
    has_fixed_bounds = False

    def problem(self, rows: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Problem:
        """One machine's dual problem, for C = 1."""
        raise NotImplementedError

    def solve(self, task: Task) -> list[Machine]:
        return solve_costs(*task)

    def solve_small(self, task: SmallTask) -> Iterable[Solved]:
        """Those of many machines, with finite costs, that can be solved together."""
        return ()

    def tolerance(self, tol: float, sample: Sample) -> float:
        """``tol`` in the units of the decision values."""
        return tol

    def for_fold(self, part: Sample) -> Self:
        return self


class CostClassification(Formulation):
    has_fixed_bounds = True

    def solve_small(self, task: SmallTask) -> Iterable[Solved]:
        return train_small_pairs(task)

    def problem(self, rows: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Problem:
        return problems.c_svc(rows, y, weights)

    def solve(self, task: Task) -> list[Machine]:
        soft = [cost for cost in task.costs if cost < np.inf]
        machines = solve_costs(*task._replace(costs=soft)) if soft else []
        if len(soft) < len(task.costs):
            machines.append(train_hard_margin(task.space, task.problem.rows, task.problem.target, task.settings))
        return machines


@dataclass
class NuClassification(Formulation):
    nu: float

    def problem(self, rows: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Problem:
        return problems.nu_svc(rows, y, weights, self.nu)

    def solve(self, task: Task) -> list[Machine]:
        return [train_nu_svc(task.space, task.problem, task.settings, task.guess)]

    def for_fold(self, part: Sample) -> Self:
        """A fold's classes are a little less even, which must not make nu infeasible."""
        totals = np.bincount(part.y, part.weights)
        return type(self)(min(self.nu, 2 * totals.min() / (totals.min() + totals.max())))

    def report_zero_margins(self, empty: list[bool]) -> None:
        """``empty`` says which pairs of classes have no support vector."""
        message = (
            f"At nu={self.nu}, {sum(empty)} of the {len(empty)} pairs of classes overlap so far that their best "
            "margin is zero, or too thin for float64. Raise nu above the share of rows that the kernel cannot "
            "separate."
        )
        if all(empty):
            raise ValueError(message)
        if any(empty):
            warnings.warn(message, stacklevel=5)


@dataclass
class OneClass(Formulation):
    nu: float

    def problem(self, rows: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Problem:
        return problems.one_class(rows, weights, self.nu)

    def tolerance(self, tol: float, sample: Sample) -> float:
        """Decision values shrink with Σα = νn, and the tolerance must shrink with them."""
        return tol * min(1.0, self.nu * sample.weights.sum())

    def solve(self, task: Task) -> list[Machine]:
        (machine,) = solve_costs(*task)
        # Rows on the boundary are inside. Left to rounding, about half of them would be called outliers.
        slack = machine.headroom + 1e-4 * task.settings.tol + 1e-13 * abs(machine.intercept)
        return [machine if machine.cut_short else machine._replace(intercept=machine.intercept + slack)]


class _Regression(Formulation):
    def tolerance(self, tol: float, sample: Sample) -> float:
        """Targets in tiny units get a tolerance to match."""
        highest, lowest = (extreme.reduceat(sample.y, sample.segments[:-1]) for extreme in (np.maximum, np.minimum))
        return tol * (highest - lowest).min(initial=1.0, where=highest - lowest > 1e-9 * abs(lowest))

    def solve(self, task: Task) -> list[Machine]:
        centre = float(task.problem.target.mean())  # centred targets keep their digits
        try:
            machines = solve_costs(*task._replace(problem=task.problem._replace(target=task.problem.target - centre)))
        except PrecisionError as error:
            if task.costs[-1] < np.inf:
                raise
            raise PrecisionError(
                "No curve that float64 can hold keeps every row within epsilon, as C=inf demands. Lower C."
            ) from error
        return [machine._replace(intercept=machine.intercept + centre) for machine in machines]


@dataclass
class EpsilonRegression(_Regression):
    epsilon: float
    has_fixed_bounds = True

    def solve_small(self, task: SmallTask) -> Iterable[Solved]:
        return train_small_regressions(task, self.epsilon)

    def problem(self, rows: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Problem:
        return problems.epsilon_svr(rows, y, weights, self.epsilon)


@dataclass
class NuRegression(_Regression):
    nu: float

    def problem(self, rows: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Problem:
        return problems.nu_svr(rows, y, weights, self.nu)

    def solve(self, task: Task) -> list[Machine]:
        try:
            machines = super().solve(task)
        except PrecisionError:
            machines = []
        if machines and all(one.cut_short or abs(one.coef.sum()) <= 1e-7 * np.abs(one.coef).sum() for one in machines):
            return machines
        # If the curve does not use up ν, the tube has no width, and each small coefficient is the difference of two
        # variables as large as C. The same curve comes without that loss of digits from an ε of zero.
        exact = super().solve(task._replace(problem=task.problem._replace(start=None, per_sign=False), guess=None))
        allowed = self.nu * task.problem.bound[0].sum()
        fits = [np.abs(one.coef).sum() <= cost * allowed for one, cost in zip(exact, task.costs, strict=True)]
        if not machines and not all(fits):
            raise PrecisionError(f"Float64 cannot resolve this tube. {REMEDY}")
        return [exact[stage] if fit else machines[stage] for stage, fit in enumerate(fits)]
