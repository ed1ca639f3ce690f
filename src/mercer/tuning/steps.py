"""The steps of `tune`: splitting, choosing, calibrating, fitting and assessing, each on some rows of the same data."""

import functools
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from mercer._parts import Tally
from mercer.model_selection.job import naming_rows
from mercer.paths import map_splits
from mercer.tuning import rare
from mercer.tuning.assessment import Assessment, Part, assess_parts
from mercer.tuning.calibration import best_f1_power, fit_sharpness, fit_with_priors
from mercer.tuning.choice import Choice
from mercer.tuning.forecast import timed
from mercer.tuning.model import TunedModel
from mercer.tuning.recipes import Recipe
from mercer.tuning.search import Axis, SearchOptions, Stage, search_grid, short_name
from mercer.tuning.splits import hold_out, rows_per_class, subset, take
from mercer.tuning.structure import Structure

# Nested folds repeat the search five times. Past these sizes a hold-out's interval is narrow enough to spare
# that, and the limit is lower where a search is dearer: for regression, and for many pairs of classes.
_NESTED_ROWS, _NESTED_ROWS_IF_DEAR, _FEW_CLASSES = 2000, 500, 10
# A fifth of a few groups says little however many rows they have, so these are nested up to more rows.
_FEW_GROUPS, _MORE_ROWS = 50, 15
_CALIBRATION_ROWS = 8000
_FEWEST_ROWS = 6
_FEWEST_IN_CLASS = 3


@dataclass(frozen=True)
class Steps:
    """One tuning's data and settings. `choose_aim` gives a copy with the aim that it settled on."""

    X: Any
    y: np.ndarray
    task: str
    recipe: Recipe
    options: SearchOptions
    structure: Structure
    positive: Any
    preprocessing: list[tuple[str, Any]] = field(default_factory=list)
    rebalances: bool = False
    missed: Any = None  # the rare class that a first search seldom found
    choice: Choice | None = None  # of the kind of model, if that was left open

    @property
    def classifies(self) -> bool:
        return self.task == "classification"

    def data(self, rows: np.ndarray) -> tuple[Any, np.ndarray]:
        return (self.X, self.y) if len(rows) == len(self.y) else (take(self.X, rows), self.y[rows])

    def usual_estimate(self) -> str:
        is_dear = not self.classifies or len(np.unique(self.y)) > _FEW_CLASSES
        most = _NESTED_ROWS_IF_DEAR if is_dear else _NESTED_ROWS
        most *= _MORE_ROWS if 0 < self.structure.n_groups < _FEW_GROUPS else 1
        return "nested" if len(self.y) <= most else "hold-out"

    def hold_out(self, size: float) -> tuple[np.ndarray, np.ndarray]:
        shuffle, seed = self.options.shuffle, self.options.seed
        train, test = hold_out(
            self.y, size, stratify=self.classifies, shuffle=shuffle, seed=seed, structure=self.structure
        )
        self.check(train)
        self.check_tested(test)
        return train, test

    def check_tested(self, rows: np.ndarray) -> None:
        if self.structure and self.classifies and (self.y[rows] == (first := self.y[rows[0]])).all():
            fault = f"The rows to test on have only one class, {str(first)!r}, so their error would say little."
            raise ValueError(f"{self.structure.rule()} {fault} {self.structure.advice()}")

    def check(self, rows: np.ndarray) -> None:
        """Refuse rows from which too little can be learned, and say if groups or times left so few."""
        if fault := self.fault(self.y[rows]):
            is_split = self.structure and len(rows) < len(self.y)
            raise ValueError(f"{self.structure.rule()} {fault} {self.structure.advice()}" if is_split else fault)

    def fault(self, y: np.ndarray) -> str | None:
        values, counts = np.unique(y, return_counts=True)
        if len(values) == 1:
            kind = "one class" if self.classifies else "one value"
            return f"The rows to train on have only {kind}, {str(values[0])!r}."
        if len(y) < _FEWEST_ROWS:
            return f"There are {len(y)} rows to train on, and tuning needs at least {_FEWEST_ROWS}."
        if self.classifies and (counts >= _FEWEST_IN_CLASS).sum() < 2:
            return (
                f"Cross-validation needs two classes of at least {_FEWEST_IN_CLASS} rows each; the target's "
                f"{len(values):,} classes have {', '.join(map(str, sorted(counts, reverse=True)[:5]))}"
                f"{', ...' * (len(values) > 5)} rows."
            )
        return None

    @property
    def may_rebalance(self) -> bool:
        return self.classifies and not any(short_name(name) == "class_weight" for name in self.recipe.grid)

    def choose_aim(self, rows: np.ndarray, metric: str | None) -> tuple["Steps", TunedModel, list[Stage]]:
        """`choose` and `calibrate`; and if that all but misses a rare class, name it and start again to find it."""
        aimed = self.first_aim(rows, metric)
        pipeline, stages = aimed.choose(rows)
        if not self.classifies:
            return aimed, TunedModel(pipeline), stages
        held = aimed.held_out(pipeline, rows[stages[-1].rows])
        if (aimed := aimed.second_aim(rows, metric, held)).missed is not None:
            pipeline, stages = aimed.choose(rows)
            held = aimed.held_out(pipeline, rows[stages[-1].rows])
        return aimed, aimed.calibrate(pipeline, held, rows), stages

    def first_aim(self, rows: np.ndarray, metric: str | None) -> Self:
        is_asked = self.may_rebalance and metric == "balanced-error"
        return replace(self, rebalances=is_asked and rare.is_uneven(self.y[rows]))

    def second_aim(self, rows: np.ndarray, metric: str | None, held: Assessment) -> Self:
        """The aim of finding a rare class, if these held-out answers all but miss one."""
        may_miss = self.may_rebalance and metric in rare.LEAST_RECALLS
        answers = self.y[rows], held.truth, held.prediction
        if not may_miss or (missed := rare.missed_class(*answers, self.positive, metric)) is None:
            return self
        options = replace(self.options, metric=metric or "balanced-error")
        return replace(self, options=options, rebalances=True, missed=missed)

    @property
    def search_metric(self) -> str:
        """Where a threshold is moved afterwards, the search must not judge by the model's own.

        Under class weights F1 would favour learning the rare rows by heart, and with no weights none may be found.
        """
        if not self.leans:
            return str(self.options.metric)
        return "balanced-error" if self.recipe.takes_weights or len(np.unique(self.y)) > 2 else "auc"

    def plan(self, X: Any, y: np.ndarray) -> tuple[Pipeline, dict[str, Axis]]:
        pipeline, axes = self.recipe.plan(self.preprocessing, X, y, self.task)
        if self.rebalances and self.recipe.takes_weights:
            pipeline.set_params(model__class_weight="balanced")
        return pipeline, axes

    def choose(self, rows: np.ndarray) -> tuple[Pipeline, list[Stage]]:
        """An unfitted pipeline with the best parameters. No other row shapes the grid or the choice."""
        X, y = self.data(rows)
        pipeline, axes = self.plan(X, y)
        subsets = self.options.subsets and self.recipe.grows_faster_than_rows
        options = replace(self.options, metric=self.search_metric, subsets=subsets)
        with naming_rows(rows):
            stages = search_grid(pipeline, axes, X, y, options, self.structure.of(rows))
        return pipeline.set_params(**stages[-1].best_params), stages

    def fit(self, chosen: TunedModel, rows: np.ndarray) -> TunedModel:
        (X, y), report = self.data(rows), functools.partial(self.options.report, f"Fitting on {len(rows):,} rows")
        report()
        is_watched = self.options.progress and self.recipe.model in ("auto", "svm")
        with timed(report if is_watched else None, chosen.pipeline, X, y), naming_rows(rows):
            return clone(chosen).fit(X, y)

    def fit_to_assess(self, chosen: TunedModel, rows: np.ndarray) -> TunedModel:
        """A fit whose only use is to estimate the error."""
        return self.fit(chosen, rows)

    @property
    def quiet(self) -> Self:
        return replace(self, options=replace(self.options, progress=None))

    def outer_folds(self) -> list[Part]:
        folds = self.options.split(self.y, self.classifies, self.structure)
        for train, _ in folds if self.structure else ():
            self.check(train)
        self.check_tested(np.concatenate([unseen for _, unseen in folds]))

        tally = Tally(functools.partial(self.options.report, "Estimating the error by nested folds"), len(folds))

        def fit_fold(number: int) -> Part:
            model = self.quiet.tuned_on(folds[number][0])
            tally.advance()
            return model, folds[number][1]

        return map_splits(fit_fold, len(folds), threaded=self.shares_cores)

    @property
    def shares_cores(self) -> bool:
        """Whether several tunings run at once. A search takes every core and the whole memory budget."""
        return False

    def tuned_on(self, rows: np.ndarray) -> TunedModel:
        """The whole choice, made again on these rows with the aim that is settled, and fitted to them."""
        pipeline, stages = self.choose(rows)
        chosen = TunedModel(pipeline, prior_weight=float(self.rebalances))
        if self.leans:
            chosen = self.calibrate(pipeline, self.held_out(pipeline, rows[stages[-1].rows]), rows)
        return self.fit(chosen, rows)

    def assess(self, method: str, parts: Any) -> Assessment:
        classes = np.unique(self.y) if self.classifies else None
        metric = str(self.options.metric)
        return assess_parts(method, metric, parts, self.X, self.y, classes, self.positive, self.structure)

    def learn_from_errors(self, model: TunedModel, found: Assessment) -> None:
        """Give the final model what its errors on unseen rows say of its certainty. No prediction changes."""
        model.residuals = found.residuals

    def held_out(self, pipeline: Pipeline, rows: np.ndarray) -> Assessment:
        """The chosen pipeline's answers for some of these rows, each from a fit on the other folds."""
        self.options.report("Calibrating probabilities")
        per_class = rows_per_class(self.rebalances)
        rows = rows[subset(self.y[rows], _CALIBRATION_ROWS, stratify=True, seed=self.options.seed, per_class=per_class)]
        folds = self.options.telling_folds(self.y[rows], True, self.structure.of(rows))
        model = TunedModel(pipeline, prior_weight=float(self.rebalances))
        fitted = map_splits(lambda number: self.quiet.fit(model, rows[folds[number][0]]), len(folds), threaded=False)
        return self.assess("nested", [(one, rows[unseen]) for one, (_, unseen) in zip(fitted, folds, strict=True)])

    @property
    def leans(self) -> bool:
        """Whether a threshold must do what class weights cannot: they aim at balanced error, where a model has any."""
        return self.rebalances and (self.options.metric == "f1" or not self.recipe.takes_weights)

    def calibrate(self, pipeline: Pipeline, held: Assessment, rows: np.ndarray) -> TunedModel:
        assert held.scores is not None and held.classes is not None
        if not self.rebalances:
            return TunedModel(pipeline, fit_sharpness(held.scores, np.searchsorted(held.classes, held.truth)))
        classes, counts = np.unique(self.y[rows], return_counts=True)
        scores, shares = held.scores[:, np.searchsorted(held.classes, classes)], counts / len(rows)
        truth = np.searchsorted(classes, held.truth)
        sharpness, prior_weight = fit_with_priors(scores, truth, shares)
        if not self.leans:
            return TunedModel(pipeline, sharpness, prior_weight)
        logits = sharpness * scores + prior_weight * np.log(shares)
        power = best_f1_power(logits, truth, shares) if self.options.metric == "f1" else 1.0
        return TunedModel(pipeline, sharpness, prior_weight, (power - prior_weight) / sharpness)
