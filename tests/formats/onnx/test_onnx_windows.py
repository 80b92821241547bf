"""Convolutions, pools and resizes, over seeded attributes.

ONNX Runtime is wrong on some of these, so the oracles are the specification's formulas.
"""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest

import ulna
from onnx_nodes import Fixed, Node, check, fixed_ints, floats, parse

SEEDS = range(60)


def random_window(rng, automatic=("SAME_UPPER", "SAME_LOWER", "VALID")):
    """Attributes, and the spatial extents of an input that is large enough for them."""
    rank = int(rng.choice([1, 2, 2, 2, 3]))
    kernel, strides, dilations = (rng.integers(1, top, rank) for top in (4, 5, 3))
    attributes = {"kernel_shape": kernel, "strides": strides, "dilations": dilations}
    if rng.random() < 0.5:
        attributes["pads"] = rng.integers(0, np.tile(kernel, 2))
    attributes = {name: values.tolist() for name, values in attributes.items()}
    if "pads" not in attributes:
        attributes["auto_pad"] = str(rng.choice(automatic))
    return attributes, ((kernel - 1) * dilations + rng.integers(2, 7, rank)).tolist()


def windows_along(axis, extent, attributes):
    """The indices that each window covers along one axis, and the range of the padded input."""
    size, stride, dilation = (attributes[k][axis] for k in ("kernel_shape", "strides", "dilations"))
    reach = (size - 1) * dilation + 1
    before, after = attributes.get("pads", [0] * 6)[axis :: len(attributes["strides"])][:2]
    if attributes.get("auto_pad", "").startswith("SAME"):
        total = max((math.ceil(extent / stride) - 1) * stride + reach - extent, 0)
        before = total // 2 if attributes["auto_pad"] == "SAME_UPPER" else total - total // 2
        after = total - before
    rounding = math.ceil if attributes.get("ceil_mode") and "pads" in attributes else math.floor
    count = rounding((extent + before + after - reach) / stride) + 1
    starts = [i * stride - before for i in range(count) if i * stride - before < extent]
    return [range(s, s + reach, dilation) for s in starts], range(-before, extent + after)


def slide(x, attributes, reduce):
    """`reduce` gets a window's elements [N, C, n], which taps those are, and its padded size."""
    extents = x.shape[2:]
    axes = [windows_along(axis, extent, attributes) for axis, extent in enumerate(extents)]
    results = []
    for window in itertools.product(*(windows for windows, _ in axes)):
        places = np.array(list(itertools.product(*window)))
        inside = ((places >= 0) & (places < extents)).all(1)
        padded = math.prod(
            sum(i in whole for i in w) for w, (_, whole) in zip(window, axes, strict=True)
        )
        results.append(reduce(x[(..., *places[inside].T)].astype(np.float64), inside, padded))
    stacked = np.stack(results, -1).astype(np.float32)
    return stacked.reshape(*stacked.shape[:2], *(len(windows) for windows, _ in axes))


@pytest.mark.parametrize("seed", SEEDS)
def test_convolution(seed):
    rng = np.random.default_rng(seed)
    attributes, extents = random_window(rng)
    groups, depth, filters = [(1, 3, 5), (2, 2, 3), (5, 1, 1), (3, 1, 2)][seed % 4]
    x = floats(rng, 2, groups * depth, *extents)
    weights = floats(rng, groups * filters, depth, *attributes["kernel_shape"])
    bias = floats(rng, groups * filters)

    def convolve(seen, taps, _):
        kernel = weights.reshape(groups, filters, depth, -1)[..., taps]
        sums = np.einsum("ngct,gfct->ngf", seen.reshape(2, groups, depth, -1), kernel)
        return sums.reshape(2, -1) + bias

    node = Node("Conv", x, Fixed(weights), Fixed(bias), group=groups, **attributes)
    node.check(slide(x, attributes, convolve))


@pytest.mark.parametrize("seed", SEEDS)
def test_pooling(seed):
    rng = np.random.default_rng(seed)
    attributes, extents = random_window(rng)
    attributes["ceil_mode"] = seed % 2
    x = floats(rng, 2, 3, *extents) - 1
    Node("MaxPool", x, **attributes).check(slide(x, attributes, lambda v, *_: v.max(-1)))
    Node("AveragePool", x, **attributes).check(slide(x, attributes, lambda v, *_: v.mean(-1)))
    Node("AveragePool", x, count_include_pad=1, **attributes).check(
        slide(x, attributes, lambda v, _, padded: v.sum(-1) / padded)
    )
    Node("LpPool", x, p=3, **attributes).check(
        slide(x, attributes, lambda v, *_: np.linalg.norm(v, 3, -1))
    )


@pytest.mark.parametrize("order", [0, 1])
@pytest.mark.parametrize("extents", [[7], [5, 6], [4, 3, 5]])
def test_positions_of_maxima(order, extents):
    x = floats(np.random.default_rng(0), 2, 3, *extents)
    rank = len(extents)
    attributes = {"kernel_shape": [2] * rank, "strides": [2] * rank, "pads": [1, 0] * rank}
    Node("MaxPool", x, outputs=2, storage_order=order, **attributes).check()


def test_unpooling_undoes_a_pool_that_left_an_edge_out():
    x = floats(np.random.default_rng(0), 2, 3, 5, 7)
    window = {"kernel_shape": [2, 2], "strides": [2, 2]}
    maxima, positions = Node("MaxPool", x, outputs=2, **window).run()
    expected = np.zeros_like(x)
    expected.flat[positions] = maxima
    Node("MaxUnpool", maxima, positions, fixed_ints(*x.shape), **window).check(expected)


@pytest.mark.parametrize(
    "pool",
    [
        "MaxPool <kernel_shape=[3,3]>",
        "AveragePool <kernel_shape=[3,3], pads=[1,1,1,1]>",
        "AveragePool <kernel_shape=[3,3], pads=[1,0,0,1], count_include_pad=1>",
        "AveragePool <kernel_shape=[3,3], strides=[3,3], ceil_mode=1>",
    ],
)
def test_padding_before_a_pool_stays_zeros(pool):
    model = parse(f"""g (float[1,2,6,5] x) => (y) <int64[8] pads = {{0,0,1,2,0,0,1,1}}> {{
        padded = Pad(x, pads)
        y = {pool} (padded) }}""")
    check(model, {"x": floats(np.random.default_rng(0), 1, 2, 6, 5) - 2})


def full_transposed_convolution(x, weights, groups, attributes):
    strides, dilations = np.array(attributes["strides"]), np.array(attributes["dilations"])
    extents, kernel = np.array(x.shape[2:]), np.array(weights.shape[2:])
    y = np.zeros(
        (len(x), groups * weights.shape[1], *(extents - 1) * strides + (kernel - 1) * dilations + 1)
    )
    grouped = x.reshape(len(x), groups, -1, *extents)
    for tap in np.ndindex(*kernel):
        matrix = weights[(..., *tap)].reshape(groups, -1, weights.shape[1])
        starts = tap * dilations
        places = map(slice, starts, starts + (extents - 1) * strides + 1, strides)
        y[(..., *places)] += np.einsum("ngc...,gcf->ngf...", grouped, matrix).reshape(
            len(x), -1, *extents
        )
    return y.astype(np.float32)


@pytest.mark.parametrize("seed", SEEDS)
def test_transposed_convolution(seed):
    """Padding may be negative, and a stated shape may be larger than the computed one."""
    rng = np.random.default_rng(seed)
    attributes, extents = random_window(rng, ("SAME_UPPER", "SAME_LOWER", "NOTSET"))
    rank, groups = len(extents), 1 + seed % 2
    x, weights = floats(rng, 2, 4, *extents), floats(rng, 4, 3, *attributes["kernel_shape"])
    full = full_transposed_convolution(x, weights, groups, attributes)
    extra = rng.integers(0, attributes["strides"])
    whole = full.shape[2:] + extra

    if "pads" in attributes:
        attributes["pads"] = (attributes["pads"] - rng.integers(0, 2, 2 * rank)).tolist()
        before = np.array(attributes["pads"][:rank])
        wanted = whole - before - attributes["pads"][rank:]
    else:
        wanted = np.multiply(extents, attributes["strides"])
        if attributes["auto_pad"] == "NOTSET":
            wanted = np.maximum(whole + rng.integers(-2, 2, rank), 1)
            attributes["output_shape"] = wanted.tolist()
        total = np.maximum(whole - wanted, 0)
        before = total // 2 if attributes["auto_pad"] == "SAME_UPPER" else total - total // 2

    margin = 8
    padded = np.pad(full, [(0, 0)] * 2 + [(margin, margin)] * rank)
    expected = padded[(..., *map(slice, margin + before, margin + before + wanted))]
    attributes["output_padding"] = extra.tolist()
    Node("ConvTranspose", x, Fixed(weights), group=groups, **attributes).check(expected)


HALF = Fraction(1, 2)
COORDINATES = {
    "half_pixel": lambda i, old, new: (i + HALF) * old / new - HALF,
    "half_pixel_symmetric": lambda i, old, new: (i + HALF) * old / new - HALF,
    "pytorch_half_pixel": lambda i, old, new: (i + HALF) * old / new - HALF if new > 1 else 0,
    "align_corners": lambda i, old, new: Fraction(i * (old - 1), max(new - 1, 1)),
    "asymmetric": lambda i, old, new: Fraction(i * old, new),
}
ROUNDINGS = {
    "round_prefer_floor": lambda place: math.ceil(place - HALF),
    "round_prefer_ceil": lambda place: math.floor(place + HALF),
    "floor": math.floor,
    "ceil": math.ceil,
}
RESIZES = [
    ((1, 2, 4, 6), (1, 2, 8, 4)),
    ((1, 2, 14, 3), (1, 2, 6, 22)),
    ((2, 5, 20, 3), (2, 1, 6, 3)),
    ((1, 2, 7), (1, 2, 10)),
    ((2, 3, 2, 4, 1), (3, 2, 5, 2, 3)),
]


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("coordinates", COORDINATES)
def test_nearest_resize_keeps_ties_exact(coordinates, rounding):
    for shape, sizes in RESIZES:
        x = expected = np.arange(math.prod(shape), dtype=np.float32).reshape(shape)
        for axis, (old, new) in enumerate(zip(shape, sizes, strict=True)):
            places = [COORDINATES[coordinates](i, old, new) for i in range(new)]
            indices = [ROUNDINGS[rounding](place) for place in places]
            expected = expected.take(indices, axis, mode="clip")
        modes = {"coordinate_transformation_mode": coordinates, "nearest_mode": rounding}
        Node("Resize", x, None, None, fixed_ints(*sizes), **modes).check(expected)


@pytest.mark.parametrize("antialias", [0, 1])
@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize("coordinates", COORDINATES)
def test_interpolating_resize(coordinates, mode, antialias):
    x = floats(np.random.default_rng(0), 1, 1, 4, 7)
    modes = {"coordinate_transformation_mode": coordinates, "mode": mode, "antialias": antialias}
    Node("Resize", x, None, None, fixed_ints(1, 1, 6, 3), **modes).check_reference()
    Node("Resize", x, None, Fixed(np.float32([1, 1, 0.75, 1.2])), **modes).check_reference()


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("scale", [0.2, 0.5, 0.6, 1.1, 1.5, 2.3])
@pytest.mark.parametrize("shape", [(1, 2, 7, 9), (1, 2, 7), (1, 1, 5, 7, 9)])
def test_a_scale_that_gives_no_whole_extent_keeps_the_corners(shape, scale, mode):
    x = floats(np.random.default_rng(0), *shape)
    scales = np.float32([1, 1] + [scale] * (x.ndim - 2))
    sizes = np.floor(scales * np.float32(shape)).astype(np.int64)
    region = Fixed(np.float32([0] * x.ndim + [1] * x.ndim))
    for coordinates in ("align_corners", "tf_crop_and_resize"):
        modes = {"coordinate_transformation_mode": coordinates, "mode": mode}
        by_sizes = Node("Resize", x, region, None, Fixed(sizes), **modes)
        by_sizes.check_reference()
        Node("Resize", x, region, Fixed(scales), **modes).check(*by_sizes.run())


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize("scale", [2, 3, 1.5, 0.5, 1 / 3, 0.7])
def test_resize_by_scales_in_every_version(mode, scale):
    x = floats(np.random.default_rng(0), 1, 2, 9, 10)
    scales = np.float32([1, 1, scale, scale])
    Node("Resize", x, Fixed(scales), opset=10, mode=mode).check()
    Node(
        "Resize", x, Fixed(np.float32([])), scales, opset=11, mode=mode, nearest_mode="floor"
    ).check()
    if scale > 1:
        Node("Upsample", x, opset=7, mode=mode, scales=scales.tolist()).check()
        Node("Upsample", x, scales, opset=9, mode=mode).check()


@pytest.mark.parametrize("operator", ["Conv", "ConvTranspose"])
@pytest.mark.parametrize("quantized", [False, True])
def test_convolutions_of_volumes_run_on_cpu(operator, quantized):
    product = f"{operator} <strides=[2,1,2], pads=[1,1,0,2,0,1]>"
    body = f"y = {product} (x, w)"
    if quantized:
        body = f"""q = QuantizeLinear(x, step, zero)  r = DequantizeLinear(q, step, zero)
            sums = {product} (r, w)
            p = QuantizeLinear(sums, step, zero)  y = DequantizeLinear(p, step, zero)"""
    rng = np.random.default_rng(0)
    stored = ",".join(map(str, rng.integers(-127, 128, 2 * 2 * 27)))
    model = parse(f"""g (float[2,2,4,5,6] x) => (y) <float step = {{0.02}}, uint8 zero = {{120}},
        int8[2,2,3,3,3] stored = {{{stored}}}, float[2] scales = {{0.002, 0.003}}> {{
        w = DequantizeLinear <axis={int(operator != "Conv")}> (stored, scales)  {body} }}""")
    check(model, {"x": floats(rng, 2, 2, 4, 5, 6)}, atol=0.021 if quantized else 2e-5)
    assert {step.backend for step in ulna.load(model.SerializeToString()).report().steps} == {"cpu"}
