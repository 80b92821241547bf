"""Constants, sizes and thread counts at which a shortcut could go wrong."""

import numpy as np
import onnx
import pytest

import ulna
from onnx_expressions import Pair, op, trace

LOWEST = float(np.finfo(np.float32).min)


def floats(*shape):
    return np.random.default_rng(shape).uniform(-1, 1, shape).astype(np.float32)


def check(function, **feed):
    Pair(trace(function, feed), backends="cpu").check(**feed)


def test_a_mask_of_the_lowest_float_may_be_scaled_up():
    def attend(q, k, v, keep):
        return op.Softmax((q @ k + (1 - keep) * LOWEST) * 1.442695) @ v

    keep = np.float32([1, 1, 1, 0, 0])
    check(attend, q=floats(1, 2, 5, 4), k=floats(1, 2, 4, 5), v=floats(1, 2, 5, 3), keep=keep)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * 1e35 * 1e4,
        lambda x: x * np.float32([1e35, 1]) * 1e4,
        lambda x: x * 1e4 * np.float32([1e35, 1]),
        lambda x: x @ np.float32([[4, 0], [0, 4]]) * LOWEST,
        lambda x: x @ np.float32([[1e9, 0], [0, 1e9]]) / 1e-30,
    ],
)
def test_constants_are_not_merged_into_an_infinity(function):
    check(function, x=np.float32([[0, 1e-9]]))


@pytest.mark.parametrize("extreme", [np.inf, -np.inf, 3e38, 0])
def test_an_extreme_scale_for_one_channel_stays_out_of_the_weights(extreme):
    scales = np.float32([2, extreme])
    weights = np.float32([[3, 4], [0, -3.5], [1, 0]])
    x = np.float32([[1, 1, 1], [0, 0.25, 2]])
    check(lambda x: x @ weights * scales, x=x)
    check(lambda x: x @ weights / scales, x=x)
    filters, image = weights.T.reshape(2, 3, 1, 1), x.reshape(2, 3, 1, 1)
    check(lambda x: op.Conv(x, filters) * scales.reshape(2, 1, 1), x=image)


def test_a_batch_norm_without_variance_gives_infinities():
    scale, bias, mean, variance = np.float32([[1, 2], [0, 1], [0.5, 0.25], [4, 0]])
    filters = np.float32([[1, 0], [2, -1]]).reshape(2, 2, 1, 1)
    x = np.float32([[1, 1], [0, 1]]).reshape(2, 2, 1, 1)

    def normalise(x):
        return op.BatchNormalization(op.Conv(x, filters), scale, bias, mean, variance, epsilon=0.0)

    y = ulna.load(trace(normalise, {"x": x}))(x)
    assert y.reshape(2, 2).tolist() == [[0.25, np.inf], [-0.25, -np.inf]]


@pytest.mark.parametrize("weight", [1, np.inf, np.nan])
def test_a_one_hot_product_reads_every_row_of_its_weights(weight):
    table = floats(5, 3)
    table[2, 1] = weight

    def embed(ids):
        return op.Cast(op.Equal(ids, np.arange(5)), to=onnx.TensorProto.FLOAT) @ table

    feed = {"ids": np.array([[0], [2], [9]])}
    pair = Pair(trace(embed, feed))
    pair.check(**feed)
    assert ("gather" in pair.steps()) == np.isfinite(weight)


def test_an_infinite_bias_is_not_interpolated():
    def enlarge(x):
        scales = np.float32([1, 1, 2, 2])
        large = op.Resize(x, np.float32([]), scales, mode="linear")
        return op.Conv(large, floats(2, 3, 1, 1), np.float32([1, -np.inf]))

    check(enlarge, x=floats(1, 3, 4, 4))


@pytest.mark.parametrize("step", [2**30, 2**31 - 1])
@pytest.mark.parametrize("groups", [1, 64])
def test_a_step_that_is_never_taken_may_be_huge(step, groups):
    def convolve(x):
        weights = floats(256, 64, 3, 3) / 8 if groups == 1 else floats(64, 1, 3, 3)
        return (
            op.Conv(x, weights, strides=[step, step], group=groups),
            op.Conv(x, weights[..., :1, :1], dilations=[step, step], group=groups),
        )

    check(convolve, x=floats(1, 64, 5, 5))


@pytest.mark.parametrize(("shape", "axis"), [((2**21, 2), 0), ((1, 2**22), 1)])
def test_a_long_sum_keeps_its_precision(shape, axis):
    x = 0.7 + 0.01 * floats(*shape)
    session = ulna.load(trace(lambda x: op.ReduceMean(x, axes=[axis]), {"x": x}))
    np.testing.assert_allclose(session(x), x.mean(axis, float, keepdims=True), rtol=1e-5)


@pytest.mark.parametrize("rows", [2017, 2020, 2023])
def test_softmax_is_the_same_when_a_thread_gets_few_rows(rows):
    x = floats(rows, 32)
    model = trace(lambda x: op.Softmax(x), {"x": x})
    np.testing.assert_array_equal(ulna.load(model, threads=16)(x), ulna.load(model, threads=1)(x))


def rms(x):
    return x / op.Sqrt(op.ReduceMean(x * x, axes=[-1]) + 1e-6)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: rms(x) * 8,
        lambda x: rms(x) * floats(20) + 1,
        lambda x: rms(x) * floats(20) + floats(5, 20),
        lambda x: op.InstanceNormalization(x, floats(6), floats(6) + 1),
    ],
)
def test_cpu_normalises_with_a_scale_and_bias_of_any_shape(function):
    check(function, x=floats(2, 6, 5, 20))
