"""Random networks, in which rewrites, fusion, chains and shared memory all meet."""

import numpy as np
import pytest

import ulna
from helpers import relative_l2
from onnx_expressions import Pair, op, trace


class Network:
    """Grows a graph of channels-first images, in which each layer reads any earlier results."""

    def __init__(self, rng, x, shape, quantized):
        self.rng, self.quantized = rng, quantized
        self.images = [(self.rounded(x), shape)]

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def weights(self, *shape, scale=1.0):
        return (scale * self.rng.uniform(-1, 1, shape)).astype(np.float32)

    def rounded(self, x):
        if not self.quantized:
            return x
        encoding = np.float32(self.pick(0.02, 0.02, 0.031)), np.uint8(self.pick(128, 128, 101))
        return op.DequantizeLinear(op.QuantizeLinear(x, *encoding), *encoding)

    def filters(self, *shape, depth):
        if not self.quantized:
            return self.weights(*shape, scale=1.7 / np.sqrt(depth))
        steps = self.rng.integers(-127, 128, shape).astype(np.int8)
        return op.DequantizeLinear(steps, np.float32(0.013 / np.sqrt(depth)), np.int8(0))

    def like(self, shape, axis=None):
        """An earlier image of this shape, but for its extent along `axis`."""

        def fits(other):
            return all(i == axis or other[i] == shape[i] for i in range(4))

        return self.pick(*(image for image in self.images if fits(image[1])))

    def grow(self):
        x, shape = self.images[-1] if self.rng.random() < 0.7 else self.pick(*self.images)
        layer = self.pick(
            *[self.convolve] * 5,
            *[self.activate, self.combine, self.concatenate, self.slice] * 2,
            *[self.scale, self.pool, self.pad, self.upsample, self.gate, self.shuffle],
            *[self.project, self.normalize],
        )
        y, shape = layer(x, *shape)
        self.images.append((self.rounded(y), tuple(shape)))

    def convolve(self, x, n, c, h, w):
        groups = self.pick(1, 1, c)
        filters = c if groups > 1 else self.pick(c, c, 1, 3, 16, 24, 32)
        size, stride, dilation = self.pick(1, 1, 3, 3, 5), self.pick(1, 1, 1, 2), self.pick(1, 1, 2)
        weights = self.filters(filters, c // groups, size, size, depth=size * size * c // groups)
        bias = [] if self.quantized else self.pick([], [self.weights(filters)])
        window = {"strides": [stride] * 2, "dilations": [dilation] * 2}
        y = op.Conv(x, weights, *bias, group=groups, pads=[size // 2 * dilation] * 4, **window)
        return y, (n, filters, -(-h // stride), -(-w // stride))

    def activate(self, x, *shape):
        def prelu(x):
            return op.PRelu(x, self.weights(shape[1], 1, 1))

        def swish(x):
            return x * op.Sigmoid(x)

        return self.pick(op.Relu, op.LeakyRelu, op.HardSwish, op.Tanh, prelu, swish)(x), shape

    def combine(self, x, *shape):
        operands = [x, self.like(shape)[0]][:: self.pick(1, -1)]
        return self.pick(op.Add, op.Add, op.Add, op.Sub, op.Max)(*operands), shape

    def concatenate(self, x, *shape):
        axis = self.pick(1, 1, 1, 0, 2)
        other, other_shape = self.like(shape, axis)
        joined = list(shape)
        joined[axis] += other_shape[axis]
        return op.Concat(*[x, other][:: self.pick(1, -1)], axis=axis), joined

    def slice(self, x, *shape):
        axis = self.pick(1, 1, 1, 0, 2)
        half = shape[axis] // 2
        start, end = self.pick((0, max(half, 1)), (half, shape[axis]))
        part = list(shape)
        part[axis] = end - start
        return op.Slice(x, np.int64([start]), np.int64([end]), np.int64([axis])), part

    def scale(self, x, *shape):
        constant = self.weights(*self.pick([], [shape[1], 1, 1], [shape[3]]))
        return self.pick(op.Add, op.Mul, op.Sub)(*[x, constant][:: self.pick(1, -1)]), shape

    def pool(self, x, *shape):
        return self.pick(op.MaxPool, op.AveragePool)(x, kernel_shape=[3, 3], pads=[1] * 4), shape

    def pad(self, x, n, c, h, w):
        more, border = self.pick((8, 0), (16, 0), (0, 1))
        y = op.Pad(x, np.int64([0, 0, border, border, 0, more, border, border]))
        return y, (n, c + more, h + 2 * border, w + 2 * border)

    def upsample(self, x, n, c, h, w):
        if h * w > 1000:
            return self.convolve(x, n, c, h, w)
        shape = n, c, 2 * h, 2 * w
        if self.pick(True, False):
            return op.ConvTranspose(x, self.filters(c, c, 2, 2, depth=c), strides=[2, 2]), shape
        none = np.float32([])
        return op.Resize(x, none, none, np.int64(shape), mode=self.pick("nearest", "linear")), shape

    def gate(self, x, *shape):
        return x * self.rounded(op.GlobalAveragePool(x)), shape

    def shuffle(self, x, n, c, h, w):
        groups = 2 - c % 2
        y = x.reshape(n, groups, -1, h, w).transpose(0, 2, 1, 3, 4).reshape(n, c, h, w)
        return y, (n, c, h, w)

    def project(self, x, n, c, h, w):
        tokens = x.reshape(n, c, h * w).transpose(0, 2, 1) @ self.filters(c, c, depth=c)
        return tokens.transpose(0, 2, 1).reshape(n, c, h, w), (n, c, h, w)

    def normalize(self, x, *shape):
        return op.Softmax(x, axis=self.pick(1, 3)), shape


def random_network(seed, quantized):
    """A model and its input. One in four is large enough to run in chains."""
    rng = np.random.default_rng(seed)
    sides = rng.integers(60, 90, 2) if seed % 4 == 0 else rng.integers(1, 20, 2)
    shape = (int(rng.choice([1, 1, 2])), int(rng.choice([3, 16, 32])), *map(int, sides))
    feed = {"x": rng.uniform(-1, 1, shape).astype(np.float32)}

    def grow(x):
        network = Network(rng, x, shape, quantized)
        for _ in range(rng.integers(4, 16)):
            network.grow()
        *earlier, last = (image for image, _ in network.images[1:])
        return last, *(image for image in earlier if rng.random() < 0.12)

    return trace(grow, feed), feed


def assert_same_bits(model, feed, expected, **options):
    for actual, wanted in zip(
        ulna.load(model, **options).run(feed).values(), expected, strict=True
    ):
        np.testing.assert_array_equal(actual, wanted, strict=True)


@pytest.mark.parametrize("seed", range(60))
def test_float_networks_agree_with_onnx_runtime_and_across_threads(seed):
    model, feed = random_network(seed, quantized=False)
    pair = Pair(model, threads=1)
    outputs = list(pair.session.run(feed).values())
    for actual, expected in zip(outputs, pair.oracle.run(None, feed), strict=True):
        assert relative_l2(actual, expected) < 1e-4
    assert_same_bits(model, feed, outputs, threads=2 + seed % 7)


@pytest.mark.parametrize("seed", range(40))
def test_quantized_networks_are_the_same_however_memory_and_work_are_shared(seed):
    model, feed = random_network(seed, quantized=True)
    outputs = ulna.load(model, threads=1, memory_strategy="no_reuse").run(feed).values()
    assert_same_bits(model, feed, outputs, threads=2 + seed % 7)
