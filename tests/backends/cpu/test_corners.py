"""Inputs on which a fast kernel could part from the plain one."""

import numpy as np
import pytest

from onnx_nodes import Fixed, Node, floats


def test_a_long_average_is_the_same_on_any_threads():
    x = floats(np.random.default_rng(0), 1, 1, 3172)
    node = Node("AveragePool", x, kernel_shape=[100])
    np.testing.assert_array_equal(node.load(threads=1)(x), node.load(threads=2)(x))


def test_denormals_have_their_order_among_the_greatest():
    x = np.arange(1, 1001, dtype=np.int32).view(np.float32)[None]
    _, places = Node("TopK", x, Fixed(np.int64([2])), outputs=2).load()(x)
    assert places.tolist() == [[999, 998]]


@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.uint8])
@pytest.mark.parametrize("length", range(2, 9))
def test_the_first_extreme_of_short_lines(length, dtype):
    x = np.random.default_rng(length).integers(-2, 3, (150, length)).astype(dtype)
    for operator, expected in [("ArgMax", x.argmax(1)), ("ArgMin", x.argmin(1))]:
        np.testing.assert_array_equal(Node(operator, x, axis=1, keepdims=0).load()(x), expected)
