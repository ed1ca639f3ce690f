"""From a file and the command's options to what `tune` and `assess` take."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mercer import io
from mercer._conventions.spelling import as_known, slips
from mercer.cli import console
from mercer.io.tables.matching import column_called
from mercer.preprocessing import column_kinds
from mercer.preprocessing.columns import FEATURE_KINDS
from mercer.preprocessing.values import holds_scalars, plain_column
from mercer.tuning import Assessment, Structure, TunedModel, assess
from mercer.tuning.structure import where_present


def column_settings(
    data: io.Dataset, scaling: str, keep: list[str] | None, reading: dict[str, Any]
) -> tuple[str, dict[str, str] | None]:
    """The scaling and the columns' kinds."""
    scaling = "shared" if scaling == "auto" and data.image_shape else scaling
    if not isinstance(data.features, pd.DataFrame):
        return scaling, None
    every = data.features.columns if data.image_shape else ()
    literal = {column_name(data, name, "text") for name in reading.get("text", ())}
    kinds = column_kinds(data.features, keep=[*every, *(keep or ())])
    for name, kind in kinds.items():
        if name in literal and kind in ("number", "date"):
            kinds[name] = "category"
        # Spellings that the reader kept apart, as it was told or the file declares, must not be merged by the encoder.
        if kinds[name] == "category" and slips(dict.fromkeys(data.layout.get("levels", {}).get(name, ()), 1)):
            kinds[name] = "code"
    return scaling, kinds


def layout_for(data: io.Dataset, kinds: dict[str, str], needed: str | None = None) -> io.Layout:
    """How to read other files, which may lack the columns whose kind is of no use, unless one is ``needed``."""
    unused = [name for name, kind in kinds.items() if kind not in FEATURE_KINDS and name != needed]
    return data.layout | io.Layout(unused=unused) if "columns" in data.layout else data.layout


def column_name(data: io.Dataset, typed: str, option: str) -> str:
    """The column that an option gives by name or number."""
    return column_called(typed, list(dict.fromkeys([*data.layout.get("columns", ()), *data.aside])), option)


def structure_options(data: io.Dataset, groups: str | None, time: str | None) -> dict[str, Any]:
    """``--groups`` and ``--time`` as `tune` and `assess` take them."""
    options = {}
    for option, typed in (("groups", groups), ("time", time)):
        if typed is not None:
            options[option] = typed if typed == "none" else column_name(data, typed, option)
            if options[option] == data.target_name:
                raise ValueError(f"--{option} cannot be the target, {typed!r}. Name the target with --target.")
    return options


def identifier_columns(data: io.Dataset, kinds: dict[str, str], structure: Structure) -> list[str]:
    """The columns that say which row is which, for ``predict`` to carry through."""
    dropped = {name: values for name, values in data.aside.items() if name in data.layout.get("columns", ())}
    # What was set aside and is no column is a saved index.
    indexes = [name for name in data.aside if name not in dropped] if "columns" in data.layout else []
    columns = {name: plain_column(pd.Series(values)) for name, values in dropped.items()}
    guessed = (
        column_kinds(pd.DataFrame({name: cells for name, cells in columns.items() if holds_scalars(cells)})) | kinds
    )
    found = [name for name, kind in guessed.items() if kind in ("identifier", "group")]
    return list(dict.fromkeys([*indexes, *found, *filter(None, [structure.group_column])]))


def assess_file(
    model: TunedModel, data: io.Dataset, metric: str | None, positive: Any, trained: dict[str, Any], **asked: Any
) -> Assessment:
    """``trained`` has the training data's groups and time, which serve if none is ``asked`` and this file has them."""
    options = asked or where_present(trained, data.features, data.aside)
    return assess(model, data.features, data.target, metric, positive=positive, aside=data.aside, **options)


def shared_groups(structure: Structure, training: io.Dataset, testing: io.Dataset) -> list[str]:
    """A note if the test data has groups that the model was trained on."""
    name = structure.group_column
    tables = [data.aside if name in data.aside else data.features for data in (training, testing)]
    if name is None or any(name not in getattr(table, "keys", tuple)() for table in tables):
        return []
    known, tested = (set(pd.Series(table[name]).dropna().astype(str)) for table in tables)
    n_shared = len(known.intersection(as_known(tested, known)))
    note = f"{n_shared:,} of the test data's {len(tested):,} values of {name!r} are in the training data too."
    return [f"{note} The error on new ones may be greater."] if n_shared else []


def read_training(path: Path, reading: dict[str, Any], task: str | None) -> io.Dataset:
    data = io.read(path, labelled=True, **reading)
    if again := classes_as_written(data, reading, task):
        data = io.read(path, labelled=True, **again)
    console.say(*data.notes)
    return data


def classes_as_written(data: io.Dataset, reading: dict[str, Any], task: str | None) -> dict[str, Any] | None:
    """How to read the file again, if it has classes such as 1.1 and 1.10, which as numbers would be one."""
    is_column = data.target_name in data.layout.get("columns", ())
    if task == "classification" and is_column and np.asarray(data.target).dtype.kind == "f":
        return reading | {"text": [*reading.get("text", ()), data.target_name], "target": data.target_name}
    return None


def read_test(path: Path, layout: io.Layout, reading: dict[str, Any]) -> io.Dataset:
    """Labelled rows to test on. Of a file with a training and a test part, that is the latter."""
    data = io.read(path, labelled=True, like=layout, **reading)
    console.say(*(f"{path}: {note}" for note in data.notes))
    return data.test or data


def with_images(data: io.Dataset) -> io.Dataset:
    """The features as upright images, which is how a filter takes them."""
    return replace(data, features=data.images())
