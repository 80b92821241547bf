"""Streams of real stateful models: reset and clone."""

import numpy as np
import pytest

import ulna
from helpers import seeded_inputs

STATEFUL = [
    "lyra_gan_decoder",
    "micro_wake_word_okay_nabu_int8",
    "mnist_lstm_f32",
    "mnist_lstm_int8",
    "keyword_scrambled_svdf_int8",
]


def stream(session, seeds):
    return [session.run(seeded_inputs(session, seed)) for seed in seeds]


@pytest.mark.parametrize("name", STATEFUL)
def test_reset_and_clone_repeat_the_stream(models, name):
    session = ulna.load(models / "tflite" / f"{name}.tflite")
    expected = stream(session, range(12))

    session.reset()
    np.testing.assert_equal(stream(session, range(6)), expected[:6])
    clone = session.clone()
    stream(session, range(100, 103))
    np.testing.assert_equal(stream(clone, range(6, 12)), expected[6:])


def test_earlier_frames_change_the_result(models):
    session = ulna.load(models / "tflite/lyra_gan_decoder.tflite")
    first, second = (next(iter(outputs.values())) for outputs in stream(session, [0, 0]))
    assert not np.array_equal(first, second)
