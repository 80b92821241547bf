"""Each TFLite operator in docs/operators.md, in each type listed there, against LiteRT."""

import copy
import os
import re

import numpy as np
import pytest

import tflite_cases_arithmetic as arithmetic
import tflite_cases_mediapipe  # noqa: F401
import tflite_cases_movement  # noqa: F401
import tflite_cases_state  # noqa: F401
import ulna
from helpers import ROOT, relative_l2
from tflite_draw import CASES, QUANTIZED, Draw
from tflite_writer import OPTIMIZED, run_litert, write

SEEDS = int(os.environ.get("ULNA_SEEDS", "6"))
RUNS = 3
# NumPy has no bfloat16.
ANY = ["float32", "float64", "float16", *QUANTIZED, "int32", "int64"]
ANY += ["uint16", "uint32", "uint64", "bool"]


def documented():
    page = (ROOT / "docs" / "operators.md").read_text().split("## ONNX")[0]
    for operator, listed in re.findall(r"^\| `(\w+)` \| \S+ \| (.*) \|$", page, re.MULTILINE):
        types = ANY if listed.startswith("any") else (listed or "float32").split(", ")
        # Complex numbers and TensorFlow's own operators are in test_tflite_flex.py.
        if not operator.startswith("Flex"):
            yield from (
                (operator, dtype) for dtype in types if dtype != "complex64" or not types[1:]
            )


def litert_results(draw, feeds):
    """From the reference kernels, or the optimised ones for operators that they leave out."""
    if draw.expected:
        return [draw.expected(*feed) for feed in feeds]
    graph = draw.graph
    if draw.dynamic_range and draw.operator != "FULLY_CONNECTED":
        graph = with_float_weights(graph)
    model = write(graph, *draw.subgraphs)
    try:
        return run_litert(model, feeds, draw.kernels)
    except (ValueError, RuntimeError) as error:
        if not re.search("Didn't find op|unresolved", str(error)):
            raise
    return run_litert(model, feeds, OPTIMIZED)


def draw_case(operator, dtype, seed, stand_in=False):
    draw = Draw(operator, dtype, seed, stand_in)
    CASES[operator](draw)
    return draw, draw.feeds(RUNS)


def expected_results(draw, feeds):
    """LiteRT's results. For a type that it lacks, they are those of the same case in float32."""
    try:
        return litert_results(draw, feeds)
    except (ValueError, RuntimeError):
        if draw.type in ("float32", "int8", "uint8") and draw.operator != "REVERSE_SEQUENCE":
            raise
    twin, _ = draw_case(draw.operator, draw.type, draw.seed, stand_in=True)
    types = [tensor.type for tensor in twin.graph.inputs]
    results = litert_results(twin, [list(map(np.asarray, feed, types)) for feed in feeds])
    types = [tensor.type for tensor in draw.graph.outputs]
    return [list(map(np.asarray, outputs, types)) for outputs in results]


def with_float_weights(graph):
    """A dynamic-range model as the float model that it stands for."""
    graph = copy.deepcopy(graph)
    for tensor in graph.tensors():
        if tensor.type == "int8":
            stored = np.frombuffer(tensor.data, np.int8).reshape(tensor.shape)
            real = (stored.swapaxes(tensor.axis, -1) * np.float32(tensor.scale)).swapaxes(
                tensor.axis, -1
            )
            tensor.type, tensor.data, tensor.scale = "float32", real.tobytes(), None
    return graph


def check(draw, tensor, actual, expected, exact):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if draw.dynamic_range and draw.operator == "FULLY_CONNECTED":
        # A tie in quantising the input may go the other way.
        assert relative_l2(actual, expected) < 5e-3
    elif actual.dtype.kind == "f":
        tolerance = 4e-3 if actual.dtype == np.float16 else 1e-5
        # The extremes that stand for an empty segment say nothing of the other values' size.
        sizes = np.abs(expected, dtype=np.float64)
        scale = np.max(sizes, where=sizes < 1e30, initial=0)
        np.testing.assert_allclose(actual, expected, tolerance, tolerance * scale)
    elif exact or tensor.scale is None:
        np.testing.assert_array_equal(actual, expected)
    else:
        assert np.abs(actual.astype(np.int64) - expected).max(initial=0) <= 1


@pytest.mark.parametrize(("operator", "dtype"), list(documented()))
def test_operator_agrees_with_litert(operator, dtype):
    for seed in range(SEEDS if dtype in ("float32", *QUANTIZED) else SEEDS // 3):
        draw, feeds = draw_case(operator, dtype, seed)
        expected = expected_results(draw, feeds)
        model = write(draw.graph, *draw.subgraphs)
        quantizes = any(tensor.scale is not None for tensor in draw.graph.tensors())
        for backends in (None, "reference"):
            for exact in (False, True)[: 1 + quantizes]:
                print(f"seed {seed}, back ends {backends}, exact {exact}")
                session = ulna.load(model, backends=backends, exact=exact, threads=1)
                for feed, outputs in zip(feeds, expected, strict=True):
                    actual = session.run(feed).values()
                    for compared in zip(draw.graph.outputs, actual, outputs, strict=True):
                        check(draw, *compared, exact)


def large_case(draw):
    x = draw.input([1, 48, 48, 32])
    if draw.operator == "DEPTHWISE_CONV_2D":
        w, bias, y = arithmetic.weights(draw, [1, 2, 2, 32], 3, x)
        draw.node([x, w, bias], y, "DepthwiseConv2D", strideW=1, strideH=1, depthMultiplier=1)
    elif draw.operator == "BATCH_MATMUL":
        draw.node([x, draw.constant([32, 32])], draw.output(60), "BatchMatMul")
    elif draw.operator == "SOFTMAX":
        draw.node([x], arithmetic.unit_output(draw, 0), "Softmax", beta=0.4)
    else:
        draw.node([x, draw.input(x.shape, encoding=draw.encoding(4))], draw.output(8))


@pytest.mark.parametrize("operator", ["ADD", "BATCH_MATMUL", "DEPTHWISE_CONV_2D", "MUL", "SOFTMAX"])
def test_exact_multipliers_have_litert_s_precision(operator):
    """A multiplier that is off in its last bits changes about one result in a million."""
    for seed in range(24):
        dtype = "int8" if operator == "BATCH_MATMUL" else QUANTIZED[seed % 3]
        draw = Draw(operator, dtype, seed)
        large_case(draw)
        feeds = draw.feeds(1)
        actual = ulna.load(write(draw.graph), exact=True, threads=1)(*feeds[0])
        np.testing.assert_array_equal(actual, litert_results(draw, feeds)[0][0])
