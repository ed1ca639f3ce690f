"""Mercer's estimators for skl2onnx, with the outputs that it gives their namesakes."""

import importlib
import inspect
from typing import Any

import numpy as np
from skl2onnx import get_model_alias, update_registered_converter, update_registered_parser
from skl2onnx._parse import _apply_zipmap, _parse_sklearn, sklearn_parsers_map
from skl2onnx.common import data_types
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import FeatureUnion, Pipeline

from mercer.export.errors import ExportError, is_from, require_fitted
from mercer.export.graphs import outputs_of
from mercer.export.steps import transform
from mercer.export.tables import floats, new_input
from mercer.export.tensors import TEXT, Tensor, join
from mercer.export.writing import ML_DOMAIN, ML_OPSET, Writer
from mercer.io.registry import CLASSES

_TYPES = {
    np.dtype(np.float32): data_types.FloatTensorType,
    np.dtype(np.float64): data_types.DoubleTensorType,
    np.dtype(np.int64): data_types.Int64TensorType,
    TEXT: data_types.StringTensorType,
}
_OPTIONS = {
    "zipmap": [True, False, "columns"],
    "raw_scores": [False, True],
    "nocl": [False, True],
    "transform": [False, True],
}


def register() -> None:
    """Every estimator, so that one without a graph is refused in Mercer's words."""
    for package, names in CLASSES.items():
        for name in names.split() if package != "kernels" else ():
            kind = getattr(importlib.import_module(f"mercer.{package}"), name)
            if inspect.isclass(kind) and issubclass(kind, BaseEstimator):
                update_registered_converter(kind, f"Mercer{name}", _shapes, _convert, parser=_parse, options=_OPTIONS)
    for kind in (Pipeline, ColumnTransformer, FeatureUnion):
        update_registered_parser(kind, _marking_transformers(sklearn_parsers_map[kind]))


def _marking_transformers(parse: Any) -> Any:
    """k-means predicts as a last step, and elsewhere gives distances. skl2onnx does not tell a model which it is."""

    def mark_and_parse(scope: Any, model: Any, inputs: list[Any], custom_parsers: Any = None) -> list[Any]:
        parts = model.steps[:-1] if isinstance(model, Pipeline) else getattr(model, "transformers_", None)
        parts = getattr(model, "transformer_list", parts or ())
        for _, part, *_ in parts:
            while isinstance(part := getattr(part, "best_estimator_", part), Pipeline):
                part = part[-1]
            if is_from("mercer", part):
                scope.add_options(id(part), {"transform": True})
        return parse(scope, model, inputs, custom_parsers)

    return mark_and_parse


def _only_transforms(model: Any, options: dict[str, Any]) -> bool:
    return options.get("transform", False) or hasattr(model, "get_support")


def _parse(scope: Any, model: Any, inputs: list[Any], custom_parsers: Any = None) -> list[Any]:
    require_fitted(model)
    options = scope.get_options(model, fail=False) or {}
    if hasattr(model, "best_estimator_"):  # which may be any pipeline that skl2onnx converts
        if options:
            scope.add_options(id(model.best_estimator_), options)
        return _parse_sklearn(scope, model.best_estimator_, inputs, custom_parsers)
    operator = scope.declare_local_operator(get_model_alias(type(model)), model)
    operator.inputs = inputs
    names = ["variable"]
    if hasattr(model, "predict") and not _only_transforms(model, options):
        if is_classifier(model):
            names = ["label", "probabilities"]
        elif not is_regressor(model):
            names = ["label", "scores"]
    zipmap = "probabilities" in names and hasattr(model, "predict_proba") and options.get("zipmap", True)
    is_double = not zipmap and any(_dtype(one) == np.float64 for one in inputs)  # ZipMap takes only float32
    real = data_types.DoubleTensorType if is_double else data_types.FloatTensorType
    for name in names:
        kind = data_types.Int64TensorType if name == "label" else real
        operator.outputs.append(scope.declare_local_variable(name, kind()))
    return _apply_zipmap(zipmap, scope, model, real(), operator.outputs) if zipmap else operator.outputs


def _dtype(variable: Any) -> np.dtype:
    return np.dtype(TEXT if isinstance(variable.type, _TYPES[TEXT]) else data_types.guess_numpy_type(variable.type))


def _trace(operator: Any) -> tuple[dict[Tensor, str], list[Tensor]]:
    """The arithmetic is in double, and the results have the precision that was declared for them."""
    model, inputs, precision = operator.raw_operator, {}, _dtype(operator.outputs[-1])
    options = operator.scope_inst.get_options(model, fail=False) or {}
    for variable in operator.inputs:
        width = model.n_features_in_ if len(operator.inputs) == 1 else variable.get_second_dimension() or 1
        inputs[new_input(variable.raw_name, [width], _dtype(variable))] = variable.full_name
    if (found := sum(one.width for one in inputs)) != model.n_features_in_:
        raise ExportError(f"{type(model).__name__} needs {model.n_features_in_} columns, and is given {found}.")
    table = [one.reshape(one.width) for one in inputs]
    if _only_transforms(model, options):
        return inputs, [floats(transform(model, table)).astype(precision)]
    outputs = outputs_of(model, table)
    first, *others = outputs.values()
    if len(operator.outputs) == 1:
        return inputs, [(first.reshape(1) if len(first.shape) == 1 else first).astype(precision)]
    second = outputs["scores"] if options.get("raw_scores") and "scores" in outputs else others[0]
    if len(second.shape) == 1:
        second = join([-second.reshape(1), second.reshape(1)]) if is_classifier(model) else second.reshape(1)
    return inputs, [first if first.dtype == TEXT else first.astype(np.int64), second.astype(precision)]


def _shapes(operator: Any) -> None:
    rows = operator.inputs[0].get_first_dimension()
    for variable, tensor in zip(operator.outputs, _trace(operator)[1], strict=True):
        variable.type = _TYPES[tensor.dtype]([rows, *tensor.shape[1:]])


def _convert(scope: Any, operator: Any, container: Any) -> None:
    inputs, results = _trace(operator)
    outputs = {variable.full_name: tensor for variable, tensor in zip(operator.outputs, results, strict=True)}
    writer = Writer(inputs, outputs, container.target_opset, scope.get_unique_variable_name("mercer") + "/")
    container.initializers += writer.constants
    container.nodes += writer.nodes
    container.node_domain_version_pair_sets.add(("", container.target_opset))
    if any(node.domain == ML_DOMAIN for node in writer.nodes):
        container.node_domain_version_pair_sets.add((ML_DOMAIN, ML_OPSET))
