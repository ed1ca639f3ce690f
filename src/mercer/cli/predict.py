"""``mercer predict`` and ``mercer evaluate``: a saved model on new data."""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

from mercer.cli import console
from mercer.cli.files import check_outputs, csv_rows, inert
from mercer.cli.options import Data, Json, Metric, Model, Reading, Report, option, subcommand


class _Saved(NamedTuple):
    """A model, and how its training file was read if ``mercer fit`` made it."""

    model: Any
    metadata: dict[str, Any]

    @classmethod
    def open(cls, path: Path) -> "_Saved":
        from mercer import io

        model = io.load(path)
        if not hasattr(model, "predict"):
            raise ValueError(f"{path} holds a {type(model).__name__}, which does not predict.")
        return cls(model, io.load_metadata(path))

    def prepared(self, data: Any) -> Any:
        if self.metadata.get("as_images"):
            data.features = data.images()
        elif "layout" not in self.metadata and hasattr(data.features, "columns"):
            names = getattr(self.model, "feature_names_in_", None)
            data.features = data.features.to_numpy() if names is None else data.features[list(names)]
        return data

    @property
    def layout(self) -> Any:
        """For a model saved from Python, just its number of columns, which tells whether a target follows."""
        n_features = getattr(self.model, "n_features_in_", None)
        return self.metadata.get("layout") or (n_features and {"n_features": n_features})


@subcommand
def predict(
    model: Model,
    data: Data,
    *,
    reading: Reading,
    proba: Annotated[bool, option("--proba", help="Add each class's probability.")] = False,
    out: Annotated[
        Path | None, option(help="Write the CSV here, not to standard output.", metavar="FILE")
    ] = None,
    json: Json = False,
) -> None:
    """Write a prediction for each row, in order, as CSV. The file may be larger than memory.

    Example: mercer predict patients.mercer new.csv --proba > predictions.csv
    """
    check_outputs([out], [model, data])
    saved = _Saved.open(model)
    if proba and not hasattr(saved.model, "predict_proba"):
        raise ValueError(f"--proba needs a classifier that gives probabilities, and {model} holds none.")
    pieces = _predictions(saved, data, reading, proba)
    if json:
        pieces = iter(kept := list(pieces))
    if out or not json:
        with csv_rows(out) as write:
            for position, columns in enumerate(pieces):
                if not position:
                    write([list(columns)])
                write(
                    zip(
                        *(map(inert, v) if isinstance(v[0], str) else v for v in columns.values()),
                        strict=True,
                    )
                )
    if json:
        console.show_json({name: [value for columns in kept for value in columns[name]] for name in kept[0]})


def _predictions(saved: _Saved, path: Path, reading: Reading, proba: bool) -> Iterator[dict[str, list[Any]]]:
    """The output's columns, for each piece of the file."""
    from mercer import io

    for piece in io.read_chunks(path, saved.layout, **reading.given):
        console.say(*piece.notes)
        if piece.test:
            console.say("The file has a training and a test part. These predictions are for the test part.")
        data = saved.prepared(piece.test or piece)
        columns = {"file": data.sample_names} if data.sample_names else {}
        columns["prediction"] = saved.model.predict(data.features).tolist()
        if proba:
            probabilities = saved.model.predict_proba(data.features).T.tolist()
            columns |= {
                f"probability_{label}": p
                for label, p in zip(saved.model.classes_, probabilities, strict=True)
            }
        yield columns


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

    from mercer.cli import studies
    from mercer.report import Study, write_report
    from mercer.tuning import TunedModel, assess

    saved = _Saved.open(model)
    testing = saved.prepared(studies.read_test(data, saved.layout, reading.without("labels"), labels))
    fitted = TunedModel.around(saved.model)
    found = assess(fitted, testing.features, testing.target, metric or saved.metadata.get("metric"))
    study = Study(data.resolve().name, fitted, testing, found, command=shlex.join(["mercer", *context.obj]))
    if report:
        write_report(study, report)
    studies.show(study, json, {"report_file": report})
