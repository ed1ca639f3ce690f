"""Shared work through scikit-learn's wrappers. Each fits its estimator to other targets, on the same rows."""

import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.utils.multiclass import type_of_target

from mercer.paths import Answers, Folds

Answer = Callable[[Folds], list[Answers]]  # gives the wrapped estimator's answers on each split


def _for_each_column(answer: Answer, folds: Folds, tables: Sequence[np.ndarray]) -> list[Answers]:
    """Each split has a table of targets. Its answers get a last axis, with a place for each column."""
    width, ys = tables[0].shape[1], [column for table in tables for column in table.T]
    found = answer(folds._replace(y=ys[0], ys=ys, splits=[split for split in folds.splits for _ in range(width)]))

    def stacked(parts: Any) -> Any:
        return None if parts[0] is None else np.stack(parts, axis=-1)

    return [
        Answers(*map(stacked, zip(*(one[:3] for one in found[first : first + width]), strict=True)))
        for first in range(0, len(found), width)
    ]


def _targets(folds: Folds) -> list[np.ndarray]:
    return [np.asarray(folds.y_of(split)) for split in range(len(folds.splits))]


def _one_vs_rest(_: Any, answer: Answer, folds: Folds) -> list[Answers]:
    kind, tables = type_of_target(folds.y), _targets(folds)
    if kind not in ("binary", "multiclass", "multilabel-indicator"):
        raise ValueError(f"y is {kind}, and holds no classes.")
    classes = np.arange(tables[0].shape[1]) if kind.startswith("multilabel") else np.unique(tables[0])
    if not kind.startswith("multilabel"):
        tables = [y.reshape(-1, 1) == classes[len(classes) == 2 :] for y in tables]
    tables = [table.astype(np.intp) for table in tables]
    if not all(np.ptp(table[train], axis=0).all() for table, (train, _) in zip(tables, folds.splits, strict=True)):
        raise ValueError("A label is in all of a fold's training rows, or in none.")

    def combined(own: Answers) -> Answers:
        decisions: Any = own.decisions
        chances = None if own.probabilities is None else own.probabilities[:, :, 1]
        if kind.startswith("multilabel"):
            return Answers((decisions > 0).astype(int), decisions, chances, classes)
        if len(classes) == 2:
            chances = None if chances is None else np.concatenate([1 - chances, chances], axis=2)
            return Answers(classes.take(decisions[..., 0] > 0), decisions[..., 0], chances, classes)
        chances = None if chances is None else chances / chances.sum(axis=2, keepdims=True)
        return Answers(classes[decisions.argmax(axis=2)], decisions, chances, classes)

    return list(map(combined, _for_each_column(answer, folds._replace(wants_decisions=True), tables)))


def _multi_output(_: Any, answer: Answer, folds: Folds) -> list[Answers]:
    if np.ndim(folds.y) != 2:
        raise ValueError("y must have a column for each output.")
    return _for_each_column(answer, folds, _targets(folds))


def _transformed_target(wrapper: Any, answer: Answer, folds: Folds) -> list[Answers]:
    from sklearn.dummy import DummyRegressor

    transformers, ys = [], []
    for y, (train, _) in zip(_targets(folds), folds.splits, strict=True):
        fitted = clone(wrapper).set_params(regressor=DummyRegressor()).fit(np.empty((len(train), 1)), y[train])
        transformers.append(fitted.transformer_)
        ys.append(np.zeros(y.shape))  # the held-out rows' targets are not even transformed
        ys[-1][train] = np.reshape(fitted.transformer_.transform(y[train].reshape(len(train), -1)), y[train].shape)

    def restored(transformer: Any, own: Answers) -> Answers:
        each = [transformer.inverse_transform(values.reshape(len(values), -1)) for values in own.predictions]
        return Answers(np.reshape(each, own.predictions.shape[:2] + ys[0].shape[1:]))

    return list(map(restored, transformers, answer(folds._replace(y=ys[0], ys=ys))))


def side_by_side(answer: Answer, batch: Sequence[int], folds: Folds) -> list[Answers]:
    """The reverse of a wrapper: splits that differ only in their targets are answered by one fit to all of those."""
    alike: dict[tuple[bytes, ...], list[int]] = {}
    for split in batch:
        alike.setdefault(tuple(rows.tobytes() for rows in folds.splits[split]), []).append(split)
    found: dict[int, Answers] = {}
    for splits in alike.values():
        table = np.column_stack([folds.y_of(split) for split in splits])
        (answers,) = answer(folds._replace(y=table, ys=None, splits=[folds.splits[splits[0]]]))
        shape, targets = answers.predictions.shape[:2], np.shape(folds.y_of(splits[0]))[1:]
        each = answers.predictions.reshape(*shape, len(splits), *(() if targets == (1,) else targets))
        found.update((split, Answers(each[:, :, at])) for at, split in enumerate(splits))
    return [found[split] for split in batch]


class Wrapping(NamedTuple):
    module: str
    parameter: str  # that holds the wrapped estimator
    answers: Callable[[Any, Answer, Folds], list[Answers]]
    passes_weights: bool = True


WRAPPINGS = {
    "OneVsRestClassifier": Wrapping("sklearn.multiclass", "estimator", _one_vs_rest, passes_weights=False),
    "MultiOutputRegressor": Wrapping("sklearn.multioutput", "estimator", _multi_output),
    "TransformedTargetRegressor": Wrapping("sklearn.compose", "regressor", _transformed_target),
}


def wrapper_name(estimator: Any) -> str:
    """Its key in ``WRAPPINGS``, or "". Their modules are slow to import, and whoever made one has done that."""
    name = type(estimator).__name__
    module = sys.modules.get(WRAPPINGS[name].module) if name in WRAPPINGS else None
    return name if type(estimator) is getattr(module, name, None) else ""
