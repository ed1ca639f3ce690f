"""``mercer export``: a saved model as an ONNX file."""

from pathlib import Path
from typing import Annotated, Any

from mercer._conventions.spelling import listing
from mercer.cli import console
from mercer.cli.files import check_outputs, named_after
from mercer.cli.options import Json, Model, option


def export(
    model: Model,
    out: Annotated[
        Path | None, option(help="The file to write. By default it is named like the model.", metavar="FILE")
    ] = None,
    json: Json = False,
) -> None:
    """Write a model as an ONNX file, which predicts in any ONNX runtime without Mercer.

    Example: mercer export patients.mercer --out patients.onnx
    """
    out = out or named_after(model, ".onnx")
    check_outputs([out], [model])

    from mercer import io
    from mercer.export import to_onnx

    graph = to_onnx(io.load(model))
    with io.atomic_write(out) as stream:
        stream.write(graph.SerializeToString())
    inputs, outputs = ([_described(one) for one in side] for side in (graph.graph.input, graph.graph.output))
    if json:
        console.show_json({"inputs": inputs, "outputs": outputs, "onnx_file": str(out)})
    else:
        console.show_facts(
            [*console.under("Inputs", _lines(inputs)), *console.under("Outputs", _lines(outputs))], [out]
        )


def _described(value: Any) -> dict[str, Any]:
    from onnx import TensorProto

    tensor = value.type.tensor_type
    return {
        "name": value.name,
        "type": TensorProto.DataType.Name(tensor.elem_type).lower(),
        "shape": [axis.dim_param or axis.dim_value for axis in tensor.shape.dim],
        "note": value.doc_string,
    }


def _lines(values: list[dict[str, Any]]) -> list[str]:
    """One for each form, with the names that have it."""
    forms: dict[str, list[str]] = {}
    for value in values:
        form = ", ".join(filter(None, [value["type"], " x ".join(map(str, value["shape"])), value["note"]]))
        forms.setdefault(form, []).append(value["name"])
    return [f"{listing(names)}: {form}" for form, names in forms.items()]
