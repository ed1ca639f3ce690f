"""Asking an estimator for its plan, and extending that through pipelines and wrappers."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from mercer._contract.private import _num_samples
from mercer._machine.costs import BATCH_ENTRIES, BATCH_ROWS, BATCH_VALUES, FEWEST_BATCHES, SIDE_BY_SIDE
from mercer.model_selection.scalers import COMMON_SCALERS, can_shorten
from mercer.model_selection.transforming import transform_folds
from mercer.model_selection.wrappers import WRAPPINGS, side_by_side, wrapper_name
from mercer.paths import Answers, Folds, OffersPath, Step, batches, collect, each_batch, group_candidates, together

Candidates = Sequence[dict[str, Any]]


class Plans(NamedTuple):
    steps: list[Step]
    reasons: dict[int, str]  # for each candidate that has no plan


def refusal(candidates: Candidates, reason: str) -> Plans:
    return Plans([], dict.fromkeys(range(len(candidates)), reason))


def is_pipeline(estimator: Any) -> bool:
    """Whether it is scikit-learn's or imbalanced-learn's. What another subclass does is not known."""
    kind = type(estimator)
    return kind is Pipeline or (kind.__module__, kind.__name__) == ("imblearn.pipeline", "Pipeline")


class Planner(NamedTuple):
    """What a plan must suit."""

    shape: tuple[int, int]  # of the data
    relabels: bool = False  # whether each split has its own ``y``
    weighted: frozenset[str] = frozenset()  # the steps that are fitted with weights; "" is the estimator itself
    accepts: Callable[[Any], bool] = lambda _: True  # has a veto on the final estimator

    @classmethod
    def of(cls, folds: Folds, **others: Any) -> "Planner":
        shape = _num_samples(folds.X), math.prod(getattr(folds.X, "shape", ())[1:])
        return cls(shape, folds.ys is not None, **others)

    def plan(self, estimator: Any, candidates: Candidates, n_splits: int) -> Plans:
        """Plans for as many of the cells as can share work."""
        name = type(estimator).__name__
        if self.relabels and _fits_targets_apart(estimator, candidates) and len(self.weighted) < 2:
            if not (plans := self._replace(relabels=False).plan(estimator, candidates, 1)).reasons:
                answer = functools.partial(side_by_side, functools.partial(answer_all, estimator, candidates))
                plans = Plans(each_batch(answer, n_splits, SIDE_BY_SIDE, range(len(candidates))), {})
            return plans
        if is_pipeline(estimator):
            return self._through_pipeline(estimator, candidates, n_splits)
        if not wrapper_name(estimator) and not _offers_path(estimator):
            return refusal(candidates, f"{name} is not one of Mercer's estimators that share work")
        if not self.accepts(estimator):
            return refusal(candidates, "the scorer asks for more than predictions, decision values or probabilities")
        if self.weighted and hasattr(estimator, "own_scorer"):
            return refusal(candidates, f"{name} has weights to pass on")
        if wrapper_name(estimator):
            return self._through_wrapper(estimator, candidates, n_splits)
        if getattr(estimator, "takes_batches", False):
            plan = estimator.plan_path(candidates, n_splits, self._batch(n_splits))
        elif self.relabels:
            return self._transformed([], estimator, candidates, n_splits)
        else:
            plan = estimator.plan_path(candidates, n_splits)
        if plan is None:
            return refusal(candidates, f"{name} shares no work with these parameters")
        return Plans([plan], {})

    def _batch(self, n_splits: int) -> int:
        """As many splits as it takes for Python to count for little beside the fits."""
        n_rows = max(self.shape[0], 1)
        return max(min(max(BATCH_VALUES // n_rows**2, n_splits // FEWEST_BATCHES), BATCH_ROWS // n_rows), 1)

    def _through_pipeline(self, estimator: Any, candidates: Candidates, n_splits: int) -> Plans:
        last = estimator.steps[-1][0]
        prefix, found = last + "__", Plans([], {})
        for members in group_candidates(candidates, range(len(candidates)), lambda name: not name.startswith(prefix)):
            shared = {name: value for name, value in candidates[members[0]].items() if not name.startswith(prefix)}
            pipeline = clone(estimator).set_params(**clone(shared, safe=False)) if shared else estimator
            *steps, (_, final) = pipeline.steps
            own = [
                {name.removeprefix(prefix): value for name, value in candidates[member].items() if name not in shared}
                for member in members
            ]
            transformers = [(step, name in self.weighted) for name, step in steps if step not in (None, "passthrough")]
            if is_pipeline(final) or not hasattr(final, "get_params") or pipeline.transform_input is not None:
                plans = refusal(own, "the pipeline transforms its metadata, or does not end in a plain estimator")
            elif _pairwise(pipeline) or _pairwise(final):
                plans = refusal(own, "the pipeline's kernel is precomputed")
            elif self.weighted and any(hasattr(step, "fit_resample") for step, _ in transformers):
                plans = refusal(own, "the pipeline resamples rows that have weights")
            else:
                inner = self._replace(weighted=frozenset({""} if self.weighted else ()))
                plans = inner._transformed(transformers, final, own, n_splits)
            found.steps.extend(_renumbered(step, members, range(n_splits)) for step in plans.steps)
            found.reasons.update((members[at], reason) for at, reason in plans.reasons.items())
        return found

    def _transformed(self, transformers: list[Any], final: Any, candidates: Candidates, n_splits: int) -> Plans:
        """A step for each batch gives its splits rows and labels of their own, and ``final`` plans for those."""
        # Other transformers may give each split other columns.
        keeps_columns = all(type(step) in COMMON_SCALERS for step, _ in transformers)
        n_rows, n_columns = self.shape
        slack = (
            final.product_slack(candidates, n_rows) if hasattr(final, "product_slack") and not self.weighted else 0.0
        )
        slack *= keeps_columns and len(transformers) == 1 and can_shorten(self.shape, slack)
        # Splits that lie end to end cannot keep their distances, which on wide data several kernels would share.
        n_entries = n_rows * (max(n_rows, n_columns // 4) if slack else n_columns) * len(candidates)
        most = min(self._batch(n_splits), BATCH_ENTRIES // max(n_entries, 1))
        runs = batches(n_splits, max(most, 1) if keeps_columns and getattr(final, "takes_batches", False) else 1)
        by_length = {}
        for length in set(map(len, runs)):
            # With no rows to speak of, the splits make one batch.
            by_length[length] = self._replace(shape=(1, 1), relabels=False).plan(final, candidates, length)
        steps = [
            Step(
                functools.partial(transform_folds, transformers, slack, run),
                [_renumbered(step, range(len(candidates)), run) for step in inner],
            )
            for run in runs
            if (inner := by_length[len(run)].steps)
        ]
        return Plans(steps, by_length[len(runs[0])].reasons)

    def _through_wrapper(self, wrapper: Any, candidates: Candidates, n_splits: int) -> Plans:
        wrapping = WRAPPINGS[name := wrapper_name(wrapper)]
        inner, prefix = getattr(wrapper, wrapping.parameter), wrapping.parameter + "__"
        if not all(key.startswith(prefix) for candidate in candidates for key in candidate):
            return refusal(candidates, f"the candidates change {name} itself")
        if self.weighted and (is_pipeline(inner) or not wrapping.passes_weights):
            return refusal(candidates, f"{name} has weights to pass on")
        own = [{key.removeprefix(prefix): value for key, value in candidate.items()} for candidate in candidates]
        if reasons := self._replace(accepts=lambda _: True).plan(inner, own, 1).reasons:
            return refusal(candidates, next(iter(reasons.values())))
        answer = functools.partial(_answer_wrapped, wrapper, functools.partial(answer_all, inner, own))
        return Plans(each_batch(answer, n_splits, self._batch(n_splits), range(len(own))), {})


def _answer_wrapped(wrapper: Any, answer: Any, batch: range, folds: Folds) -> list[Answers]:
    return WRAPPINGS[wrapper_name(wrapper)].answers(wrapper, answer, folds.only(batch))


def answer_all(estimator: Any, candidates: Candidates, folds: Folds) -> list[Answers]:
    """Every candidate's answers on each split, for a step of a larger plan."""
    steps, reasons = Planner.of(folds).plan(estimator, candidates, len(folds.splits))
    if reasons:
        raise ValueError(next(iter(reasons.values())))
    plan, parts = together(steps), [[] for _ in folds.splits]  # type: ignore[var-annotated]
    for leaf, result in zip(plan.leaves(), collect(plan, folds), strict=True):
        for cells, answers in leaf.by_split(result):
            parts[cells[0][1]].append((answers, [candidate for candidate, _ in cells]))
    each = (zip(*own, strict=True) for own in parts)
    return [Answers.joined(answers, axis=0).at(np.argsort(np.concatenate(members))) for answers, members in each]


def _fits_targets_apart(estimator: Any, candidates: Candidates) -> bool:
    """Whether one fit to several targets gives each what a fit of its own would. Scalers do not look at them."""
    if not is_pipeline(estimator):
        return getattr(estimator, "fits_targets_apart", False)
    *steps, (last, final) = estimator.steps
    only_scales = all(type(step) in COMMON_SCALERS for _, step in steps)
    return (
        only_scales
        and _fits_targets_apart(final, ())
        and all(key.startswith(last + "__") for one in candidates for key in one)
    )


def _offers_path(estimator: Any) -> bool:
    """A subclass that changes how the model fits or predicts has not promised its parent's path."""
    if not isinstance(estimator, OffersPath):
        return False
    foreign = [kind for kind in type(estimator).__mro__ if not kind.__module__.startswith(("mercer.", "sklearn."))]
    overridden = {name for kind in foreign for name in vars(kind)}
    return "plan_path" in overridden or not overridden & {"fit", "predict", "decision_function", "predict_proba"}


def _pairwise(estimator: Any) -> bool:
    return hasattr(estimator, "__sklearn_tags__") and get_tags(estimator).input_tags.pairwise


def _renumbered(step: Step, members: Sequence[int], splits: Sequence[int]) -> Step:
    """A plan for some candidates on some splits, with its cells numbered as in the whole search."""
    children = [_renumbered(child, members, splits) for child in step.children]
    return Step(step.run, children, [(members[candidate], splits[split]) for candidate, split in step.cells])


def without(step: Step, done: Any) -> Step | None:
    """The part of a plan that still has cells outside ``done``."""
    if not step.children:
        return None if all(cell in done for cell in step.cells) else step
    children = [rest for child in step.children if (rest := without(child, done))]
    return Step(step.run, children) if children else None
