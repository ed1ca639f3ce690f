"""``mercer predict`` and ``mercer evaluate``: a saved model on new data."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from mercer.cli import console
from mercer.cli.files import check_outputs
from mercer.cli.options import Data, Groups, Json, Metric, Model, Positive, Reading, Report, Time, option, subcommand
from mercer.cli.writing import check_table_name, write_table

_READ_AS = {"number": "number", "category": "text", "code": "text", "words": "text", "date": "date"}
_IDENTIFIERS = ("identifier", "group")


class _SavedModel:
    """A model, and how to read data for it."""

    def __init__(self, path: Path) -> None:
        from mercer import io
        from mercer.tuning import TunedModel

        self.model, self.metadata = io.load(path), io.load_metadata(path)
        if not hasattr(self.model, "predict"):
            raise ValueError(f"{path} holds a {type(self.model).__name__}, which does not predict.")
        self.tuned = TunedModel.around(self.model)
        self.say_once = functools.cache(console.say)

    def layout(self, target: str | None = None) -> Any:
        """How the training file was read. A model saved from Python knows only its columns."""
        if "layout" in self.metadata:
            return self.metadata["layout"]
        first = self.tuned.pipeline[0]
        kinds = getattr(first, "kinds_", dict.fromkeys(getattr(first, "feature_names_in_", ()), "number"))
        if not kinds:
            return {"n_features": first.n_features_in_}
        columns = {name: _READ_AS[kind] for name, kind in kinds.items() if kind in _READ_AS}
        is_text = hasattr(self.model, "classes_") and self.model.classes_.dtype.kind not in "iuf"
        answer = {target: "text" if is_text else "number"} if target else {}
        # The encoder itself takes off a unit, so such a column reaches it as text.
        columns |= dict.fromkeys(getattr(first, "units_", ()), "text")
        return {"n_features": len(columns), "columns": columns | answer, "named": True, "target": target}

    def prepared(self, data: Any) -> Any:
        from mercer.cli.datasets import with_images
        from mercer.report.study import unseen_notes

        data = with_images(data) if self.metadata.get("as_images") else data
        self.say_once(*unseen_notes(self.tuned.pipeline[0], data.features))
        return data

    def identifiers(self, data: Any) -> dict[str, Any]:
        """The file's columns that say which row is which: those of the training data, and any named like an ID."""
        from mercer._conventions.names import IDENTIFIER, is_like
        from mercer._conventions.spelling import as_known

        kinds = getattr(self.tuned.pipeline[0], "kinds_", {})
        known = self.metadata.get("identifiers", [name for name, kind in kinds.items() if kind in _IDENTIFIERS])
        if "layout" in self.metadata and "identifiers" not in self.metadata:
            return {}  # The command's files of format version 1 keep the output that they had.
        trained = dict(zip(data.aside, as_known(data.aside, known), strict=True))
        return {name: data.aside[name] for name in data.aside if trained[name] in known or is_like(name, IDENTIFIER)}

    def answers(self, X: Any, proba: bool, radius: float | None) -> dict[str, Any]:
        """The columns to write. A model of several targets, saved from Python, has a prediction for each."""
        model = self.model
        if proba and hasattr(model, "predict_with_proba"):
            predicted, probabilities = model.predict_with_proba(X)
        else:
            predicted, probabilities = model.predict(X), model.predict_proba(X) if proba else None
        columns = {"prediction": predicted.ravel()}
        if predicted.size > len(predicted):
            columns = {f"prediction_{number}": values for number, values in enumerate(predicted.T, 1)}
        if radius is not None:
            columns |= {"lower": predicted - radius, "upper": predicted + radius}
        if proba:
            columns |= {f"probability_{label}": p for label, p in zip(model.classes_, probabilities.T, strict=True)}
        return columns


@subcommand
def predict(
    model: Model,
    data: Data,
    *,
    reading: Reading,
    proba: Annotated[bool, option("--proba", help="Add each class's probability.")] = False,
    interval: Annotated[
        float | None,
        option(help="For a quantity: add bounds that hold this share of true values, such as 0.9.", metavar="SHARE"),
    ] = None,
    identifiers: Annotated[bool, option(help="Copy the columns that identify the rows, such as id.")] = True,
    out: Annotated[
        Path | None,
        option(help="Write a file in the format that its name shows: .csv, .xlsx, .parquet, .json...", metavar="FILE"),
    ] = None,
    json: Json = False,
) -> None:
    """Write a prediction for each row, in order, as CSV. The file may be larger than memory.

    Example: mercer predict patients.mercer new.csv --proba > predictions.csv
    """
    check_outputs([out], [model, data])
    check_table_name(out)
    saved = _SavedModel(model)
    if proba and not hasattr(saved.model, "predict_proba"):
        raise ValueError(f"--proba needs a classifier that gives probabilities, and {model} holds none.")
    radius = None if interval is None else saved.tuned.interval_radius(interval)
    pieces = _predictions(saved, data, reading, proba, radius, identifiers)
    if json:
        pieces = iter(kept := list(pieces))
    if out or not json:
        write_table(out, pieces)
    if json:
        import numpy as np

        console.show_json({name: np.concatenate([_json_column(columns[name]) for columns in kept]) for name in kept[0]})


def _json_column(values: Any) -> Any:
    """A column as JSON can hold it. Identifiers may be missing, or be dates."""
    import pandas as pd

    column = pd.Series(values, copy=False)
    if column.dtype.kind == "f" and not column.hasnans:
        return column.to_numpy()
    return (column if column.dtype.kind in "iubf" else column.astype("string")).to_numpy(object, na_value=None)


def _predictions(
    saved: _SavedModel, path: Path, reading: Reading, proba: bool, radius: float | None, identifiers: bool
) -> Iterator[dict[str, Any]]:
    """The output's columns, for each piece of the file."""
    from mercer import io

    for piece in io.read_chunks(path, saved.layout(), **reading):
        console.say(*piece.notes)
        if piece.test:
            console.say("The file has a training and a test part. These predictions are for the test part.")
        data = saved.prepared(piece.test or piece)
        answers = saved.answers(data.features, proba, radius)
        names = {"file": data.sample_names} if data.sample_names else saved.identifiers(data) if identifiers else {}
        yield {name: values for name, values in names.items() if name not in answers} | answers


@subcommand
def evaluate(
    context: typer.Context,
    model: Model,
    data: Data,
    *,
    reading: Reading,
    metric: Metric = None,
    positive: Positive = None,
    groups: Groups = None,
    time: Time = None,
    report: Report = None,
    json: Json = False,
) -> None:
    """Measure a saved model's error on labelled data, with an interval and a confusion table.

    Example: mercer evaluate patients.mercer held-back.csv
    """
    labels = reading.get("labels")
    check_outputs([report], [model, data, labels])

    from mercer import io
    from mercer.cli import datasets, studies
    from mercer.report import Study, write_report

    saved = _SavedModel(model)
    is_known = "layout" in saved.metadata or labels
    target = None if is_known else io.read(data, labelled=True, **reading).target_name
    testing = saved.prepared(datasets.read_test(data, saved.layout(target), reading))
    found = datasets.assess_file(
        saved.tuned,
        testing,
        metric or saved.metadata.get("metric"),
        positive or saved.metadata.get("positive"),
        saved.metadata.get("structure", {}),
        **datasets.structure_options(testing, groups, time),
    )
    study = Study(data.resolve().name, saved.tuned, testing, found, command=context.obj, names_positive=bool(positive))
    if report:
        write_report(study, report)
    studies.show(study, json, {"report_file": report})
