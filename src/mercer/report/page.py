"""A study as one HTML file that needs nothing beside it."""

import os
from typing import Any

import numpy as np

from mercer import __version__
from mercer.io import atomic_write
from mercer.report.luck import luck_sentences
from mercer.report.study import Study, treatment_groups
from mercer.tuning import Assessment, encode, take
from mercer.tuning.importance import MAX_COLUMNS

_MOST_TABLE_CLASSES = 26
_MOST_CONFUSIONS = 15
_MOST_IMAGES = 40
_MOST_ROWS = 15


def write_report(study: Study, path: str | os.PathLike[str]) -> None:
    """Write the page: the result first, then the data, the search, the mistakes and the certificate."""
    import jinja2

    from mercer.report import pictures

    found, tuning = study.assessment, study.tuning
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("mercer.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = pages.get_template("report.html").render(
        study=study,
        version=__version__,
        result=study.result(),
        luck=luck_sentences(tuning),
        shuffles=pictures.shuffled_errors(tuning.permutation_test) if tuning and tuning.permutation_test else None,
        columns=treatment_groups(study.model.pipeline[0]),
        maps=pictures.search_map(tuning) if tuning else [],
        confusion=study.confusion,
        confused_pairs=_confused_pairs(study.confusion),
        roc=pictures.roc_curves(found) if found else None,
        precision_recall=pictures.precision_recall(found) if found and study.has_positive else None,
        importances=_importances(study, found) if found and study.importances is not None else None,
        most_columns=MAX_COLUMNS,
        agreement=pictures.predicted_against_true(found) if found and found.classes is None else None,
        boundary=pictures.boundary(study, tuning.rows) if tuning else None,
        mistakes=_mistakes(study, found) if found and len(found.mistakes) else None,
        certificate=_certificate(study, tuning.rows) if tuning and study.n_support is not None else None,
    )
    with atomic_write(path, "w") as stream:
        stream.write(page)


def _confused_pairs(table: Any) -> list[tuple[Any, ...]] | None:
    """The largest counts off the diagonal, where the whole table is too wide for a page."""
    if table is None or len(table.classes) <= _MOST_TABLE_CLASSES:
        return None
    wrong = table.counts - np.diag(table.counts.diagonal())
    largest = np.argsort(-wrong, axis=None, kind="stable")[: min(_MOST_CONFUSIONS, np.count_nonzero(wrong))]
    rows, columns = np.unravel_index(largest, wrong.shape)
    return list(zip(*table.classes[[columns, rows]], wrong[rows, columns], strict=True))


def _importances(study: Study, found: Assessment) -> dict[str, Any]:
    from mercer.report import pictures

    table = study.importances
    show = found.metric.format
    rows = [(row.Index, show(row.importance), show(row.spread)) for row in table.itertuples()]
    return {"picture": pictures.importances(table, found), "rows": rows[:_MOST_ROWS], "total": len(rows)}


def _mistakes(study: Study, found: Assessment) -> dict[str, Any]:
    """The worst as rows of a name, the truth and the prediction, with the pictures of any that are images."""
    from mercer.report import pictures

    data = study.tested
    worst = found.mistakes[: _MOST_IMAGES if data.image_shape else _MOST_ROWS]
    images = pictures.sample_images(data, found.rows[worst]) if data.image_shape else []
    show = str if found.classes is not None else "{:.6g}".format
    names = [data.sample_names[row] if data.sample_names else f"row {row + 1}" for row in found.rows[worst]]
    rows = list(zip(names, map(show, found.truth[worst]), map(show, found.prediction[worst]), strict=True))
    return {"rows": rows, "images": images, "total": len(found.mistakes)}


def _certificate(study: Study, rows: np.ndarray) -> dict[str, Any]:
    from mercer.svm import certify

    X = encode(study.model.pipeline, take(study.data.features, rows))
    proof = certify(study.estimator, X, study.labels[rows])
    return proof._asdict() | {"tol": study.estimator.tol}
