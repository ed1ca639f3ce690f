"""From a model that was tuned on a sample to one that has learned from more rows than memory holds.

The encoding, the metrics, the weights and the calibration stay. Kernel ridge is solved again on centres, from a
temporary file of all the rows. A model in cells keeps its rows, so it gets as many as there is room for.
"""

import copy
import functools
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import scipy.sparse as sp
from sklearn.base import clone, is_classifier
from sklearn.pipeline import Pipeline

from mercer._conventions.spelling import as_known
from mercer._machine.costs import CENTRES
from mercer._parts import Progress
from mercer.kernel_ridge import KernelRidge, KernelRidgeClassifier
from mercer.kernel_ridge.metric_likelihood import stand_ins
from mercer.local import LocalModels
from mercer.preprocessing import as_target
from mercer.tuning.average import Average
from mercer.tuning.candidates import by_class, solved
from mercer.tuning.display import Report
from mercer.tuning.model import TunedModel, encode
from mercer.tuning.splits import take

Rows = tuple[Any, np.ndarray]  # features and target

_BATCH_VALUES = 1 << 21
_ON_DISK = "/var/tmp"  # /tmp is often kept in memory


@dataclass(frozen=True)
class Stream:
    """Rows that can be read again and again, in pieces."""

    pieces: Callable[[Progress], Iterable[Rows]]
    sample: Callable[[int, Progress], Rows]  # about so many at random, with some of every class
    n_rows: int
    room: int  # the rows that a fit in memory may have


def learn_from(stream: Stream, model: TunedModel, n_tuned: int, report: Report) -> tuple[TunedModel, list[int]]:
    """The model solved again, and how many rows each of its parts has learned from. It was tuned on ``n_tuned``."""
    *encoding, (name, average) = model.pipeline.steps
    if not isinstance(average, Average):
        return model, [n_tuned]
    parts, counts = [], []
    for number, part in enumerate(average.estimators_, 1):
        reading = functools.partial(report, f"Reading the rows for part {number}")
        count = n_tuned
        if _takes_centres(part):
            count = stream.n_rows
            batches = (rows for piece in stream.pieces(reading) for rows in _encoded(model, *piece))
            part = _on_centres(part, batches, functools.partial(report, f"Fitting part {number} on {count:,} rows"))
        elif stream.room > 2 * n_tuned:  # Fewer would hardly repay another fit.
            X, y = stream.sample(stream.room, reading)
            X, y, count = encode(model.pipeline, X), _labels(model, y), len(y)
            part = LocalModels(by_class(part.pipeline[-1])) if isinstance(part, TunedModel) else part
            part = solved(part, X, y, functools.partial(report, f"Fitting part {number} on {count:,} rows"))
            del X, y
        parts.append(part)
        counts.append(count)
    model = copy.copy(model)
    model.pipeline = Pipeline([*encoding, (name, Average.of_fitted(parts, average.weights))])
    return model, counts


def _takes_centres(part: Any) -> bool:
    """Whether it is kernel ridge on dense rows, exact or of low rank."""
    ridge = getattr(part, "ridge_", part)
    return isinstance(ridge, KernelRidge | KernelRidgeClassifier) and not sp.issparse(ridge.X_fit_)


def _labels(model: TunedModel, y: np.ndarray) -> np.ndarray:
    """A piece's target as the model spells it, though the piece may lack the values that set its type."""
    if not is_classifier(model):
        return as_target(y, "regression")
    labels, codes = np.unique(as_target(y, "classification"), return_inverse=True)
    spelled = as_known(labels.astype(str).tolist(), known := model.classes_.astype(str).tolist())
    return model.classes_[[known.index(label) for label in spelled]][codes]


def _encoded(model: TunedModel, X: Any, y: np.ndarray) -> Iterator[Rows]:
    """In small batches, since a few categories can become hundreds of columns."""
    y, step = _labels(model, y), max(_BATCH_VALUES // model.pipeline[-1].n_features_in_, 1)
    for run in (slice(first, first + step) for first in range(0, len(y), step)):
        yield encode(model.pipeline, take(X, run)), y[run]


def _on_centres(part: Any, batches: Iterable[Rows], progress: Progress) -> Any:
    ridge = clone(getattr(part, "ridge_", part))
    ridge.set_params(n_centres=ridge.n_centres or CENTRES, progress=progress)
    if not hasattr(part, "metric_"):
        return _fit_from_disk(ridge, ((X, y[:, None], np.ones(len(y))) for X, y in batches))
    ridge = _fit_from_disk(ridge, (_least_squares(part, *rows) for rows in batches))
    part = copy.copy(part).set_params(n_centres=ridge.n_centres)
    part.ridge_ = ridge
    return part


def _least_squares(part: Any, X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, ...]:
    """Rows in a learned metric, with their targets and weights. For two classes, those of one more Newton step."""
    Z = part.transform(X)
    targets = np.where(y[:, None] == part.classes_, 1.0, -1.0) if is_classifier(part) else y[:, None]
    if targets.shape[1] != 2:
        return Z, targets, np.ones(len(y))
    working, weights = stand_ins(targets[:, 1], part.ridge_.predict(Z))
    return Z, working[:, None], weights


def _fit_from_disk(ridge: Any, batches: Iterable[tuple[np.ndarray, ...]]) -> Any:
    """The file has no name, so it goes however the process ends. A memory map would count against ``ulimit -v``."""
    folder = None if os.environ.get("TMPDIR") or not os.access(_ON_DISK, os.W_OK) else _ON_DISK
    with tempfile.TemporaryFile(dir=folder) as file:
        try:
            targets = _write(file, batches)
        except OSError as error:
            if error.filename:
                raise
            place = folder or tempfile.gettempdir()
            raise OSError(f"The rows cannot be kept in {place} ({error}). Set TMPDIR to a folder with room.") from error
        path = file.name if isinstance(file.name, str) else f"/dev/fd/{file.fileno()}"
        ridge.fit(path, targets if len(targets) > 1 else targets[0], "weight")
    del ridge.feature_names_in_  # It will be given arrays.
    return ridge.set_params(progress=None)


def _write(file: Any, batches: Iterable[tuple[np.ndarray, ...]]) -> list[str]:
    """Write Parquet, and give the names of the targets' columns."""
    tables = (
        pa.table(
            {f"x{at}": column for at, column in enumerate(Z.T)}
            | {f"y{at}": column for at, column in enumerate(targets.T)}
            | {"weight": weights}
        )
        for Z, targets, weights in batches
    )
    table = next(tables)
    plain = {"compression": "none", "use_dictionary": False, "write_statistics": False}
    with pyarrow.parquet.ParquetWriter(file, table.schema, **plain) as writer:
        writer.write_table(table)
        for table in tables:
            writer.write_table(table)
    file.flush()
    return [name for name in table.column_names if name.startswith("y")]
