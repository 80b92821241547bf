"""What ONNX's node tests leave out of opsets 28 and 29, and the random operators."""

import numpy as np
import pytest
from onnx import numpy_helper

import ulna
from onnx_nodes import Fixed, Node, check, floats, parse


@pytest.mark.parametrize(("name", "function"), [("Log1p", np.log1p), ("Expm1", np.expm1)])
@pytest.mark.parametrize(("dtype", "tolerance"), [("f4", 2e-6), ("f8", 1e-14)])
def test_functions_near_zero_keep_their_digits(name, function, dtype, tolerance):
    sizes = 10.0 ** np.linspace(-30, 1.9, 400)
    x = np.r_[sizes, -sizes[sizes < 1], 0, -1, np.inf, np.nan].astype(dtype)
    with np.errstate(all="ignore"):
        expected = function(x.astype(np.longdouble)).astype(dtype)
    Node(name, x, opset=29).check(expected, rtol=tolerance, atol=0)


@pytest.mark.parametrize("length", [1, 2, 7, 300])
def test_log_cum_sum_exp(length):
    x = floats(np.random.default_rng(0), 2, length) * 200
    Node("LogCumSumExp", x, axis=1, opset=29).check(np.logaddexp.accumulate(x, 1))


@pytest.mark.parametrize("rows", [1, 9])
def test_grouped_products(rows):
    rng = np.random.default_rng(1)
    x, weights, groups = floats(rng, rows, 5), floats(rng, 4, 5, 3), rng.integers(0, 4, (rows, 2))
    expected = np.einsum("mk,mskn->msn", x, weights[groups])
    Node("GroupedMatMul", x, Fixed(weights), groups, opset=29).check(expected)


@pytest.mark.parametrize(
    "layout",
    [{"bits": 1}, {"bits": 7}, {"radix": 3, "group_size": 5}, {"radix": 200, "group_size": 8}],
)
@pytest.mark.parametrize("words", [2, 12])
def test_packing_and_unpacking(layout, words):
    radix = layout.get("radix") or 2 ** layout["bits"]
    codes = np.random.default_rng(2).integers(0, radix, (37, 3), np.uint8)
    pack = Node("Pack", codes, axis=0, output_type=words, opset=29, **layout)
    pack.check_reference(rtol=0, atol=0)
    Node("Unpack", *pack.run(), np.int64(37), axis=0, opset=29, **layout).check(codes)


def test_a_dilated_causal_convolution():
    rng = np.random.default_rng(3)
    operands = floats(rng, 2, 3, 4), floats(rng, 3, 1, 3), None, floats(rng, 2, 3, 6)
    Node("CausalConvWithState", *operands, dilation=3, outputs=2, opset=29).check_reference()


def test_a_transposed_volume_with_scales_on_its_input_channels():
    rng = np.random.default_rng(4)
    model = parse("""g (uint8[1,4,3,3,3] x) => (float[1,2,4,4,4] y) {
        a = DequantizeLinear(x, scale)
        b = DequantizeLinear<axis = 0>(w, scales)
        y = ConvTranspose(a, b) }""")
    stored = {
        "w": rng.integers(-127, 127, (4, 2, 2, 2, 2), np.int8),
        "scales": np.float32([0.01, 0.02, 0.005, 0.03]),
        "scale": np.float32(0.01),
    }
    model.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in stored.items())
    check(model, {"x": rng.integers(0, 255, (1, 4, 3, 3, 3), np.uint8)})


def test_bernoulli_draws_follow_their_chances():
    chances = np.float32([0, 0.1, 0.5, 1])
    (y,) = Node("Bernoulli", np.tile(chances, (20_000, 1)), seed=1.0, dtype=9).run()
    np.testing.assert_allclose(y.mean(0), chances, rtol=0.06)


def test_multinomial_draws_follow_their_chances():
    chances = np.float32([[0.2, 0, 0.8, 0], [0, 0.5, 0.25, 0.25]])
    with np.errstate(divide="ignore"):
        (y,) = Node("Multinomial", np.log(chances) + 3, sample_size=20_000, seed=1.0).run()
    assert y.dtype == np.int32
    np.testing.assert_allclose(
        [np.bincount(row, minlength=4) / 20_000 for row in y], chances, rtol=0.05
    )


@pytest.mark.parametrize("name", ["Bernoulli", "Multinomial", "RandomUniformLike"])
def test_a_seed_repeats_a_session_s_draws(name):
    x = np.full((50, 4), 0.5, "f4")
    first, second = (Node(name, x, seed=3.0).load() for _ in range(2))
    draws = [first(x), first(x)]
    assert not np.array_equal(*draws)
    np.testing.assert_array_equal(draws, [second(x), second(x)])


def test_a_later_opset_is_refused_by_name():
    with pytest.raises(ulna.UnsupportedError, match="Relu: opset 30, which is after 29"):
        Node("Relu", np.float32([1]), opset=30).load()
