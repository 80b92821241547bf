"""Writes ONNX graphs as Python expressions, and runs them beside ONNX Runtime."""

import itertools
import random

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

import ulna

_names = (f"v{number}" for number in itertools.count())


class Value:
    """A tensor, with the node that computes it from `operands`."""

    __array_ufunc__ = None

    def __init__(self, name, node=None, operands=()):
        self.name, self.node, self.operands = name, node, operands

    def __neg__(self):
        return op.Neg(self)

    def reshape(self, *extents):
        return op.Reshape(self, np.array(extents, np.int64))

    def transpose(self, *axes):
        return op.Transpose(self, perm=axes)


def _overload(method, operator):
    setattr(Value, f"__{method}__", lambda a, b: getattr(op, operator)(a, b))
    setattr(Value, f"__r{method}__", lambda a, b: getattr(op, operator)(b, a))


for _pair in ["add Add", "sub Sub", "mul Mul", "truediv Div", "pow Pow", "matmul MatMul"]:
    _overload(*_pair.split())


def _as_value(operand):
    """A Python number becomes a float32 constant."""
    if isinstance(operand, Value):
        return operand
    array = np.float32(operand) if isinstance(operand, int | float) else operand
    return op.Constant(value=numpy_helper.from_array(np.asarray(array)))


class _Operators:
    def __getattr__(self, operator):
        def call(*operands, **attributes):
            operands = [_as_value(operand) for operand in operands]
            name = next(_names)
            node = helper.make_node(operator, [x.name for x in operands], [name], **attributes)
            return Value(name, node, operands)

        return call


op = _Operators()


def _collect(value, nodes):
    if value.node and value.name not in nodes:
        for operand in value.operands:
            _collect(operand, nodes)
        nodes[value.name] = value.node


def trace(function, feed):
    """The model that applies `function` to inputs with the names, types and shapes in `feed`."""
    results = function(**{name: Value(name) for name in feed})
    results = results if isinstance(results, tuple) else (results,)
    nodes = {}
    for result in results:
        _collect(result, nodes)
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in feed.items()
    ]
    outputs = [helper.make_empty_tensor_value_info(result.name) for result in results]
    graph = helper.make_graph(nodes.values(), "traced", inputs, outputs)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    return onnx.shape_inference.infer_shapes(model, strict_mode=True).SerializeToString()


def parse(graph):
    """The model for a graph in ONNX's text syntax. It may use operators of the domain `test`."""
    header = '<ir_version: 8, opset_import: ["" : 17, "test" : 1]>'
    return onnx.parser.parse_model(header + graph).SerializeToString()


class Pair:
    """One model in Ulna and in ONNX Runtime, which is kept from rewriting it."""

    def __init__(self, model, **options):
        settings = onnxruntime.SessionOptions()
        settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        settings.intra_op_num_threads = 1
        settings.log_severity_level = 3
        self.oracle = onnxruntime.InferenceSession(model, settings)
        self.session = ulna.load(model, **options)

    def check(self, **feed):
        """Requires both to give the same outputs, and returns Ulna's."""
        feed = {name: np.asarray(value) for name, value in feed.items()}
        outputs = list(self.session.run(feed).values())
        for actual, expected in zip(outputs, self.oracle.run(None, feed), strict=True):
            np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=2e-5, strict=True)
        return outputs

    def steps(self):
        """The core operators that Ulna runs, without those that move nothing."""
        return [step.op for step in self.session.report().steps if step.op != "reshape"]


class NodeList:
    """The nodes of a random graph. An operand that isn't a name becomes a constant."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.nodes = []

    def add(self, operator, *inputs, **attributes):
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        self.nodes.append(helper.make_node(operator, names, [f"v{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def constant(self, value):
        return self.add("Constant", value=onnx.numpy_helper.from_array(np.asarray(value)))
