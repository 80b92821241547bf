"""Quantised operators at the limits of their arithmetic, against real arithmetic in NumPy."""

import numpy as np
import pytest
from onnx import numpy_helper

import ulna
from onnx_nodes import Fixed, Node, parse, run_peer
from test_tflite_operators import draw_case
from tflite_writer import Graph, Tensor, constant, options, run_litert, write
from tflite_writer import Node as Operator

INT32 = np.iinfo(np.int32)
MIDDLE = 128


def results(content, *arrays):
    """The output, which must be the same bits however it is run."""
    ways = [{"backends": "reference"}, *({"isa": isa} for isa in ulna.instruction_sets())]
    first, *others = [ulna.load(content, threads=1, **way)(*arrays) for way in ways]
    for other in others:
        np.testing.assert_array_equal(other, first)
    return first


def through_tosa(content, *arrays):
    """The output with TOSA's own rounding, and within the ranges that TOSA requires."""
    return ulna.load(content, backends="tosa,reference")(*arrays)


def assert_within_one_step(actual, steps, zero_point):
    limits = np.iinfo(actual.dtype)
    expected = np.clip(np.rint(steps) + zero_point, limits.min, limits.max)
    np.testing.assert_allclose(actual.astype(np.float64), expected, rtol=0, atol=1)


def planned_types(content):
    return {tensor.info.dtype.name for tensor in ulna.load(content).report().tensors}


def onnx_model(text, **constants):
    model = parse(text)
    for name, value in constants.items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
    return model


# Each product as the same layer: its text, how it lays out rows [M, K] and weights [N, K], and the
# axis of the weights' scales.
PRODUCTS = {
    "Conv": ("Conv(x, w, b)", lambda x: x[:, :, None, None], lambda w: w[:, :, None, None], 0),
    "window": ("Conv(x, w, b)", lambda x: x[:, None, None], lambda w: w[:, None, None], 0),
    "ConvTranspose": (
        "ConvTranspose(x, w, b)",
        lambda x: x[..., None],
        lambda w: w.T[..., None],
        1,
    ),
    "Gemm": ("Gemm(x, w, b)", np.asarray, np.transpose, 1),
    "transposed Gemm": ("Gemm <transB=1> (x, w, b)", np.asarray, np.asarray, 0),
}


class Layer:
    """A QDQ product. Its bias is floats, or else integers with their scales and zero points."""

    def __init__(self, product, x, weights, scales, bias, result=np.uint8):
        text, lay_rows, lay_weights, axis = PRODUCTS[product]
        x_scale, weight_scales, y_scale = map(np.float32, scales)
        self.x, self.zero_point = lay_rows(x), result(MIDDLE)
        stored = {"b": np.float32(bias)} if not isinstance(bias, tuple) else {}
        real_bias, bias_node = stored.get("b"), ""
        if not stored:
            stored = {"bq": bias[0], "bs": np.float32(bias[1]), "bz": bias[2]}
            real_bias = (stored["bq"] - np.float64(stored["bz"])) * stored["bs"]
            bias_node = "b = DequantizeLinear <axis=0> (bq, bs, bz)"
        self.content = onnx_model(
            f"""g (uint8{list(self.x.shape)} q) => (y) {{
            x = DequantizeLinear(q, xs, xz)
            w = DequantizeLinear <axis={axis}> (wq, ws)
            {bias_node}
            r = {text}
            y = QuantizeLinear(r, ys, yz) }}""",
            xs=x_scale,
            xz=np.uint8(3),
            wq=lay_weights(weights),
            ws=weight_scales,
            ys=y_scale,
            yz=self.zero_point,
            **stored,
        ).SerializeToString()
        sums = (x - 3.0) @ weights.T.astype(np.float64)
        self.steps = (sums * np.float64(x_scale) * weight_scales + real_bias) / y_scale

    def check(self):
        for actual in results(self.content, self.x), through_tosa(self.content, self.x):
            assert_within_one_step(actual.reshape(self.steps.shape), self.steps, self.zero_point)


def random_operands(rng, depth, channels, dtype=np.int8):
    limits = np.iinfo(dtype)
    x = rng.integers(0, 256, (9, depth), np.uint8)
    return x, rng.integers(limits.min, limits.max, (channels, depth), dtype, endpoint=True)


def stored_bias(form, bias, units):
    """As a quantiser writes it, with `units` as its scale, or in some other way."""
    if form == "float":
        return bias
    dtype = np.int8 if form == "int8" else np.int32
    scales = {"units": units, "other scale": units * 7.3, "int8": np.abs(bias) / 50 + 1e-30}[form]
    zeros = np.full(len(bias), 5 if form == "int8" else 0, dtype)
    steps = np.clip(np.rint(bias / np.float32(scales)) + zeros, INT32.min, INT32.max)
    return steps.astype(dtype), scales, zeros


@pytest.mark.parametrize("form", ["float", "units", "other scale", "int8"])
@pytest.mark.parametrize("product", PRODUCTS)
def test_a_product_is_within_one_step_whatever_its_bias_and_scales(product, form):
    rng = np.random.default_rng(0)
    for _ in range(12):
        x, weights = random_operands(
            rng, rng.choice([1, 5, 300]), 6, rng.choice([np.int8, np.uint8])
        )
        # From a channel that the result can't see, to one whose every unit is many steps.
        x_scale, y_scale = np.float32(10 ** rng.uniform(-3, 0, 2))
        multipliers = 10 ** rng.uniform(-12, rng.choice([-2, 2]), 6)
        scales = np.float32(multipliers * y_scale / x_scale)
        # Each bias brings the first row into range, if it doesn't saturate every row.
        first = (x[0] - 3.0) @ weights.T.astype(np.float64) * x_scale * scales
        bias = rng.uniform(-120, 120, 6) * rng.choice([1, 1, 1, 1e9], 6) * y_scale - first
        bias = stored_bias(form, bias, x_scale * scales)
        result = rng.choice([np.uint8, np.uint8, np.int16])
        Layer(product, x, weights, (x_scale, scales, y_scale), bias, result).check()


@pytest.mark.parametrize("form", ["float", "units"])
@pytest.mark.parametrize("product", PRODUCTS)
def test_dead_channels_leave_a_layer_on_the_8_bit_kernels(product, form):
    x, weights = random_operands(np.random.default_rng(1), 8, 5)
    scales = np.float32([4e-4, 1e-9, 1e-9, 1e-30, 2e-4])
    bias = stored_bias(form, np.float64([0.3, 2.5, -1.5, 0.7, 1e9]), scales * np.float32(0.02))
    layer = Layer(product, x, weights, (0.02, scales, 0.02), bias)
    layer.check()
    steps = ulna.load(layer.content).report().steps
    assert [step.op for step in steps if step.op not in ("reshape", "view")] in (
        ["conv"],
        ["transposed_conv"],
        ["mat_mul"],
    )


def test_a_bias_that_is_not_finite():
    x, weights = random_operands(np.random.default_rng(1), 8, 3)
    for bias, expected in [([np.inf, -np.inf, 0], [255, 0]), ([np.nan, np.inf, 0], [MIDDLE, 255])]:
        layer = Layer("Gemm", x, weights, (0.02, [1e-3] * 3, 0.02), bias)
        assert (results(layer.content, x)[:, :2] == expected).all()


LONG = 70_001


def long_operands():
    """Sums on both sides of the range of an int32."""
    x = np.full((3, LONG), 255, np.uint8)
    x[1, ::3], x[2, :4] = 0, 200
    return x, np.repeat(np.int8([[127], [-128], [1]]), LONG, 1)


@pytest.mark.parametrize("cancels", [False, True])
@pytest.mark.parametrize("result", [np.uint8, np.int16])
@pytest.mark.parametrize("product", PRODUCTS)
def test_a_sum_may_pass_32_bits(product, result, cancels):
    x, weights = long_operands()
    bias = -(x[0] - 3.0) @ weights.T * cancels
    Layer(product, x, weights, (1, [1, 1, 1], 300 if cancels else 2e7), bias, result).check()


def test_a_long_sum_in_groups():
    x, weights = long_operands()
    weights = weights[[0, 1, 2, 0]]
    scaling = Fixed(np.float32(1)), Fixed(np.uint8(0))
    filters = Fixed(weights[..., None]), Fixed(np.float32(1)), Fixed(np.int8(0))
    result = Fixed(np.float32(2e7)), Fixed(np.uint8(MIDDLE))
    node = Node("QLinearConv", x[:2].reshape(1, -1, 1), *scaling, *filters, *result, group=2)
    actual = results(node.model.SerializeToString(), *node.feed.values())
    sums = (np.repeat(x[:2], 2, 0) * weights.astype(np.float64)).sum(1)
    assert_within_one_step(actual.ravel(), sums / 2e7, MIDDLE)


@pytest.mark.parametrize("wrap", [Fixed, np.asarray])
def test_long_matrix_products_and_run_time_operands(wrap):
    x, weights = long_operands()
    sums = x @ weights.T.astype(np.float64)
    a = x, Fixed(np.float32(1)), Fixed(np.uint8(0))
    b = wrap(weights.T), Fixed(np.float32(1)), Fixed(np.int8(0))
    y = Fixed(np.float32(4e7)), Fixed(np.uint8(MIDDLE))
    bias = np.int32([INT32.max, INT32.min, INT32.max])
    assert_within_one_step(*Node("QLinearMatMul", *a, *b, *y).run(), sums / 4e7, MIDDLE)
    gemm = Node("com.microsoft:QGemm", *a, *b, wrap(bias), *y)
    assert_within_one_step(*gemm.run(), (sums + bias) / 4e7, MIDDLE)
    Node("com.microsoft:QGemm", *a, *b, wrap(bias)).check(np.float32(sums + bias))
    Node("com.microsoft:MatMulIntegerToFloat", x, b[0], a[1], b[1]).check(np.float32(sums))
    Node("com.microsoft:DynamicQuantizeMatMul", np.float32(x), *b).check(np.float32(sums))


def test_small_weights_prove_that_a_long_sum_fits():
    x, weights = long_operands()
    layer = Layer("Gemm", x, weights // 16, (1, [1, 1, 1], 2e6), np.zeros(3))
    layer.check()
    assert planned_types(layer.content) <= {"uint8", "int8", "int32"}


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.uint16])
@pytest.mark.parametrize(
    "body",
    [
        "r = Add(x, z)",
        "r = Sub(x, z)",
        "r = Mul(x, z)",
        "r = Concat <axis=0> (x, z)",
        "r = Identity(x)",
        "r = Softmax(x)",
        "r = ReduceMean(x)",
        "r = MaxPool <kernel_shape=[2]> (x)",
    ],
)
def test_any_scales_are_within_one_step_of_the_floats(body, dtype):
    rng = np.random.default_rng(2)
    limits = np.iinfo(dtype)
    p = rng.integers(limits.min, limits.max, (1, 2, 256), dtype, endpoint=True)
    zero = dtype((limits.min + limits.max + 1) // 2)
    # The terms of a sum or a difference nearly cancel.
    feed = {"p": p, "q": np.where(rng.random(p.shape) < 0.5, p, zero - (p - zero))}
    for scale, ratio in [(0.01, 1), (0.37, 30), (3.1, 3e3), (0.7, 4e6), (1e10, 1e40), (1, 1e-30)]:
        kind = np.dtype(dtype).name
        model = onnx_model(
            f"""g ({kind}[1,2,256] p, {kind}[1,2,256] q) => (y) {{
            x = DequantizeLinear(p, s, zero)
            z = DequantizeLinear(q, t, zero)
            {body}
            y = QuantizeLinear(r, u, zero) }}""",
            s=np.float32(scale),
            t=np.float32(scale * (1 + 0.5 / max(ratio, 1) / limits.max * 100)),
            u=np.float32(scale / ratio),
            zero=zero,
        )
        (expected,) = run_peer(model, feed)
        for run in (results, through_tosa):
            actual = run(model.SerializeToString(), *feed.values())
            np.testing.assert_allclose(actual.astype(int), expected, rtol=0, atol=1)


def test_a_softmax_counts_its_many_small_terms():
    x = np.full((1, 400_000), -21_600, np.int16)
    x[0, 0] = 0
    model = onnx_model(
        """g (int16[1,400000] q) => (y) {
        x = DequantizeLinear(q, s)
        r = Softmax(x)
        y = QuantizeLinear(r, t, zero) }""",
        s=np.float32(1e-3),
        t=np.float32(2**-16),
        zero=np.int16(-32768),
    )
    weights = np.exp(x * 1e-3)
    actual = ulna.load(model.SerializeToString(), backends="reference")(x)
    assert_within_one_step(actual, weights / weights.sum() * 2**16, -32768)


def tflite_product(operator, weights, bias, rows, y_scale):
    """A model, and its input's shape."""
    channels, depth = weights.shape
    shape, table = (rows, depth), options("FullyConnected")
    if operator == "BATCH_MATMUL":
        table = options("BatchMatMul", adjY=True)
    elif operator != "FULLY_CONNECTED":
        shape, weights = (rows, 1, 1, depth), weights[:, None, None]
        table = options(
            "Conv2D" if operator == "CONV_2D" else "TransposeConv", strideW=1, strideH=1
        )
    x = Tensor("int8", shape, scale=1.0, zero=-128)
    y = Tensor("int8", scale=y_scale, zero=5)
    operands = [x, constant(weights, scale=1.0), constant(bias, scale=1.0)]
    if operator == "TRANSPOSE_CONV":
        operands = [constant([rows, 1, 1, channels]), operands[1], x, operands[2]]
    operands = operands[:2] if operator == "BATCH_MATMUL" else operands
    return write(Graph([x], [y], [Operator(operator, operands, [y], table)])), shape


@pytest.mark.parametrize("long", [False, True])
@pytest.mark.parametrize(
    "operator", ["CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED", "BATCH_MATMUL"]
)
def test_tflite_sums_never_wrap(operator, long):
    x, weights = long_operands() if long else random_operands(np.random.default_rng(3), 40, 3)
    bias = np.int32([0, 0, 0] if operator == "BATCH_MATMUL" else [INT32.max, INT32.min, 7])
    content, shape = tflite_product(operator, weights, bias, len(x), 4e7)
    actual = results(content, (x ^ 128).view(np.int8).reshape(shape))
    sums = x @ weights.T.astype(np.float64) + bias
    assert_within_one_step(actual.reshape(sums.shape), sums / 4e7, 5)


def test_an_svdf_s_sums_saturate():
    draw, feeds = draw_case("SVDF", "int8", 0)
    (node,) = draw.graph.nodes
    units = node.inputs[1].shape[0] // node.options.rank
    for extreme, expected in (INT32.max, 127), (INT32.min, -128):
        node.inputs[3] = constant(np.full(units, extreme, np.int32), scale=1.0)
        session = ulna.load(write(draw.graph))
        assert all((session(*feed) == expected).all() for feed in feeds)


REQUANTISATIONS = [("int16", "int32"), ("int16", "int16"), ("int16", "int8"), ("int8", "int16")]
REQUANTISATIONS += [("int32", "int16"), ("int32", "int8"), ("uint8", "int8"), ("int8", "uint8")]


@pytest.mark.parametrize(("source", "result"), REQUANTISATIONS)
def test_requantising_between_any_widths(source, result):
    rng = np.random.default_rng(4)
    limits = np.iinfo(source)
    values = rng.integers(limits.min, limits.max, 2000, source, endpoint=True)
    for share in (0.003, 0.2, 0.49, 1.7):
        scale = np.float32(0.0123)
        step = np.float32(scale * limits.max / np.iinfo(result).max / share)
        x, y = Tensor(source, values.shape, scale=scale), Tensor(result, scale=step)
        content = write(Graph([x], [y], [Operator("QUANTIZE", [x], [y])]))
        actual = results(content, values)
        assert_within_one_step(actual, values * np.float64(scale) / step, 0)
        assert_within_one_step(through_tosa(content, values), actual, 0)
        # LiteRT overflows on the way to results of more than 30 bits.
        if share < 0.5:
            assert_within_one_step(actual, run_litert(content, [[values]])[0][0], 0)


@pytest.mark.parametrize("ratio", [20, 300, 5000])
def test_a_16_bit_difference_at_a_fine_scale(ratio):
    values = np.random.default_rng(5).integers(-32000, 32000, 2000, np.int16)
    scales = np.float32([0.37, 0.37003, 0.37 / ratio])
    x, z, y = (Tensor("int16", values.shape, scale=scale) for scale in scales)
    table = options("Sub", potScaleInt16=False)
    content = write(Graph([x, z], [y], [Operator("SUB", [x, z], [y], table)]))
    steps = values * (np.float64(scales[0]) - scales[1]) / scales[2]
    assert_within_one_step(results(content, values, values), steps, 0)
