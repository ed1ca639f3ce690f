"""Asking an estimator for its path, and extending that through the transformers of a pipeline."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from mercer._contract.private import _safe_indexing
from mercer.paths import Folds, OffersPath, Step, group_candidates


def plan_search(
    estimator: Any, candidates: Sequence[dict[str, Any]], n_splits: int, accepts: Callable[[Any], bool]
) -> list[Step]:
    """Plans for as many of the cells as can share work. ``accepts`` has a veto on the final estimator."""
    if type(estimator) is not Pipeline:
        plan = estimator.plan_path(candidates, n_splits) if _offers_path(estimator) and accepts(estimator) else None
        return [plan] if plan else []
    prefix = estimator.steps[-1][0] + "__"
    plans = []
    for members in group_candidates(candidates, range(len(candidates)), lambda name: not name.startswith(prefix)):
        shared = {name: value for name, value in candidates[members[0]].items() if not name.startswith(prefix)}
        pipeline = clone(estimator).set_params(**clone(shared, safe=False)) if shared else estimator
        final = pipeline.steps[-1][1]
        own = [
            {name.removeprefix(prefix): value for name, value in candidates[member].items() if name not in shared}
            for member in members
        ]
        if not _offers_path(final) or _pairwise(pipeline) or _pairwise(final) or pipeline.transform_input is not None:
            continue
        transformers = [step for _, step in pipeline.steps[:-1] if step is not None and step != "passthrough"]
        for inner in plan_search(final, own, 1, accepts):
            plans += [
                Step(functools.partial(_transform_fold, transformers, split), [_renumbered(inner, members, split)])
                for split in range(n_splits)
            ]
    return plans


def _offers_path(estimator: Any) -> bool:
    """A subclass that changes how the model fits or predicts has not promised its parent's path."""
    if not isinstance(estimator, OffersPath):
        return False
    foreign = [kind for kind in type(estimator).__mro__ if not kind.__module__.startswith(("mercer.", "sklearn."))]
    overridden = {name for kind in foreign for name in vars(kind)}
    return "plan_path" in overridden or not overridden & {"fit", "predict", "decision_function", "predict_proba"}


def _pairwise(estimator: Any) -> bool:
    return get_tags(estimator).input_tags.pairwise


def _transform_fold(transformers: list[Any], split: int, folds: Folds) -> Folds:
    """Fit the transformers on one split's training rows alone, and pass on that split, transformed."""
    train, held_out = folds.splits[split]
    rows = np.concatenate([train, held_out])
    known, new = _safe_indexing(folds.X, train), _safe_indexing(folds.X, held_out)
    y_known, y = (None if folds.y is None else _safe_indexing(folds.y, part) for part in (train, rows))
    for transformer in map(clone, transformers):
        if hasattr(transformer, "fit_transform"):
            known = transformer.fit_transform(known, y_known)
        else:
            known = transformer.fit(known, y_known).transform(known)
        new = transformer.transform(new)
    weights = None if folds.sample_weight is None else folds.sample_weight[rows]
    splits = [(np.arange(len(train)), np.arange(len(train), len(rows)))]
    return Folds(_stacked(known, new), y, weights, splits, folds.wants_decisions)


def _stacked(known: Any, new: Any) -> Any:
    """Both sets of rows in the transformer's own kind of container, which a callable kernel may rely on."""
    if sp.issparse(known):
        return sp.vstack([known, new], format="csr")
    if isinstance(known, np.ndarray):
        return np.concatenate([known, new])
    if hasattr(known, "iloc"):
        import pandas

        return pandas.concat([known, new])
    return known.vstack(new) if hasattr(known, "vstack") else [*known, *new]  # Polars, or a list


def _renumbered(step: Step, members: list[int], split: int) -> Step:
    """A plan for some candidates on one split, with its cells numbered as in the whole search."""
    children = [_renumbered(child, members, split) for child in step.children]
    return Step(step.run, children, [(members[candidate], split) for candidate, _ in step.cells])


def without(step: Step, done: Any) -> Step | None:
    """The part of a plan that still has cells outside ``done``."""
    if not step.children:
        return None if all(cell in done for cell in step.cells) else step
    children = [rest for child in step.children if (rest := without(child, done))]
    return Step(step.run, children) if children else None
