"""The inputs of a search or a loop, and the two ways to a cell's record: from a plan's answers, or by a plain refit."""

import contextlib
import functools
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from sklearn import config_context, get_config
from sklearn.base import clone

from mercer._contract.checking import count_rows, take_rows
from mercer._contract.private import _check_method_params, _fit_and_predict, _fit_and_score
from mercer.model_selection.metadata import Carried, carried
from mercer.model_selection.planning import Planner, Plans, is_pipeline, refusal
from mercer.paths import Answers, Cell, Folds, Step, together
from mercer.paths.scoring import can_score_answers, score_answers, spelled_out, uses_own_score, wants_decisions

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
    ys: Sequence[np.ndarray] | None = None  # for each split, what to take for ``y``
    keeps_models: bool = False
    predicts_lone_class: bool = True  # where a fold trains on one class; or else a refit fails there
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

    def _carried(self) -> Carried | None:
        if any(not _has_one_for_each_row(value, self.X) for value in self.fit_params.values() if value is not None):
            return None
        own_score_params = self.score_params if uses_own_score(self.scorer) else {}
        with self.settings():
            return carried(self.estimator, self.candidates, self.fit_params, own_score_params)

    def _judge(self) -> Any:
        """The scorer for a plan's answers."""
        return spelled_out(self.scorer, self.estimator.steps[-1][1] if is_pipeline(self.estimator) else self.estimator)

    def _accepts(self, model: Any) -> bool:
        return can_score_answers(self._judge(), model)

    def _wants_decisions(self) -> bool:
        return wants_decisions(self._judge())

    def folds(self) -> Folds:
        weights, _, groups = self._carried() or Carried()
        splits = [
            (train, np.concatenate([test, train]) if self.scores_training else test) for train, test in self.splits
        ]
        ys = self.ys and [np.asarray(y) for y in self.ys]
        return Folds(self.X, self.y, weights, splits, self._wants_decisions(), ys, groups=groups)

    def plan(self) -> tuple[Step | None, dict[int, str]]:
        """The cells that can share work, and why each other candidate cannot.

        A leaf gives its answers and the time that they took.
        """
        plans: Plans
        if self.keeps_models:
            plans = refusal(self.candidates, "each fitted model is wanted")
        elif (metadata := self._carried()) is None:
            plans = refusal(self.candidates, "there is metadata other than one set of weights")
        else:
            data = Folds(self.X, self.y, None, (), ys=self.ys)
            planner = Planner.of(data, weighted=metadata.weighted, accepts=self._accepts)
            plans = planner.plan(self.estimator, self.candidates, len(self.splits))
        return _timed(together(plans.steps)) if plans.steps else None, plans.reasons

    def score(self, leaf: Step, result: tuple[Any, float] | ValueError) -> Records:
        """The records of a leaf. One that failed has none, which leaves its cells to plain refits."""
        if isinstance(result, ValueError):
            return {}
        records, scorer = {}, self._judge()
        for cells, answers in leaf.by_split(result[0]):
            if self.predicts_lone_class or answers.classes is None or len(answers.classes) > 1:
                start, found = time.perf_counter(), self._outcomes(scorer, answers, cells[0][1])
                times = {
                    "fit_time": result[1] / len(leaf.cells),
                    "score_time": (time.perf_counter() - start) / len(cells),
                }
                for at, cell in enumerate(cells if found else ()):
                    records[cell] = {"fit_error": None, **times, **{name: own[at] for name, own in found.items()}}
        return records

    def _outcomes(self, scorer: Any, answers: Answers, split: int) -> dict[str, Any]:
        """For each entry of a record, every model's value."""
        (train, test), y = self.splits[split], self._y(split)

        def scores(answers: Answers, rows: np.ndarray) -> list[Any]:
            truth = take_rows(y, rows)
            params = _check_method_params(self.X, self.score_params, rows) if self.score_params else {}
            return score_answers(scorer, self.estimator, answers, truth, params, self.error_score)

        if not self.scores_training:
            return {"test_scores": scores(answers, test)}
        held_out, trained = (answers.at(slice(None), part) for part in (slice(len(test)), slice(len(test), None)))
        return {"test_scores": scores(held_out, test), "train_scores": scores(trained, train)}

    def _y(self, split: int) -> Any:
        return self.y if self.ys is None else self.ys[split]

    def only(self, cell: Cell) -> Self:
        """As much as another process needs to refit one cell."""
        candidate, split = cell
        kept: Any = {"candidates": {candidate: self.candidates[candidate]}, "splits": {split: self.splits[split]}}
        return replace(self, y=self._y(split), ys=None, **kept)

    def refit(self, cell: Cell) -> Records:
        with self.settings(), naming_rows(self.splits[cell[1]][0]):
            return {cell: self._refit(*cell)}

    def _refit(self, candidate: int, split: int) -> dict[str, Any]:
        train, test = self.splits[split]
        return _fit_and_score(
            clone(self.estimator),
            self.X,
            self._y(split),
            scorer=self.scorer,
            train=train,
            test=test,
            verbose=0,
            parameters=self.candidates[candidate] or None,
            fit_params=self.fit_params,
            score_params=self.score_params,
            return_train_score=self.scores_training,
            return_times=True,
            return_estimator=self.keeps_models,
            error_score=self.error_score,
        )


class PredictionJob(Job):
    """Its ``scorer`` is the name of a method, and its records hold what that method says of the held-out rows."""

    def _accepts(self, model: Any) -> bool:
        return hasattr(model, self.scorer)

    def _wants_decisions(self) -> bool:
        return self.scorer == "decision_function"

    def _outcomes(self, scorer: Any, answers: Answers, split: int) -> dict[str, Any]:
        if scorer == "predict":
            return {"answers": answers.predictions}
        values = answers.decisions if scorer == "decision_function" else answers.probabilities
        # Here y numbers the classes. Where a fold lacks one, a refit has scikit-learn's way to fill its column.
        if values is None or (
            answers.classes is not None and np.ndim(self.y) == 1 and len(answers.classes) <= self.y.max()
        ):
            return {}
        return {"answers": np.log(values) if scorer == "predict_log_proba" else values}

    def _refit(self, candidate: int, split: int) -> dict[str, Any]:
        said = _fit_and_predict(
            clone(self.estimator), self.X, self.y, *self.splits[split], self.fit_params, self.scorer
        )
        return {"fit_error": None, "answers": said}


@contextlib.contextmanager
def naming_rows(numbers: Any) -> Iterator[None]:
    """An error raised inside that names the i-th row of some part of the data will name ``numbers[i]``."""
    try:
        yield
    except ValueError as error:
        if hasattr(error, "renumber"):
            error.renumber(numbers)
        raise


def _has_one_for_each_row(value: Any, X: Any) -> bool:
    shape = value.shape if hasattr(value, "shape") else np.asarray(value, object).shape
    return shape == (count_rows(X),)


def _timed(step: Step) -> Step:
    if step.children:
        return Step(step.run, [_timed(child) for child in step.children])
    return Step(functools.partial(_run_timed, step.run), cells=step.cells)


def _run_timed(run: Callable[[Any], Any], shared: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    return run(shared), time.perf_counter() - start
