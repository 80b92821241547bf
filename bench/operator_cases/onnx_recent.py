"""The operators that came with opsets 28 and 29, and others that few engines have."""

import math

from operator_cases.builders import onnx_case, onnx_graph_case
from operator_cases.operands import fixed, floats, integers

X = floats(128, 1024, low=-0.9)
MAPPED = """g (float[128, 1024] x) => (float[128, 1024] y) {
    rows = SplitToSequence(x)
    mapped = SequenceMap<body = b (float[1, 1024] row) => (float[1, 1024] r) {
        r = Relu(row)
    }>(rows)
    y = ConcatFromSequence<axis = 0>(mapped) }"""
WRAPPED = (
    "g (float[128, 1024] x) => (float[128, 1024] y) { o = Optional(x) y = OptionalGetElement(o) }"
)

CASES = [
    *(onnx_case(name, X, opset=29) for name in ("Expm1", "Log1p")),
    *(onnx_case(name, X, X, opset=29) for name in ("GeGLU", "SwiGLU")),
    onnx_case("LogCumSumExp", X, axis=1, opset=29),
    *(
        onnx_case(
            "GroupedMatMul",
            floats(rows, 256),
            fixed(floats(8, 256, 256)),
            integers(rows, 2, high=8),
            opset=29,
        )
        for rows in (1, 128)
    ),
    onnx_case("Pack", integers(64, 1024, high=8, type="uint8"), bits=3, opset=29),
    onnx_case("Unpack", integers(64, 384, type="uint8"), 1024, bits=3, opset=29),
    onnx_case("Bernoulli", floats(128, 1024, low=0), tolerance=math.inf),
    onnx_case("Multinomial", X, sample_size=4, tolerance=math.inf),
    onnx_case("RandomUniformLike", X, tolerance=math.inf),
    onnx_graph_case("SequenceMap", "over rows", MAPPED, X),
    onnx_graph_case("Optional", "of a tensor", WRAPPED, X),
]
