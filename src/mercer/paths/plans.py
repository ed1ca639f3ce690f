"""The protocol by which an estimator scores many parameter values on many splits while sharing work.

An estimator offers ``plan_path(candidates, n_splits)`` and answers with a tree of steps. The root's ``run``
takes the ``Folds``; every other step takes its parent's result, such as a Gram matrix or a factorisation; a
leaf, whose cells are all of one split, returns their ``Answers``. Siblings are independent, so threads or a
cluster may run them in any order. The plan depends on neither the data nor the number of workers.
"""

import functools
import numbers
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

Cell = tuple[int, int]  # the positions of a candidate and of a split


class Folds(NamedTuple):
    """The data as the user gave it, and for each split the rows to train on and the rows to answer for."""

    X: Any
    y: Any
    sample_weight: np.ndarray | None
    splits: Sequence[tuple[np.ndarray, np.ndarray]]
    wants_decisions: bool = True  # or predictions alone


class Answers(NamedTuple):
    """What models fitted on one split's training rows say of its other rows. The arrays' first axis is the models."""

    predictions: np.ndarray
    decisions: np.ndarray | None = None  # as from ``decision_function``
    probabilities: np.ndarray | None = None  # as from ``predict_proba``
    classes: np.ndarray | None = None  # as ``classes_``

    def at(self, *index: Any) -> "Answers":
        """Those of some models, and perhaps of some rows."""
        predictions, *others = (None if array is None else array[index] for array in self[:3])
        return Answers(predictions, *others, self.classes)  # type: ignore[arg-type, call-arg]


@dataclass(eq=False)
class Step:
    """A node of a plan, with either children or cells.

    ``run`` can be pickled and leaves its input unchanged. If it fails, a search gives the
    cells below it to plain refits, which report the cause for each.
    """

    run: Callable[[Any], Any]
    children: Sequence["Step"] = ()
    cells: Sequence[Cell] = ()

    def leaves(self) -> Iterator["Step"]:
        if not self.children:
            yield self
        for child in self.children:
            yield from child.leaves()


@runtime_checkable
class OffersPath(Protocol):
    def plan_path(self, candidates: Sequence[dict[str, Any]], n_splits: int) -> Step | None:
        """Plan every cell for these ``set_params`` arguments, or return None to ask for plain refits."""


def _unchanged(folds: Folds) -> Folds:
    return folds


def together(plans: Sequence[Step]) -> Step:
    """One plan of several that share nothing but the ``Folds``."""
    return Step(_unchanged, plans)


def each_split(
    answer: Callable[[int, Any], Any], splits: Iterable[int], candidates: Iterable[int] = (0,)
) -> list[Step]:
    """A leaf for each split, which runs ``answer(split, the parent's result)``."""
    return [Step(functools.partial(answer, split), cells=[(at, split) for at in candidates]) for split in splits]


def group_candidates(
    candidates: Sequence[dict[str, Any]], positions: Iterable[int], matters: Callable[[str], bool]
) -> list[list[int]]:
    """Split ``positions`` into groups whose candidates agree on every parameter that ``matters``."""
    groups: dict[Any, list[int]] = {}
    for position in positions:
        key = frozenset(
            (name, (type(value), value) if isinstance(value, str | numbers.Number) else id(value))
            for name, value in candidates[position].items()
            if matters(name)
        )
        groups.setdefault(key, []).append(position)
    return list(groups.values())
