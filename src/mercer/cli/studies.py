"""What the subcommands on labelled data share: reading like the training file, and showing a study."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mercer import io
from mercer.cli import console
from mercer.preprocessing import FEATURE_KINDS, column_kinds
from mercer.preprocessing.encoder import canonical
from mercer.report.study import Study, column_treatments, treatment_groups

_MOST_TABLE_CLASSES = 20


def column_settings(
    data: io.Dataset, scaling: str, keep: list[str] | None, reading: dict[str, Any]
) -> tuple[str, dict[str, str] | None]:
    """The scaling and the columns' kinds. Those of no use are marked as optional in other files."""
    scaling = "shared" if scaling == "auto" and data.image_shape else scaling
    if not isinstance(data.features, pd.DataFrame):
        return scaling, None
    every = data.features.columns if data.image_shape else ()
    kinds = column_kinds(data.features, keep=[*every, *(keep or ())])
    # Spellings that the reader kept apart, as --case keep and --text ask, must not be merged by the encoder.
    asked = reading.get("case") == "keep" or reading.get("text")
    for name, levels in data.layout.get("levels", {}).items() if asked else ():
        if kinds.get(name) == "category" and len(set(map(canonical, levels))) < len(levels):
            kinds[name] = "code"
    data.layout["unused"] = [name for name, kind in kinds.items() if kind not in FEATURE_KINDS]
    return scaling, kinds


def read_test(path: Path, layout: io.Layout | None, reading: dict[str, Any], labels: Path | None) -> io.Dataset:
    """Labelled rows to test on. Of a file with a training and a test part, that is the latter."""
    data = io.read(path, labelled=True, like=layout, labels=labels, **reading)
    console.say(*(f"{path}: {note}" for note in data.notes))
    return data.test or data


def show(study: Study, as_json: bool, written: dict[str, Path | None]) -> None:
    if as_json:
        console.show_json(_record(study) | {key: str(path) for key, path in written.items() if path})
        return
    facts = []
    if result := study.result():
        lines = [f"{result['error']} ({result['interval']})", result["rows"], result["baseline"]]
        facts += console.under(result["name"], lines)
    facts += [*study.model_facts().items(), *study.data_facts().items()]
    if study.tuning:
        facts += column_facts(study.model.pipeline[0]) + console.under("Search", study.search_steps())
    console.show_facts(facts + console.under("Saved", [str(path) for path in written.values() if path]))
    if not study.tuning and (table := _confusion(study)) and len(table.classes) <= _MOST_TABLE_CLASSES:
        print(f"\n{table}")


def column_facts(transformer: Any) -> list[tuple[str, str]]:
    return console.under("Columns", [": ".join(group) for group in treatment_groups(transformer)])


def _confusion(study: Study) -> Any:
    from mercer.plot import confusion_table

    found = study.assessment
    return confusion_table(found.truth, found.prediction) if found and found.classes is not None else None


def _record(study: Study) -> dict[str, Any]:
    record: dict[str, Any] = {
        "task": "classification" if hasattr(study.model, "classes_") else "regression",
        "target": study.data.target_name,
        "classes": getattr(study.model, "classes_", None),
        "model": type(study.estimator).__name__,
        "n_samples": study.n_samples,
        "n_features": study.n_features,
        "n_support_vectors": study.n_support,
        "notes": study.notes(),
    }
    if found := study.assessment:
        record |= {
            "metric": found.metric_name,
            "error": found.error,
            "error_interval": found.interval,
            "error_method": found.method,
            "baseline_error": found.baseline,
            "n_tested": len(found.rows),
            "n_mistakes": None if found.classes is None else len(found.mistakes),
        }
        if found.method in ("test", "split"):
            record["test_error"] = found.error
    if tuning := study.tuning:
        record |= {
            "metric": tuning.metric_name,
            "best_params": tuning.best_params,
            "cv_error": np.round(tuning.cv_error, 15),
            "columns": column_treatments(study.model.pipeline[0]),
            "search": [
                {"n_rows": len(stage.rows), "grid": stage.short_grid, "cv_errors": stage.errors}
                for stage in tuning.stages
            ],
        }
    elif table := _confusion(study):
        record["confusion"] = {"classes": table.classes, "predicted_by_true": table.counts}
    return record
