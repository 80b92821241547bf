"""Writes small TFLite models with LiteRT's own schema, and runs them with LiteRT."""

from dataclasses import dataclass, field

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType


@dataclass(eq=False)
class Tensor:
    type: str
    shape: tuple = ()
    scale: object = None
    zero: object = 0
    axis: int = 0
    data: bytes | None = None
    name: str | None = None
    variable: bool = False
    free_shape: tuple | None = None
    sparsity: object = None
    blocks: tuple | None = None
    """A tensor of scales, and the size of a block."""


def constant(values, dtype=None, **fields):
    """Python's integers become int32, and its floats float32."""
    array = np.asarray(values, dtype)
    if dtype is None and not isinstance(values, np.ndarray | np.generic):
        array = array.astype({"i": np.int32, "f": np.float32, "b": bool}[array.dtype.kind])
    return Tensor(array.dtype.name, array.shape, data=array.tobytes(), **fields)


def packed(values, bits, **fields):
    """A constant of int4 or int2."""
    flat = np.asarray(values).ravel() & (1 << bits) - 1
    rows = np.pad(flat, (0, -flat.size % (8 // bits))).reshape(-1, 8 // bits)
    data = (rows << np.arange(0, 8, bits)).sum(axis=1).astype(np.uint8).tobytes()
    return Tensor(f"int{bits}", np.shape(values), data=data, **fields)


def options(kind, **fields):
    """One of the schema's tables of options, such as options("Softmax", beta=1.0)."""
    table = getattr(schema, f"{kind}OptionsT")()
    for name, value in fields.items():
        assert hasattr(table, name), f"{kind} has no option {name}"
        setattr(table, name, value)
    return table


@dataclass
class Node:
    operator: str
    inputs: list
    outputs: list
    options: object = None
    """A builtin's table, or a custom operator's bytes."""
    intermediates: list = field(default_factory=list)
    version: int = 1


@dataclass
class Graph:
    inputs: list = field(default_factory=list)
    outputs: list = field(default_factory=list)
    nodes: list = field(default_factory=list)
    signature: str | None = None
    """If set, the graph's inputs are called in0, in1... and its outputs out0, out1..."""

    def tensors(self):
        listed = [*self.inputs, *self.outputs]
        for node in self.nodes:
            listed += [*node.inputs, *node.outputs, *node.intermediates]
        listed += [tensor.blocks[0] for tensor in listed if tensor and tensor.blocks]
        return [tensor for tensor in dict.fromkeys(listed) if tensor is not None]


def _quantization(tensor, index_of):
    table = schema.QuantizationParametersT()
    if tensor.blocks:
        table.detailsType = schema.QuantizationDetails.BlockwiseQuantization
        table.details = schema.BlockwiseQuantizationT()
        table.details.scales, table.details.zeroPoints = index_of[tensor.blocks[0]], -1
        table.details.blockSize = tensor.blocks[1]
    elif tensor.scale is not None:
        table.scale = np.atleast_1d(tensor.scale).astype(np.float32)
        table.zeroPoint = np.broadcast_to(tensor.zero, table.scale.shape).astype(np.int64)
        table.quantizedDimension = tensor.axis
    return table


def _add_tensor(model, tensor, index_of):
    table = schema.TensorT()
    table.name = f"t{index_of[tensor]}" if tensor.name is None else tensor.name
    table.type = getattr(schema.TensorType, tensor.type.upper())
    table.shape = [int(extent) for extent in tensor.shape]
    table.shapeSignature = tensor.free_shape and list(tensor.free_shape)
    table.isVariable, table.sparsity = tensor.variable, tensor.sparsity
    table.quantization = _quantization(tensor, index_of)
    if tensor.data is not None:
        table.buffer = len(model.buffers)
        model.buffers.append(schema.BufferT())
        model.buffers[-1].data = np.frombuffer(tensor.data, np.uint8)
    return table


def _add_operator(model, node, index_of):
    code = schema.OperatorCodeT()
    code.builtinCode = getattr(schema.BuiltinOperator, node.operator, schema.BuiltinOperator.CUSTOM)
    code.deprecatedBuiltinCode = min(code.builtinCode, 127)
    code.version = node.version
    table = schema.OperatorT()
    table.opcodeIndex = len(model.operatorCodes)
    model.operatorCodes.append(code)
    table.inputs, table.outputs, table.intermediates = (
        [index_of.get(tensor, -1) for tensor in tensors]
        for tensors in (node.inputs, node.outputs, node.intermediates)
    )
    kind = type(node.options).__name__[:-1]
    if code.builtinCode == schema.BuiltinOperator.CUSTOM:
        code.customCode = node.operator
        table.customOptions = np.frombuffer(bytes(node.options or b""), np.uint8)
    elif hasattr(schema.BuiltinOptions, kind):
        table.builtinOptionsType = getattr(schema.BuiltinOptions, kind)
        table.builtinOptions = node.options
    elif node.options is not None:
        table.builtinOptions2Type = getattr(schema.BuiltinOptions2, kind)
        table.builtinOptions2 = node.options
    return table


def _aliases(prefix, indices):
    aliases = [schema.TensorMapT() for _ in indices]
    for place, alias in enumerate(aliases):
        alias.name, alias.tensorIndex = f"{prefix}{place}", indices[place]
    return aliases


def build(*graphs):
    """The schema's own description of a model, for tests that change it before `serialize`."""
    model = schema.ModelT()
    model.version, model.buffers = 3, [schema.BufferT()]
    model.operatorCodes, model.subgraphs, model.signatureDefs = [], [], []
    for graph in graphs:
        index_of = {tensor: index for index, tensor in enumerate(graph.tensors())}
        table = schema.SubGraphT()
        table.tensors = [_add_tensor(model, tensor, index_of) for tensor in index_of]
        table.operators = [_add_operator(model, node, index_of) for node in graph.nodes]
        table.inputs = [index_of[tensor] for tensor in graph.inputs]
        table.outputs = [index_of[tensor] for tensor in graph.outputs]
        if graph.signature:
            signature = schema.SignatureDefT()
            signature.signatureKey, signature.subgraphIndex = graph.signature, len(model.subgraphs)
            signature.inputs = _aliases("in", table.inputs)
            signature.outputs = _aliases("out", table.outputs)
            model.signatureDefs.append(signature)
        model.subgraphs.append(table)
    return model


def serialize(model):
    builder = flatbuffers.Builder(1024)
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def write(*graphs):
    return serialize(build(*graphs))


REFERENCE = OpResolverType.BUILTIN_REF
OPTIMIZED = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
XNNPACK = OpResolverType.BUILTIN


def _read(interpreter, detail):
    # LiteRT can't hand over an empty tensor.
    if 0 in detail["shape"]:
        return np.empty(detail["shape"], detail["dtype"])
    return interpreter.get_tensor(detail["index"])


def run_litert(model, feeds, kernels=REFERENCE, delegates=None):
    """The outputs for each list of inputs in turn, with any state carried between them."""
    interpreter = Interpreter(
        model_content=model, experimental_op_resolver_type=kernels, experimental_delegates=delegates
    )
    results = []
    for feed in feeds:
        inputs = interpreter.get_input_details()
        for detail, array in zip(inputs, feed, strict=True):
            if tuple(detail["shape"]) != array.shape:
                interpreter.resize_tensor_input(detail["index"], array.shape)
        interpreter.allocate_tensors()
        for detail, array in zip(inputs, feed, strict=True):
            interpreter.set_tensor(detail["index"], array)
        interpreter.invoke()
        outputs = interpreter.get_output_details()
        results.append([_read(interpreter, detail) for detail in outputs])
    return results
