"""A pipeline's transformers, fitted in each fold on its training rows alone."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone

from mercer._contract.checking import take_rows
from mercer.model_selection.scalers import as_scalable, scale_folds, shorten_folds
from mercer.paths import Folds

Transformer = tuple[Any, bool]  # and whether it is fitted with the rows' weights


def transform_folds(transformers: Sequence[Transformer], slack: float, batch: Sequence[int], folds: Folds) -> Folds:
    """These splits, each with its own transformed copy of its rows. They lie end to end, the training rows first.

    Given a ``slack``, the error that the final estimator allows in a squared length, a scaler's rows are made short.
    """
    splits = [folds.splits[split] for split in batch]
    each = [np.concatenate(split) for split in splits]
    rows, sizes = np.concatenate(each), np.array([len(train) for train, _ in splits])
    edges = np.cumsum([0, *map(len, each)])
    ys = [take_rows(folds.y_of(split), own) for split, own in zip(batch, each, strict=True)]
    is_lone = len(transformers) == 1 and not transformers[0][1]
    X = as_scalable(transformers[0][0], folds.X) if is_lone else None
    resamples = any(hasattr(transformer, "fit_resample") for transformer, _ in transformers)
    if X is not None:
        scaler = transformers[0][0]
        X = shorten_folds(scaler, X, splits, slack) if slack else scale_folds(scaler, X, splits)
    else:
        fitted = [_transform(transformers, folds, split) for split in batch]
        X = _stacked([part for known, _, new in fitted for part in (known, new)])
        if resamples:
            ys = [
                _stacked([y, take_rows(own, slice(size, None))])
                for (_, y, _), own, size in zip(fitted, ys, sizes, strict=True)
            ]
            edges, sizes = np.cumsum([0, *map(len, ys)]), np.array([len(y) for _, y, _ in fitted])
    positions = np.arange(edges[-1])
    sources = rows if folds.sources is None else folds.sources[rows]
    return Folds(
        X,
        None if folds.y is None else _stacked(ys),
        None if folds.sample_weight is None else folds.sample_weight[rows],
        [
            (positions[first : first + size], positions[first + size : end])
            for first, size, end in zip(edges, sizes, edges[1:], strict=False)
        ],
        folds.wants_decisions,
        # With other labels or rows, one split says nothing of the next.
        sources=positions if resamples or folds.ys is not None else sources,
        groups=None if folds.groups is None else folds.groups[rows],
    )


def _transform(transformers: Sequence[Transformer], folds: Folds, split: int) -> tuple[Any, Any, Any]:
    """The training rows, their ``y``, and the other rows. imbalanced-learn's samplers change only the first two."""
    train, held_out = folds.splits[split]
    known, new = take_rows(folds.X, train), take_rows(folds.X, held_out)
    y = take_rows(folds.y_of(split), train)
    for unfitted, is_weighted in transformers:
        transformer = clone(unfitted)
        weights = {"sample_weight": folds.sample_weight[train]} if is_weighted else {}  # type: ignore[index]
        if hasattr(transformer, "fit_resample"):
            known, y = transformer.fit_resample(known, y)
            continue
        if hasattr(transformer, "fit_transform"):
            known = transformer.fit_transform(known, y, **weights)
        else:
            known = transformer.fit(known, y, **weights).transform(known)
        new = transformer.transform(new)
    return known, y, new


def _stacked(parts: list[Any]) -> Any:
    """Sets of rows in their own kind of container, which a callable kernel may rely on."""
    if len(parts) == 1:
        return parts[0]
    if sp.issparse(parts[0]):
        return sp.vstack(parts, format="csr")
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    if hasattr(parts[0], "iloc"):
        import pandas

        return pandas.concat(parts)
    if type(parts[0]).__module__.startswith("polars"):
        import polars

        return polars.concat(parts)
    return [row for part in parts for row in part]
