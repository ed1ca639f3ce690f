"""The loop that removes columns, alone or as the cells of a job."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from mercer._contract.private import _check_method_params, _score
from mercer._machine.threads import check_cancelled, single_threaded_blas
from mercer.feature_selection.rankers import Refits, WarmSVM
from mercer.kernels import Kernel, Linear
from mercer.model_selection.job import Job, Records
from mercer.paths import Answers, Step, each_split, together
from mercer.paths.scoring import can_score_answers, score_answers, wants_decisions


def column_counts(n_features: int, fewest: int, step: float) -> list[int]:
    """The number of columns in each fit, from all of them down to the fewest."""
    stride = int(max(1, step * n_features) if step < 1 else step)
    return [*range(n_features, fewest, -stride), min(fewest, n_features)]


def ranker_for(estimator: Any, getter: Any, X: Any, y: Any, rows: np.ndarray, params: dict[str, Any]) -> Any:
    if WarmSVM.suits(estimator, getter, params):
        return WarmSVM(estimator, X, y, rows, params.get("sample_weight"))
    kernel = getattr(estimator, "kernel", None)
    if getter == "auto" and isinstance(kernel, Kernel) and type(kernel) is not Linear:
        raise ValueError("Columns can be ranked under a built-in kernel of one width, on all of them; not this kernel.")
    return Refits(estimator, getter, X, y, rows, _check_method_params(X, params, rows))


def eliminate(
    ranker: Any, counts: list[int], verbose: int, watch: Callable[[np.ndarray], Any] | None = None
) -> np.ndarray:
    """For each column, the number of the last fit that has it. ``watch(columns)`` follows every fit, the last too."""
    columns, last_fits = np.arange(counts[0]), np.full(counts[0], len(counts) - 1)
    for number, (count, next_count) in enumerate(itertools.pairwise(counts)):
        check_cancelled()
        if verbose:
            print(f"Fitting estimator with {count} features.")
        ranker.fit(columns)
        if watch:
            watch(columns)
        importances = ranker.importances()
        n_removed = count - next_count
        removed = [importances.argmin()] if n_removed == 1 else importances.argsort(kind="stable")[:n_removed]
        last_fits[columns[removed]] = number
        columns = np.delete(columns, removed)
    if watch:
        ranker.fit(columns)
        watch(columns)
    return last_fits


class EliminationJob(Job):
    """Its one candidate has the ``counts``, ``getter`` and ``verbose``. A record has a score for each count."""

    def plan(self) -> tuple[Step | None, dict[int, str]]:
        if not WarmSVM.suits(self.estimator, self.candidates[0]["getter"], self.fit_params):
            return None, {0: "only Mercer's SVMs, with a built-in kernel, share work between sets of columns"}
        return together(each_split(functools.partial(_run_split, self), range(len(self.splits)))), {}

    def score(self, leaf: Step, result: Any) -> Records:
        return {} if isinstance(result, ValueError) else {leaf.cells[0]: result}

    def _refit(self, candidate: int, split: int) -> dict[str, Any]:
        (train, test), asked, found = self.splits[split], self.candidates[candidate], []
        X, y, score_params = self.X, self.y, _check_method_params(self.X, self.score_params, test)
        ranker = ranker_for(self.estimator, asked["getter"], X, y, train, self.fit_params)
        fits, is_ours = ranker, isinstance(ranker, WarmSVM)
        replays = is_ours and not ranker.asked.calibrates and can_score_answers(self.scorer, self.estimator)
        if is_ours and not replays:
            fits = Refits(self.estimator, None, X, y, train, _check_method_params(X, self.fit_params, train))

        def watch(columns: np.ndarray) -> None:
            if replays:
                found.append(ranker.answers(test, wants_decisions(self.scorer)))
                return
            if fits is not ranker:
                fits.fit(columns)
            found.append(_score(fits.model, X[test][:, columns], y[test], self.scorer, score_params))

        last_fits = eliminate(ranker, asked["counts"], asked["verbose"], watch)
        if replays:
            found = score_answers(self.scorer, self.estimator, Answers.joined(found, 0), y[test], score_params)
        return {"fit_error": None, "scores": np.array(found), "last_fits": last_fits}


def _run_split(job: EliminationJob, split: int, _: Any) -> dict[str, Any]:
    with single_threaded_blas():
        return job.refit((0, split))[0, split]
