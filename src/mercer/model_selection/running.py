"""Getting a record for every cell of a search: from a checkpoint, along paths, and by plain refits."""

import threading
import time
import warnings
from collections.abc import Callable
from typing import Any

from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed

from mercer._contract.private import with_warning_filters
from mercer._machine.threads import limit_threads, thread_count
from mercer.model_selection.checkpoint import Checkpoint
from mercer.model_selection.job import Job, Records
from mercer.model_selection.planning import without
from mercer.paths import Cell, run_plan

_WORTH_PROCESSES = 5.0  # seconds of work, against the time that starting them takes
_ROUND = 8  # cells for each worker, where results come back only in whole rounds


def run_job(job: Job, n_jobs: int | None, client: Any, folder: Any, report: Callable[[Records, int], None]) -> Records:
    """``report(new records, number done)`` is called as work finishes, from one thread at a time."""
    checkpoint = None if folder is None else Checkpoint(folder, job)
    records = checkpoint.read() if checkpoint else {}
    lock = threading.Lock()

    def keep(new: Records) -> None:
        with lock:
            if checkpoint:
                checkpoint.add(new)
            records.update(new)
            report(new, len(records))

    def missing() -> list[Cell]:
        return [cell for cell in job.cells() if cell not in records]

    report({}, len(records))
    plan = job.plan()
    plan = without(plan, records) if plan and records else plan
    if client is not None:
        from mercer.model_selection.cluster import run_on_cluster

        run_on_cluster(client, job, plan, missing, keep)
        return records
    # scikit-learn swaps the process's warning filters as it works, and several threads can leave the wrong ones.
    with limit_threads(n_jobs), warnings.catch_warnings():
        if plan:
            run_plan(plan, job.folds(), lambda leaf, result: keep(job.score(leaf, result)))
        _refit(job, missing(), n_jobs, keep)
    return records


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
    refit = delayed(with_warning_filters(job.refit))
    with Parallel(thread_count(), return_as="generator" if streams else "list") as workers:
        for first in range(done, len(cells), size):
            for new in workers(refit(cell) for cell in cells[first : first + size]):
                keep(new)
