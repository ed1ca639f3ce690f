"""The leaves of an SVM's plan: train on a batch of splits for a chain of costs, and answer for their other rows."""

import copy
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from mercer._machine.costs import COSTS, LONE_FIT
from mercer.paths import Answers
from mercer.svm.anchors import Anchor
from mercer.svm.expansion import Expansion
from mercer.svm.probability import calibrate, probabilities
from mercer.svm.shared import Shared
from mercer.svm.spaces import KernelSpace, LinearSpace, Space, Spaces, decision_batches
from mercer.svm.specification import Specification
from mercer.svm.training import train
from mercer.svm.validation import Sample

_TABLE_BYTES = 40  # for each coefficient, while a table is put together and used


def answer_splits(asked: Specification, costs: list[float], splits: Sequence[int], shared: Shared) -> list[Answers]:
    distinct = sorted(set(costs))
    if shared.anchors:
        by_cost = [
            _near(anchor, asked, cost, splits, shared) for anchor, cost in zip(shared.anchors, distinct, strict=True)
        ]
        found = _by_split(by_cost)
    else:
        found = _train_and_answer(asked, distinct, splits, shared)
    return found if len(distinct) == len(costs) else [one.at(np.searchsorted(distinct, costs)) for one in found]


def _by_split(by_costs: list[list[Answers]]) -> list[Answers]:
    return [Answers.joined(own, axis=0) for own in zip(*by_costs, strict=True)]


def _near(anchor: Anchor, asked: Specification, cost: float, splits: Sequence[int], shared: Shared) -> list[Answers]:
    same = [split for split in splits if anchor.stands_for(shared.folds.splits[split][0])]
    others, found = sorted(set(splits).difference(same)), {}
    if others:
        found = dict(zip(others, _train_and_answer(asked, [cost], others, shared, anchor), strict=True))
    if same:
        held_out = [shared.folds.splits[split][1] for split in same]
        (answers,) = answers_of(
            asked,
            shared.space,
            anchor.expansion,
            anchor.classes,
            1,
            [np.concatenate(held_out)],
            shared.folds.wants_decisions,
        )
        for split, rows, end in zip(same, held_out, np.cumsum(list(map(len, held_out))).tolist(), strict=True):
            found[split] = answers.at(slice(None), slice(end - len(rows), end))
    return [found[split] for split in splits]


def _train_and_answer(
    asked: Specification, costs: list[float], splits: Sequence[int], shared: Shared, anchor: Anchor | None = None
) -> list[Answers]:
    """For rising costs. The splits are trained together if they can be."""

    def one_by_one() -> list[Answers]:
        return [_train_and_answer(asked, costs, [split], shared, anchor)[0] for split in splits]

    joins = asked.formulation.has_fixed_bounds and not asked.calibrates and not isinstance(shared.space, LinearSpace)
    if len(splits) > 1 and not joins:
        return one_by_one()
    sample, held_out = shared.sample(asked, splits), [shared.folds.splits[split][1] for split in splits]
    if not np.diff(sample.segments).all():  # some fold lacks a class
        return one_by_one()
    if (classes := sample.classes) is not None and len(classes) == 1:
        if len(shared.data.classes) == 1:  # type: ignore[arg-type]
            raise ValueError("y has only one class.")
        # With one class to learn from, every cost predicts it.
        return [Answers(np.tile(classes, (len(costs), len(rows))), classes=classes) for rows in held_out]
    guess = anchor.guess(sample) if anchor else None
    if shared.space is None:
        if not (found := _with_own_gammas(asked, costs, splits, shared, sample, held_out)):
            return one_by_one()
        own, sample, held_out = found
    else:
        own = shared

    def answer(some: list[float]) -> list[Answers]:
        expansion, sigmoids = train(asked, own.space, sample, some, own.memory, guess).expansion, None
        if asked.calibrates:  # a generator starts in the same state for each cell, as in a refit of a clone
            alike = asked._replace(random_state=copy.deepcopy(asked.random_state))
            sigmoids = calibrate(alike, own.space, sample, some, own.memory)
        return answers_of(
            asked, own.space, expansion, classes, len(some), held_out, own.folds.wants_decisions, sigmoids
        )

    # With many classes, the coefficients for every cost at once could pass the budget.
    step = max(own.memory // (_TABLE_BYTES * len(sample.rows) * max(sample.n_classes - 1, 1)), 1)
    if isinstance(own.space, KernelSpace) and not own.space.gram.seems_definite:
        step = 1  # a local optimum depends on its start, so each cost starts as a refit would
    return _by_split([answer(costs[first : first + step]) for first in range(0, len(costs), step)])


def _with_own_gammas(
    asked: Specification, costs: list[float], splits: Sequence[int], shared: Shared, sample: Sample, held_out: list[Any]
) -> tuple[Shared, Sample, list[np.ndarray]] | None:
    """One space for fits that each have their own ``gamma="scale"``, and their rows in it; None if that would not pay.

    A kernel depends on γ only through γ times its measure. So each fit gets a copy of its rows, stretched for one γ.
    """
    X, gammas = shared.data.X, asked.scale_gammas(shared.data.X, sample)
    kernel: Any = asked._replace(gamma=float(gammas[0])).kernel_for(shared.data, None)
    if np.ptp(gammas) > 1e-13 * gammas[0]:  # after a scaler they differ only by rounding
        n_values = (len(sample.rows) / sample.n_fits) ** 2 / 2
        if not isinstance(X, np.ndarray) or n_values * X.shape[1] * COSTS.product > LONE_FIT:
            return None
        lengths = np.concatenate([np.diff(sample.fit_edges), list(map(len, held_out))])
        stretched = X[np.concatenate([sample.rows, *held_out])].astype(np.float64, copy=False)
        if kernel.measure.centred:  # or stretching would round away the digits that a far origin leaves
            stretched -= np.median(stretched[:: len(stretched) // 32 + 1], axis=0)
        stretched *= np.tile((gammas / gammas[0]) ** (1 / (kernel.measure.power or 2)), 2).repeat(lengths)[:, None]
        rows, *held_out = np.split(np.arange(len(stretched)), lengths.cumsum()[sample.n_fits - 1 : -1])
        space, memory = Spaces(stretched, np.zeros(len(stretched))).of(kernel, 0, shared.memory)
        return shared._replace(space=space, memory=memory), sample._replace(rows=rows), held_out
    return shared.with_space(kernel, [(asked, costs)], splits), sample, held_out


def answers_of(
    asked: Specification,
    space: Space,
    expansion: Expansion,
    classes: Any,
    n_costs: int,
    held_out: list[np.ndarray],
    wants_decisions: bool,
    sigmoids: Any = None,
) -> list[Answers]:
    """What each fit of an expansion says of its own ``held_out`` rows."""
    parts: list[list[Answers]] = [[] for _ in held_out]
    signs_only = asked.rule.needs_only_signs and not (wants_decisions or sigmoids)
    for fit, batch in decision_batches(space, expansion, held_out, asked.tol, signs_only):
        # Every cost's values at once, as if they were those of more rows.
        shape = n_costs, batch.shape[1]
        decisions = batch.reshape(len(batch) // n_costs, math.prod(shape))
        scores = asked.rule.scores(decisions, classes) if wants_decisions else None
        scores = None if scores is None else scores.reshape(shape + scores.shape[1:])
        predictions, chances = asked.rule.predictions(decisions, classes).reshape(shape), None
        if sigmoids:
            by_cost = np.split(decisions, n_costs, axis=1)
            each = zip(by_cost, *sigmoids, strict=True)
            chances = np.array([probabilities(values, A, B, len(classes)) for values, A, B in each])
            predictions = classes[chances.argmax(axis=2)]
        parts[fit].append(Answers(predictions, scores, chances, classes))
    return [Answers.joined(own, axis=1) for own in parts]
