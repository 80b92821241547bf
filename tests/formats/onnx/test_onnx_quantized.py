"""Quantised ONNX graphs, most of them written by ONNX Runtime's own quantiser."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

import ulna
from helpers import relative_l2
from onnx_nodes import BACKENDS, Fixed, Node, check, floats, parse, run_peer

PRODUCTS = ("conv", "transposed_conv", "mat_mul")

# Without VNNI, ONNX Runtime's uint8 by int8 products saturate, and it is no oracle for weights of a
# full 8 bits. Those are checked against NumPy below.
UNSATURATED = {"reduce_range": True}


def with_weights(text, **shapes):
    rng = np.random.default_rng(0)
    model = parse(text)
    for name, shape in shapes.items():
        model.graph.initializer.append(numpy_helper.from_array(floats(rng, *shape) / 2, name))
    del model.opset_import[1:]
    return model


def image_model():
    return with_weights(
        """g (float[2,3,12,12] x) => (float[2,5] y) <float low = {0}, float high = {1}> {
        a = Conv <pads=[1,1,1,1]> (x, stem, stem_bias)
        b = Relu(a)
        c = Conv <group=8, pads=[1,1,1,1]> (b, depthwise)
        d = Clip(c, low, high)
        e = Add(b, d)
        f = Sigmoid(e)
        h = Mul(e, f)
        i = MaxPool <kernel_shape=[2,2], strides=[2,2]> (h)
        j = AveragePool <kernel_shape=[2,2], strides=[2,2]> (c)
        k = LeakyRelu(j)
        l = Concat <axis=1> (i, k)
        m = GlobalAveragePool(l)
        n = Flatten(m)
        o = MatMul(n, hidden)
        p = Gemm <transB=1> (o, head, head_bias)
        y = Softmax(p) }""",
        stem=(8, 3, 3, 3),
        stem_bias=(8,),
        depthwise=(8, 1, 3, 3),
        hidden=(16, 9),
        head=(5, 9),
        head_bias=(5,),
    )


class Samples(quantization.CalibrationDataReader):
    def __init__(self, feeds):
        self.feeds = iter(feeds)

    def get_next(self):
        return next(self.feeds, None)


def product_types(session):
    """The type of the first operand of each convolution and matrix product that is planned."""
    report = session.report()
    steps = [step for step in report.steps if step.op.startswith(PRODUCTS)]
    return [report.tensors[step.inputs[0]].info.dtype for step in steps]


def check_same_bits_everywhere(path, feed, expected):
    for isa in ulna.instruction_sets():
        for threads in (1, 2):
            outputs = ulna.load(path, isa=isa, threads=threads).run(feed)
            np.testing.assert_array_equal(outputs["y"], expected)


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("activations", [QuantType.QUInt8, QuantType.QInt8])
@pytest.mark.parametrize("form", [QuantFormat.QDQ, QuantFormat.QOperator])
def test_static_quantisation_stays_in_integers(tmp_path, form, activations, per_channel):
    feed = {"x": floats(np.random.default_rng(1), 2, 3, 12, 12)}
    path = tmp_path / "quantised.onnx"
    quantization.quantize_static(
        image_model(),
        path,
        Samples([feed]),
        form,
        per_channel=per_channel,
        activation_type=activations,
        **UNSATURATED,
    )
    session = ulna.load(path, backends="reference")
    outputs = session.run(feed)["y"]
    assert relative_l2(outputs, run_peer(path, feed)[0]) < 0.03
    assert [dtype.itemsize for dtype in product_types(session)] == [1] * 4
    if form == QuantFormat.QDQ:
        steps = [step.op for step in session.report().steps]
        assert (steps.count("quantize"), steps.count("dequantize")) == (1, 1)
    check_same_bits_everywhere(path, feed, outputs)


def test_16_bit_activations(tmp_path):
    feed = {"x": floats(np.random.default_rng(1), 2, 3, 12, 12)}
    for activations in (QuantType.QInt16, QuantType.QUInt16):
        path = tmp_path / f"{activations}.onnx"
        quantization.quantize_static(
            image_model(), path, Samples([feed]), activation_type=activations
        )
        check(onnx.load(path), feed, atol=3e-4)


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("weights", [QuantType.QUInt8, QuantType.QInt8])
def test_dynamic_quantisation_stays_in_integers(tmp_path, weights, per_channel):
    model = with_weights(
        """g (float[2,3,6,6] x) => (float[2,4,6,6] y) {
        a = Conv <pads=[1,1,1,1]> (x, filters, bias)
        b = MatMul(a, columns)
        y = MatMul(b, a) }""",
        filters=(4, 3, 3, 3),
        bias=(4,),
        columns=(6, 6),
    )
    path = tmp_path / "quantised.onnx"
    options = {"MatMulConstBOnly": False}
    quantization.quantize_dynamic(
        model,
        path,
        per_channel=per_channel,
        weight_type=weights,
        extra_options=options,
        **UNSATURATED,
    )
    check(onnx.load(path), {"x": floats(np.random.default_rng(1), 2, 3, 6, 6)}, atol=0.02)
    assert product_types(ulna.load(path)) == [np.uint8] * 3


@pytest.mark.parametrize("addend", ["y = Add(scaled, bias)", "y = Identity(scaled)"])
@pytest.mark.parametrize("channels", [1, 7, 70])
@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("product", ["MatMulInteger", "ConvInteger", "depthwise"])
def test_sums_are_scaled_in_the_step_that_makes_them(product, per_channel, channels, addend):
    rng = np.random.default_rng(0)
    name, shape, row = product, (channels, channels), (channels,)
    if product != "MatMulInteger":
        groups = channels if product == "depthwise" else 1
        name = f"ConvInteger <group={groups}, pads=[1,1,1,1]>"
        shape, row = (channels, channels // groups, 3, 3), (channels, 1, 1)
    model = with_weights(
        f"""g (uint8[2,{channels},5,{channels}] x, uint8 zero, float scale) => (y) {{
        sums = {name} (x, w, zero)
        steps = Cast <to=1> (sums)
        both = Mul(scale, scales)
        scaled = Mul(steps, both)
        {addend} }}""",
        scales=row if per_channel else (1,),
        bias=row,
    )
    model.graph.initializer.append(numpy_helper.from_array(full_range(rng, np.int8, *shape), "w"))
    content = model.SerializeToString()
    x = full_range(rng, np.uint8, 2, channels, 5, channels)
    feed = {"x": x, "zero": np.uint8(201), "scale": np.float32(0.3)}
    check_same_bits_everywhere(
        content, feed, ulna.load(content, backends="reference").run(feed)["y"]
    )
    steps = ulna.load(content, backends="cpu").report().steps
    assert any("+cast+multiply" in step.op for step in steps)


def test_dynamic_quantisation_of_an_lstm(tmp_path):
    model = with_weights(
        """g (float[4,2,8] x) => (float[4,2,2,5] y, float[2,2,5] last) {
        y, last = LSTM <hidden_size=5, direction="bidirectional"> (x, w, r, b) }""",
        w=(2, 20, 8),
        r=(2, 20, 5),
        b=(2, 40),
    )
    quantization.quantize_dynamic(
        model, tmp_path / "quantised.onnx", per_channel=True, **UNSATURATED
    )
    quantised = onnx.load(tmp_path / "quantised.onnx")
    assert quantised.graph.node[0].op_type == "DynamicQuantizeLSTM"
    check(quantised, {"x": floats(np.random.default_rng(1), 4, 2, 8)}, atol=0.01)


def full_range(rng, dtype, *shape):
    """Mostly the extremes, whose products overflow an instruction that sums pairs in 16 bits."""
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    return rng.choice([least, most, most, rng.integers(least, most)], shape).astype(dtype)


@pytest.mark.parametrize("fixed", [False, True])
@pytest.mark.parametrize("right", [np.int8, np.uint8])
@pytest.mark.parametrize("left", [np.int8, np.uint8])
@pytest.mark.parametrize(("rows", "columns"), [((), ()), ((), (7,)), ((5,), (7,)), ((2, 5, 1), ())])
def test_integer_matrix_products_are_exact(rows, columns, left, right, fixed):
    rng = np.random.default_rng(0)
    a, b = full_range(rng, left, 2, 5, 67), full_range(rng, right, 67, 7)
    a_zero, b_zero = full_range(rng, left, *rows), full_range(rng, right, *columns)
    offsets = a_zero[:, None] if len(rows) == 1 else a_zero
    expected = (a.astype(np.int32) - offsets) @ (b.astype(np.int32) - b_zero)
    wrap = Fixed if fixed else np.asarray
    for zero_point in (a_zero, Fixed(a_zero)):
        node = Node("MatMulInteger", a, wrap(b), zero_point, wrap(b_zero))
        for isa in ulna.instruction_sets():
            np.testing.assert_array_equal(node.load(isa=isa).run(node.feed)["y0"], expected)


@pytest.mark.parametrize("zero_point", [np.uint8(200), Fixed(np.uint8(200)), None])
def test_integer_convolution_pads_with_its_zero_point(zero_point):
    rng = np.random.default_rng(0)
    x, weights = full_range(rng, np.uint8, 2, 4, 5, 6), full_range(rng, np.uint8, 6, 2, 3, 3)
    operands = [x, Fixed(weights), zero_point, Fixed(np.uint8(3))]
    Node("ConvInteger", *operands, group=2, pads=[1, 2, 0, 1]).check(atol=0, rtol=0)


QDQ = """g (uint8[1,2,4,4] q) => ({outputs}) <float s = {{0.04}}, uint8 z = {{120}},
        float t = {{0.03}}, uint8 u = {{90}}, float low = {{-0.51}}, float high = {{9}},
        int8[2,2,1,1] wq = {{-128, 127, 30, -7}}, float[2] ws = {{0.01, 0.004}},
        int8[2] wz = {{0, 3}}, float[2] bias = {{0.3, -1}},
        int64[8] pads = {{0,0,1,0,0,0,0,1}}, float[4] twice = {{1,1,2,2}}> {{
    x = DequantizeLinear(q, s, z)
    w = DequantizeLinear <axis={axis}> (wq, ws, wz)
    {body}
    y = QuantizeLinear(r, t, u) }}"""


@pytest.mark.parametrize("outputs", ["y", "y, r"])
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize(
    "body",
    [
        "r = Conv(x, w, bias)",
        "c = Conv(x, w)  r = Relu(c)",
        "c = Conv(x, w)  r = Clip(c, low, high)",
        "c = Conv(x, w)  r = Pad(c, pads, low)",
        "c = Conv(x, w)  r = Concat <axis=1> (c, x)",
        "c = Conv(x, w)  r = Add(c, x)",
        "r = ConvTranspose <strides=[2,2]> (x, w)",
        "r = Sub(x, low)",
        "r = Tanh(x)",
        "r = ReduceMean(x)",
        'r = Resize <mode="linear"> (x, "", twice)',
        "c = Greater(x, low)  n = Neg(x)  r = Where(c, x, n)",
    ],
)
def test_operators_between_quantise_nodes_are_within_one_step(body, axis, outputs):
    """A float that is also an output must keep its full precision."""
    model = parse(QDQ.format(body=body, axis=axis, outputs=outputs))
    feed = {"q": np.random.default_rng(0).integers(0, 256, (1, 2, 4, 4), np.uint8)}
    expected = run_peer(model, feed)
    for backends in BACKENDS:
        actual = list(ulna.load(model.SerializeToString(), backends=backends).run(feed).values())
        np.testing.assert_allclose(actual[0].astype(int), expected[0], atol=1)
        np.testing.assert_allclose(actual[1:], expected[1:], atol=1e-5)


def test_a_float_bias_does_not_take_a_convolution_through_floats():
    model = parse(QDQ.format(body="r = Conv(x, w, bias)", axis=0, outputs="y"))
    planned = ulna.load(model.SerializeToString()).report().tensors
    assert not [tensor.name for tensor in planned if tensor.info.dtype.kind == "f"]


def test_positions_of_maxima_ignore_later_quantisation():
    model = parse("""g (uint8[1,1,4] q) => (y, places) <float s = {0.01}, float t = {1}> {
        x = DequantizeLinear(q, s)
        sum = Add(x, x)
        top, places = MaxPool <kernel_shape=[4]> (sum)
        y = QuantizeLinear(top, t) }""")
    check(model, {"q": np.uint8([[[1, 2, 4, 3]]])})


@pytest.mark.parametrize("kind", [TensorProto.INT4, TensorProto.UINT4])
def test_4_bit_weights_in_blocks(kind):
    rng = np.random.default_rng(0)
    model = with_weights(
        """g (float[3,37] x) => (y) {
        w = DequantizeLinear <axis=0, block_size=16> (steps, scales, offsets)
        y = MatMul(x, w) }""",
        scales=(3, 5),
    )
    least = -8 if kind == TensorProto.INT4 else 0
    for name, shape in [("steps", (37, 5)), ("offsets", (3, 5))]:
        values = rng.integers(least, least + 16, shape)
        model.graph.initializer.append(helper.make_tensor(name, kind, shape, values))
    check(model, {"x": floats(rng, 3, 37)})


def test_quantising_to_4_bits_saturates():
    model = parse("""g (float[4] x) => (y) <float s = {0.5}> {
        q = QuantizeLinear <output_dtype=22> (x, s)
        y = DequantizeLinear(q, s) }""")
    check(model, {"x": np.float32([-9, 0.25, 0.75, 9])}, [np.float32([-4, 0, 1, 3.5])])


def test_the_precision_of_the_division_may_be_stated():
    operands = np.float16([750.5]), Fixed(np.float16(0.3)), Fixed(np.int16(0))
    Node("QuantizeLinear", *operands, opset=23).check(np.int16([2502]), rtol=0)
    Node("QuantizeLinear", *operands, opset=23, precision=1).check(np.int16([2501]), rtol=0)


def test_dynamic_quantisation_of_zeros():
    Node("DynamicQuantizeLinear", np.zeros(5, np.float32), outputs=3).check()


@pytest.mark.parametrize("channels", [57, 58, 114, 115])
@pytest.mark.parametrize("weight", [np.int8(-128), np.int8(127), np.uint8(255)])
def test_the_largest_sums_of_3x3_windows_are_exact(channels, weight):
    """Winograd's integer form holds 26 bits, and these lie on both sides of that."""
    x = np.full((1, channels, 16, 16), 255, np.uint8)
    x[..., 8:, :] = np.random.default_rng(0).choice([0, 255], (8, 16))
    windows = np.lib.stride_tricks.sliding_window_view(x[0].astype(np.int32), (3, 3), (1, 2))
    expected = np.broadcast_to(windows.sum((0, 3, 4), np.int32) * int(weight), (1, 64, 14, 14))
    weights = np.full((64, channels, 3, 3), weight)
    model = with_weights(f"g (uint8[1,{channels},16,16] x) => (y) {{ y = ConvInteger(x, w) }}")
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    for isa in ulna.instruction_sets():
        np.testing.assert_array_equal(ulna.load(model.SerializeToString(), isa=isa)(x), expected)
