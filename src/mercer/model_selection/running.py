"""Getting a record for every cell of a job: from a checkpoint, along a plan, and by plain refits."""

import itertools
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import numpy as np
from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed

from mercer._contract.private import _num_samples, with_warning_filters
from mercer._machine.threads import limit_threads, thread_count
from mercer._parts import Progress
from mercer.kernels.sharing import remembering
from mercer.kernels.stored import MatrixCache
from mercer.model_selection.checkpoint import Checkpoint
from mercer.model_selection.job import Job, Records
from mercer.model_selection.planning import without
from mercer.model_selection.report import listener
from mercer.paths import Cell, Step, run_plan

RUN_PARAMETERS = {"client": "no_validation", "checkpoint": [str, PathLike, None], "progress": [callable, None]}
_WORTH_PROCESSES = 5.0  # seconds of work, against the time that starting them takes
_ROUND = 8  # cells for each worker, where results come back only in whole rounds
_FEWEST_SPLITS, _MOST_SPLITS, _MOST_POSITIONS = 32, 2048, 1 << 21  # that a long loop holds at once
_FAILED = "the shared step failed, or its answers would not be a refit's"


@dataclass
class Run:
    """Where some jobs are done, and who hears of it. Their splits are numbered on from one job to the next."""

    n_splits: int  # in all
    n_jobs: int | None = None
    client: Any = None
    checkpoint: Any = None
    progress: Progress | None = None
    verbose: int = 0
    first_split: int = 0

    def in_rounds(self, job: Job, splits: Iterable[tuple[np.ndarray, ...]]) -> Iterator[list[dict[str, Any]]]:
        """Each split's records. A split may have a ``y`` of its own as a third part. Few are in memory at once."""
        splits, values = iter(splits), MatrixCache()
        size = min(max(_MOST_POSITIONS // max(_num_samples(job.X), 1), _FEWEST_SPLITS), _MOST_SPLITS)
        while some := list(itertools.islice(splits, size)):
            ys = [split[2] for split in some] if len(some[0]) > 2 else None
            with remembering(job.X, values):
                records = self.records(replace(job, splits=[split[:2] for split in some], ys=ys))  # type: ignore[misc]
            yield from ([records[at, split] for at in range(len(job.candidates))] for split in range(len(some)))

    def records(self, job: Job) -> Records:
        checkpoint = None if self.checkpoint is None else Checkpoint(self.checkpoint, job)
        records = checkpoint.read() if checkpoint else {}
        lock, resumed, failures = threading.Lock(), set(records), {}
        refitted: list[Cell] = []

        def keep(new: Records) -> None:
            with lock:
                if checkpoint:
                    checkpoint.add(new)
                records.update(new)
                self._report(job, new, len(records))

        def deliver(leaf: Step, result: Any) -> None:
            if isinstance(result, ValueError):
                failures.update(dict.fromkeys(leaf.cells, f"the shared step failed: {str(result).rstrip('.')}"))
            keep(job.score(leaf, result))

        def missing() -> list[Cell]:
            refitted.extend(cell for cell in job.cells() if cell not in records)
            return refitted

        self._report(job, {}, len(records))
        plan, reasons = job.plan()
        plan = without(plan, records) if plan and records else plan
        report, token = listener.get(), listener.set(None)  # a refitted search's own cells are not this job's
        try:
            if self.client is not None:
                from mercer.model_selection.cluster import run_on_cluster

                run_on_cluster(self.client, job, plan, missing, keep)
            else:
                # scikit-learn swaps the process's warning filters as it works, and threads can leave the wrong ones.
                with limit_threads(self.n_jobs), warnings.catch_warnings():
                    if plan:
                        run_plan(plan, job.folds(), deliver)
                    _refit(job, missing(), self.n_jobs, keep)
        finally:
            listener.reset(token)
        if report:
            causes = {cell: reasons.get(cell[0]) or failures.get(cell, _FAILED) for cell in refitted}
            for cell in job.cells():
                numbered = cell[0], self.first_split + cell[1]
                if cell in causes:
                    report.refitted.append((numbered, causes[cell]))
                else:
                    (report.resumed if cell in resumed else report.shared).append(numbered)
        self.first_split += len(job.splits)
        return records

    def _report(self, job: Job, new: Records, n_done: int) -> None:
        if self.progress:
            self.progress(self.first_split * len(job.candidates) + n_done, self.n_splits * len(job.candidates))
        for (candidate, split), record in new.items() if self.verbose > 1 else ():
            score = f"; score={record['test_scores']}" if "test_scores" in record else ""
            print(f"[CV {self.first_split + split + 1}/{self.n_splits}] END {job.candidates[candidate]}{score}")


def _refit(job: Job, cells: list[Cell], n_jobs: int | None, keep: Callable[[Records], None]) -> None:
    """Other estimators may hold the GIL or share state, so they run in joblib's processes if that is worth it."""
    done = 0
    if n_jobs is None:
        start = time.perf_counter()
        while done < len(cells) and (time.perf_counter() - start) * (len(cells) - done) <= _WORTH_PROCESSES * max(
            done, 3
        ):
            keep(job.refit(cells[done]))
            done += 1
    if done == len(cells):
        return
    streams = getattr(get_active_backend()[0], "supports_return_generator", False)
    size = len(cells) if streams else _ROUND * thread_count()
    with Parallel(thread_count(), return_as="generator" if streams else "list") as workers:
        for first in range(done, len(cells), size):
            for new in workers(
                delayed(with_warning_filters(job.only(cell).refit))(cell) for cell in cells[first : first + size]
            ):
                keep(new)
