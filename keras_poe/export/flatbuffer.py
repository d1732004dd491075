"""Edits to a converted TFLite model: joining graphs, naming the signature, and speeding up int8."""

import copy
from collections.abc import Sequence
from typing import Any

from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.tools import flatbuffer_utils

from keras_poe.runtime.runner import SIGNATURE

Model = Any  # LiteRT's `ModelT`.
# XNNPACK has these in float32 but not in int8, where the plain kernels are several times slower.
_FASTER_IN_FLOAT = ("AVERAGE_POOL_2D", "BATCH_MATMUL", "HARD_SWISH")


def read(content: bytes) -> Model:
    return flatbuffer_utils.read_model_from_bytearray(bytearray(content))


def write(model: Model) -> bytes:
    return bytes(flatbuffer_utils.convert_object_to_bytearray(model))


def set_signature(model: Model, inputs: Sequence[str], outputs: Sequence[str]) -> None:
    """Names the graph's inputs and outputs, in order. Any text will do, unlike in the converter."""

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
        # LiteRT.js takes no input whose batch axis is marked open. Interpreters still resize it.
        tensor.shapeSignature = None
    signature = schema.SignatureDefT()
    signature.signatureKey, signature.subgraphIndex = SIGNATURE, 0
    signature.inputs = name_all(inputs, graph.inputs)
    signature.outputs = name_all(outputs, graph.outputs)
    model.signatureDefs = [signature]


def append(model: Model, tail: Model) -> None:
    """Feeds `model`'s one output, then its inputs, to `tail`, and gives it the tail's outputs."""
    graph, (added,) = model.subgraphs[0], tail.subgraphs
    fed = zip(added.inputs, [graph.outputs[0], *graph.inputs], strict=True)
    moved = {-1: -1} | {int(own): int(source) for own, source in fed}  # -1 is an omitted input.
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


def run_slow_int8_in_float(model: Model) -> None:
    """Puts each of `_FASTER_IN_FLOAT` between a `DEQUANTIZE` and a `QUANTIZE`."""
    graph = model.subgraphs[0]

    def float_twin(index: int) -> int:
        twin = copy.copy(graph.tensors[index])
        twin.type, twin.quantization, twin.buffer = schema.TensorType.FLOAT32, None, 0
        graph.tensors.append(twin)
        return len(graph.tensors) - 1

    def conversion(builtin: int, source: int, result: int) -> Any:
        code, operator = schema.OperatorCodeT(), schema.OperatorT()
        code.builtinCode = code.deprecatedBuiltinCode = builtin
        code.version = 2 if builtin == schema.BuiltinOperator.DEQUANTIZE else 1  # For int8.
        operator.opcodeIndex = len(model.operatorCodes)
        operator.inputs, operator.outputs = [source], [result]
        model.operatorCodes.append(code)
        return operator

    def is_int8_activation(index: int) -> bool:
        tensor = graph.tensors[index]
        return tensor.type == schema.TensorType.INT8 and model.buffers[tensor.buffer].data is None

    operators = []
    for operator in graph.operators or ():
        sources, result = list(operator.inputs), operator.outputs[0]
        slow = flatbuffer_utils.opcode_to_name(model, operator.opcodeIndex) in _FASTER_IN_FLOAT
        if not (slow and all(map(is_int8_activation, [*sources, result]))):
            operators.append(operator)
            continue
        operator.inputs, operator.outputs = list(map(float_twin, sources)), [float_twin(result)]
        for source, twin in zip(sources, operator.inputs, strict=True):
            operators.append(conversion(schema.BuiltinOperator.DEQUANTIZE, source, twin))
        back = conversion(schema.BuiltinOperator.QUANTIZE, operator.outputs[0], result)
        operators += [operator, back]
    graph.operators = operators


def _runtime_version(model: Model) -> list[Any]:
    return [model.buffers[m.buffer] for m in model.metadata if m.name == b"min_runtime_version"]


def _version_numbers(text: Any) -> list[int]:
    return [int(part or 0) for part in bytes(text).rstrip(b"\0").split(b".")]
