"""One plan for pictures and sounds of many sizes, beside ONNX Runtime and LiteRT."""

import numpy as np
import pytest
from onnx import TensorProto, helper

import ulna
from onnx_expressions import NodeList, Pair
from tflite_writer import Graph, Node, Tensor, constant, options, run_litert, write

CHANNELS = 8


def floats(*shape):
    return np.random.default_rng(shape).uniform(-1, 1, shape).astype(np.float32)


def plannings(session, **feed):
    return sum(event.kind == "planning" for event in session.profile(feed))


class RandomNetwork(NodeList):
    """Layers that keep the channels, and suit any picture or sound that isn't tiny."""

    def __init__(self, seed, rank):
        super().__init__(seed)
        self.rank = rank

    def each_axis(self, *choices):
        return [self.random.choice(choices) for _ in range(self.rank)]

    def window(self, sizes=(1, 2, 3, 5)):
        size = self.each_axis(*sizes)
        window = {"kernel_shape": size, "strides": self.each_axis(1, 1, 2)}
        if self.random.random() < 0.5:
            return window | {"auto_pad": self.random.choice(["SAME_UPPER", "SAME_LOWER"])}
        return window | {"pads": [extent // 2 for extent in size] * 2}

    def convolve(self, x, window, operator="Conv"):
        groups = self.random.choice([1, CHANNELS])
        weights = floats(CHANNELS, CHANNELS // groups, *window["kernel_shape"])
        weights /= np.sqrt(weights[0].size)
        return self.add(operator, x, weights, floats(CHANNELS), group=groups, **window)

    def layer_convolution(self, x):
        return self.add("LeakyRelu", self.convolve(x, self.window()))

    def layer_residual(self, x):
        window = {"kernel_shape": [3] * self.rank, "pads": [1] * 2 * self.rank}
        return self.add("Add", self.convolve(self.add("Relu", self.convolve(x, window)), window), x)

    def layer_padded(self, x):
        mode = self.random.choice(["constant", "reflect", "edge"])
        padded = self.add("Pad", x, [0, 0, *self.each_axis(1)] * 2, mode=mode)
        return self.convolve(padded, {"kernel_shape": [3] * self.rank})

    def layer_transposed(self, x):
        window = {"kernel_shape": self.each_axis(2, 3, 4), "strides": self.each_axis(1, 2)}
        return self.convolve(
            x, window | {"pads": [0] * self.rank + [1] * self.rank}, "ConvTranspose"
        )

    def layer_pool(self, x):
        window = self.window((2, 3))
        if "pads" in window and self.random.random() < 0.5:
            return self.add("MaxPool", x, **window | {"pads": [0] * 2 * self.rank}, ceil_mode=1)
        return self.add("AveragePool", x, **window, count_include_pad=self.random.randrange(2))

    def layer_gate(self, x):
        return self.add("Mul", x, self.add("Sigmoid", self.add("GlobalAveragePool", x)))

    def layer_scaled(self, x):
        scales = np.float32([1, 1, *self.each_axis(0.5, 1.3, 1.5, 2)])
        return self.add("Resize", x, "", scales, mode="linear")

    def layer_pyramid(self, x):
        coarse = self.convolve(x, self.window())
        corners = self.random.choice(["half_pixel", "align_corners", "asymmetric"])
        sizes = self.add("Shape", x)
        fine = self.add(
            "Resize", coarse, "", "", sizes, mode="linear", coordinate_transformation_mode=corners
        )
        return self.add("Add", x, fine)

    def model(self):
        layers = [getattr(self, name) for name in dir(self) if name.startswith("layer_")]
        x = "x"
        for _ in range(3):
            x = self.random.choice(layers)(x)
        shape = ["batch", CHANNELS, *"hwd"[: self.rank]]
        source = helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)
        result = helper.make_tensor_value_info(x, TensorProto.FLOAT, None)
        graph = helper.make_graph(self.nodes, "random", [source], [result])
        versions = [helper.make_opsetid("", 19)]
        return helper.make_model(graph, ir_version=9, opset_imports=versions).SerializeToString()


@pytest.mark.parametrize(("rank", "networks"), [(1, 30), (2, 60), (3, 8)])
def test_random_networks_at_random_sizes(rank, networks):
    plans = runs = 0
    for seed in range(networks):
        pair = Pair(RandomNetwork(seed, rank).model(), threads=1 + seed % 2)
        rng = np.random.default_rng(seed)
        for sizes in rng.integers(20, [100, 70, 26][rank - 1], (6, rank)):
            x = floats(1, CHANNELS, *sizes)
            plans += plannings(pair.session, x=x)
            runs += 1
            pair.check(x=x)
        pair.check(x=floats(3, CHANNELS, *sizes))
    assert plans <= 0.05 * runs


@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_a_tflite_network_is_planned_once(dtype):
    """Its padding keeps the size under a stride, so that depends on each side's parity."""
    scale = None if dtype == "float32" else 1 / 64
    x, halved, padded, pooled, doubled, y = (Tensor(dtype, (1, 1, 1, 8), scale) for _ in range(6))
    x.free_shape = y.free_shape = (-1, -1, -1, 8)
    shape, size = Tensor("int32", (4,)), Tensor("int32", (2,))
    weights = floats(8, 3, 3, 8) / 8
    filters = constant(weights if scale is None else (weights / scale).astype(dtype), scale=scale)
    bias = constant(np.zeros(8, "int32" if scale else dtype), scale=scale and scale**2)
    strides = {"strideH": 2, "strideW": 2}
    window = options("Pool2D", filterHeight=3, filterWidth=3, **strides)
    nodes = [
        Node("CONV_2D", [x, filters, bias], [halved], options("Conv2D", **strides)),
        Node("PAD", [halved, constant([[0, 0], [1, 0], [0, 1], [0, 0]])], [padded]),
        Node("MAX_POOL_2D", [padded], [pooled], window),
        Node("SHAPE", [x], [shape], options("Shape", outType=2)),
        Node(
            "STRIDED_SLICE",
            [shape, constant([1]), constant([3]), constant([1])],
            [size],
            options("StridedSlice"),
        ),
        Node("RESIZE_BILINEAR", [pooled, size], [doubled], options("ResizeBilinear")),
        Node("MAXIMUM", [doubled, x], [y]),
    ]
    model = write(Graph([x], [y], nodes))
    session = ulna.load(model, exact=True)
    for rows, columns in [(20, 31), (21, 30), (9, 9), (64, 17)]:
        image = (floats(1, rows, columns, 8) / (scale or 1)).astype(dtype)
        assert plannings(session, **{session.inputs[0].name: image}) == 0
        np.testing.assert_allclose(session(image), run_litert(model, [[image]])[0][0], atol=1e-5)


@pytest.mark.parametrize("flags", [{}, {"halfPixelCenters": True}, {"alignCorners": True}])
def test_tflite_finds_the_nearest_pixel_at_any_size(flags):
    x, y = (Tensor("float32", (1, 1, 1, 2), free_shape=(1, -1, -1, 2)) for _ in range(2))
    table = options("ResizeNearestNeighbor", **flags)
    resize = Node("RESIZE_NEAREST_NEIGHBOR", [x, constant([23, 82])], [y], table)
    model = write(Graph([x], [y], [resize]))
    session = ulna.load(model)
    for rows in range(3, 60, 2):
        image = floats(1, rows, rows + 1, 2)
        assert plannings(session, **{session.inputs[0].name: image}) == 0
        np.testing.assert_array_equal(session(image), run_litert(model, [[image]])[0][0])
