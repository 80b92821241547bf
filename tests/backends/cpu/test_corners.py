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


def test_every_frequency_of_a_steady_frame_has_a_phase():
    """Vocoders divide one part by the other, and ONNX Runtime never gives them two zeros."""
    signal = np.repeat(floats(np.random.default_rng(0), 200), 20)[None, :, None]
    window = np.hanning(21)[:20].astype(np.float32)
    spectrum = Node("STFT", signal, Fixed(np.int64(20)), Fixed(window)).load()(signal)
    assert spectrum.any(axis=-1).all()
    expected = np.fft.rfft(signal.reshape(200, 20) * window.astype(np.float64))
    np.testing.assert_allclose(spectrum[0] @ [1, 1j], expected, atol=1e-5)
