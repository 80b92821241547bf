"""`ulna compare --engine`: the first node at which Ulna parts from ONNX Runtime or LiteRT."""

import argparse
import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

import ulna
from ulna._text.commands import EXIT_REFUSED, INDEX, NOT_NEGATIVE, Parser
from ulna._text.terminal import complain
from ulna._types import Array

PACKAGES = {"onnxruntime": "onnx onnxruntime", "litert": "ai-edge-litert"}


@dataclass(frozen=True)
class Result:
    """One output of a node, as the other engine computes it."""

    op: str
    tensor: str
    key: str
    """What Ulna watches it as."""
    expected: Array
    alone: Callable[[], Array] | None = None
    """What Ulna computes from that engine's operands."""


@dataclass(frozen=True)
class Finding:
    op: str
    tensor: str
    error: float
    own_error: float | None
    """Given the same operands. None if that isn't known."""
    is_own: bool | None


def onnxruntime_results(path: Path, inputs: Mapping[str, Array]) -> Iterator[Result]:
    onnx, runtime = import_module("onnx"), import_module("onnxruntime")
    model = onnx.load(path)
    graph = model.graph
    listed = {output.name for output in graph.output}
    names = [name for node in graph.node for name in node.output if name and name not in listed]
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    options = runtime.SessionOptions()
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    session = runtime.InferenceSession(model.SerializeToString(), options)
    outputs = (output.name for output in session.get_outputs())
    values = {**inputs, **dict(zip(outputs, session.run(None, dict(inputs)), strict=True))}

    def alone(node: Any, name: str) -> Array:
        stored = [tensor for tensor in graph.initializer if tensor.name in node.input]
        fed = {operand: values[operand] for operand in node.input if operand in values}
        ports = [
            onnx.helper.make_tensor_value_info(
                operand, onnx.helper.np_dtype_to_tensor_dtype(x.dtype), x.shape
            )
            for operand, x in fed.items()
        ]
        part = onnx.helper.make_graph(
            [node], "node", ports, [onnx.ValueInfoProto(name=name)], stored
        )
        single = onnx.helper.make_model(
            part, opset_imports=model.opset_import, functions=model.functions
        )
        return np.asarray(ulna.load(single.SerializeToString())(fed))

    for node in graph.node:
        for name in node.output:
            if isinstance(values.get(name), np.ndarray):
                yield Result(node.op_type, name, name, values[name], partial(alone, node, name))


def litert_results(path: Path, inputs: Mapping[str, Array]) -> Iterator[Result]:
    litert = import_module("ai_edge_litert.interpreter")
    interpreter = litert.Interpreter(
        str(path),
        experimental_op_resolver_type=litert.OpResolverType.BUILTIN_REF,
        experimental_preserve_all_tensors=True,
    )
    places = [details["index"] for details in interpreter.get_input_details()]
    for index, array in zip(places, inputs.values(), strict=True):
        interpreter.resize_tensor_input(index, array.shape)
    interpreter.allocate_tensors()
    for index, array in zip(places, inputs.values(), strict=True):
        interpreter.set_tensor(index, array)
    interpreter.invoke()
    tensors = {details["index"]: details for details in interpreter.get_tensor_details()}
    # LiteRT has no public way to list a model's nodes.
    for node in interpreter._get_ops_details():
        for index in node["outputs"]:
            if (
                node["op_name"] != "VAR_HANDLE"
                and index in tensors
                and 0 not in tensors[index]["shape"]
            ):
                yield Result(
                    node["op_name"],
                    tensors[index]["name"],
                    f"#{index}",
                    interpreter.get_tensor(index),
                )


def read_inputs(
    session: ulna.Session, files: Sequence[str], shapes: Mapping[str, Sequence[int]]
) -> dict[str, Array]:
    """Those that have no file are random, as in the rest of `ulna compare`."""
    names = {name: spec.name for spec in session.inputs for name in (*spec.aliases, spec.name)}
    named = {
        names[name]: file
        for name, _, file in (each.partition("=") for each in files)
        if name in names and file
    }
    unnamed = [each for each in files if each.partition("=")[0] not in names or "=" not in each]
    random = np.random.default_rng(0)
    inputs = {}
    for spec in session.inputs:
        shape = shapes.get(spec.name, spec.default_shape)
        if file := named.get(spec.name) or (unnamed.pop(0) if unnamed else None):
            inputs[spec.name] = read_array(file)
        elif spec.dtype.kind == "f":
            inputs[spec.name] = random.uniform(-1, 1, shape).astype(spec.dtype)
        else:
            high = 256**spec.dtype.itemsize if spec.quantization else 2
            inputs[spec.name] = random.integers(0, high, shape).astype(spec.dtype)
    if unnamed:
        raise ulna.InvalidArgumentError(
            f"no input is left for {unnamed[0]}; the model has {', '.join(inputs)}"
        )
    return inputs


def read_array(file: str) -> Array:
    try:
        with open(file, "rb") as stream:
            return np.asarray(np.lib.format.read_array(stream))
    except ValueError as error:
        raise ulna.InvalidArgumentError(
            f"{file}: {error}; with --engine, give each input as a .npy file"
        ) from None


def find_parting(options: argparse.Namespace) -> tuple[int, Finding | None]:
    """How many tensors agree before the first that doesn't, and that one."""
    on_onnx = options.engine == "onnxruntime"
    first = ulna.load(options.model, prepare=False)
    if not first.format.startswith("ONNX" if on_onnx else "TFLite"):
        raise ulna.InvalidArgumentError(
            f"{options.model}: it is {first.format}, which {options.engine} doesn't run"
        )
    shapes = {name or first.inputs[0].name: shape for name, shape in options.shape if first.inputs}
    session = ulna.load(
        options.model, threads=options.threads, exact=not on_onnx, shapes=shapes, prepare=False
    )
    inputs = read_inputs(session, options.inputs, shapes)
    # This checks the inputs, in Ulna's words.
    session.clone().run(inputs)
    try:
        results = list((onnxruntime_results if on_onnx else litert_results)(options.model, inputs))
    except ImportError as error:
        raise ulna.UnsupportedError(
            f"{error}; run: pip install {PACKAGES[options.engine]}"
        ) from None
    except Exception as error:
        raise ulna.BackendError(
            f"{options.model}: {options.engine} can't run it: {error}"
        ) from None

    def measure(actual: Array, result: Result) -> ulna.Difference:
        return ulna.difference(
            actual, result.expected, tolerance=options.tolerance, steps=options.steps
        )

    known = set(session.tensor_names)
    by_key = {result.key: result for result in results if not on_onnx or result.key in known}
    errors: dict[str, ulna.Difference] = {}
    session.watch(
        inputs, lambda key, array: errors.update({key: measure(array, by_key[key])}), list(by_key)
    )
    compared = [result for key, result in by_key.items() if key in errors]
    for count, result in enumerate(compared):
        if errors[result.key].agrees:
            continue
        try:
            own = measure(result.alone(), result) if result.alone else None
        except (ulna.Error, AttributeError):
            # The node reads a sequence, or a tensor from outside its subgraphs.
            own = None
        return count, Finding(
            result.op,
            result.tensor,
            errors[result.key].relative,
            own.relative if own else None,
            not own.agrees if own else None,
        )
    return len(compared), None


def explain(finding: Finding, engine: str) -> str:
    place = f"{finding.op} {json.dumps(finding.tensor)}"
    words = f"Ulna parts from {engine} at {place}, with a relative error of {finding.error:.1e}"
    if finding.is_own is None:
        return words
    if finding.is_own:
        return f"{words}; the two differ there even on the same operands"
    return (
        f"{words}; on the same operands the two agree, so the node only magnifies earlier rounding"
    )


def named_shape(text: str) -> tuple[str, list[int]]:
    name, _, extents = text.rpartition("=")
    return name, [int(extent) for extent in extents.replace("x", ",").split(",") if extent]


def main(arguments: Sequence[str]) -> int:
    parser = Parser(
        prog="ulna compare",
        description="Names the first node at which Ulna parts from another engine.",
    )
    add = parser.add_argument
    add("model", type=Path)
    add("inputs", nargs="*", metavar="[NAME=]FILE", help=".npy files; other inputs are random")
    add("--engine", required=True, choices=PACKAGES)
    add("--shape", type=named_shape, action="append", default=[], metavar="NAME=1,3,224,224")
    add("--tolerance", type=NOT_NEGATIVE, metavar="ERROR", help="by default 1e-4 for float32")
    add("--steps", type=INDEX, default=0, metavar="N", help="how far off an integer may be")
    add("--threads", type=INDEX, metavar="N", help="by default, all that it may")
    add("--json", action="store_true", help="print the result as JSON")
    options = parser.parse_intermixed_args(arguments)
    try:
        count, finding = find_parting(options)
    except (ulna.Error, OSError) as error:
        complain(str(error))
        return EXIT_REFUSED
    if options.json:
        fields = (
            {name: None if value == math.inf else value for name, value in asdict(finding).items()}
            if finding
            else None
        )
        print(
            json.dumps(
                {"agrees": finding is None, "agreeing_tensors": count, "first_difference": fields},
                indent=2,
            )
        )
    else:
        print(f"{count} tensors agree with {options.engine}'s")
    if finding:
        complain(f"{options.model}: {explain(finding, options.engine)}")
    return EXIT_REFUSED if finding else 0
