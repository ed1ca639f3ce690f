"""Running a plan on this machine's threads."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from mercer._machine.threads import check_cancelled, holding, parallel_map
from mercer.paths.plans import Folds, Step, each_split, together

Runner = Callable[[Callable[[Any], Any], Any], Any]


def run_step(step: Callable[[Any], Any], shared: Any) -> Any:
    """A step's result. A ``ValueError`` stands in for the results of the step and of all below it."""
    if isinstance(shared, ValueError):
        return shared
    try:
        return step(shared)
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

    def value(self, folds: Folds, run: Runner) -> Any:
        with holding(self.lock):
            check_cancelled()
            if self.result is None:
                self.result = run(self.step.run, self.parent.value(folds, run) if self.parent else folds)
            return self.result

    def claim(self) -> "_Node":
        """Take a leaf from the least crowded branch, so that each thread tends to keep its own matrix."""
        self.workers += 1
        if not self.children:
            return self
        child = min(self.children[: self.workers], key=lambda node: node.workers)  # one of these is free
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


def run_plan(
    plan: Step, folds: Any, deliver: Callable[[Step, Any], None], run: Runner = run_step, threaded: bool = True
) -> None:
    """Call ``deliver(leaf, answers)``, from any thread, as the leaves finish.

    By default, in place of the answers comes the ``ValueError`` of a step that failed.
    """
    root = _Node(plan, None)
    lock = threading.Lock()

    def run_a_leaf(_: Step) -> None:
        with lock:
            node = root.claim()
        deliver(node.step, node.value(folds, run))
        with lock:
            node.release()

    parallel_map(run_a_leaf, plan.leaves(), threaded)


def collect(plan: Step, folds: Any, keep: Callable[[int, Any], Any] | None = None, threaded: bool = True) -> list[Any]:
    """Each leaf's answers in order, or only ``keep(split, answers)``. A step's error is raised as it is."""
    kept = dict.fromkeys(plan.leaves())

    def deliver(leaf: Step, answers: Any) -> None:
        kept[leaf] = keep(leaf.cells[0][1], answers) if keep else answers

    run_plan(plan, folds, deliver, lambda step, shared: step(shared), threaded)
    return list(kept.values())


def map_splits(answer: Callable[[int], Any], n_splits: int, threaded: bool) -> list[Any]:
    """``answer(split)`` for each of some splits that share nothing."""
    return collect(together(each_split(lambda split, _: answer(split), range(n_splits))), None, threaded=threaded)
