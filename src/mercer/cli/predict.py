"""``mercer predict`` and ``mercer evaluate``: a saved model on new data."""

import functools
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from mercer.cli import console
from mercer.cli.files import check_outputs
from mercer.cli.options import Data, Json, Metric, Model, Reading, Report, option, subcommand
from mercer.cli.writing import check_table_name, write_table

_READ_AS = {"number": "number", "category": "text", "code": "text", "date": "date"}


class _Saved:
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
        return {"n_features": len(columns), "columns": columns | answer, "named": True, "target": target}

    def prepared(self, data: Any) -> Any:
        from mercer.report.study import unseen_notes

        if self.metadata.get("as_images"):
            data.features = data.images()
        self.say_once(*unseen_notes(self.tuned.pipeline[0], data.features))
        return data

    def answers(self, X: Any, proba: bool) -> dict[str, Any]:
        """The columns to write. A model of several targets, saved from Python, has a prediction for each."""
        model = self.model
        if proba and hasattr(model, "predict_with_proba"):
            predicted, probabilities = model.predict_with_proba(X)
        else:
            predicted, probabilities = model.predict(X), model.predict_proba(X) if proba else None
        columns = {"prediction": predicted.ravel()}
        if predicted.size > len(predicted):
            columns = {f"prediction_{number}": values for number, values in enumerate(predicted.T, 1)}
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
    out: Annotated[Path | None, option(help="Write the CSV here, not to standard output.", metavar="FILE")] = None,
    json: Json = False,
) -> None:
    """Write a prediction for each row, in order, as CSV. The file may be larger than memory.

    Example: mercer predict patients.mercer new.csv --proba > predictions.csv
    """
    check_table_name(out)
    check_outputs([out], [model, data])
    saved = _Saved(model)
    if proba and not hasattr(saved.model, "predict_proba"):
        raise ValueError(f"--proba needs a classifier that gives probabilities, and {model} holds none.")
    pieces = _predictions(saved, data, reading, proba)
    if json:
        pieces = iter(kept := list(pieces))
    if out or not json:
        write_table(out, pieces)
    if json:
        import numpy as np

        console.show_json({name: np.concatenate([columns[name] for columns in kept]) for name in kept[0]})


def _predictions(saved: _Saved, path: Path, reading: Reading, proba: bool) -> Iterator[dict[str, Any]]:
    """The output's columns, for each piece of the file."""
    from mercer import io

    for piece in io.read_chunks(path, saved.layout(), **reading.given):
        console.say(*piece.notes)
        if piece.test:
            console.say("The file has a training and a test part. These predictions are for the test part.")
        data = saved.prepared(piece.test or piece)
        yield ({"file": data.sample_names} if data.sample_names else {}) | saved.answers(data.features, proba)


@subcommand
def evaluate(
    context: typer.Context,
    model: Model,
    data: Data,
    *,
    reading: Reading,
    metric: Metric = None,
    report: Report = None,
    json: Json = False,
) -> None:
    """Measure a saved model's error on labelled data, with an interval and a confusion table.

    Example: mercer evaluate patients.mercer held-back.csv
    """
    labels = reading.given.get("labels")
    check_outputs([report], [model, data, labels])

    from mercer import io
    from mercer.cli import studies
    from mercer.report import Study, write_report
    from mercer.tuning import assess

    saved = _Saved(model)
    is_known = "layout" in saved.metadata or labels
    target = None if is_known else io.read(data, labelled=True, **reading.given).target_name
    testing = saved.prepared(studies.read_test(data, saved.layout(target), reading.without("labels"), labels))
    found = assess(saved.tuned, testing.features, testing.target, metric or saved.metadata.get("metric"))
    command = shlex.join(["mercer", *context.obj])
    study = Study(data.resolve().name, saved.tuned, testing, found, command=command)
    if report:
        write_report(study, report)
    studies.show(study, json, {"report_file": report})
