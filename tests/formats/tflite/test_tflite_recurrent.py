"""How recurrent layers are planned. test_tflite_operators.py compares their values with LiteRT."""

import numpy as np
import pytest

import ulna
from test_tflite_operators import draw_case
from tflite_writer import write


@pytest.mark.parametrize(
    ("operator", "dtype", "kind"),
    [
        ("BIDIRECTIONAL_SEQUENCE_LSTM", "float32", "lstm"),
        ("BIDIRECTIONAL_SEQUENCE_RNN", "float32", "rnn"),
        ("UNIDIRECTIONAL_SEQUENCE_LSTM", "float32", "lstm"),
        ("UNIDIRECTIONAL_SEQUENCE_LSTM", "int8", "quantized_lstm"),
        ("UNIDIRECTIONAL_SEQUENCE_RNN", "float32", "rnn"),
    ],
)
@pytest.mark.parametrize("seed", range(6))
def test_a_layer_is_one_step_with_kernels(operator, dtype, kind, seed):
    draw, _ = draw_case(operator, dtype, seed)
    steps = ulna.load(write(draw.graph)).report().steps
    kernels = [step.kernel.split()[0] for step in steps if step.op == kind]
    # Directions that differ in their peepholes are a step each.
    assert kernels in (["recurrent"], ["recurrent"] * (1 + operator.startswith("BI")))


@pytest.mark.parametrize(
    "operator", ["BIDIRECTIONAL_SEQUENCE_LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM", "RNN", "SVDF"]
)
@pytest.mark.parametrize("seed", range(6))
def test_a_back_end_without_the_operator_gets_its_steps(operator, seed):
    draw, feeds = draw_case(operator, "float32", seed)
    whole, unrolled = (ulna.load(write(draw.graph), backends=name) for name in ("cpu", "tosa"))
    for feed in feeds:
        pairs = zip(unrolled.run(feed).values(), whole.run(feed).values(), strict=True)
        for actual, expected in pairs:
            np.testing.assert_allclose(actual, expected, 1e-4, 2e-5)
