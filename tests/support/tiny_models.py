"""Small ONNX models for testing the front doors, where the arithmetic hardly matters."""

import numpy as np
from onnx import helper

from helpers import ROOT

DEMO = ROOT / "examples/demo"


def tensor(name, dtype, shape):
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
    )


def model(nodes, inputs, outputs):
    graph = helper.make_graph(nodes, "tiny", inputs, outputs)
    domains = {node.domain for node in nodes}
    opsets = [helper.make_opsetid(domain, 1 if domain else 17) for domain in {"", *domains}]
    return helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString()


def identity(shape, dtype="float32", source="x", results=("y",)):
    """Each output is the input. An extent of None is free."""
    nodes = [helper.make_node("Identity", [source], [name]) for name in results]
    outputs = [tensor(name, dtype, shape) for name in results]
    return model(nodes, [tensor(source, dtype, shape)], outputs)


def sum_and_difference(shape, names=("a", "b")):
    nodes = [
        helper.make_node("Add", names, ["sum"]),
        helper.make_node("Sub", names, ["difference"]),
    ]
    inputs = [tensor(name, "float32", shape) for name in names]
    return model(nodes, inputs, [tensor(name, "float32", shape) for name in ("sum", "difference")])


def chain(operators, shape, **attributes):
    """From "x" to "y" through unary operators, each named `Name` or `domain:Name`."""
    names = ["x", *(f"t{i}" for i in range(1, len(operators))), "y"]
    nodes = []
    for operator, source, result in zip(operators, names, names[1:], strict=False):
        domain, _, name = operator.rpartition(":")
        nodes.append(helper.make_node(name, [source], [result], domain=domain, **attributes))
    return model(nodes, [tensor("x", "float32", shape)], [tensor("y", "float32", shape)])


def saved(folder, content, name="model.onnx"):
    path = folder / name
    path.write_bytes(content)
    return path
