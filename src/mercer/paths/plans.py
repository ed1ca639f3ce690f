"""The protocol by which an estimator scores many parameter values on many splits while sharing work.

An estimator offers ``plan_path(candidates, n_splits)`` and answers with a tree of steps. The root's ``run``
takes the ``Folds``; every other step takes its parent's result, such as a Gram matrix or a factorisation; a
leaf returns its cells' ``Answers``. Siblings are independent, so threads or a cluster may run them in any order. The
plan depends on neither the data's values nor the number of workers.

An estimator whose ``takes_batches`` is true gets a third argument, the number of splits that one leaf should take,
since small fits are quick only together. Such a leaf returns a list, with the ``Answers`` of each split, and it heeds
the ``ys`` of the ``Folds``.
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
    ys: Sequence[np.ndarray] | None = None  # for each split, what to take for ``y``; it has no other classes
    sources: np.ndarray | None = None  # where each split has rows of its own, the user's row that each came from
    groups: np.ndarray | None = None  # for the splitter of a search that is itself the estimator

    def y_of(self, split: int) -> Any:
        return self.y if self.ys is None else self.ys[split]

    def only(self, splits: Sequence[int]) -> "Folds":
        return self._replace(splits=[self.splits[at] for at in splits], ys=self.ys and [self.ys[at] for at in splits])


def as_positions(splits: Iterable[Any], n_rows: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Splits as arrays of row numbers, though they may be given as masks or lists."""
    positions = np.arange(n_rows)

    def numbered(rows: Any) -> np.ndarray:
        return positions[np.asarray(rows, None if len(rows) else np.int64)]

    return [(numbered(train), numbered(test)) for train, test in splits]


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

    @staticmethod
    def joined(parts: Sequence["Answers"], axis: int) -> "Answers":
        """Those of more models (axis 0), or for more rows (axis 1)."""
        if len(parts) == 1:
            return parts[0]
        arrays: Any = (own[0] if own[0] is None else np.concatenate(own, axis) for own in list(zip(*parts))[:3])  # noqa: B905
        return Answers(*arrays)._replace(classes=parts[0].classes)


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

    def by_split(self, result: Answers | list[Answers]) -> Iterator[tuple[Sequence[Cell], Answers]]:
        """A leaf's cells of each split, with their part of its result."""
        each = result if isinstance(result, list) else [result]
        size = len(self.cells) // len(each)
        return ((self.cells[number * size : (number + 1) * size], own) for number, own in enumerate(each))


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


def batches(n_splits: int, most: int) -> list[range]:
    """Runs of splits, of about equal length."""
    count = -(-n_splits // most)
    return [range(n_splits * number // count, n_splits * (number + 1) // count) for number in range(count)]


def each_batch(answer: Callable[[range, Any], Any], n_splits: int, most: int, candidates: Sequence[int]) -> list[Step]:
    """A leaf for each batch of splits, which runs ``answer(batch, the parent's result)``."""
    return [
        Step(functools.partial(answer, batch), cells=[(at, split) for split in batch for at in candidates])
        for batch in batches(n_splits, most)
    ]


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
