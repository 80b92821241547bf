"""What ONNX's node tests leave out: older opsets, odd shapes, and run-time operands."""

import numpy as np
import pytest
from onnx import TensorProto

import ulna
from onnx_nodes import Fixed, Node, check, fixed_ints, floats, parse

RNG = np.random.default_rng(0)
X = floats(RNG, 2, 3, 4, 5)
CHANNELS = [Fixed(floats(RNG, 3) + 2) for _ in range(4)]
PIXELS = [Fixed(floats(RNG, 3, 4, 5) + 2) for _ in range(4)]
INTEGERS = RNG.integers(-9, 9, (3, 4))
REGIONS = np.float32([[0, 0, 4, 3], [-3, -2, 2.5, 9], [1.2, 1.3, 1.4, 1.5]])

CASES = [
    Node("Softmax", X, opset=7),
    Node("Softmax", X, opset=11, axis=-2),
    Node("Softmax", X, opset=13, axis=1),
    Node("LogSoftmax", X, opset=12, axis=0),
    Node("Hardmax", X, opset=11, axis=2),
    Node("Clip", X, opset=7, min=-0.2, max=0.3),
    Node("Clip", X, opset=10, max=0.3),
    Node("Clip", X, Fixed(np.float32(0.5)), Fixed(np.float32(0.1)), opset=11),
    Node("Clip", np.int64([2**62 + 3, 0]), None, Fixed(np.int64(2**62 + 1)), opset=12),
    Node("Pad", X, opset=7, pads=[0, 0, 1, 2, 0, 1, 0, -1], value=1.5),
    Node("Pad", X, opset=10, pads=[0, 0, 3, 2, 0, 0, 1, 4], mode="reflect"),
    Node("Pad", X, fixed_ints(1, -1, 2, 3), np.float32(7), fixed_ints(-1, 1), opset=18),
    Node("Slice", X, opset=9, starts=[1, -3], ends=[9, -1], axes=[1, 3]),
    Node("Slice", X, opset=7, starts=[1], ends=[2]),
    Node("Split", X, opset=7, outputs=2, axis=3, split=[1, 4]),
    Node("Split", X, opset=11, outputs=2, axis=-2),
    Node("Split", X, opset=18, outputs=3, axis=3, num_outputs=3),
    Node("Squeeze", X[:1, :, :1], opset=11, axes=[-2]),
    Node("Squeeze", X[:1, :, :1], opset=7),
    Node("Unsqueeze", X, opset=11, axes=[5, -6]),
    Node("ReduceSum", X, opset=12, axes=[0, -1], keepdims=0),
    Node("ReduceMean", X, opset=17, axes=[1, 2]),
    Node("ReduceMax", X, opset=7),
    Node("ReduceL2", X, opset=11, axes=[1]),
    Node("ReduceLogSumExp", X * 200, opset=13, axes=[3]),
    Node("ReduceMean", INTEGERS.astype(np.int32), opset=13, axes=[1]),
    Node("ArgMax", INTEGERS.astype(np.int32) // 9, opset=12, axis=1, select_last_index=1),
    Node("TopK", X, opset=9, outputs=2, k=2, axis=2),
    Node("TopK", X, np.int64([3]), opset=10, outputs=2),
    Node("BatchNormalization", X, *CHANNELS, opset=7, epsilon=0.1),
    Node("BatchNormalization", X, *PIXELS, opset=7, spatial=0),
    Node("BatchNormalization", X[:, :, 0, 0], *CHANNELS, opset=9),
    Node("InstanceNormalization", X[:, :, 0], *CHANNELS[:2], opset=7),
    Node("LRN", X, opset=7, size=3, alpha=0.5),
    Node("Dropout", X, opset=7, ratio=0.9),
    Node("Gemm", X[0, 0], X[0, 1], Fixed(X[0, 2, :, :1]), opset=7, transB=1, alpha=0.5, beta=2.0),
    Node("Gemm", X[0, 0], Fixed(X[0, 1]), Fixed(X[0, 2, 0]), opset=9, transA=1),
    Node("MatMul", X[0, 0, 0], X.swapaxes(2, 3), opset=7),
    Node("MatMul", X, X[0, 0, 0], opset=7),
    Node("MatMul", INTEGERS, INTEGERS.T, opset=9),
    Node("MatMul", X[0, :, :, :0], X[0, 0, :0], opset=13),
    Node("Scatter", X[0, 0], np.int64([[1, 3]]), X[1, 1, :1, :2], opset=9),
    Node("OneHot", np.int64([[-1, 2], [7, 0]]), np.int64(3), np.float32([2, 5]), opset=11, axis=1),
    Node("DepthToSpace", X.reshape(1, 12, 2, 5), opset=7, blocksize=2),
    Node("PRelu", X, Fixed(floats(RNG, 3, 1, 1)), opset=7),
    Node("Pow", X + 2, Fixed(np.int64(3)), opset=12),
    Node("Div", INTEGERS, np.int64([4, -4, 3, -3]), opset=7),
    Node("Cast", X * 100, opset=7, to=TensorProto.INT16),
    Node("Cast", INTEGERS * 100, opset=7, to=TensorProto.UINT8),
    Node("Concat", X[:, :0], X, X[:, :1], opset=7, axis=1),
    Node("Gather", X, Fixed(np.int64(-1)), opset=7, axis=2),
    Node("Gather", X, np.zeros((0, 2), np.int32), axis=1),
    Node("Expand", X[:, :1], np.int64([3, 1, 0, 1, 1]), opset=8),
    Node("Tile", X, np.int64([2, 1, 0, 3]), opset=7),
    Node("NonZero", INTEGERS * 0, opset=9),
    Node("NonZero", X[:, None, 0] > 0),
    *(Node("Pad", X, fixed_ints(1, 0, 2, 0, 0, 1, 3, 2), mode=mode) for mode in ("edge", "wrap")),
    Node("ReverseSequence", X[0], np.arange(X.shape[2]) % X.shape[1] + 1),
    Node("SpaceToDepth", X[:, :, :4, :4], blocksize=2),
    Node("Compress", X, np.zeros(3, bool), opset=9, axis=1),
    Node("Unique", INTEGERS // 5, outputs=4, opset=11, sorted=0),
    Node("Det", X[..., :4], opset=11),
    Node("GlobalLpPool", X, opset=7, p=3),
    Node("MaxRoiPool", X, np.c_[np.float32([1, 0, 1]), REGIONS], opset=7, pooled_shape=[2, 3]),
    Node("RoiAlign", X, REGIONS, np.int64([1, 0, 1]), opset=10, output_height=2, output_width=3),
    Node("RoiAlign", X, REGIONS, np.int64([1, 0, 1]), opset=16, mode="max", sampling_ratio=2),
    Node(
        "Col2Im", X.reshape(2, 12, 5)[..., :4], fixed_ints(5, 6), fixed_ints(2, 3), strides=[2, 2]
    ),
    Node("ImageScaler", X, opset=7, scale=2.0, bias=[1.0, 2.0, 3.0]),
    Node("Crop", X, opset=7, border=[1, 0, 2, 1]),
    Node("Crop", X, opset=7, border=[1, 2, 0, 0], scale=[2, 3]),
    Node("Affine", X, opset=7, alpha=2.0, beta=3.0),
    Node("ScaledTanh", X, opset=7, alpha=2.0, beta=3.0),
]


@pytest.mark.parametrize("node", CASES, ids=lambda node: node.model.graph.name)
def test_agrees_with_onnx_runtime(node):
    node.check()


def test_group_normalization_scales_groups_until_opset_21():
    x, scale, bias = X.reshape(1, 6, 4, 5), floats(RNG, 3), floats(RNG, 3)
    per_channel = Node("GroupNormalization", x, scale.repeat(2), bias.repeat(2), num_groups=3)
    per_channel.check_reference()
    Node("GroupNormalization", x, scale, bias, opset=18, num_groups=3).check(*per_channel.run())


def test_cropping_may_reach_into_the_padding_at_the_other_end():
    node = Node("Pad", X[0, 0], fixed_ints(0, -6, 0, 3), np.float32(7))
    node.check(np.full((4, 2), 7, np.float32))


@pytest.mark.parametrize("size", [1e-30, 1, 1e30])
def test_a_norm_is_right_though_its_powers_are_out_of_range(size):
    x = X * np.float32(size)
    exact = x.astype(np.float64)
    lengths = np.linalg.norm(exact, axis=1, keepdims=True)
    Node("ReduceL2", x, fixed_ints(1)).check(np.float32(lengths), atol=0)
    Node("LpNormalization", x, axis=1).check(np.float32(exact / lengths))
    cubes = (np.abs(exact) ** 3).sum((2, 3), keepdims=True)
    Node("GlobalLpPool", x, p=3).check(np.float32(np.cbrt(cubes)), atol=0)


@pytest.mark.parametrize("alpha", [0.5, -2.0, 1e6])
def test_celu_is_accurate_near_zero(alpha):
    x = np.float32([-3, -1e-3, -1e-9, 0, 2])
    Node("Celu", x, alpha=alpha).check(np.where(x > 0, x, alpha * np.expm1(x / alpha)), atol=0)


@pytest.mark.parametrize("backends", ["reference", "cpu", "gles", "opencl", "tosa"])
@pytest.mark.parametrize("axis", [0, 1])
def test_log_softmax_keeps_the_doubt_about_a_near_certain_class(backends, axis):
    x = np.float32([[0, -18, -20], [-25, 5, -30], [2, 2, -40], [1, 0.5, 0], [0, -np.inf, -1]])
    expected = x - np.logaddexp.reduce(x.astype(np.float64), 1, keepdims=True)
    node = Node("LogSoftmax", np.moveaxis(x, 1, axis), axis=axis)
    (actual,) = node.load(backends=backends).run(node.feed).values()
    np.testing.assert_allclose(np.moveaxis(actual, axis, 1), expected, rtol=1e-2)


@pytest.mark.parametrize("seed", range(30))
def test_broadcasting(seed):
    rng = np.random.default_rng(seed)
    shape = rng.choice([0, 1, 2, 3, 5], rng.integers(0, 8), p=[0.04, 0.2, 0.4, 0.26, 0.1])
    a, b, c = (
        floats(
            rng,
            *np.where(rng.random(len(shape)) < 0.4, 1, shape)[rng.integers(0, len(shape) + 1) :],
        )
        for _ in range(3)
    )
    Node("Sub", a, b).check(np.asarray(a - b))
    Node("Div", Fixed(a), b + 2).check(np.asarray(a / (b + 2)))
    Node("Max", a, b, Fixed(c)).check(np.asarray(np.maximum(np.maximum(a, b), c)))
    Node("Where", a > 0, b, c).check(np.where(a > 0, b, c))


@pytest.mark.parametrize("seed", range(40))
def test_slices_with_bounds_known_at_load_or_at_run_time(seed):
    rng = np.random.default_rng(seed)
    axes = rng.permutation(4)[: rng.integers(1, 4)] - 4 * (seed % 2)
    far = [-(2**63), 2**63 - 2]
    starts, ends = rng.choice([*range(-6, 7), *far, *far], (2, len(axes)))
    steps = rng.choice([1, 1, 2, -1, -2, 7, -(2**40)], len(axes))
    Node("Slice", X, Fixed(starts), Fixed(ends), Fixed(axes), Fixed(steps)).check()
    Node("Slice", X, starts, ends, Fixed(axes), Fixed(steps)).check()
    Node("Slice", X[:, :0], starts, ends, axes, steps).check()


def test_a_slice_follows_its_bounds_from_run_to_run():
    x = np.arange(10, dtype=np.float32)
    session = Node("Slice", x, np.int32([0]), np.int32([3])).load()
    for start, end in [(0, 3), (4, 7), (8, 11), (-3, 99), (5, 2), (1, 4)]:
        assert session(x, np.int32([start]), np.int32([end])).tolist() == x[start:end].tolist()


@pytest.mark.parametrize(
    "equation",
    [
        "ij,jk",
        "ji",
        "ii",
        "iij->ji",
        "ij,ij->",
        "i,j->ji",
        "bij, bkj -> kbi",
        "...ij,jk->...k",
        "i...,...i",
        "ij,jk,kl->li",
        "abij,aj,b->ia",
        "Ab,bB",
    ],
)
def test_einsum(equation):
    terms = equation.replace(" ", "").split("->")[0].replace("...", "yz").split(",")
    operands = [floats(RNG, *(2 + ord(label) % 3 for label in term)) for term in terms]
    Node("Einsum", *operands, equation=equation).check(np.asarray(np.einsum(equation, *operands)))


@pytest.mark.parametrize("align_corners", [0, 1])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["nearest", "bilinear", "bicubic"])
def test_grid_sample_far_outside_the_image(mode, padding, align_corners):
    grid = floats(np.random.default_rng(0), 2, 5, 6, 2) * 4
    attributes = {"mode": mode, "padding_mode": padding, "align_corners": align_corners}
    Node("GridSample", X, grid, opset=16, **attributes).check()


@pytest.mark.parametrize("length", [6, 7, 16])
def test_fourier_transforms_invert(length):
    x = floats(RNG, 2, 7, 1)
    spectrum = np.fft.rfft(x[..., 0].astype(np.float64), length)
    parts = np.stack([spectrum.real, spectrum.imag], -1).astype(np.float32)
    Node("DFT", x, np.int64(length), opset=17, onesided=1).check(parts)
    signal = np.fft.irfft(spectrum, length).astype(np.float32)[..., None]
    Node("DFT", parts, np.int64(length), opset=20, onesided=1, inverse=1).check(signal)


def test_random_values_have_their_distribution_and_differ_from_run_to_run():
    like = np.zeros((200, 200), np.float32)
    session = Node("RandomNormalLike", like, mean=3.0, scale=2.0, seed=1.0).load()
    first, second = session(like), session(like)
    assert (first.mean(), first.std()) == pytest.approx((3, 2), abs=0.05)
    assert abs(np.corrcoef(first.ravel(), second.ravel())[0, 1]) < 0.03

    uniform = Node("RandomUniform", shape=[40000], low=-1.0, high=3.0, seed=1.0)
    np.testing.assert_array_equal(uniform.run(), uniform.run())
    np.testing.assert_allclose(np.quantile(uniform.run(), [0, 0.25, 1]), [-1, 0, 3], atol=0.05)


def test_a_tensor_that_is_read_again_is_not_overwritten():
    model = parse("""g (float[4,6] x) => (a, b, c, d) <int64[1] flat = {24}> {
        t = Exp(x)
        view = Reshape(t, flat)
        left, right = Split <num_outputs=2> (t)
        a = Neg(view)
        b = Sqrt(left)
        joined = Concat <axis=0> (t, t, right)
        c = Relu(joined)
        d = Add(t, x) }""")
    check(model, {"x": floats(RNG, 4, 6)})


@pytest.mark.parametrize(
    ("node", "reason"),
    [
        (Node("Relu", X, slope=2), 'attribute "slope"'),
        (Node("Resize", X, None, Fixed(np.ones(4, np.float32)), mode="area"), 'mode = "area"'),
        (Node("Conv", X, X, auto_pad="SAME"), 'auto_pad = "SAME"'),
        (Node("Cast", X, to=TensorProto.COMPLEX128), "complex128"),
        (Node("Add", X, X, opset=6), "opset 6"),
        (Node("Relu", X, opset=30), "opset 30"),
        (Node("Squeeze", X, opset=13, axes=[0]), 'attribute "axes"'),
        (Node("ReduceMean", X, fixed_ints(0), opset=13), "more than 1 inputs"),
        (Node("RNN", X, X, X, activations=["Gelu"]), 'activations = "Gelu"'),
        (Node("ImageDecoder", X), "ImageDecoder"),
        (Node("Dropout", X, None, Fixed(True)), "training_mode"),
        (Node("com.microsoft:Attention", X, X, num_heads=1, do_rotary=1), "do_rotary = 1"),
    ],
)
def test_what_is_not_implemented_is_refused_at_load(node, reason):
    with pytest.raises(ulna.UnsupportedError, match=reason):
        node.load()
