"""An SVM search as a tree of shared work: the data, then a Gram matrix, then a chain of warm starts along C."""

import copy
import functools
from collections.abc import Sequence
from numbers import Real
from typing import Any

from sklearn.base import clone

from mercer._contract.arguments import validate_arguments
from mercer.paths import Folds, Step, each_batch, group_candidates
from mercer.svm.anchors import with_anchors
from mercer.svm.answering import answer_splits
from mercer.svm.shared import Shared
from mercer.svm.validation import check_data, check_rows

_KERNEL_PARAMETERS = ("kernel", "gamma", "degree", "coef0", "cache_size")
Chain = tuple[Any, list[int], list[float]]  # a model, and the positions and rising costs of its candidates


def plan_svm_path(model: Any, candidates: Sequence[dict[str, Any]], n_splits: int, batch: int) -> Step | None:
    """``model`` is any of the five estimators, of which only the parameters and ``specify`` are used."""
    costs = [candidate.get("C", getattr(model, "C", 1.0)) for candidate in candidates]
    if not all(isinstance(cost, Real) and float(cost) > 0 for cost in costs):
        return None
    # Where a fit is cut short depends on where it started, so such a fit can share nothing.
    if any(candidate.get("max_iter", model.max_iter) != -1 for candidate in candidates):
        return None
    branches, models, n_kernels = [], [], 0
    groups = group_candidates(candidates, range(len(candidates)), lambda name: name.startswith(_KERNEL_PARAMETERS))
    # Narrow kernels take the longest. They go first, so that no thread is left with one at the end.
    for members in sorted(groups, key=lambda group: -_narrowness(candidates[group[0]])):
        chains = []
        for chain in group_candidates(candidates, members, lambda name: name != "C"):
            chain.sort(key=costs.__getitem__)
            variant = copy.copy(model).set_params(**clone({"kernel": model.kernel} | candidates[chain[-1]], safe=False))
            chains.append((variant, chain, [float(costs[position]) for position in chain]))
            models.append(variant)
        branches.append(_branch(chains, n_splits, batch))
        # Class weights move gamma="scale" too, so there only the costs share a kernel.
        n_kernels += len(chains) * n_splits if chains[0][0].specify().gamma_depends_on_rows else 1
    if len({_input_kind(variant) for variant in models}) > 1:
        return None
    return Step(functools.partial(_check, models[0], n_kernels), branches)


def _narrowness(candidate: dict[str, Any]) -> float:
    return sum(float(value) for name, value in candidate.items() if name.endswith("gamma") and isinstance(value, Real))


def _input_kind(model: Any) -> tuple[bool, bool]:
    precomputed = isinstance(model.kernel, str) and model.kernel == "precomputed"
    return precomputed, callable(model.kernel) and not getattr(model.kernel, "needs_numbers", False)


def _branch(chains: list[Chain], n_splits: int, batch: int) -> Step:
    steps = []
    for model, members, costs in chains:
        leaves = each_batch(functools.partial(answer_splits, asked := model.specify(), costs), n_splits, batch, members)
        steps.append(Step(functools.partial(with_anchors, asked, sorted(set(costs))), leaves))
    return Step(functools.partial(_open_space, chains), steps)


def _check(model: Any, n_kernels: int, folds: Folds) -> Shared:
    data = check_data(copy.copy(model), folds.X, folds.y, folds.sample_weight, model.specify().rule.target)
    return Shared.of(data, folds, n_kernels)


def _in_own_form(model: Any, shared: Shared) -> Shared:
    """The rows were checked for the first kernel. Another may need floats where that one kept bytes or a list."""
    kept, (_, is_python) = shared.data.X, _input_kind(model)
    if not is_python and kept.dtype.kind == "f":
        return shared
    rows = check_rows(copy.copy(model), shared.folds.X, model.kernel, reset=True)
    is_same = type(rows) is type(kept) and getattr(rows, "dtype", None) == getattr(kept, "dtype", None)
    return shared if is_same else _check(model, 1, shared.folds)


def _open_space(chains: list[Chain], shared: Shared) -> Shared:
    for model, *_ in chains:
        validate_arguments(model)
    shared = _in_own_form(chains[0][0], shared).with_budget(chains[0][0].cache_size)
    wishes = [(model.specify(), costs) for model, _, costs in chains]
    if (asked := wishes[0][0]).gamma_depends_on_rows:
        return shared
    return shared.with_space(asked.kernel_for(shared.data, None), wishes, range(len(shared.folds.splits)))
