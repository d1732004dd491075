"""Edits to a converted TFLite model: joining two graphs, and naming the signature."""

from collections.abc import Sequence
from typing import Any

SIGNATURE = "serving_default"
Model = Any  # LiteRT's `ModelT`, whose schema is imported only when it is needed.


def read(content: bytes) -> Model:
    from ai_edge_litert.tools import flatbuffer_utils

    return flatbuffer_utils.read_model_from_bytearray(bytearray(content))


def write(model: Model) -> bytes:
    from ai_edge_litert.tools import flatbuffer_utils

    return bytes(flatbuffer_utils.convert_object_to_bytearray(model))


def set_signature(model: Model, inputs: Sequence[str], outputs: Sequence[str]) -> None:
    """Names the graph's inputs and outputs, in order. Any text will do, unlike in the converter."""
    from ai_edge_litert import schema_py_generated as schema

    graph = model.subgraphs[0]

    def name_all(names: Sequence[str], indices: Sequence[int]) -> list[Any]:
        entries = []
        for name, index in zip(names, indices, strict=True):
            entry = schema.TensorMapT()
            entry.name, entry.tensorIndex = name, int(index)
            graph.tensors[index].name = name
            entries.append(entry)
        return entries

    # The converter's names list every fused operation, and take a tenth of a small file.
    for index, tensor in enumerate(graph.tensors):
        tensor.name = str(index)
    signature = schema.SignatureDefT()
    signature.signatureKey, signature.subgraphIndex = SIGNATURE, 0
    signature.inputs = name_all(inputs, graph.inputs)
    signature.outputs = name_all(outputs, graph.outputs)
    model.signatureDefs = [signature]


def append(model: Model, tail: Model) -> None:
    """Feeds `model`'s one output to `tail`'s one input, and gives `model` the tail's outputs."""
    graph, (added,) = model.subgraphs[0], tail.subgraphs
    moved = {-1: -1, int(added.inputs[0]): int(graph.outputs[0])}  # -1 is an omitted input.
    for index, tensor in enumerate(added.tensors):
        if index not in moved:
            moved[index] = len(graph.tensors)
            tensor.buffer += len(model.buffers) if tensor.buffer else 0
            graph.tensors.append(tensor)
    for operator in added.operators:
        operator.opcodeIndex += len(model.operatorCodes)
        operator.inputs = [moved[index] for index in operator.inputs]
        operator.outputs = [moved[index] for index in operator.outputs]
    graph.operators = [*(graph.operators or ()), *added.operators]
    graph.outputs = [moved[index] for index in added.outputs]
    model.buffers += tail.buffers
    model.operatorCodes = [*(model.operatorCodes or ()), *tail.operatorCodes]
    # The oldest runtime that will do is the newer of the two parts'.
    for own, other in zip(_runtime_version(model), _runtime_version(tail), strict=False):
        own.data = max(own.data, other.data, key=_version_numbers)


def _runtime_version(model: Model) -> list[Any]:
    return [model.buffers[m.buffer] for m in model.metadata if m.name == b"min_runtime_version"]


def _version_numbers(text: Any) -> list[int]:
    return [int(part or 0) for part in bytes(text).rstrip(b"\0").split(b".")]
