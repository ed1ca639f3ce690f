"""A study on the terminal, or as JSON."""

from pathlib import Path
from typing import Any

import numpy as np

from mercer.cli import console
from mercer.report.luck import luck_sentences
from mercer.report.study import Study, column_treatments, treatment_groups

_MOST_IMPORTANT = 5


def show(study: Study, as_json: bool, written: dict[str, Path | None]) -> None:
    # Importance takes many predictions, so it is measured only for a report.
    importances = study.importances if written.get("report_file") else None
    if as_json:
        measured = {} if importances is None else {"importances": dict(importances["importance"])}
        console.show_json(_record(study) | measured | {key: str(path) for key, path in written.items() if path})
        return
    facts = []
    if result := study.result():
        lines = [f"{result['error']} ({result['interval']})", *study.finding(), result["rows"], result["baseline"]]
        facts += console.under(result["name"], lines)
    facts += console.under("Permutation test", luck_sentences(study.tuning))
    if importances is not None and len(leading := importances.query("importance > margin")[:_MOST_IMPORTANT]):
        facts.append(("Matters most", ", ".join(leading.index)))
    facts += [*study.model_facts().items(), *study.data_facts().items()]
    if study.tuning:
        facts += column_facts(study.model.pipeline[0]) + console.under("Search", study.search_steps())
    console.show_facts(facts, written.values())
    console.show_table(None if study.tuning else study.confusion)
    console.show_table(study.clusters)


def column_facts(transformer: Any) -> list[tuple[str, str]]:
    return console.under("Columns", [": ".join(group) for group in treatment_groups(transformer)])


def _record(study: Study) -> dict[str, Any]:
    record: dict[str, Any] = {
        "task": study.model.task,
        "target": study.data.target_name,
        "classes": getattr(study.model, "classes_", None),
        "model": type(study.estimator).__name__,
        "n_samples": study.n_samples,
        "n_features": study.n_features,
        "n_support_vectors": study.n_support,
        "notes": [*study.notes(), *study.choices().values()],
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
        if study.has_positive:
            record |= {"positive": found.positive, "precision": found.precision, "recall": found.recall}
        if found.method in ("test", "split"):
            record["test_error"] = found.error
    if tuning := study.tuning:
        record |= {
            "metric": tuning.metric_name,
            "n_groups": tuning.structure.n_groups or None,
            "groups": tuning.structure.group_column,
            "time": tuning.structure.time_column,
            "best_params": tuning.best_params,
            "cv_metric": tuning.search_metric,
            "cv_error": np.round(tuning.cv_error, 15),
            "columns": column_treatments(study.model.pipeline[0]),
            "search": [
                {"n_rows": len(stage.rows), "grid": stage.short_grid, "cv_errors": stage.errors}
                for stage in tuning.stages
            ],
        }
        if choice := tuning.choice:
            rounds = [{"n_rows": n, "candidates": [one._asdict() for one in each]} for n, each in choice.rounds]
            record["choice"] = choice._asdict() | {"rounds": rounds}
        if test := tuning.permutation_test:
            record |= {"p_value": test["p_value"], "permutation_test": test}
            record["notes"].append(" ".join(luck_sentences(tuning)))
    elif table := study.confusion:
        record["confusion"] = {"classes": table.classes, "predicted_by_true": table.counts}
    if table := study.clusters:
        assigned = [row[-2] for row in table.rows]
        record["clusters"] = {"classes": table.classes, "cluster_by_true": table.counts, "assigned": assigned}
    return record
