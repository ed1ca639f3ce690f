"""An SVM search as a tree of shared work: the data, then a Gram matrix, then a chain of warm starts along C."""

import copy
import functools
from collections.abc import Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from sklearn.base import clone

from mercer.arguments import validate_arguments
from mercer.memory import memory_budget
from mercer.paths import Folds, Outcome, Step, group_candidates
from mercer.svm.spaces import Space, Spaces, decision_batches
from mercer.svm.validation import Data, check_data
from mercer.threads import usable_cores

if TYPE_CHECKING:
    from mercer.svm.base import BaseSVM

_KERNEL_PARAMETERS = ("kernel", "gamma", "degree", "coef0", "cache_size")


class _Shared(NamedTuple):
    data: Data
    splits: Sequence[tuple[np.ndarray, np.ndarray]]
    spaces: Spaces
    space: Space | None = None
    memory: int = 0


def plan_svm_path(model: "BaseSVM", candidates: Sequence[dict[str, Any]], n_splits: int) -> Step | None:
    costs = [candidate.get("C", getattr(model, "C", 1.0)) for candidate in candidates]
    if not all(isinstance(cost, Real) and float(cost) > 0 for cost in costs):
        return None
    branches, models = [], []
    for members in group_candidates(
        candidates, range(len(candidates)), lambda name: name.startswith(_KERNEL_PARAMETERS)
    ):
        chains = []
        for chain in group_candidates(candidates, members, lambda name: name != "C"):
            chain.sort(key=costs.__getitem__)
            variant = copy.copy(model).set_params(**clone({"kernel": model.kernel} | candidates[chain[-1]], safe=False))
            chains.append((variant, chain, [float(costs[position]) for position in chain]))
            models.append(variant)
        if chains[0][0]._gamma_depends_on_rows:
            # Class weights move gamma="scale" too, so here only the costs share a matrix.
            branches += [_branch([chain], [split]) for chain in chains for split in range(n_splits)]
        else:
            branches.append(_branch(chains, range(n_splits)))
    if len({_input_kind(variant) for variant in models}) > 1:
        return None
    return Step(functools.partial(_check, models[0]), branches)


def _input_kind(model: "BaseSVM") -> tuple[bool, bool]:
    precomputed = isinstance(model.kernel, str) and model.kernel == "precomputed"
    return precomputed, callable(model.kernel) and not getattr(model.kernel, "needs_numbers", False)


def _branch(chains: list[tuple["BaseSVM", list[int], list[float]]], splits: Sequence[int]) -> Step:
    leaves = [
        Step(
            functools.partial(_run_chain, model, chain, costs, split),
            cells=[(position, split) for position in chain],
        )
        for model, chain, costs in chains
        for split in splits
    ]
    n_problems = sum(len(leaf.cells) for leaf in leaves)
    return Step(functools.partial(_open_space, [model for model, *_ in chains], splits[0], n_problems), leaves)


def _check(model: "BaseSVM", folds: Folds) -> _Shared:
    data = check_data(copy.copy(model), folds.X, folds.y, folds.sample_weight, model._task)
    return _Shared(data, folds.splits, data.spaces())


def _open_space(models: list["BaseSVM"], split: int, n_problems: int, shared: _Shared) -> _Shared:
    for model in models:
        validate_arguments(model)
    model, data = models[0], shared.data
    sample = model._sample(data, shared.splits[split][0]) if model._gamma_depends_on_rows else None
    n_problems *= 1 if data.classes is None else max(len(data.classes) - 1, 1)
    budget = memory_budget(model.cache_size) // usable_cores()
    space, memory = shared.spaces.of(model._kernel_for(data.X, sample), n_problems, budget)
    return shared._replace(space=space, memory=memory)


def _run_chain(
    model: "BaseSVM", positions: list[int], costs: list[float], split: int, shared: _Shared
) -> list[Outcome]:
    assert shared.space is not None
    train, held_out = shared.splits[split]
    sample = model._sample(shared.data, train)
    classes = sample.classes
    if classes is not None and len(classes) == 1:
        if len(shared.data.classes) == 1:  # type: ignore[arg-type]
            raise ValueError("y has only one class.")
        # With one class to learn from, every cost predicts it.
        return [Outcome((position, split), classes.repeat(len(held_out)), None, classes) for position in positions]
    distinct = sorted(set(costs))
    expansion = model._train(shared.space, sample, distinct, shared.memory).expansion
    batches = [
        [model._outputs(part, sample) for part in np.split(decisions, len(distinct))]
        for decisions in decision_batches(shared.space, expansion, held_out, model.tol)
    ]
    answers = {
        cost: list(map(_joined, zip(*parts, strict=True))) for cost, *parts in zip(distinct, *batches, strict=True)
    }
    return [
        Outcome((position, split), answers[cost][0], answers[cost][1], classes)
        for position, cost in zip(positions, costs, strict=True)
    ]


def _joined(parts: tuple[Any, ...]) -> Any:
    return parts[0] if len(parts) == 1 or parts[0] is None else np.concatenate(parts)
