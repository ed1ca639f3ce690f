"""One search's inputs, and the two ways to a cell's record: from a path's outcome, or by a plain refit."""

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

from mercer._contract.private import _fit_and_score
from mercer.model_selection.planning import plan_search
from mercer.model_selection.scoring import PartScorer, can_score_outcomes, uses_own_score, wants_decisions
from mercer.paths import Cell, Folds, Outcome, Step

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
        """The cells that can share work. Each leaf gives its outcomes and the time that they took."""
        given = {name: value for name, value in self.fit_params.items() if value is not None}
        if any(name != self._weight_name() or np.ndim(value) != 1 for name, value in given.items()):
            return None
        routes = self.config["enable_metadata_routing"] and type(self.estimator) is Pipeline
        if routes and (given or (self.score_params and uses_own_score(self.scorer))):
            return None  # any of its steps may have asked for them, under any name
        accepts = functools.partial(can_score_outcomes, self.scorer)
        plans = plan_search(self.estimator, self.candidates, len(self.splits), accepts)
        return _timed(Step(_unchanged, plans)) if plans else None

    def score(self, result: tuple[list[Outcome], float] | ValueError) -> Records:
        """The records of a leaf. One that failed has none, which leaves its cells to plain refits."""
        if isinstance(result, ValueError):
            return {}
        outcomes, seconds = result
        scorers: dict[tuple[int, int], PartScorer] = {}
        records = {}
        for outcome in outcomes:
            start, split = time.perf_counter(), outcome.cell[1]
            train, test = self.splits[split]
            parts = [("test_scores", test, slice(len(test))), ("train_scores", train, slice(len(test), None))]
            record = records[outcome.cell] = {"fit_error": None, "fit_time": seconds / len(outcomes)}
            for number, (name, rows, part) in enumerate(parts[: 1 + self.scores_training]):
                if (split, number) not in scorers:
                    arguments = self.scorer, self.estimator, self.X, self.y, self.score_params, self.error_score
                    scorers[split, number] = PartScorer(*arguments, rows)
                decision = None if outcome.decision is None else outcome.decision[part]
                answer = Outcome(outcome.cell, outcome.prediction[part], decision, outcome.classes)
                record[name] = scorers[split, number](answer)  # type: ignore[assignment]
            record["score_time"] = time.perf_counter() - start
        return records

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


def _unchanged(folds: Folds) -> Folds:
    return folds


def _timed(step: Step) -> Step:
    if step.children:
        return Step(step.run, [_timed(child) for child in step.children])
    return Step(functools.partial(_run_timed, step.run), cells=step.cells)


def _run_timed(run: Callable[[Any], list[Outcome]], given: Any) -> tuple[list[Outcome], float]:
    start = time.perf_counter()
    return run(given), time.perf_counter() - start
