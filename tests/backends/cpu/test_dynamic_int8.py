"""Dynamically quantised layers are one step each, and give ONNX Runtime's results."""

import numpy as np
import pytest
from onnx import numpy_helper

import onnx_nodes
import ulna
from onnx_expressions import Pair

CHANNELS, FILTERS = 72, 40
# ONNX Runtime's products by int8 saturate on AVX2, unless the weights have 7 bits.
WEIGHTS = {"int8": (0, 18, -64, 64), "uint8": (121, 40, 0, 255), "narrow": (60, 8, 0, 127)}


def model_of(text, kind, shape, **floats):
    zero, spread, low, high = WEIGHTS[kind]
    dtype = np.int8 if kind == "int8" else np.uint8
    weights = np.random.default_rng(0).normal(zero, spread, shape).clip(low, high).astype(dtype)
    model = onnx_nodes.parse(text, 21)
    constants = {"w": weights, "w_zero": dtype(zero)}
    constants |= {name: np.asarray(value, np.float32) for name, value in floats.items()}
    for name, value in constants.items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
    return model.SerializeToString()


def steps_of(model, x):
    events = ulna.load(model, backends="cpu").profile({"x": x})
    return [event for event in events if event.kind == "step"]


@pytest.mark.parametrize("kind", WEIGHTS)
@pytest.mark.parametrize("activation", ["Relu", "Gelu", "Tanh"])
def test_a_matrix_product_takes_its_scaling_and_its_activation(kind, activation):
    model = model_of(
        f"""g (float[1, N, {CHANNELS}] x) => (float[1, N, {FILTERS}] y) {{
            q, scale, zero = DynamicQuantizeLinear(x)
            sums = MatMulInteger(q, w, zero, w_zero)
            scales = Mul(scale, w_scales)
            real = Cast<to = 1>(sums)
            scaled = Mul(real, scales)
            biased = Add(scaled, bias)
            y = {activation}(biased)
        }}""",
        kind,
        (CHANNELS, FILTERS),
        w_scales=np.linspace(0.001, 0.004, FILTERS),
        bias=np.linspace(-1, 1, FILTERS),
    )
    for rows in (1, 7, 30):
        x = np.random.default_rng(rows).normal(1, 1, (1, rows, CHANNELS)).astype(np.float32)
        Pair(model, backends="cpu").check(x=x)
    quantize, cast, product = steps_of(model, x)
    assert (quantize.name, cast.name) == ("dynamic_quantize", "cast")
    assert product.origin.startswith("MatMulInteger")


@pytest.mark.parametrize("kind", ["uint8", "narrow"])
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_a_convolution_takes_a_bias_that_the_run_quantises(kind, rank):
    sides = ", ".join("ABC"[:rank])
    model = model_of(
        f"""g (float[1, {CHANNELS}, {sides}] x) => (float[1, {FILTERS}, {sides}] y) {{
            q, scale, zero = DynamicQuantizeLinear(x)
            sums = ConvInteger<pads = {[1] * 2 * rank}>(q, w, zero, w_zero)
            unit = Mul(scale, w_scale)
            units = Div(bias, unit)
            floored = Floor(units)
            whole = Cast<to = 6>(floored)
            biased = Add(sums, whole)
            real = Cast<to = 1>(biased)
            scaled = Mul(real, unit)
            y = Relu(scaled)
        }}""",
        kind,
        (FILTERS, CHANNELS, *[3] * rank),
        w_scale=0.002,
        bias=np.linspace(-1, 1, FILTERS).reshape(1, -1, *[1] * rank),
    )
    x = np.random.default_rng(1).normal(1, 1, (1, CHANNELS, *[5] * rank)).astype(np.float32)
    Pair(model, backends="cpu").check(x=x)
    assert any(step.name.startswith("conv+cast+multiply") for step in steps_of(model, x))


@pytest.mark.parametrize("groups", [1, 2])
def test_a_convolution_by_computed_weights_makes_up_for_their_zero_point(groups):
    model = onnx_nodes.parse(
        f"""g (uint8[1, 8, 6, 5] x, uint8[6, {8 // groups}, 3, 3] w, uint8 a, uint8 b)
            => (int32[1, 6, 6, 5] y) {{
            y = ConvInteger<pads = [1, 1, 1, 1], group = {groups}>(x, w, a, b)
        }}""",
        21,
    )
    rng = np.random.default_rng(groups)
    Pair(model.SerializeToString(), backends="cpu").check(
        x=rng.integers(0, 256, (1, 8, 6, 5), np.uint8),
        w=rng.integers(0, 256, (6, 8 // groups, 3, 3), np.uint8),
        a=np.array(37, np.uint8),
        b=np.array(201, np.uint8),
    )
