"""A study as one HTML file that needs nothing beside it."""

import os
from typing import Any, NamedTuple

import numpy as np

from mercer import __version__
from mercer.io import atomic_write
from mercer.report.study import Study, treatment_groups
from mercer.tuning import Assessment, encode, take
from mercer.tuning.importance import MAX_COLUMNS

_MOST_TABLE_CLASSES = 26
_MOST_CONFUSIONS = 15
_MOST_IMAGES = 40
_MOST_ROWS = 15


class _Mistake(NamedTuple):
    name: str
    truth: str
    prediction: str
    image: str | None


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
    classifies = found is not None and found.classes is not None
    page = pages.get_template("report.html").render(
        study=study,
        version=__version__,
        result=study.result(),
        columns=treatment_groups(study.model.pipeline[0]),
        maps=pictures.search_map(tuning) if tuning else [],
        confusion=_confusion(found) if found and classifies else None,
        roc=pictures.roc_curves(found) if found else None,
        precision_recall=pictures.precision_recall(found) if found and study.has_positive else None,
        importances=_importances(study, found) if found and study.importances is not None else None,
        most_columns=MAX_COLUMNS,
        agreement=pictures.predicted_against_true(found) if found and not classifies else None,
        boundary=pictures.boundary(study, tuning.rows) if tuning else None,
        mistakes=_mistakes(study, found) if found and len(found.mistakes) else None,
        certificate=_certificate(study, tuning.rows) if tuning and study.n_support is not None else None,
    )
    with atomic_write(path, "w") as stream:
        stream.write(page)


def _confusion(found: Assessment) -> dict[str, Any]:
    """The whole table, or where that is too wide for a page, its largest cells off the diagonal."""
    from mercer.plot import confusion_table

    table = confusion_table(found.truth, found.prediction)
    if len(table.classes) <= _MOST_TABLE_CLASSES:
        return {"table": table, "pairs": None}
    wrong = table.counts - np.diag(table.counts.diagonal())
    cells = np.argsort(-wrong, axis=None, kind="stable")[: min(_MOST_CONFUSIONS, np.count_nonzero(wrong))]
    rows, columns = np.unravel_index(cells, wrong.shape)
    return {
        "table": table,
        "pairs": list(zip(*table.classes[[columns, rows]], wrong[rows, columns], strict=True)),
    }


def _importances(study: Study, found: Assessment) -> dict[str, Any]:
    from mercer.report import pictures

    table = study.importances
    rows = [(name, found.metric.format(rise), found.metric.format(spread)) for name, rise, spread in table.itertuples()]
    return {"picture": pictures.importances(table, found), "rows": rows[:_MOST_ROWS], "total": len(rows)}


def _mistakes(study: Study, found: Assessment) -> dict[str, Any]:
    from mercer.report import pictures

    worst = found.mistakes[: _MOST_IMAGES if study.tested.image_shape else _MOST_ROWS]
    images = pictures.sample_images(study.tested, found.rows[worst]) if study.tested.image_shape else []
    show = str if found.classes is not None else "{:.6g}".format
    names = study.tested.sample_names
    rows = [
        _Mistake(
            names[found.rows[at]] if names else f"row {found.rows[at] + 1}",
            show(found.truth[at]),
            show(found.prediction[at]),
            images[position] if images else None,
        )
        for position, at in enumerate(worst)
    ]
    return {"rows": rows, "images": bool(images), "total": len(found.mistakes)}


def _certificate(study: Study, rows: np.ndarray) -> dict[str, Any]:
    from mercer.svm import certify

    X = encode(study.model.pipeline, take(study.data.features, rows))
    proof = certify(study.estimator, X, study.labels[rows])
    return proof._asdict() | {"tol": study.estimator.tol}
