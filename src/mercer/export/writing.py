"""Recorded tensors as ONNX's nodes. No other file needs the onnx package."""

import hashlib
from collections import defaultdict
from typing import Any

import numpy as np
from onnx import ModelProto, helper, numpy_helper

from mercer import __version__
from mercer.export.errors import ExportError
from mercer.export.tables import require_room
from mercer.export.tensors import Tensor, ancestry

_OLDEST_OPSET, _USUAL_OPSET = 13, 18
_NEWER = {"RegexFullMatch": 20}
ML_DOMAIN, ML_OPSET = "ai.onnx.ml", 2


def _type(tensor: Tensor) -> int:
    return helper.np_dtype_to_tensor_dtype(tensor.dtype)


class Writer:
    """The ``nodes`` and ``constants`` that lead from named inputs to named outputs. Other names start with a prefix."""

    def __init__(self, inputs: dict[Tensor, str], outputs: dict[str, Tensor], opset: int, prefix: str) -> None:
        self.opset, self.prefix, self.names = opset, prefix, dict(inputs)
        self.constants: list[Any] = []
        self._known: dict[Any, str] = {}
        self._scopes: dict[Tensor | None, list[Any]] = defaultdict(list)
        tensors = ancestry(outputs.values())
        if opset < (needed := max(_NEWER.get(tensor.op, _OLDEST_OPSET) for tensor in tensors)):
            raise ExportError(f"This model's graph needs an opset of at least {needed}, not {opset}.")
        for number, tensor in enumerate(tensors):
            if tensor.op == "Constant":
                self.names[tensor] = self._constant(tensor.settings["value"])
            elif tensor not in inputs:
                self.names[tensor] = f"{prefix}{number}"
                if tensor.op != "Counter":
                    innermost = max(tensor.loops, key=lambda counter: counter.serial, default=None)
                    self._scopes[innermost].append(self._node(tensor))
        ends = [helper.make_node("Identity", [self.names[tensor]], [name]) for name, tensor in outputs.items()]
        self.nodes = self._scopes[None] + ends

    def _constant(self, array: np.ndarray) -> str:
        """Equal arrays are stored once, such as the rows that an average's models share."""
        content = repr(array.tolist()).encode() if array.dtype.hasobject else array.tobytes()
        key = array.dtype, array.shape, hashlib.sha256(content).digest()
        if key not in self._known:
            self._known[key] = f"{self.prefix}constant{len(self.constants)}"
            self.constants.append(numpy_helper.from_array(array, self._known[key]))
        return self._known[key]

    def _node(self, tensor: Tensor) -> Any:
        name, inputs, settings = self.names[tensor], [self.names[one] for one in tensor.inputs], dict(tensor.settings)
        if tensor.op == "Cast":
            settings["to"] = _type(tensor)
        elif tensor.op == "Loop":
            settings["body"] = self._body(*settings["body"])
        elif tensor.op.startswith("Reduce") and "axis" in settings:
            axes = [settings.pop("axis")]
            if tensor.op == "ReduceSum" or self.opset >= 18:
                inputs.append(self._constant(np.array(axes, np.int64)))
            else:
                settings["axes"] = axes
        title = f"{settings.pop('name')} ({name})" if "name" in settings else name
        domain = ML_DOMAIN if tensor.op == "LabelEncoder" else None
        return helper.make_node(tensor.op, inputs, [name], title, domain=domain, **settings)

    def _body(self, counter: Tensor, result: Tensor) -> Any:
        name, describe = self.names[counter], helper.make_tensor_value_info
        flag = helper.np_dtype_to_tensor_dtype(np.dtype(bool))
        nodes = [*self._scopes.pop(counter), helper.make_node("Identity", [f"{name}go"], [f"{name}on"])]
        inputs = [describe(name, _type(counter), []), describe(f"{name}go", flag, [])]
        outputs = [describe(f"{name}on", flag, []), describe(self.names[result], _type(result), [None, result.width])]
        return helper.make_graph(nodes, f"{name}batch", inputs, outputs)


def as_model(name: str, inputs: list[Tensor], outputs: dict[str, Tensor], metadata: dict[str, str]) -> ModelProto:
    """A whole model, without the inputs that it does not read."""
    tensors = ancestry(outputs.values())
    require_room(sum({id(v := t.settings["value"]): v.nbytes for t in tensors if t.op == "Constant"}.values()))
    read = set(tensors)
    names = {tensor: tensor.settings["name"] for tensor in inputs if tensor in read}

    def unused(wanted: str) -> str:
        while any(name == wanted or (wanted[0] == "/" and name.startswith(wanted)) for name in names.values()):
            wanted += "_"
        return wanted

    def describe(name: str, tensor: Tensor) -> Any:
        return helper.make_tensor_value_info(
            name, _type(tensor), ["rows", *tensor.shape[1:]], tensor.settings.get("doc", "")
        )

    outputs = {unused(wanted): tensor for wanted, tensor in outputs.items()}
    opset = max(_NEWER.get(tensor.op, _USUAL_OPSET) for tensor in tensors)
    writer = Writer(names, outputs, opset, unused("/"))
    described = [describe(name, tensor) for tensor, name in names.items()], [describe(*one) for one in outputs.items()]
    opsets = [helper.make_opsetid("", opset)]
    opsets += [helper.make_opsetid(ML_DOMAIN, ML_OPSET)] * any(tensor.op == "LabelEncoder" for tensor in tensors)
    graph = helper.make_graph(writer.nodes, name, *described, writer.constants)
    model = helper.make_model_gen_version(
        graph, opset_imports=opsets, producer_name="mercer", producer_version=__version__
    )
    helper.set_model_props(model, metadata)
    return model
