"""`reference` is the oracle, and no model meets it under the default options."""

import numpy as np
import pytest

import ulna
from helpers import seeded_inputs
from onnx_nodes import Node

# For the models whose free extents can't all be 1.
SHAPES = {
    "nnsplit_bidi_lstm": {"input": (1, 64)},
    "ppocr_v3_text_det": {"x": (1, 3, 64, 96)},
    "silero_vad": {"input": (1, 576), "state": (2, 1, 128)},
    "yunet_n_dynamic": {"input": (1, 3, 64, 96)},
}


def steps_of(session, feed):
    return [event for event in session.profile(feed) if event.kind == "step"]


def test_no_stage_of_a_real_model_has_a_step_on_reference(models):
    paths = [*models.glob("tflite/*.tflite"), *models.glob("onnx/*.onnx")]
    paths = [path for path in paths if not path.name.startswith("unsupported")]
    assert paths
    for path in paths:
        session = ulna.load(path, threads=1)
        feed = seeded_inputs(session, shapes=SHAPES.get(path.stem))
        if "sr" in feed:
            feed["sr"] = np.array(16000)
        assert {step.backend for step in steps_of(session, feed)} == {"cpu"}, path.name


def test_a_node_without_a_kernel_is_evaluated_plainly_on_cpu():
    node = Node("Atan", np.array([0.5, 3]), opset=22)
    (step,) = steps_of(node.load(), node.feed)
    assert (step.backend, step.kernel) == ("cpu", "plain")
    np.testing.assert_allclose(node.run()[0], np.arctan([0.5, 3]))


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize("place", [0, 40, 69])
def test_a_zero_anywhere_among_integer_divisors_is_an_error(dtype, place):
    divisors = np.full(70, np.iinfo(dtype).min, dtype)
    Node("Div", divisors, divisors).check()
    divisors[place] = 0
    with pytest.raises(ulna.Error, match="divided by zero"):
        Node("Div", divisors, divisors).run()


@pytest.mark.parametrize("index", [4, -5, 2**40])
@pytest.mark.parametrize("operator", ["GatherElements", "GatherND", "ScatterElements", "ScatterND"])
def test_an_index_out_of_range_is_an_error(operator, index):
    indices = np.zeros((700, 1), np.int64)
    indices[600] = index
    updates = [np.ones((700, 1), np.float32)] * operator.startswith("Scatter")
    with pytest.raises(ulna.Error, match=f"index {index} is out of range for an axis of 4"):
        Node(operator, np.ones((4, 1), np.float32), indices, *updates).run()
