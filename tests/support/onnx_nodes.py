"""Models of one ONNX node, and checks of them against ONNX Runtime and ONNX's own evaluator."""

from dataclasses import dataclass

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import ulna

BACKENDS = ("reference", "cpu,reference")
CONTRIB = "com.microsoft"
ML = "ai.onnx.ml"


@dataclass
class Fixed:
    """An operand that is an initializer, and not an input."""

    value: object


def fixed_ints(*values):
    return Fixed(np.array(values, np.int64))


def floats(rng, *shape):
    return rng.uniform(-1, 1, shape).astype(np.float32)


def describe(name, array):
    element_type = helper.np_dtype_to_tensor_dtype(array.dtype)
    return helper.make_tensor_value_info(name, element_type, array.shape)


def make_model(graph, opset=21, ml_opset=3, **fields):
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid(CONTRIB, 1)]
    if any(node.domain == ML for node in graph.node):
        opsets.append(helper.make_opsetid(ML, ml_opset))
    return helper.make_model(graph, ir_version=10, opset_imports=opsets, **fields)


def parse(text, opset=21):
    """The model for a graph, and any functions of the domain `local`, in ONNX's text syntax."""
    others = f'"local" : 1, "{CONTRIB}" : 1' + (f', "{ML}" : 3' if ML in text else "")
    header = f'<ir_version: 10, opset_import: ["" : {opset}, {others}]>'
    return onnx.parser.parse_model(header + text)


def load_peer(model):
    """An ONNX Runtime session that runs each node as it is written."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return onnxruntime.InferenceSession(source, options)


def run_peer(model, feed):
    return load_peer(model).run(None, feed)


def check(model, feed, expected=None, atol=2e-5, rtol=1e-4):
    """Requires `expected`, or else ONNX Runtime's outputs, from each list of back ends."""
    expected = run_peer(model, feed) if expected is None else expected
    for backends in BACKENDS:
        outputs = ulna.load(model.SerializeToString(), backends=backends).run(feed)
        for actual, wanted in zip(outputs.values(), expected, strict=True):
            assert_close(actual, wanted, rtol=rtol, atol=atol, err_msg=backends)


def assert_close(actual, wanted, **settings):
    """For arrays of numbers or strings, and for lists and dicts of them."""
    if isinstance(actual, list | dict) or actual is None:
        assert type(actual) is type(wanted)
        if isinstance(actual, dict):
            assert actual.keys() == wanted.keys()
            actual, wanted = list(actual.values()), [wanted[key] for key in actual]
        for pair in zip(actual or (), wanted or (), strict=True):
            assert_close(*pair, **settings)
    elif np.asarray(actual).dtype == object:
        np.testing.assert_array_equal(actual, wanted, strict=True)
    else:
        np.testing.assert_allclose(actual, wanted, strict=True, **settings)


class Node:
    """A model of one node. Operands are arrays, `Fixed` arrays, or None where they are omitted."""

    def __init__(self, name, *operands, opset=21, ml_opset=3, outputs=1, **attributes):
        domain, _, operator = name.rpartition(":")
        names = ["" if value is None else f"x{i}" for i, value in enumerate(operands)]
        named = {name: value for name, value in zip(names, operands, strict=True) if name}
        self.feed = {k: np.asarray(v) for k, v in named.items() if not isinstance(v, Fixed)}
        results = [f"y{i}" for i in range(outputs)]
        graph = helper.make_graph(
            [helper.make_node(operator, names, results, domain=domain, **attributes)],
            name,
            [describe(key, value) for key, value in self.feed.items()],
            [onnx.ValueInfoProto(name=result) for result in results],
            [
                numpy_helper.from_array(np.asarray(operand.value), key)
                for key, operand in named.items()
                if isinstance(operand, Fixed)
            ],
        )
        self.model = make_model(graph, opset, ml_opset)

    def load(self, **options):
        return ulna.load(self.model.SerializeToString(), **options)

    def run(self):
        return list(self.load().run(self.feed).values())

    def check(self, *expected, **tolerances):
        """Against `expected`, or else against ONNX Runtime."""
        check(self.model, self.feed, expected or None, **tolerances)

    def check_reference(self, **tolerances):
        self.check(*ReferenceEvaluator(self.model).run(None, self.feed), **tolerances)
