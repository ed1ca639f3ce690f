"""What a fitted SVM can tell: its machines, their margins, and how near they are to the optimum."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from mercer._contract.arrays import dense
from mercer._machine.memory import memory_budget
from mercer.dual import Problem
from mercer.dual.optimality import LEVEL, survey
from mercer.kernels.matrix import user_gram
from mercer.kernels.precision import plain_sums, precise_sums
from mercer.kernels.sums import exact_sum
from mercer.svm.base import BaseSVM
from mercer.svm.classifiers import BaseSVC, NuSVC
from mercer.svm.training import class_pairs, pair_of
from mercer.svm.validation import check_data, take_sample


class Certificate(NamedTuple):
    """Evidence of optimality, recomputed in float64. For several machines, the worst violation and the sums."""

    kkt_violation: float  # LIBSVM's measure, to compare with ``tol``
    duality_gap: float  # an upper bound on how far the objective is from its optimum
    primal_objective: float
    dual_objective: float


class Margins(NamedTuple):
    """Where the training rows of two classes lie with respect to their margin."""

    rows: np.ndarray
    width: float  # 2 / ‖w‖
    slack: np.ndarray  # max(0, 1 − y g(x))
    distance: np.ndarray  # from the row's own margin plane; negative on the wrong side of it
    position: np.ndarray  # "outside", "on" or "inside", to within the solver's tolerance
    primal_objective: float
    dual_objective: float


class BinaryMachine(NamedTuple):
    """g(x) = Σ coef[i] k(x[support[i]], x) + intercept, which is positive for ``positive``."""

    positive: Any
    negative: Any
    support: np.ndarray  # training rows
    coef: np.ndarray  # yᵢαᵢ
    intercept: float
    normal: np.ndarray | None  # w, for the linear kernel


def binary_machines(model: BaseSVC) -> dict[tuple[Any, Any], BinaryMachine]:
    """Each pair of classes' own machine, with the sign that ``decision_function`` gives that pair."""
    model._check_fitted()
    table, machines = dense(model.dual_coef_), {}
    labels = itertools.combinations(model.classes_.tolist(), 2)
    for number, (pair, parts) in enumerate(zip(labels, class_pairs(model._expansion().mixture.segments), strict=True)):
        coef = np.concatenate([table[part] for part in parts])
        support = np.concatenate([model.support_[span] for _, span in parts])
        normal = None if model.normals_ is None else dense(model.normals_[[number]])[0]
        positive, negative = pair[:: model._sign]
        used = coef != 0
        machines[pair] = BinaryMachine(positive, negative, support[used], coef[used], model.intercept_[number], normal)
    return machines


class _Audit(NamedTuple):
    """One machine set beside the problem that it should solve."""

    problem: Problem
    beta: np.ndarray
    fitted: np.ndarray  # Kβ at each row
    intercept: float
    squared_norm: float  # ‖w‖²

    def certificate(self) -> Certificate:
        problem, thresholds = self.problem, np.zeros((2, 3))
        residual, beta, bound = (
            (problem.target - self.fitted).ravel(),
            self.beta.ravel(),
            problem.bound.ravel(),
        )
        violation = survey(residual, beta, bound, problem.per_sign, thresholds)[0]
        half_tube = (thresholds[0, LEVEL] - thresholds[1, LEVEL]) / 2 if problem.per_sign else 0.0
        excess = residual - self.intercept - np.sign(bound) * half_tube
        # A hard margin charges nothing for slack: its violations show in the KKT measure alone.
        charged = np.maximum(np.where(np.isinf(bound), 0, bound) * excess, 0)
        gap = float((charged - beta * excess).sum())
        dual = float(problem.target.ravel() @ beta - self.squared_norm / 2)
        return Certificate(violation, gap, dual + gap, dual)


def _audits(model: BaseSVM, X: Any, y: Any, sample_weight: Any, only: int | None = None) -> Iterator[_Audit]:
    model._check_fitted()
    _, intercepts, normals = model._expansion()
    asked = model.specify()
    data = check_data(clone(model), X, y, sample_weight, asked.rule.target)
    n_samples = len(data.y)
    sample = take_sample(data, np.arange(n_samples), asked.class_weight)
    table = model._previous_table(sample, n_samples)
    if table is None or getattr(data.X, "shape", (n_samples,)) != tuple(model.shape_fit_):
        raise ValueError(f"This needs the data that the model was fitted on, which had shape {model.shape_fit_}.")
    gram = (
        user_gram(data.X, memory_budget(model.cache_size))[0] if model.kernel_ is None else model.kernel_.gram(data.X)
    )
    for number, parts in enumerate(class_pairs(sample.segments)):
        if only not in (None, number):
            continue
        problem = asked.formulation.problem(*pair_of(sample, parts)).scaled(asked.cost)
        coef = np.concatenate([table[part] for part in parts])
        if normals is None:
            used = np.flatnonzero(coef)
            terms = gram, problem.rows[used], coef[None, used], problem.rows
            sums, doubts = plain_sums(*terms)
            fitted, total = (sums if doubts.max() < model.tol / 100 else precise_sums(*terms)[0])[0], exact_sum(coef)
            squared_norm = float(coef @ fitted + gram.offset * total**2)
            fitted = fitted + gram.offset * total
        else:
            normal = dense(normals[[number]])[0]
            fitted, squared_norm = data.X[problem.rows] @ normal, float(normal @ normal)
        if isinstance(model, NuSVC):
            if not coef.any() and only is None:  # a margin of zero leaves nothing to rescale
                continue
            # Rescaled to a margin of 1, it is the C-SVC whose cost is 1 / ρ.
            assert problem.start is not None
            bound = problem.bound * np.abs(coef).sum() / np.abs(problem.start).sum()
            problem = Problem(problem.rows, np.sign(bound), bound)
        beta = np.where(coef * np.sign(problem.bound) > 0, coef, 0)
        if np.any(np.abs(beta) > np.abs(problem.bound) * (1 + 1e-5)) or np.any(np.atleast_2d(beta).sum(axis=0) != coef):
            raise ValueError("The model does not belong to these labels and weights. Pass those that it was fitted on.")
        beta = np.where(np.abs(beta) > np.abs(problem.bound) * (1 - 1e-6), problem.bound, beta)
        yield _Audit(problem, beta, fitted, float(intercepts[number]), squared_norm)


def certify(model: BaseSVM, X: Any, y: Any = None, sample_weight: Any = None) -> Certificate:
    """Check a fitted SVM against the optimality conditions on its training data, in float64."""
    parts = np.array([audit.certificate() for audit in _audits(model, X, y, sample_weight)])
    return Certificate(float(parts[:, 0].max()), *parts[:, 1:].sum(axis=0).tolist())


def margins(model: BaseSVC, X: Any, y: Any, sample_weight: Any = None, pair: tuple[Any, Any] | None = None) -> Margins:
    """The margin of a classifier on its training data. With more than two classes, name a ``pair`` of them."""
    model._check_fitted()
    pairs = [set(labels) for labels in itertools.combinations(model.classes_.tolist(), 2)]
    if (pair is None and len(pairs) > 1) or (pair is not None and set(pair) not in pairs):
        raise ValueError(f"pair must name two of the classes {model.classes_.tolist()}; got {pair}.")
    audit = next(_audits(model, X, y, sample_weight, only=0 if pair is None else pairs.index(set(pair))))
    order = np.argsort(audit.problem.rows)
    beyond = (audit.problem.target * (audit.fitted + audit.intercept) - 1)[order]
    position = np.where(np.abs(beyond) <= 2 * model.tol, "on", np.where(beyond > 0, "outside", "inside"))
    unit = audit.squared_norm**-0.5 if audit.squared_norm > 0 else np.inf
    with np.errstate(invalid="ignore"):
        distance = np.where(beyond == 0, 0, beyond * unit)
    return Margins(
        audit.problem.rows[order],
        2 * unit,
        np.maximum(-beyond, 0),
        distance,
        position,
        *audit.certificate()[2:],
    )
