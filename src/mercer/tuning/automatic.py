"""The choice of a model for the data, when none is named.

A table gets an average of kernel ridge models with learned metrics and an SVM, weighted by a smooth loss
on held-out rows. Images, text and very wide data get the SVM. Where exact fits would take too long, the kinds of model
are compared on a subset, and the best are then fitted by low rank and in cells, and compared again.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from mercer._machine.costs import (
    AFFORDABLE,
    AFFORDABLE_ALONE,
    CHECKED_SHARE,
    CONTEST_FITS,
    JUDGED_ROWS,
    MOST_CHECKED,
    MOST_ENCODED,
    MOST_KINDS,
    MOST_METRIC_COLUMNS,
    PROBED_ROWS,
    ROWS_FOR_KINDS,
    SCREENED_ROWS,
    WORTHWHILE_GAIN,
)
from mercer._machine.threads import thread_count
from mercer.model_selection.job import naming_rows
from mercer.tuning.assessment import Assessment, Part
from mercer.tuning.average import Average
from mercer.tuning.calibration import best_f1_power, fit_sharpness
from mercer.tuning.candidates import Candidate, Contest, Ranking, contest_time, ridge_time, solved, svm_time
from mercer.tuning.choice import Choice
from mercer.tuning.display import duration
from mercer.tuning.model import TunedModel, encode
from mercer.tuning.search import Stage
from mercer.tuning.splits import Split, hold_out, quiet_about_small_classes, rows_per_class, subset, take
from mercer.tuning.steps import Steps


def automatic(steps: Steps, rows: np.ndarray) -> Steps:
    """The steps that suit the data: these, for the SVM alone, or those of a contest."""
    X, y = steps.data(rows)
    probe = take(X, subset(y, PROBED_ROWS, stratify=False, seed=0))
    encoder = clone(steps.preprocessing[0][1])
    encoded, options = encoder.fit_transform(probe), steps.options
    if options.client is not None or options.checkpoint is not None or not options.subsets:
        return replace(steps, choice=Choice([], note="The options that were given are those of the SVM's search."))
    if len(X.shape) > 2 or steps.recipe.scaling == "shared":
        reason = "images"
    elif options.metric == "mae":
        reason = "the absolute error, which is its own loss"
    elif getattr(encoder, "words_", None):
        reason = "free text"
    elif X.shape[1] > MOST_METRIC_COLUMNS or encoded.shape[1] > MOST_ENCODED:
        reason = "so many columns"
    else:
        preprocessing = [("encode", clone(encoder).set_params(dense=sp.issparse(encoded)))]
        may_rank = encoder.scaling not in ("shared", "none") and steps.recipe.scaling in ("auto", "standard")
        table = AutomaticSteps(**vars(replace(steps, preprocessing=preprocessing)), may_rank=may_rank)
        if encoder.scaling != "shared" or not steps.classifies or table.metric_may_help(rows):
            return table
        reason = f"columns like pixels, among which no learned metric helped on {SCREENED_ROWS:,} rows"
    if steps.recipe.exact or svm_time(encoded, len(rows)) <= AFFORDABLE_ALONE:
        return replace(steps, choice=Choice([], note=f"For {reason}, the SVM is chosen."))
    return AutomaticSteps(**vars(steps), is_table=False)


class _Outcome(NamedTuple):
    pipeline: Pipeline  # fitted
    n_fitted: int  # the rows that its last step has seen
    held: Assessment  # its answers for held-out rows
    stage: Stage
    choice: Choice


@dataclass(frozen=True)
class AutomaticSteps(Steps):
    """A contest learns as it chooses, so its winner is fitted already, to ``n_fitted`` rows."""

    may_rank: bool = False  # whether a candidate may replace the numbers by their ranks
    is_table: bool = True  # if not, the only contest is between ways to fit the SVM to many rows
    n_fitted: int = 0

    @property
    def shares_cores(self) -> bool:
        return contest_time(len(self.y), 2) < AFFORDABLE / thread_count()

    @property
    def search_metric(self) -> str:
        return str(self.options.metric)

    def metric_may_help(self, rows: np.ndarray) -> bool:
        """Whether learned metrics get most of the weight on a few of many rows."""
        if len(rows) <= SCREENED_ROWS:
            return True
        some = rows[subset(self.y[rows], SCREENED_ROWS, stratify=True, seed=self.options.seed)]
        average = self._contest(some).pipeline[-1]
        is_learned = [getattr(model, "metric", "single") != "single" for model in average.estimators_]
        return bool(np.dot(average.weights, is_learned) > 0.5)

    def choose_aim(self, rows: np.ndarray, metric: str | None) -> tuple[Steps, TunedModel, list[Stage]]:
        """Its probabilities are calibrated, so to find a rare class only the threshold need move."""
        aimed = self.first_aim(rows, metric)
        outcome = aimed._contest(rows)
        aimed = aimed.second_aim(rows, metric, outcome.held)
        model, stage, held = aimed._calibrated(outcome, rows), outcome.stage, outcome.held
        if model.lean:
            leaning = held.scores - model.lean * np.log(model.class_shares_)
            held = replace(held, prediction=model.classes_[leaning.argmax(axis=1)])
        stage = stage._replace(errors=np.array(replace(held, metric_name=aimed.search_metric).error))
        return replace(aimed, choice=outcome.choice, n_fitted=outcome.n_fitted), model, [stage]

    def tuned_on(self, rows: np.ndarray) -> TunedModel:
        outcome = self._contest(rows)
        decided = replace(self, n_fitted=outcome.n_fitted, choice=outcome.choice)
        return decided.fit(self._calibrated(outcome, rows), rows)

    def fit(self, chosen: TunedModel, rows: np.ndarray) -> TunedModel:
        """Of many independent rows, a few more change no encoding or metric, so only the last solve is repeated."""
        assert self.choice
        is_large, is_timed = len(self.choice.rounds) > 1, self.structure.times is not None
        if len(rows) == self.n_fitted:
            return chosen
        if is_timed or not is_large:
            return super().fit(chosen, rows)
        (X, y), average = self.data(rows), chosen.pipeline[-1]
        if self.classifies and len(np.unique(y)) > len(chosen.classes_):
            return super().fit(chosen, rows)
        with naming_rows(rows):
            X = encode(chosen.pipeline, X)
            models = [
                solved(model, X, y, partial(self.options.report, f"Fitting part {number} on {len(rows):,} rows"))
                for number, model in enumerate(average.estimators_, 1)
            ]
        average = Average.of_fitted(models, average.weights)
        pipeline = Pipeline([*chosen.pipeline.steps[:-1], ("model", average)])
        return TunedModel(pipeline, chosen.sharpness, lean=chosen.lean).measured(X, y)

    def fit_to_assess(self, chosen: TunedModel, rows: np.ndarray) -> TunedModel:
        """Of very many independent rows, those that judged the contest are too few to change the error."""
        is_near = len(rows) - self.n_fitted == MOST_CHECKED and self.structure.times is None
        return chosen if is_near else self.fit(chosen, rows)

    def outer_folds(self) -> list[Part]:
        with quiet_about_small_classes():  # threads that each set a warning filter would undo each other's
            return super().outer_folds()

    def learn_from_errors(self, model: TunedModel, found: Assessment) -> None:
        """The contest's metrics and weights saw its held-out groups, and few groups are easily learned by heart.

        So the probabilities are tempered by as much as those of the nested folds needed, on groups that were new.
        """
        super().learn_from_errors(model, found)
        if found.method != "nested" or self.structure.groups is None or model.sharpness is None:
            return
        classes, logits, truth = np.unique(self.y), [], []
        for part, rows in found.parts:
            logits.append(part.sharpness * TunedModel(part.pipeline).classify(take(self.X, rows), classes)[1])
            truth.append(classes.searchsorted(self.y[rows]))
        model.sharpness *= fit_sharpness(np.concatenate(logits), np.concatenate(truth))

    def _calibrated(self, outcome: _Outcome, rows: np.ndarray) -> TunedModel:
        model, held = TunedModel(outcome.pipeline).measured(*self.data(rows)), outcome.held
        if held.classes is not None and held.scores is not None:
            truth = held.classes.searchsorted(held.truth)
            model.sharpness = fit_sharpness(held.scores, truth)
            if self.rebalances:
                logits, is_f1 = model.sharpness * held.scores, self.options.metric == "f1"
                model.lean = (best_f1_power(logits, truth, model.class_shares_) if is_f1 else 1.0) / model.sharpness
        return model

    def _contest(self, rows: np.ndarray) -> _Outcome:
        with naming_rows(rows):
            X, y = self.data(rows)
            name, encoder = self.preprocessing[0][0], clone(self.preprocessing[0][1])
            X, classes = encoder.fit_transform(X), np.unique(y) if self.classifies else None
            structure, n_classes = self.structure.of(rows), 0 if classes is None else len(classes)
            is_large = not self.is_table or (contest_time(len(y), n_classes) > AFFORDABLE and len(y) > JUDGED_ROWS)
            size, per_class = JUDGED_ROWS if is_large else len(y), rows_per_class(True)
            some = subset(y, size, stratify=self.classifies, seed=self.options.seed, per_class=per_class)
            folds = self.options.telling_folds(y[some], self.classifies, structure.of(some))
            contest = Contest(X, y, classes, self.options, structure, some, folds)
            self.options.report(f"Comparing models on {len(some):,} rows")
            ridges = contest.ridges(self.may_rank) if self.is_table else []
            ranking = contest.rank([*ridges, contest.svm()])
            if is_large:
                contest, ranking = self._second_round(contest, ranking)
                models, n_fitted = [winner.model for winner in ranking.winners], len(contest.splits[0][0])
            else:  # An SVM has so far been fitted only to folds.
                winners, n_fitted = ranking.winners, len(y)
                models = [one.model if one.support_share is None else solved(one.model, X, y) for one in winners]
        answers, truth, metric = ranking.answers, y[contest.held], self.search_metric
        if classes is None:
            held = Assessment("nested", metric, contest.held, truth, answers[:, 0])
        else:
            held = Assessment("nested", metric, contest.held, truth, classes[answers.argmax(axis=1)], classes, answers)
        average = Average.of_fitted(models, ranking.weights[ranking.weights > 0].tolist())
        stage = Stage(some, len(folds), {}, np.empty(()), (), [])
        return _Outcome(Pipeline([(name, encoder), ("model", average)]), n_fitted, held, stage, ranking.choice)

    def _second_round(self, contest: Contest, first: Ranking) -> tuple[Contest, Ranking]:
        """The winners on a subset, fitted to most of the rows and compared on the rest."""
        y, options = contest.y, self.options
        size = min(round(CHECKED_SHARE * len(y)), MOST_CHECKED)
        split = hold_out(
            y, size, stratify=self.classifies, shuffle=options.shuffle, seed=options.seed, structure=contest.structure
        )
        split = _with_every_class(y, split) if self.classifies else split
        contest = replace(contest, rows=np.arange(len(y)), splits=[split])
        named = {candidate.name: candidate for candidate in first.winners}
        ((_, entries),) = first.choice.rounds
        candidates, note = self._at_full_size(contest, [named[entry.name] for entry in entries if entry.weight])
        second = contest.rank(candidates, WORTHWHILE_GAIN if len(y) > ROWS_FOR_KINDS else 0.0)
        choice = second.choice._replace(rounds=first.choice.rounds + second.choice.rounds, note=note)
        return contest, second._replace(choice=choice)

    def _at_full_size(self, contest: Contest, leading: list[Candidate]) -> tuple[list[Candidate], str]:
        """The leading kinds, fitted exactly if that is affordable and otherwise in each other way; and why."""
        n_rows, n_classes, entered, forecast = len(contest.y), contest.n_classes, [], 0.0
        leading = leading[: max(min(ROWS_FOR_KINDS // n_rows, MOST_KINDS), 1)]
        for done, candidate in enumerate(leading):
            self.options.report(f"Comparing ways to fit {n_rows:,} rows", done, len(leading))
            share = candidate.support_share
            own = ridge_time(n_rows, n_classes) if share is None else svm_time(contest.X[:PROBED_ROWS], n_rows, share)
            if self.recipe.exact or own * len(leading) <= (AFFORDABLE if self.is_table else AFFORDABLE_ALONE):
                entered.append(contest.entered(candidate.name, candidate.model))
            else:
                entered += contest.approximations(candidate)
                forecast += CONTEST_FITS * own
        note = (
            f"Exact fits were forecast to take {duration(forecast / 1e9 / thread_count())}, so low-rank and local "
            "models were compared instead. To forbid that, give --exact, or in Python Recipe(exact=True)."
        )
        return entered, note if forecast else ""


def _with_every_class(y: np.ndarray, split: Split) -> Split:
    """A class that only later rows or held-out groups have lends one row, so that every model knows of it."""
    train, test = split
    lacking = test[~np.isin(y[test], y[train])]
    lent = lacking[np.unique(y[lacking], return_index=True)[1]]
    return np.union1d(train, lent), np.setdiff1d(test, lent)
