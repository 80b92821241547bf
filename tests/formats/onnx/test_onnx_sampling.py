"""Operators that sample, transform or suppress, as their extents move and on other back ends."""

import numpy as np
import pytest

import ulna
from onnx_nodes import floats, load_peer, parse

IMAGE = "float[N, 4, H, W] x"
SCALES = "<float[4] scales = {1, 1, 0.4, 1.7}>"


def image(rng, n):
    return [floats(rng, 2, 4, n, n + 3)]


# Each has the inputs of a graph, its body, and what draws those inputs for some size.
GRAPHS = {
    "grid_sample": (
        f"{IMAGE}, float[N, P, Q, 2] grid",
        '{ y = GridSample <mode = "cubic", align_corners = 1> (x, grid) }',
        lambda rng, n: [*image(rng, n), 1.3 * floats(rng, 2, n + 1, n + 2, 2)],
    ),
    "affine_grid": (
        f"{IMAGE}, float[N, 2, 3] theta",
        "{ size = Shape(x) grid = AffineGrid(theta, size) y = GridSample(x, grid) }",
        lambda rng, n: [*image(rng, n), floats(rng, 2, 2, 3)],
    ),
    "deform_conv": (
        f"{IMAGE}, float[6, 2, 3, 3] w, float[N, 36, H, W] offsets",
        "{ y = DeformConv <group = 2, offset_group = 2, pads = [1, 1, 1, 1]> (x, w, offsets) }",
        lambda rng, n: [*image(rng, n), floats(rng, 6, 2, 3, 3), floats(rng, 2, 36, n, n + 3)],
    ),
    "cubic_resize": (IMAGE, SCALES + '{ y = Resize <mode = "cubic"> (x, "", scales) }', image),
    "antialiased_resize": (
        IMAGE,
        SCALES + '{ y = Resize <mode = "linear", antialias = 1> (x, "", scales) }',
        image,
    ),
    "resize_of_a_line": (
        "float[1, 3, L] x",
        '<float[3] scales = {1, 1, 30}> { y = Resize <mode = "linear"> (x, "", scales) }',
        lambda rng, n: [floats(rng, 1, 3, n)],
    ),
    "lone_pool": (
        IMAGE,
        "{ p = MaxPool <kernel_shape = [3, 3], strides = [2, 2]> (x) y = Tanh(p) }",
        image,
    ),
    "transposed_conv": (
        f"{IMAGE}, float[4, 3, 3, 2] w, float[6] b",
        "{ y = ConvTranspose <group = 2, strides = [2, 3], pads = [1, 0, 0, 1]> (x, w, b) }",
        lambda rng, n: [*image(rng, n), floats(rng, 4, 3, 3, 2), floats(rng, 6)],
    ),
    "linear_attention": (
        "float[2, T, 16] q, float[2, T, 8] k, float[2, T, 2] g",
        "{ y, state = LinearAttention <q_num_heads = 4, kv_num_heads = 2> (q, k, k, , g, g) }",
        lambda rng, n: [floats(rng, 2, n, 16), floats(rng, 2, n, 8) / 2, floats(rng, 2, n, 2) / 4],
    ),
    "stft": (
        "float[1, L, 1] x, float[20] window",
        "<int64 hop = {5}> { y = STFT(x, hop, window) }",
        lambda rng, n: [floats(rng, 1, 7 * n, 1), floats(rng, 20)],
    ),
    "dft": (
        "float[3, L, 1] x",
        "{ y = DFT <onesided = 1> (x) }",
        lambda rng, n: [floats(rng, 3, 2 * n + 11, 1)],
    ),
    "col2im": (
        f"{IMAGE}, float[N, 12, L] columns",
        """<int64[2] block = {2, 2}>
           { size = Shape <start = 2> (x) y = Col2Im <strides = [1, 2]> (columns, size, block) }""",
        lambda rng, n: [*image(rng, n), floats(rng, 2, 12, (n - 1) * ((n + 3) // 2))],
    ),
    "suppression": (
        "float[1, B, 4] boxes, float[1, 2, B] scores",
        """<int64[1] most = {1000}, float[1] overlap = {0.3}>
           { found = NonMaxSuppression(boxes, scores, most, overlap) y = Cast <to = 1> (found) }""",
        lambda rng, n: [floats(rng, 1, 3 * n, 4), floats(rng, 1, 2, 3 * n)],
    ),
}
FORMULAS = ["grid_sample", "deform_conv", "cubic_resize", "linear_attention"]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def model_of(name):
    inputs, body, _ = GRAPHS[name]
    opset = 27 if name == "linear_attention" else 22
    model = parse(f"g ({inputs}) => (float y) {body}", opset)
    model.graph.output[0].type.tensor_type.ClearField("shape")
    return model


def check_against_peer(session, peer, feed):
    names = (spec.name for spec in peer.get_inputs())
    (expected,) = peer.run(None, dict(zip(names, feed, strict=True)))
    np.testing.assert_allclose(session.run(feed)["y"], expected, 1e-4, 1e-4, strict=True)


@pytest.mark.parametrize("name", GRAPHS)
def test_one_plan_serves_every_size(name, rng):
    model = model_of(name)
    session, peer = ulna.load(model.SerializeToString(), backends="cpu"), load_peer(model)
    for size in (9, 14, 12, 21):
        check_against_peer(session, peer, GRAPHS[name][2](rng, size))
    events = session.profile(GRAPHS[name][2](rng, 18))
    assert not [event for event in events if event.kind == "planning"]


@pytest.mark.parametrize("name", FORMULAS)
def test_a_device_without_the_operator_is_given_a_formula(name, rng):
    model = model_of(name)
    session = ulna.load(model.SerializeToString(), backends="opencl")
    check_against_peer(session, load_peer(model), GRAPHS[name][2](rng, 7))


def test_a_lone_pool_needs_no_transposition(rng):
    session = ulna.load(model_of("lone_pool").SerializeToString())
    kernels = [event.kernel for event in session.profile(image(rng, 9)) if event.kind == "step"]
    assert "pool" in kernels
    assert "transpose" not in kernels


def test_a_denormal_score_passes_a_threshold_of_zero():
    text = """g (float[1, 1, 4] boxes, float[1, 1, 1] scores) => (int64[M, 3] y)
        <int64[1] most = {5}, float[1] zero = {0}>
        { y = NonMaxSuppression(boxes, scores, most, zero, zero) }"""
    feed = [np.array([[[0, 0, 1, 1]]], np.float32), np.full((1, 1, 1), 1e-42, np.float32)]
    assert ulna.load(parse(text).SerializeToString()).run(feed)["y"].tolist() == [[0, 0, 0]]
