"""An SVM search as a tree of shared work: the data, then a Gram matrix, then a chain of warm starts along C."""

import copy
import functools
import math
from collections.abc import Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from mercer._contract.arguments import validate_arguments
from mercer._machine.memory import memory_budget
from mercer._machine.threads import usable_cores
from mercer.paths import Answers, Folds, Step, each_split, group_candidates
from mercer.svm.probability import calibrate, probabilities
from mercer.svm.spaces import Space, Spaces, decision_batches
from mercer.svm.specification import Specification
from mercer.svm.training import train
from mercer.svm.validation import Data, Sample, check_data, take_sample

_TABLE_BYTES = 32  # for each coefficient, while a table is put together and used
_KERNEL_PARAMETERS = ("kernel", "gamma", "degree", "coef0", "cache_size")


class _Shared(NamedTuple):
    data: Data
    splits: Sequence[tuple[np.ndarray, np.ndarray]]
    wants_decisions: bool
    spaces: Spaces
    space: Space | None = None
    memory: int = 0


def plan_svm_path(model: Any, candidates: Sequence[dict[str, Any]], n_splits: int) -> Step | None:
    """``model`` is any of the five estimators, of which only the parameters and ``specify`` are used."""
    costs = [candidate.get("C", getattr(model, "C", 1.0)) for candidate in candidates]
    if not all(isinstance(cost, Real) and float(cost) > 0 for cost in costs):
        return None
    # Where a fit is cut short depends on where it started, so such a fit can share nothing.
    if any(candidate.get("max_iter", model.max_iter) != -1 for candidate in candidates):
        return None
    branches, models = [], []
    groups = group_candidates(candidates, range(len(candidates)), lambda name: name.startswith(_KERNEL_PARAMETERS))
    # Narrow kernels take the longest. They go first, so that no thread is left with one at the end.
    for members in sorted(groups, key=lambda group: -_narrowness(candidates[group[0]])):
        chains = []
        for chain in group_candidates(candidates, members, lambda name: name != "C"):
            chain.sort(key=costs.__getitem__)
            variant = copy.copy(model).set_params(**clone({"kernel": model.kernel} | candidates[chain[-1]], safe=False))
            chains.append((variant, chain, [float(costs[position]) for position in chain]))
            models.append(variant)
        if chains[0][0].specify().gamma_depends_on_rows:
            # Class weights move gamma="scale" too, so here only the costs share a matrix.
            branches += [_branch([chain], [split]) for chain in chains for split in range(n_splits)]
        else:
            branches.append(_branch(chains, range(n_splits)))
    if len({_input_kind(variant) for variant in models}) > 1:
        return None
    return Step(functools.partial(_check, models[0], len(branches)), branches)


def _narrowness(candidate: dict[str, Any]) -> float:
    return sum(float(value) for name, value in candidate.items() if name.endswith("gamma") and isinstance(value, Real))


def _input_kind(model: Any) -> tuple[bool, bool]:
    precomputed = isinstance(model.kernel, str) and model.kernel == "precomputed"
    return precomputed, callable(model.kernel) and not getattr(model.kernel, "needs_numbers", False)


def _branch(chains: list[tuple[Any, list[int], list[float]]], splits: Sequence[int]) -> Step:
    leaves: list[Step] = []
    n_problems = 0
    for model, chain, costs in chains:
        leaves += each_split(functools.partial(_run_chain, asked := model.specify(), costs), splits, chain)
        n_problems += min(len(chain), 2) * len(splits) * (4 if asked.calibrates else 1)
    return Step(functools.partial(_open_space, [model for model, *_ in chains], splits[0], n_problems), leaves)


def _check(model: Any, n_kernels: int, folds: Folds) -> _Shared:
    data = check_data(copy.copy(model), folds.X, folds.y, folds.sample_weight, model.specify().rule.target)
    # The rows to answer for may include the training rows, if those are scored too.
    held_out = [
        np.setdiff1d(rows, train) if len(train) + len(rows) > len(data.y) else rows for train, rows in folds.splits
    ]
    return _Shared(data, folds.splits, folds.wants_decisions, data.spaces(held_out, n_kernels))


def _open_space(models: list[Any], split: int, n_problems: int, shared: _Shared) -> _Shared:
    for model in models:
        validate_arguments(model)
    asked, data = models[0].specify(), shared.data
    sample = take_sample(data, shared.splits[split][0], asked.class_weight) if asked.gamma_depends_on_rows else None
    budget = memory_budget(models[0].cache_size) // usable_cores()
    space, memory = shared.spaces.of(asked.kernel_for(data.X, sample), n_problems, budget)
    return shared._replace(space=space, memory=memory)


def _run_chain(asked: Specification, costs: list[float], split: int, shared: _Shared) -> Answers:
    rows, held_out = shared.splits[split]
    if not asked.calibrates:  # whose own folds go by the order of the rows
        rows = rows[np.argsort(shared.spaces.groups[rows], kind="stable")]
    sample = take_sample(shared.data, rows, asked.class_weight)
    classes = sample.classes
    if classes is not None and len(classes) == 1:
        if len(shared.data.classes) == 1:  # type: ignore[arg-type]
            raise ValueError("y has only one class.")
        # With one class to learn from, every cost predicts it.
        return Answers(np.tile(classes, (len(costs), len(held_out))), classes=classes)
    distinct = sorted(set(costs))
    # With many classes, the coefficients for every cost at once could pass the budget.
    step = max(shared.memory // (_TABLE_BYTES * len(sample.rows) * max(len(sample.segments) - 2, 1)), 1)
    runs = [distinct[first : first + step] for first in range(0, len(distinct), step)]
    answers = _joined([_answers(asked, sample, some, held_out, shared) for some in runs], axis=0)
    return answers if len(distinct) == len(costs) else answers.at(np.searchsorted(distinct, costs))


def _answers(
    asked: Specification, sample: Sample, costs: list[float], held_out: np.ndarray, shared: _Shared
) -> Answers:
    """Those of the rising costs."""
    assert shared.space is not None
    expansion, classes = train(asked, shared.space, sample, costs, shared.memory).expansion, sample.classes
    if asked.calibrates:  # a generator starts in the same state for each cell, as in a refit of a clone
        alike = asked._replace(random_state=copy.deepcopy(asked.random_state))
        slopes, shifts = calibrate(alike, shared.space, sample, costs, shared.memory)

    def answer(batch: np.ndarray) -> Answers:
        # Every cost's values at once, as if they were those of more rows.
        shape = len(costs), batch.shape[1]
        decisions = batch.reshape(len(batch) // len(costs), math.prod(shape))
        scores = asked.rule.scores(decisions, classes) if shared.wants_decisions else None
        scores = None if scores is None else scores.reshape(shape + scores.shape[1:])
        predictions, chances = asked.rule.predictions(decisions, classes).reshape(shape), None
        if asked.calibrates and classes is not None:
            by_cost = np.split(decisions, len(costs), axis=1)
            chances = np.array([probabilities(*own, len(classes)) for own in zip(by_cost, slopes, shifts, strict=True)])
            predictions = classes[chances.argmax(axis=2)]
        return Answers(predictions, scores, chances, classes)

    signs_only = asked.rule.needs_only_signs and not (shared.wants_decisions or asked.calibrates)
    return _joined(
        list(map(answer, decision_batches(shared.space, expansion, held_out, asked.tol, signs_only))), axis=1
    )


def _joined(parts: list[Answers], axis: int) -> Answers:
    if len(parts) == 1:
        return parts[0]
    arrays: Any = (None if own[0] is None else np.concatenate(own, axis) for own in list(zip(*parts, strict=True))[:3])
    return Answers(*arrays)._replace(classes=parts[0].classes)
