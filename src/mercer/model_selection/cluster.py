"""A search on a Dask cluster. The job goes to each worker once; a task is one leaf of the plan."""

import contextlib
import pickle
import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from typing import Any

from mercer._machine.threads import limit_threads
from mercer._parts.cluster import connect, wait_for_a_worker
from mercer.model_selection.job import Job, Records
from mercer.paths import Cell, Step
from mercer.paths.running import run_step

# isort: split
# These come last, so that without Dask the error is the one that says how to install it.
import cloudpickle
import distributed

_ATTEMPTS = 3


class _Result:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.value: Any = None


class _Filters:
    """The caller's warning filters on a worker. Its threads share them, so the first sets and the last restores."""

    lock, users, restorer = threading.Lock(), 0, contextlib.ExitStack()

    def __init__(self, pickled: list[bytes]) -> None:
        self.pickled, self.filters = pickled, []
        for one in pickled:
            with contextlib.suppress(ImportError, AttributeError):  # a warning that this machine cannot give
                self.filters.append(pickle.loads(one))

    def __enter__(self) -> None:
        with _Filters.lock:
            if not _Filters.users:
                _Filters.restorer.enter_context(warnings.catch_warnings())
                warnings.filters[:] = self.filters  # type: ignore[index]
            _Filters.users += 1

    def __exit__(self, *_: object) -> None:
        with _Filters.lock:
            _Filters.users -= 1
            if not _Filters.users:
                _Filters.restorer.close()


class _Shipment:
    """A job and its plan as a worker holds them, with the shared results of the leaf that it ran last."""

    def __init__(self, job: Job, plan: Step | None, filters: list[bytes]) -> None:
        self.job, self.plan, self.folds, self.filters = job, plan, job.folds(), _Filters(filters)
        self.lineages = list(_lineages(plan)) if plan else []
        self.lock = threading.Lock()
        self.recent: dict[Step, _Result] = {}

    def __reduce__(self) -> Any:
        return _Shipment, (self.job, self.plan, self.filters.pickled)

    def dealt(self, n_hands: int) -> list[int]:
        """The leaves, with the kernels dealt out in turn: neighbouring kernels are alike in how long they take."""
        parents = dict.fromkeys(lineage[-2] for lineage in self.lineages)
        hand = {parent: number % n_hands for number, parent in enumerate(parents)}
        return sorted(range(len(self.lineages)), key=lambda leaf: hand[self.lineages[leaf][-2]])

    def run_leaf(self, number: int) -> Records:
        *ancestors, leaf = self.lineages[number]
        with self.lock:
            self.recent = results = {step: self.recent.get(step) or _Result() for step in ancestors}
        shared = self.folds
        with self.job.settings(), self.filters, limit_threads(1):  # Dask runs as many tasks as the worker has threads
            for step, result in results.items():
                with result.lock:
                    if result.value is None:
                        result.value = run_step(step.run, shared)
                shared = result.value
            return self.job.score(leaf, run_step(leaf.run, shared))

    def refit(self, cell: Cell) -> Records:
        with self.filters, limit_threads(1):
            return self.job.refit(cell)


def _lineages(step: Step) -> Iterator[list[Step]]:
    if not step.children:
        yield [step]
    for child in step.children:
        yield from ([step, *lineage] for lineage in _lineages(child))


def run_on_cluster(
    client: Any,
    job: Job,
    plan: Step | None,
    missing: Callable[[], list[Cell]],
    keep: Callable[[Records], None],
) -> None:
    with connect(client) as connection:
        shipment = _Shipment(job, plan, [cloudpickle.dumps(one) for one in warnings.filters])
        _run_tasks(connection, _Shipment.run_leaf, shipment, shipment.dealt(len(connection.nthreads()) or 1), keep)
        _run_tasks(connection, _Shipment.refit, shipment, missing(), keep)


def _run_tasks(client: Any, task: Any, shipment: _Shipment, items: list[Any], keep: Callable[[Records], None]) -> None:
    """A dying worker can take the last copy of the job with it. The unfinished tasks then get a new one."""
    failures = 0
    while items:
        wait_for_a_worker(client)
        left = _attempt(client, task, client.scatter(shipment, broadcast=True, hash=False), items, keep)
        failures, items = failures + 1 if len(left) == len(items) else 0, left
        if failures == _ATTEMPTS:
            raise ConnectionError("The cluster keeps losing the search. Are its workers running out of memory?")


def _attempt(client: Any, task: Any, shipped: Any, items: list[Any], keep: Callable[[Records], None]) -> list[Any]:
    """Run the tasks, and return the items of those that were lost.

    Neighbouring items share a matrix, so each worker is offered a run of them. Idle workers may steal.
    """
    slots: list[Any] = [[address] for address, n_threads in client.nthreads().items() for _ in range(n_threads)] or [
        None
    ]
    pending = {}
    try:
        for number, item in enumerate(items):
            workers = slots[number * len(slots) // len(items)]
            placing = {"workers": workers, "allow_other_workers": bool(workers), "priority": -number}
            pending[client.submit(task, shipped, item, pure=False, **placing)] = item
        for future in distributed.as_completed(list(pending), loop=client.loop):
            with contextlib.suppress(CancelledError):
                keep(future.result())
                del pending[future]
    finally:
        client.cancel(list(pending))
    return list(pending.values())
