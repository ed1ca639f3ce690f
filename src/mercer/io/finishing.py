"""The steps that every format shares: the target's type, agreement with the training data, and the layout."""

import contextlib
import itertools
from typing import Any

import numpy as np

from mercer._contract.arrays import dense
from mercer.io.dataset import Dataset, Layout
from mercer.io.errors import Fix, ReadError
from mercer.io.pixels import settle_images
from mercer.io.source import Source


def finish(data: Dataset, source: Source) -> Dataset:
    if source.labels is not None:
        if len(source.labels) != data.features.shape[0]:
            raise ReadError(f"There are {data.features.shape[0]:,} samples but {len(source.labels):,} labels.")
        data.target, data.target_name = source.labels, "label"
    if source.labelled and data.target is None:
        raise ReadError("There is no target.", Fix("labels", "FILE", "to take it from another file"))
    _finish_part(data, source, source.like)
    if data.test:
        _finish_part(data.test, source, data.layout)
    data.notes = list(source.notes)
    return data


def starts_with_names(data: Dataset) -> bool:
    """Whether the first row of a table has none of the training data's categories, and no numbers but 0, 1, 2..."""
    known = set(itertools.chain(*data.layout.get("levels", {}).values()))
    cells = [cell for cell in data.features.iloc[0] if cell == cell] if "columns" in data.layout else []
    numbers = [cell for cell in cells if not isinstance(cell, str)]
    is_known = not known.isdisjoint([*cells, *([] if data.target is None else data.target[:1])])
    are_positions = numbers == sorted(set(range(len(cells) + 1)).intersection(numbers))
    return bool(known or numbers) and are_positions and not is_known


def _finish_part(data: Dataset, source: Source, like: Layout) -> None:
    if not data.features.shape[1]:
        raise ReadError("There are no features, only a target.")
    if data.target is not None:
        _settle_target(data, source, like)
    if like and data.features.shape[1] != like["n_features"]:
        raise ReadError(
            f"There are {data.features.shape[1]:,} features, and the training data had {like['n_features']:,}."
        )
    settle_images(data, source, like)
    if like:
        data.features = _in_training_container(data.features, like)
        data.layout = like
        return
    data.layout.update({"n_features": int(data.features.shape[1]), "target": data.target_name})
    data.layout["options"] = source.to_remember()
    if data.target is not None:
        data.layout["target_kind"] = "text" if data.target.dtype == object else "number"
    if data.image_shape:
        data.layout.update({"image_shape": list(data.image_shape), "image_order": data.image_order})


def _settle_target(data: Dataset, source: Source, like: Layout) -> None:
    target = np.asarray(data.target)
    target = target.astype(object) if target.dtype.kind in "OUST" else target
    absent = (target != target) | np.equal(target, np.array(None)) if target.dtype == object else target != target
    if absent.all():
        if source.labelled or not like:
            raise ReadError(f"The target {data.target_name!r} has no values.")
        data.target = data.target_name = None
        return
    if absent.any() and (source.labelled or (source.labelled is None and not source.like)):
        source.note(f"Left out {absent.sum():,} of {len(target):,} rows for having no {data.target_name!r}.")
        data.features, target = data.features[~absent], target[~absent]
        data.sample_names = data.sample_names and list(itertools.compress(data.sample_names, ~absent))
        data.aside = {name: values[~absent] for name, values in data.aside.items()}
        if hasattr(data.features, "columns"):
            data.features = data.features.reset_index(drop=True)
    kind = like.get("target_kind")
    if target.dtype == object and kind == "number":
        with contextlib.suppress(ValueError, TypeError):
            target = target.astype(float)
    if target.dtype != object:
        if np.isinf(target).any():
            raise ReadError(f"The target is infinite in sample {np.isinf(target).argmax() + 1:,}.")
        are_integers = target.dtype.kind != "f" or ((target == np.rint(target)).all() and abs(target).max() < 2.0**53)
        target = target.astype(np.int64 if are_integers else np.float64)
        if kind == "text" and are_integers:
            target = target.astype(str).astype(object)
    data.target = target


def _in_training_container(features: Any, like: Layout) -> Any:
    """A model trained on a table gets a table, whatever the format of the new file, and likewise an array."""
    if ("columns" in like) == hasattr(features, "columns"):
        return features
    if "columns" not in like:
        return features.to_numpy(float)
    import pandas as pd

    kinds = {name: kind for name, kind in like["columns"].items() if kind != "dropped" and name != like["target"]}
    if set(kinds.values()) != {"number"}:
        raise ReadError("This holds only numbers, and the training table had text or dates too.")
    return pd.DataFrame(dense(features), columns=list(kinds))
