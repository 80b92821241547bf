"""RNN, GRU and LSTM in each of their forms, beside ONNX Runtime."""

import numpy as np
import pytest
from onnx import helper, numpy_helper

import ulna
from onnx_nodes import Fixed, Node, floats, run_peer

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
DIRECTIONS = ["forward", "reverse", "bidirectional"]
UNITS = 4


def layer(name, lengths=None, *, steps=5, batch=3, keep=Fixed, peepholes=False, **attributes):
    rng = np.random.default_rng(0)
    ways = 2 if attributes.get("direction") == "bidirectional" else 1
    rows = UNITS * GATES[name]
    weights = [keep(floats(rng, ways, *shape)) for shape in [(rows, 6), (rows, UNITS), (2 * rows,)]]
    turn = (lambda x: x.swapaxes(0, 1).copy()) if attributes.get("layout") else (lambda x: x)
    states = [turn(floats(rng, ways, batch, UNITS)) for _ in range(2 if name == "LSTM" else 1)]
    operands = [
        turn(floats(rng, steps, batch, 6)),
        *weights,
        lengths and np.int32(lengths),
        *states,
    ]
    if peepholes:
        operands.append(keep(floats(rng, ways, 3 * UNITS)))
    return Node(name, *operands, outputs=1 + len(states), hidden_size=UNITS, **attributes)


def activations(*names, alpha, beta=()):
    given = {"activations": names, "activation_alpha": alpha, "activation_beta": beta}
    return {key: list(values) for key, values in given.items() if values}


FORMS = [
    ("LSTM", None, {}),
    ("LSTM", [2, 5, 0], {}),
    ("LSTM", None, {"clip": 0.4}),
    ("LSTM", None, {"input_forget": 1}),
    ("LSTM", [5, 2, 1], {"peepholes": True}),
    ("LSTM", None, {"keep": np.asarray, "peepholes": True}),
    ("LSTM", None, activations("HardSigmoid", "Relu", "Softsign", alpha=[0.3], beta=[0.4])),
    ("GRU", None, {}),
    ("GRU", [0, 5, 2], {"keep": np.asarray, "clip": 0.5}),
    ("GRU", [3, 5, 1], {"linear_before_reset": 1}),
    ("GRU", None, activations("Affine", "ScaledTanh", alpha=[0.2, 0.9], beta=[0.5, 0.7])),
    ("RNN", [3, 5, 1], activations("LeakyRelu", alpha=[0.2])),
    ("RNN", None, activations("Elu", alpha=[0.5])),
    ("RNN", None, activations("ThresholdedRelu", alpha=[0.1])),
    ("RNN", [0, 0, 0], {}),
]


def form(name, lengths, attributes, direction):
    ways = 2 if direction == "bidirectional" else 1
    attributes = {k: v * ways if isinstance(v, list) else v for k, v in attributes.items()}
    return layer(name, lengths, direction=direction, **attributes)


def with_free_extents(node):
    """Its steps and its batch become free."""
    x, *others = (value.type.tensor_type.shape.dim for value in node.model.graph.input)
    x[0].dim_param = "steps"
    for shape in (x, *others):
        shape[min(len(shape) - 1, 1)].dim_param = "batch"
    return node


@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize(("name", "lengths", "attributes"), FORMS)
def test_each_form(name, lengths, attributes, direction):
    node = form(name, lengths, attributes, direction)
    node.check()
    steps = node.load().report().steps
    assert [step.backend for step in steps if step.op == name.lower()] == ["cpu"]


@pytest.mark.parametrize(("name", "lengths", "attributes"), FORMS)
def test_a_back_end_without_the_operator_gets_its_steps(name, lengths, attributes):
    node = form(name, lengths, attributes, "bidirectional")
    outputs = node.load(backends="tosa").run(node.feed).values()
    for actual, expected in zip(outputs, run_peer(node.model, node.feed), strict=True):
        np.testing.assert_allclose(actual, expected, 1e-4, 2e-5)


def test_the_directions_may_have_different_activations():
    names = ["Sigmoid", "Tanh", "Tanh", "Sigmoid", "Relu", "Softplus"]
    layer("LSTM", [5, 2, 4], direction="bidirectional", activations=names).check()


@pytest.mark.parametrize("name", GATES)
def test_the_batch_may_come_first(name):
    """ONNX Runtime has only the usual layout."""
    usual = layer(name, [5, 2, 4], direction="bidirectional")
    y, *states = run_peer(usual.model, usual.feed)
    turned = layer(name, [5, 2, 4], direction="bidirectional", layout=1)
    turned.check(y.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in states))


@pytest.mark.parametrize("name", GATES)
def test_one_plan_serves_every_length_and_batch(name):
    model = with_free_extents(layer(name, [5, 2, 4], direction="bidirectional")).model
    session = ulna.load(model.SerializeToString(), threads=2)
    plans = 0
    for steps, batch in [(5, 3), (900, 7), (9, 70), (3, 5)]:
        lengths = [steps - i % steps for i in range(batch)][::-1]
        feed = layer(name, lengths, steps=steps, batch=batch, direction="bidirectional").feed
        plans += sum(event.name == "plan" for event in session.profile(feed))
        for actual, expected in zip(session.run(feed).values(), run_peer(model, feed), strict=True):
            np.testing.assert_allclose(actual[:9], expected[:9], 1e-3, 1e-3)
        assert plans <= 1


@pytest.mark.parametrize("backends", ["cpu", "reference"])
@pytest.mark.parametrize("length", [-1, 6])
def test_a_length_out_of_range_is_refused(length, backends):
    node = layer("GRU", [1, length, 2])
    with pytest.raises(
        ulna.Error, match=f"length is {length}, but must be from 0 to the input's 5"
    ):
        node.load(backends=backends).run(node.feed)


def test_a_sequence_without_steps_keeps_its_state():
    node = layer("GRU", steps=0)
    node.check(np.zeros((0, 1, 3, UNITS), np.float32), node.feed["x5"])


def kernel_of(session, kind):
    (kernel,) = (step.kernel for step in session.report().steps if step.op == kind)
    return kernel


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize("columns", [(), (4 * 24,)])
def test_a_dynamically_quantised_lstm_rounds_as_onnx_runtime_does(dtype, columns, tmp_path):
    rng = np.random.default_rng(0)
    # With seven bits, ONNX Runtime's byte products on AVX2 don't saturate.
    middle = 0 if dtype == np.int8 else 120
    weights = [Fixed((rng.integers(-60, 60, (2, k, 96)) + middle).astype(dtype)) for k in (10, 24)]
    scaling = (
        Fixed(floats(rng, 2, *columns) / 999 + 0.005),
        Fixed(np.full((2, *columns), middle, dtype)),
    )
    operands = (
        floats(rng, 4, 1, 10),
        *weights,
        Fixed(floats(rng, 2, 192)),
        *[None] * 4,
        *scaling * 2,
    )
    node = Node(
        "com.microsoft:DynamicQuantizeLSTM", *operands, hidden_size=24, direction="bidirectional"
    )
    node.check(atol=1e-4)
    assert kernel_of(node.load(), "lstm") == "recurrent i8*q8"
    # Unrolled, only weights without a zero point meet a rounded state.
    if dtype == np.int8:
        np.testing.assert_allclose(
            node.load(backends="tosa")(node.feed["x0"]), node.run()[0], atol=1e-4
        )
    node.load().save(tmp_path / "m.ulna")
    np.testing.assert_equal(ulna.load(tmp_path / "m.ulna")(node.feed["x0"]), node.run()[0])


@pytest.mark.parametrize("axis", [0, 1])
def test_dequantised_weights_stay_narrow(axis):
    node = layer("GRU", direction="bidirectional")
    graph = node.model.graph
    (weights,) = (tensor for tensor in graph.initializer if tensor.name == "x2")
    steps = (numpy_helper.to_array(weights) * 127).astype(np.int8)
    scales = np.linspace(0.002, 0.008, steps.shape[axis], dtype=np.float32)
    weights.CopyFrom(numpy_helper.from_array(steps, "steps"))
    graph.initializer.append(numpy_helper.from_array(scales, "scales"))
    graph.node.insert(
        0, helper.make_node("DequantizeLinear", ["steps", "scales"], ["x2"], axis=axis)
    )
    node.check()
    assert kernel_of(node.load(), "gru") == "recurrent f32*q8"


def test_16_bit_weights_stay_narrow():
    rng = np.random.default_rng(0)
    x, *weights = (floats(rng, *shape) / 4 for shape in [(3, 2, 8), (1, 160, 8), (1, 160, 40)])
    halves = [Fixed(matrix.astype(np.float16)) for matrix in weights]
    node = Node("LSTM", x.astype(np.float16), *halves, hidden_size=40)
    node.check(atol=2e-4, rtol=2e-3)
    assert kernel_of(node.load(), "lstm") == "recurrent f32*f16"
