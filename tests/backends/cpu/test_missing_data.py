"""A NaN, an infinity or a huge marker reaches only the outputs whose windows see it."""

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import ulna
from onnx_expressions import op, trace

# The name of the kernel that each is meant to reach, the input, the weights, and the attributes.
LAYERS = {
    "winograd": ("winograd", (2, 48, 22, 29), (56, 48, 3, 3), {"pads": [1] * 4}),
    "winograd, unpadded": ("winograd", (1, 67, 19, 23), (70, 67, 3, 3), {}),
    "joined pixels": ("joined", (1, 5, 9, 66), (2, 5, 3, 3), {"pads": [1] * 4}),
    "merged groups": ("gemm", (1, 16, 9, 11), (16, 2, 3, 3), {"group": 8, "pads": [1] * 4}),
    "merged pointwise": ("gemm", (1, 24, 6, 7), (12, 4, 1, 1), {"group": 6}),
}
TRANSPOSED = {
    "odd taps": ((1, 6, 9, 10), (6, 8, 3, 3), {"strides": [2, 2]}),
    "strides past the window": ((1, 4, 7, 40), (4, 1, 1, 2), {"strides": [2, 3]}),
    "dilated depthwise": ((1, 16, 9, 9), (16, 1, 3, 3), {"dilations": [2, 2], "group": 16}),
    "phases through winograd": ((1, 64, 18, 18), (64, 32, 5, 5), {"strides": [2, 2]}),
}
MARKERS = [np.nan, np.inf, -np.inf, 1e30, np.finfo(np.float32).min, -99999.0]


def operands(shape, weights, marker):
    rng = np.random.default_rng(shape)
    x = rng.normal(size=shape).astype(np.float32)
    for _ in range(4):
        x[tuple(rng.integers(shape))] = marker
    x[0, 0, 0, 0] = x[-1, -1, -1, -1] = marker
    x[0, 1, 4:7, 2:5] = marker
    w = rng.normal(size=weights).astype(np.float32) / 64
    # A pruned weight hides a marker, but not a NaN.
    return x, w * (rng.random(weights) > 0.2)


def check(model, x, kernel=""):
    """`reference` sums each window by the definition, in double precision."""
    expected = ulna.load(model, backends="reference")(x)
    assert (np.abs(expected) < 100).mean() > 0.3
    for isa in ulna.instruction_sets():
        session = ulna.load(model, isa=isa, threads=1)
        assert any(kernel in step.kernel for step in session.report().steps)
        actual = session(x)
        np.testing.assert_allclose(actual, expected, rtol=2e-3, atol=1e-4)
        np.testing.assert_array_equal(ulna.load(model, isa=isa, threads=3)(x), actual)


@pytest.mark.parametrize("marker", MARKERS)
@pytest.mark.parametrize("name", LAYERS)
def test_convolutions(name, marker):
    kernel, shape, weights, attributes = LAYERS[name]
    x, w = operands(shape, weights, marker)
    bias = np.linspace(-1, 1, len(w), dtype=np.float32)
    check(trace(lambda x: op.Conv(x, w, bias, **attributes), {"x": x}), x, kernel)


@pytest.mark.parametrize("marker", MARKERS)
@pytest.mark.parametrize("name", TRANSPOSED)
def test_transposed_convolutions(name, marker):
    shape, weights, attributes = TRANSPOSED[name]
    x, w = operands(shape, weights, marker)
    check(trace(lambda x: op.ConvTranspose(x, w, **attributes), {"x": x}), x)


@pytest.mark.parametrize("marker", [np.nan, -np.inf, 1e30])
@pytest.mark.parametrize("groups", [1, 32])
def test_a_residual_and_a_clamp_still_follow(groups, marker):
    x, w = operands((1, 64, 21, 18), (64, 64 // groups, 3, 3), marker)

    def block(x):
        return op.Relu(op.Conv(x, w, pads=[1] * 4, group=groups) + op.Tanh(x))

    check(trace(block, {"x": x}), x)


RNG = np.random.default_rng(0)
GRID = RNG.uniform(-1.6, 1.6, (1, 9, 9, 2)).astype(np.float32)
OFFSETS = RNG.normal(0, 2, (1, 18, 6, 6)).astype(np.float32)
GATHERERS = {
    "GridSample(x, grid)": (1, 2, 6, 6),
    'GridSample<mode="nearest">(x, grid)': (1, 2, 6, 6),
    'GridSample<mode="cubic">(x, grid)': (1, 2, 6, 6),
    "DeformConv<pads=[1,1,1,1]>(x, ones, offsets)": (1, 2, 6, 6),
    "Col2Im<pads=[1,0,0,1], strides=[1,2]>(x, image, block)": (2, 12, 28),
}


@pytest.mark.parametrize("marker", [np.nan, np.inf])
@pytest.mark.parametrize("node", GATHERERS)
def test_sampling_and_folding_agree_with_onnxs_reference(node, marker):
    x = RNG.normal(size=GATHERERS[node]).astype(np.float32)
    x.flat[0] = x.flat[-1] = x.flat[x.size // 3] = marker
    header = '<ir_version: 9, opset_import: ["" : 20]>'
    graph = f"g (float{list(x.shape)} x) => (float[a,b,c,d] y) {{ y = {node} }}"
    model = onnx.parser.parse_model(header + graph)
    constants = {"grid": GRID, "offsets": OFFSETS, "ones": np.ones((1, 2, 3, 3), np.float32)}
    constants |= {"image": np.int64([8, 8]), "block": np.int64([3, 2])}
    model.graph.initializer.extend(map(onnx.numpy_helper.from_array, constants.values(), constants))
    result = ulna.load(model.SerializeToString())(x)
    with np.errstate(invalid="ignore"):
        [expected] = ReferenceEvaluator(model).run(None, {"x": x})
    # Whether an infinity ends as NaN depends on the order of the sums.
    finite = np.isfinite(expected)
    np.testing.assert_array_equal(np.isfinite(result), finite)
    np.testing.assert_allclose(result[finite], expected[finite], atol=1e-4)
    assert 0 < np.isfinite(result).mean() < 1
