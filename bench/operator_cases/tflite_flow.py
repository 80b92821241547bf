"""TFLite's branches, loops, calls and variables."""

from collections.abc import Callable
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from operator_cases.builders import Built, Case, tflite_model
from operator_cases.operands import Shape, floats
from tflite_writer import Graph, Node, Tensor, constant, options


def applying(operator: str, shape: Shape) -> Any:
    x, y = Tensor("float32", shape), Tensor("float32", shape)
    return Graph([x], [y], [Node(operator, [x], [y])])


def branch(shape: Shape, rng: np.random.Generator) -> Built:
    flag, x, y = Tensor("bool", (1,)), Tensor("float32", shape), Tensor("float32", shape)
    table = options("If", thenSubgraphIndex=1, elseSubgraphIndex=2)
    main = Graph([flag, x], [y], [Node("IF", [flag, x], [y], table)])
    graphs = [main, applying("RELU", shape), applying("NEG", shape)]
    return tflite_model(graphs, [np.ones(1, bool), floats(*shape).array(rng)])


def loop(shape: Shape, rng: np.random.Generator) -> Built:
    """A recurrent cell, with `shape[0]` passes over a row of `shape[1]`."""
    passes, width = shape

    def carried() -> list[Any]:
        return [Tensor("int32"), Tensor("float32", (1, width))]

    count, state = carried()
    more, product = Tensor("bool"), Tensor("float32", (1, width))
    condition = Graph([count, state], [more], [Node("LESS", [count, constant(passes)], [more])])
    body = Graph(carried(), carried())
    weights = constant(floats(width, width, low=-0.2, high=0.2).array(rng))
    bias = constant(floats(width).array(rng))
    body.nodes = [
        Node("ADD", [body.inputs[0], constant(1)], [body.outputs[0]], options("Add")),
        Node(
            "FULLY_CONNECTED", [body.inputs[1], weights, bias], [product], options("FullyConnected")
        ),
        Node("TANH", [product], [body.outputs[1]]),
    ]
    inputs, outputs = carried(), carried()
    table = options("While", condSubgraphIndex=1, bodySubgraphIndex=2)
    main = Graph(inputs, outputs, [Node("WHILE", inputs, outputs, table)])
    feed = [np.zeros((), np.int32), floats(1, width).array(rng)]
    return tflite_model([main, condition, body], feed)


def composite(shape: Shape, rng: np.random.Generator) -> Built:
    table = schema.StableHLOCompositeOptionsT()
    table.name, table.decompositionSubgraphIndex, table.compositeAttributes = "relu", 1, [0]
    x, y = Tensor("float32", shape), Tensor("float32", shape)
    main = Graph([x], [y], [Node("STABLEHLO_COMPOSITE", [x], [y], table)])
    return tflite_model([main, applying("RELU", shape)], [floats(*shape).array(rng)])


def peak_so_far(shape: Shape, rng: np.random.Generator) -> Built:
    """Reads a variable and writes it again, as a streaming model does with its buffers."""

    def handle(graph: Any) -> Any:
        resource = Tensor("resource")
        table = options("VarHandle", container="", sharedName="peak")
        graph.nodes.append(Node("VAR_HANDLE", [], [resource], table))
        return resource

    setup = Graph()
    first = constant(np.zeros(shape, np.float32))
    setup.nodes.append(Node("ASSIGN_VARIABLE", [handle(setup), first], []))
    x, before, y = (Tensor("float32", shape) for _ in range(3))
    main = Graph([x], [y], [Node("CALL_ONCE", [], [], options("CallOnce", initSubgraphIndex=1))])
    resource = handle(main)
    main.nodes += [
        Node("READ_VARIABLE", [resource], [before]),
        Node("MAXIMUM", [before, x], [y]),
        Node("ASSIGN_VARIABLE", [resource, y], []),
    ]
    return tflite_model([main, setup], [floats(*shape).array(rng)])


def case(operator: str, make: Callable[[Shape, np.random.Generator], Built], shape: Shape) -> Case:
    label = f"{shape[0]} passes, {shape[1]} wide" if make is loop else str(floats(*shape))
    return Case("tflite", operator, label, lambda rng: make(shape, rng))


SHAPES = (1, 256), (512, 768)
STATEFUL = "ASSIGN_VARIABLE", "CALL_ONCE", "READ_VARIABLE", "VAR_HANDLE"

CASES = [
    *(case("IF", branch, shape) for shape in SHAPES),
    *(case("WHILE", loop, shape) for shape in ((1000, 16), (200, 64))),
    *(case("STABLEHLO_COMPOSITE", composite, shape) for shape in SHAPES),
    *(case(operator, peak_so_far, shape) for operator in STATEFUL for shape in SHAPES),
]
