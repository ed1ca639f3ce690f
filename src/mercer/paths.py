"""The protocol by which an estimator scores many parameter values on many splits while sharing work.

An estimator offers ``plan_path(candidates, n_splits)`` and answers with a tree of steps. The root's ``run``
takes the ``Folds``; every other step takes its parent's result, such as a Gram matrix or a factorisation; a
leaf returns the ``Outcome`` of each of its cells. Siblings are independent, so threads or a cluster may run
them in any order. The plan depends on neither the data nor the number of workers.
"""

import numbers
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from mercer._machine.threads import check_cancelled, holding, parallel_map, thread_count

Cell = tuple[int, int]  # the positions of a candidate and of a split


class Folds(NamedTuple):
    """The data as the user gave it, and for each split the rows to train on and the rows to answer for."""

    X: Any
    y: Any
    sample_weight: np.ndarray | None
    splits: Sequence[tuple[np.ndarray, np.ndarray]]
    wants_decisions: bool = True  # or predictions alone


class Outcome(NamedTuple):
    """What a model fitted on one split's training rows says about that split's other rows."""

    cell: Cell
    prediction: np.ndarray
    decision: np.ndarray | None = None  # as from ``decision_function``
    classes: np.ndarray | None = None  # as ``classes_``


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


def run_step(step: Callable[[Any], Any], given: Any) -> Any:
    """A step's result. A ``ValueError`` stands in for the results of the step and of all below it."""
    if isinstance(given, ValueError):
        return given
    try:
        return step(given)
    except ValueError as error:
        return error
    except MemoryError:
        raise
    except Exception as error:  # from a user's kernel or transformer, perhaps for this candidate alone
        failure = ValueError(f"{type(error).__name__}: {error}")
        failure.__cause__ = error
        return failure


@dataclass(eq=False)
class _Node:
    """A step in progress. Its result is computed once and dropped when its last child is done."""

    step: Step
    parent: "_Node | None"
    children: list["_Node"] = field(init=False)  # those that still hold unclaimed leaves
    unfinished: int = field(init=False)
    workers: int = 0
    lock: Any = field(default_factory=threading.Lock)
    result: Any = None

    def __post_init__(self) -> None:
        self.children = [_Node(child, self) for child in self.step.children]
        self.unfinished = len(self.children)

    def value(self, folds: Folds) -> Any:
        with holding(self.lock):
            check_cancelled()
            if self.result is None:
                self.result = run_step(self.step.run, self.parent.value(folds) if self.parent else folds)
            return self.result

    def claim(self) -> "_Node":
        """Take a leaf from the least crowded branch, so that each thread tends to keep its own matrix."""
        self.workers += 1
        if not self.children:
            return self
        child = min(self.children, key=lambda node: node.workers)
        leaf = child.claim()
        if not child.children:
            self.children.remove(child)
        return leaf

    def release(self) -> None:
        self.workers -= 1
        if not self.unfinished:
            self.result = None
        if self.parent:
            self.parent.unfinished -= not self.unfinished
            self.parent.release()


def run_plan(plan: Step, folds: Folds, deliver: Callable[[Step, Any], None]) -> None:
    """Run a plan on this machine's threads, calling ``deliver(leaf, outcomes)`` from them as leaves finish.

    In place of the outcomes comes the ``ValueError`` of a step that failed.
    """
    root = _Node(plan, None)
    unclaimed = iter(list(plan.leaves()))
    lock = threading.Lock()

    def work(_: int) -> None:
        for _leaf in unclaimed:
            with lock:
                node = root.claim()
            deliver(node.step, node.value(folds))
            with lock:
                node.release()

    parallel_map(work, range(thread_count()))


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
