"""Turns a row of a table into a model of one operator, and its inputs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import onnx_nodes
import tflite_writer
import ulna
from engines import Array
from operator_cases.operands import Operand, fixed, given

Built = tuple[bytes, list[Array]]
"""A model, and its inputs in order."""


@dataclass(frozen=True)
class Case:
    format: str
    """`onnx` or `tflite`."""
    operator: str
    """As docs/operators.md names it."""
    label: str
    build: Callable[[np.random.Generator], Built]
    tolerance: float | None = None
    """The relative error allowed in floats, and the steps in integers, if the usual won't do."""

    def __str__(self) -> str:
        return f"{self.operator} {self.label}"


def onnx_case(
    operator: str,
    *operands: Any,
    opset: int = 21,
    outputs: int = 1,
    tolerance: float | None = None,
    **attributes: Any,
) -> Case:
    """An operand is an `Operand`, None if it is omitted, or else the elements of a constant."""

    def build(rng: np.random.Generator) -> Built:
        def argument(operand: Operand) -> Any:
            return onnx_nodes.Fixed(operand.array(rng)) if operand.constant else operand.array(rng)

        arguments = [x and argument(x) for x in _as_operands(operands, "int64")]
        node = onnx_nodes.Node(operator, *arguments, opset=opset, outputs=outputs, **attributes)
        for value, result in zip(node.model.graph.output, node.run(), strict=True):
            value.CopyFrom(onnx_nodes.describe(value.name, result))
        return node.model.SerializeToString(), list(node.feed.values())

    return Case("onnx", operator, _label(operands, attributes), build, tolerance)


def onnx_graph_case(
    operator: str,
    label: str,
    text: str,
    *inputs: Operand,
    opset: int = 21,
    tolerance: float | None = None,
) -> Case:
    """For an operator that needs others around it. `text` is a graph in ONNX's text syntax."""

    def build(rng: np.random.Generator) -> Built:
        return onnx_nodes.parse(text, opset).SerializeToString(), [x.array(rng) for x in inputs]

    return Case("onnx", operator, label, build, tolerance)


def tflite_case(
    operator: str,
    *operands: Any,
    outputs: Operand | Sequence[Operand] | None = None,
    kind: str | bytes | None = None,
    version: int = 1,
    tolerance: float | None = None,
    **options: Any,
) -> Case:
    """Operands are as for `onnx_case`.

    `outputs` give only types and quantisations, by default the first operand's. `kind` names the
    schema's table of `options`, as "Softmax" does, or is a custom operator's bytes.
    """
    inputs = _as_operands(operands, "int32")
    wanted = outputs or inputs[0]
    assert wanted
    results = [wanted] if isinstance(wanted, Operand) else wanted

    def build(rng: np.random.Generator) -> Built:
        tensors = [x and _tensor(x, x.array(rng) if x.constant else None) for x in inputs]
        fed = [(x, t) for x, t in zip(inputs, tensors, strict=True) if x and not x.constant]
        fed = [(x, t) for x, t in fed if not x.variable]
        table = tflite_writer.options(kind, **options) if isinstance(kind, str) else kind
        made = [tflite_writer.Tensor(y.type, (), y.scale, y.zero, y.axis) for y in results]
        node = tflite_writer.Node(operator, tensors, made, table, version=version)
        graph = tflite_writer.Graph([tensor for _, tensor in fed], made, [node])
        return tflite_model([graph], [x.array(rng) for x, _ in fed])

    if tolerance is None and all(y.scale is not None for y in results):
        tolerance = 1
    return Case("tflite", operator, _label(operands, options), build, tolerance)


def tflite_model(graphs: Sequence[Any], feed: list[Array]) -> Built:
    """Writes the graphs, with the shapes of the first one's outputs filled in.

    XNNPACK leaves a node to LiteRT's slower kernels unless the file states those.
    """
    results = ulna.load(tflite_writer.write(*graphs), threads=1).run(feed).values()
    for tensor, result in zip(graphs[0].outputs, results, strict=True):
        tensor.shape = result.shape
    return tflite_writer.write(*graphs), feed


def _tensor(x: Operand, elements: Array | None) -> Any:
    data = None if elements is None else elements.tobytes()
    return tflite_writer.Tensor(x.type, x.shape, x.scale, x.zero, x.axis, data, variable=x.variable)


def _as_operands(operands: Sequence[Any], integer_type: str) -> list[Operand | None]:
    """Python's own numbers become float32, or the format's usual integers."""

    def constant(elements: Any) -> Operand:
        if isinstance(elements, np.ndarray | np.generic):
            return fixed(given(elements))
        types = {"f": "float32", "i": integer_type, "b": "bool"}
        return fixed(given(elements, types[np.asarray(elements).dtype.kind]))

    return [x if x is None or isinstance(x, Operand) else constant(x) for x in operands]


def _label(operands: Sequence[Any], attributes: dict[str, Any]) -> str:
    def brief(value: Any) -> str:
        if isinstance(value, Operand):
            return f"{'fixed ' if value.constant else ''}{value}"
        if isinstance(value, float | np.floating):
            return f"{value:.3g}"
        if isinstance(value, np.ndarray):
            value = value.tolist()
        text = str(value).replace(" ", "")
        return text if len(text) <= 24 and "\n" not in text else "..."

    words = [brief(operand) for operand in operands if operand is not None]
    return " ".join([*words, *(f"{name}={brief(value)}" for name, value in attributes.items())])
