"""An SVM search as a tree of shared work: the data, then a Gram matrix, then a chain of warm starts along C."""

import copy
import functools
import math
from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from mercer._contract.arguments import validate_arguments
from mercer._machine.memory import memory_budget
from mercer._machine.threads import usable_cores
from mercer.paths import Folds, Outcome, Step, group_candidates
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
    return Step(functools.partial(_check, models[0]), branches)


def _narrowness(candidate: dict[str, Any]) -> float:
    return sum(float(value) for name, value in candidate.items() if name.endswith("gamma") and isinstance(value, Real))


def _input_kind(model: Any) -> tuple[bool, bool]:
    precomputed = isinstance(model.kernel, str) and model.kernel == "precomputed"
    return precomputed, callable(model.kernel) and not getattr(model.kernel, "needs_numbers", False)


def _branch(chains: list[tuple[Any, list[int], list[float]]], splits: Sequence[int]) -> Step:
    leaves = [
        Step(
            functools.partial(_run_chain, model.specify(), chain, costs, split),
            cells=[(position, split) for position in chain],
        )
        for model, chain, costs in chains
        for split in splits
    ]
    n_problems = sum(len(leaf.cells) for leaf in leaves)
    return Step(functools.partial(_open_space, [model for model, *_ in chains], splits[0], n_problems), leaves)


def _check(model: Any, folds: Folds) -> _Shared:
    data = check_data(copy.copy(model), folds.X, folds.y, folds.sample_weight, model.specify().rule.target)
    return _Shared(data, folds.splits, folds.wants_decisions, data.spaces())


def _open_space(models: list[Any], split: int, n_problems: int, shared: _Shared) -> _Shared:
    for model in models:
        validate_arguments(model)
    asked, data = models[0].specify(), shared.data
    sample = take_sample(data, shared.splits[split][0], asked.class_weight) if asked.gamma_depends_on_rows else None
    n_problems *= 1 if data.classes is None else max(len(data.classes) - 1, 1)
    budget = memory_budget(models[0].cache_size) // usable_cores()
    space, memory = shared.spaces.of(asked.kernel_for(data.X, sample), n_problems, budget)
    return shared._replace(space=space, memory=memory)


def _run_chain(
    asked: Specification, positions: list[int], costs: list[float], split: int, shared: _Shared
) -> list[Outcome]:
    rows, held_out = shared.splits[split]
    sample = take_sample(shared.data, rows, asked.class_weight)
    classes = sample.classes
    if classes is not None and len(classes) == 1:
        if len(shared.data.classes) == 1:  # type: ignore[arg-type]
            raise ValueError("y has only one class.")
        # With one class to learn from, every cost predicts it.
        return [Outcome((position, split), classes.repeat(len(held_out)), None, classes) for position in positions]
    distinct = sorted(set(costs))
    # With many classes, the coefficients for every cost at once could pass the budget.
    step = max(shared.memory // (_TABLE_BYTES * len(sample.rows) * max(len(sample.segments) - 2, 1)), 1)
    answers: dict[float, tuple[np.ndarray, Any]] = {}
    for some in (distinct[first : first + step] for first in range(0, len(distinct), step)):
        answers.update(zip(some, _answers(asked, sample, some, held_out, shared), strict=True))
    return [
        Outcome((position, split), *answers[cost], classes) for position, cost in zip(positions, costs, strict=True)
    ]


def _answers(
    asked: Specification, sample: Sample, costs: list[float], held_out: np.ndarray, shared: _Shared
) -> Iterable[tuple[np.ndarray, Any]]:
    """For each of the rising costs, the predictions and, if they are wanted, the decision values."""
    assert shared.space is not None
    expansion = train(asked, shared.space, sample, costs, shared.memory).expansion
    signs_only = asked.rule.needs_only_signs and not shared.wants_decisions
    predictions, scores = [], []
    for batch in decision_batches(shared.space, expansion, held_out, asked.tol, signs_only):
        # Every cost's values at once, as if they were those of more rows.
        shape = len(costs), batch.shape[1]
        decisions = batch.reshape(len(batch) // len(costs), math.prod(shape))
        predictions.append(asked.rule.predictions(decisions, sample.classes).reshape(shape))
        if shared.wants_decisions:
            values = asked.rule.scores(decisions, sample.classes)
            scores.append(values.reshape(shape + values.shape[1:]))
    scored = np.concatenate(scores, axis=1) if scores else [None] * len(costs)
    return zip(np.concatenate(predictions, axis=1), scored, strict=True)
