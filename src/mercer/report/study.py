"""What a fit or an evaluation found, in the words that the terminal and the report share."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mercer._conventions.spelling import listing
from mercer._machine.threads import lazy
from mercer.io import Dataset
from mercer.preprocessing import Scaler, TableEncoder, as_target, scaling
from mercer.report import contest
from mercer.tuning import (
    METRICS,
    Assessment,
    Average,
    Stage,
    TunedModel,
    Tuning,
    column_importances,
    encode,
    short_name,
)
from mercer.tuning.importance import measured_columns

_ERROR_NAMES = {"test": "Test", "split": "Test", "hold-out": "Hold-out", "nested": "Nested CV"}
_UNSEEN_ROWS = {
    "test": "{n} test rows",
    "split": "{n} rows set aside for testing",
    "hold-out": "{n} rows that took no part in the search; the final model then learned from them too",
    "nested": "{n} rows, each predicted by a search and a fit that never saw it",
}
_MOST_NUMBERS = 30


@dataclass(eq=False)
class Study:
    """A model with its data and its errors.

    Attributes
    ----------
    name : str
        What to call the data.
    model : TunedModel
    data : Dataset
        The training data, or without ``tuning`` the test data.
    assessment : Assessment or None
    tuning : Tuning, optional
    test : Dataset, optional
        The rows of ``assessment``, if they are not in ``data``.
    command : str, optional
        The command line that reproduces the study.
    names_positive : bool
        Whether the user chose the positive class.
    """

    name: str
    model: TunedModel
    data: Dataset
    assessment: Assessment | None
    tuning: Tuning | None = None
    test: Dataset | None = None
    command: str | None = None
    names_positive: bool = False

    @property
    def estimator(self) -> Any:
        return self.model.pipeline[-1]

    @property
    def tested(self) -> Dataset:
        return self.test or self.data

    @property
    def labels(self) -> np.ndarray:
        """The target of ``data``, spelled as the model spells it."""
        return as_target(self.data.target, self.model.task)

    @property
    def n_samples(self) -> int:
        return len(self.tuning.rows) if self.tuning else self.data.features.shape[0]

    @property
    def n_features(self) -> int:
        return int(np.prod(self.data.features.shape[1:]))

    @property
    def n_support(self) -> int | None:
        return len(self.estimator.support_) if hasattr(self.estimator, "support_") else None

    def result(self) -> dict[str, str]:
        """The parts of the headline, or nothing where no row was held back."""
        if not (found := self.assessment):
            return {}
        show = found.metric.format
        rows = _UNSEEN_ROWS[found.method].format(n=f"{len(found.rows):,}")
        if found.classes is not None:
            rows = f"{_counted(len(found.mistakes), 'mistake')} in {rows}"
        if found.method == "test" and found.structure.groups is not None:
            rows += f", of {_counted(found.structure.n_groups, 'group')}"
        return {
            "name": f"{_ERROR_NAMES[found.method]} {found.metric.title}{_new_to_the_model(found)}",
            "error": show(found.error),
            "interval": f"95% interval {show(found.interval[0])} to {show(found.interval[1])}",
            "rows": rows if found.classes is not None else f"on {rows}",
            "baseline": f"always giving the same answer scores {show(found.baseline)}",
        }

    @property
    def has_positive(self) -> bool:
        """Whether one class stands out: of two, as a rare one, or because the user named it."""
        found = self.assessment
        if not found or found.classes is None:
            return False
        is_sought = self.names_positive or bool(self.tuning and self.tuning.is_rebalanced)
        return is_sought or len(found.classes) == 2 or found.metric_name == "balanced-error"

    def finding(self) -> list[str]:
        """Sentences on how well the positive class is found, and on classes that never are."""
        if not (found := self.assessment) or found.classes is None:
            return []
        said = []
        if self.has_positive:
            precision, recall = (f"{x:.1%}" if x is not None else "undefined" for x in (found.precision, found.recall))
            said += [f"precision {precision} and recall {recall} for the class {str(found.positive)!r}"]
        if len(never := np.setdiff1d(found.truth, found.prediction)):
            said += [f"never predicted: {listing(never.astype(str).tolist(), str)}"]
        return said

    def choices(self) -> dict[str, str]:
        """What was decided about splits and rare classes, why, and how to overrule it."""
        facts, tuning = {}, self.tuning
        if tuning and (structure := tuning.structure):
            is_guess = structure.group_sign or structure.time_sign
            facts["Splits"] = structure.rule() + f" {structure.advice()}" * bool(is_guess)
        if tuning and tuning.missed is not None:
            facts["Rare class"] = (
                f"An ordinary search seldom found {str(tuning.missed)!r}, so the model was tuned to find it. "
                "For the fewest mistakes instead, give --metric error."
            )
        return facts

    @lazy
    def importances(self) -> Any:
        """A table from `column_importances`, or None for images and wide data."""
        found, data = self.assessment, self.tested
        if not found or data.image_shape or not measured_columns(found, data.features):
            return None
        return column_importances(found, data.features)

    @lazy
    def confusion(self) -> Any:
        """A table from `mercer.plot.confusion_table`, or None for regression or where no row was held back."""
        from mercer.plot import confusion_table

        found = self.assessment
        return confusion_table(found.truth, found.prediction) if found and found.classes is not None else None

    @lazy
    def clusters(self) -> Any:
        """A table from `mercer.plot.cluster_table`, where a saved cluster classifier is judged on test data."""
        from mercer.plot import cluster_table

        found, model = self.assessment, self.estimator
        if self.tuning or not found or found.classes is None or not hasattr(model, "predict_cluster"):
            return None
        members = model.predict_cluster(encode(self.model.pipeline, self.data.features))
        assigned = found.classes[np.searchsorted(model.classes_, model.cluster_labels_)]
        assigned[members] = found.prediction  # which leans towards a rare class, if the model was tuned for one
        return cluster_table(found.truth, members, assigned)

    def model_facts(self) -> dict[str, str]:
        facts, choice = self.choices() | {"Model": _model_name(self.estimator)}, self.tuning and self.tuning.choice
        if choice:
            facts |= contest.facts(choice)
        if self.tuning:
            metric = METRICS[self.tuning.search_metric]
            chosen = ", ".join(f"{name} = {_value(value)}" for name, value in self.tuning.best_params.items())
            facts |= {} if self.comparisons else {"Parameters": chosen or "none to choose"}
            facts["Tuning error"] = (
                f"{metric.format(self.tuning.cv_error)} cross-validated {metric.title}, "
                "optimistic because it chose the parameters"
            )
        if self.n_support is not None:
            facts["Support vectors"] = f"{self.n_support:,}"
        if self.tuning:
            facts["Final fit"] = f"all {self.n_samples:,} training rows"
        return facts

    def data_facts(self) -> dict[str, str]:
        shape = self.data.image_shape
        samples = f"images of {' x '.join(map(str, shape))}" if shape else f"rows of {self.n_features:,} columns"
        kind = "regression"
        if hasattr(self.model, "classes_"):
            classes = [str(label) for label in self.model.classes_]
            kind = f"classification into {len(classes):,} classes ({listing(classes, str)})"
        target = self.data.target_name or "the labels"
        return {"Data": f"{self.n_samples:,} {samples}", "Target": f"{target}, for {kind}"}

    @property
    def comparisons(self) -> list[contest.Comparison]:
        """The rounds of the automatic choice, if it held any."""
        return contest.comparisons(self.tuning.choice) if self.tuning and self.tuning.choice else []

    def search_steps(self) -> list[str]:
        if self.comparisons:
            return [line for comparison in self.comparisons for line in comparison.lines()]
        stages = self.tuning.stages if self.tuning else []
        opening = ["The data is large, so it was searched on growing subsets."] * (len(stages) > 1)
        return opening + [_stage_text(stage) for stage in stages]

    def notes(self) -> list[str]:
        return list(dict.fromkeys([*self.data.notes, *self.tested.notes]))


def _new_to_the_model(found: Assessment) -> str:
    """What the tested rows were, where the splits saw to it."""
    structure = found.structure
    if found.method == "test" or not structure:
        return ""
    groups = "new groups" if structure.group_column or not structure.group_sign else "rows with no copy in training"
    if structure.times is None:
        return f" on {groups}"
    return " on later rows" + " of new groups" * (structure.groups is not None)


def column_treatments(transformer: Any) -> dict[str, str]:
    """What a fitted encoder or scaler does with each column."""
    if isinstance(transformer, TableEncoder):
        return transformer.describe()
    if isinstance(transformer, Scaler):
        return {"all columns": scaling.treatment(transformer, len(transformer.incomplete_) > 0)}
    return {"all columns": "used as they are"}


def unseen_notes(transformer: Any, features: Any) -> list[str]:
    """A sentence for each category in which these rows have values that are new to the model."""
    if not isinstance(transformer, TableEncoder):
        return []
    return [
        f"Column {name!r} has values that training did not, which match no category: "
        f"{listing([repr(value) if value else 'an empty one' for value in values], str)}."
        for name, values in transformer.unseen(features).items()
    ]


def treatment_groups(transformer: Any) -> list[tuple[str, str]]:
    """Lists of columns, each with the treatment they share. A long list of numbers is cut short."""
    groups: dict[str, list[str]] = {}
    for name, treatment in column_treatments(transformer).items():
        groups.setdefault(treatment, []).append(name)
    return [
        (listing(names, str, _MOST_NUMBERS if treatment.startswith("number") else len(names)), treatment)
        for treatment, names in groups.items()
    ]


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _value(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def _model_name(estimator: Any) -> str:
    if isinstance(estimator, Average):
        first, *others = estimator.estimators_
        only = TunedModel.around(first).pipeline[-1]
        return f"a weighted average of {1 + len(others)} kernel models" if others else _model_name(only)
    for part in ("kernel", "filter"):
        if (choice := getattr(estimator, part, None)) is not None:
            name = choice if isinstance(choice, str) else type(choice).__name__
            return f"{type(estimator).__name__} with the {name.replace('rbf', 'RBF')} {part}"
    return type(estimator).__name__


def _stage_text(stage: Stage) -> str:
    spans = [
        f"{name} from {_value(values[0])} to {_value(values[-1])}"
        if all(isinstance(value, int | float) for value in values)
        else f"{name} {' or '.join(map(_value, values))}"
        for name, values in stage.short_grid.items()
        if len(values) > 1
    ]
    text = f"{len(stage.rows):,} rows, {stage.n_folds} folds, {_counted(stage.errors.size, 'candidate')}"
    if stage.extended:
        spans.append(f"extended along {' and '.join(map(short_name, stage.extended))}")
    return f"{text}: {', '.join(spans)}" if spans else text
