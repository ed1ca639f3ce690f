"""One search's inputs, and the two ways to a cell's record: from a plan's answers, or by a plain refit."""

import contextlib
import functools
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn import config_context, get_config
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from mercer._contract.private import _check_method_params, _fit_and_score, _safe_indexing
from mercer.model_selection.planning import plan_search
from mercer.paths import Answers, Cell, Folds, Step, together
from mercer.paths.scoring import can_score_answers, score_answers, uses_own_score, wants_decisions

Records = dict[Cell, dict[str, Any]]  # in the form that scikit-learn's searches use


@dataclass(eq=False)
class Job:
    estimator: Any
    candidates: Sequence[dict[str, Any]]
    X: Any
    y: Any
    splits: Sequence[tuple[np.ndarray, np.ndarray]]
    scorer: Any
    fit_params: dict[str, Any]
    score_params: dict[str, Any]
    error_score: Any
    scores_training: bool
    # The settings of the thread that made the job.
    config: dict[str, Any] = field(default_factory=get_config)
    float_errors: Any = field(default_factory=lambda: {**np.geterr(), "call": np.geterrcall()})

    @contextlib.contextmanager
    def settings(self) -> Iterator[None]:
        """For work on a thread or in a process that is not Mercer's."""
        with config_context(**self.config), np.errstate(**self.float_errors):
            yield

    def cells(self) -> list[Cell]:
        return [(candidate, split) for candidate in range(len(self.candidates)) for split in range(len(self.splits))]

    def _weight_name(self) -> str:
        return (self.estimator.steps[-1][0] + "__" if type(self.estimator) is Pipeline else "") + "sample_weight"

    def folds(self) -> Folds:
        weights = self.fit_params.get(self._weight_name())
        splits = [
            (train, np.concatenate([test, train]) if self.scores_training else test) for train, test in self.splits
        ]
        return Folds(
            self.X, self.y, None if weights is None else np.asarray(weights), splits, wants_decisions(self.scorer)
        )

    def plan(self) -> Step | None:
        """The cells that can share work. Each leaf gives its answers and the time that they took."""
        passed = {name: value for name, value in self.fit_params.items() if value is not None}
        if any(name != self._weight_name() or np.ndim(value) != 1 for name, value in passed.items()):
            return None
        routes = self.config["enable_metadata_routing"] and type(self.estimator) is Pipeline
        if routes and (passed or (self.score_params and uses_own_score(self.scorer))):
            return None  # any of its steps may have asked for them, under any name
        accepts = functools.partial(can_score_answers, self.scorer)
        plans = plan_search(self.estimator, self.candidates, len(self.splits), accepts)
        return _timed(together(plans)) if plans else None

    def score(self, leaf: Step, result: tuple[Answers, float] | ValueError) -> Records:
        """The records of a leaf. One that failed has none, which leaves its cells to plain refits."""
        if isinstance(result, ValueError):
            return {}
        (answers, seconds), start, n_cells = result, time.perf_counter(), len(leaf.cells)
        train, test = self.splits[leaf.cells[0][1]]
        scores = {"test_scores": self._scores(answers.at(slice(None), slice(len(test))), test)}
        if self.scores_training:
            scores["train_scores"] = self._scores(answers.at(slice(None), slice(len(test), None)), train)
        shared = {
            "fit_error": None,
            "fit_time": seconds / n_cells,
            "score_time": (time.perf_counter() - start) / n_cells,
        }
        return {cell: shared | {name: scores[name][at] for name in scores} for at, cell in enumerate(leaf.cells)}

    def _scores(self, answers: Answers, rows: np.ndarray) -> list[Any]:
        y = self.y[rows] if isinstance(self.y, np.ndarray) else None if self.y is None else _safe_indexing(self.y, rows)
        params = _check_method_params(self.X, self.score_params, rows) if self.score_params else {}
        return score_answers(self.scorer, self.estimator, answers, y, params, self.error_score)

    def refit(self, cell: Cell) -> Records:
        train, test = self.splits[cell[1]]
        with self.settings(), naming_rows(train):
            record = _fit_and_score(
                clone(self.estimator),
                self.X,
                self.y,
                scorer=self.scorer,
                train=train,
                test=test,
                verbose=0,
                parameters=self.candidates[cell[0]],
                fit_params=self.fit_params,
                score_params=self.score_params,
                return_train_score=self.scores_training,
                return_times=True,
                error_score=self.error_score,
            )
        return {cell: record}


@contextlib.contextmanager
def naming_rows(numbers: Any) -> Iterator[None]:
    """An error raised inside that names the i-th row of some part of the data will name ``numbers[i]``."""
    try:
        yield
    except ValueError as error:
        if hasattr(error, "renumber"):
            error.renumber(numbers)
        raise


def _timed(step: Step) -> Step:
    if step.children:
        return Step(step.run, [_timed(child) for child in step.children])
    return Step(functools.partial(_run_timed, step.run), cells=step.cells)


def _run_timed(run: Callable[[Any], Answers], shared: Any) -> tuple[Answers, float]:
    start = time.perf_counter()
    return run(shared), time.perf_counter() - start
