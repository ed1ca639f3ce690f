"""A whole model's graph: its inputs, from example rows or from the model, and its named outputs."""

import json
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mercer.export.errors import require_fitted
from mercer.export.models import answer, split
from mercer.export.steps import transform
from mercer.export.tables import Table, floats, new_input
from mercer.export.tensors import TEXT, Tensor, constant
from mercer.preprocessing import TableEncoder
from mercer.preprocessing.columns import FEATURE_KINDS, match_names
from mercer.preprocessing.values import as_table, column_names

if TYPE_CHECKING:
    from onnx import ModelProto


def to_onnx(model: Any, X: Any = None) -> "ModelProto":
    """A graph that answers as a fitted model does, in any ONNX runtime, without Mercer.

    Parameters
    ----------
    model : estimator
        One of Mercer's, a search, what `mercer.tuning.tune` chose, or a pipeline with scikit-learn's usual steps.
    X : array or DataFrame, optional
        Example rows, of which only the types and the shape are read. An array gives one input, ``X``, like it. A
        DataFrame gives an input of shape (rows, 1) for each column that the model reads: text as strings, float32 as
        it is, and other numbers as doubles. By default the inputs are as the model was fitted, in double.

    Returns
    -------
    onnx.ModelProto
        Its outputs are ``prediction``, ``probabilities``, ``scores`` and ``transformed``, in that order, for those of
        ``predict``, ``predict_proba``, ``decision_function`` and ``transform`` that the model has.

    Raises
    ------
    ExportError
        If a part of the model has no graph. The message names it.
    """
    try:
        from mercer.export.writing import as_model
    except ModuleNotFoundError as error:
        advice = "In a copy of Mercer's source, install it with: pip install '.[onnx]'"
        raise ImportError(
            f"Writing a graph needs the extra mercer[onnx], and {error.name} is missing. {advice}"
        ) from None
    require_fitted(model)
    inputs = _inputs(model, X)
    table = [one if len(one.shape) == 2 else one.reshape(int(np.prod(one.shape))) for one in inputs]
    classes = getattr(model, "classes_", None) if hasattr(model, "predict") else None
    metadata = {} if classes is None else {"classes": json.dumps(classes.tolist(), default=str)}
    return as_model(type(model).__name__, inputs, outputs_of(model, table), metadata)


def outputs_of(model: Any, table: Table) -> dict[str, Tensor]:
    outputs = {}
    if hasattr(model, "predict"):
        prediction, probabilities, scores, labels, is_flat = answer(model, table)
        prediction = prediction.reshape() if is_flat and prediction.width == 1 else prediction
        outputs["prediction"] = prediction if labels is None else _labels(labels).take(prediction, axis=0)
        if probabilities:
            outputs["probabilities"] = probabilities
        if scores:
            outputs["scores"] = scores.reshape() if scores.width == 1 else scores
    if hasattr(model, "transform") or not outputs:
        outputs["transformed"] = floats(transform(model, table))
    return outputs


def _labels(labels: np.ndarray) -> Tensor:
    labels = np.array(labels.tolist()) if labels.dtype == object else labels
    dtype = {"b": bool, "i": np.int64, "u": np.int64, "f": np.float64}.get(labels.dtype.kind)
    return constant(labels, dtype) if dtype else constant(labels.astype(str), TEXT)


def _inputs(model: Any, X: Any) -> Table:
    steps, last = split(model)
    first = next(step for step in [*steps, last] if step is not None and not isinstance(step, str))
    known, width = list(getattr(first, "feature_names_in_", ())), getattr(first, "n_features_in_", None)
    if X is None:
        return [new_input(name or f"column {at}") for at, name in enumerate(known, 1)] or [new_input("X", [width or 1])]
    X = as_table(X)
    if isinstance(X, pd.DataFrame) and (known or any(isinstance(label, str) for label in X.columns)):
        inputs = _columns(first, known or column_names(X), X)
    else:
        X = X if hasattr(X, "dtype") else np.asarray(X)
        if X.ndim < 2:
            raise ValueError(f"X must hold rows of values, such as X[:1]; got shape {X.shape}.")
        inputs = [new_input("X", X.shape[1:], X.dtype.name if X.dtype.kind in "biuf" else TEXT)]
    if (found := sum(int(np.prod(one.shape)) for one in inputs)) != (width or found):
        raise ValueError(f"The model needs {width} columns, and X has {found}.")
    return inputs


def _columns(first: Any, names: list[str], X: pd.DataFrame) -> Table:
    kinds = first.kinds_ if isinstance(first, TableEncoder) else dict.fromkeys(names, "category")
    read = [name for name, kind in kinds.items() if kind in FEATURE_KINDS]
    given = dict(zip(read, X.dtypes.iloc[match_names(read, X.columns)], strict=True))

    def type_of(name: str) -> Any:
        """An encoder reads dates and amounts out of text, which a graph cannot."""
        if name not in given or kinds[name] == "date":
            return np.float64
        if given[name].kind in "biuf":
            return np.float32 if given[name] == np.float32 else np.float64
        return np.float64 if kinds[name] == "number" else TEXT

    return [new_input(name or f"column {at}", dtype=type_of(name)) for at, name in enumerate(names, 1)]
