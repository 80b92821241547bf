"""Recordings and strings as the command's inputs."""

import io
import json

import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose, assert_array_equal

import tiny_models as tiny
from onnx_nodes import ML, parse


def tone(rate, seconds=0.5):
    return 0.5 * np.sin(2 * np.pi * 440 * np.arange(int(rate * seconds)) / rate)


def recording(samples, rate=8000, kind="WAV", subtype=None):
    stream = io.BytesIO()
    soundfile.write(stream, samples, rate, subtype, format=kind)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("kind", "subtype"),
    [("WAV", "PCM_16"), ("WAV", "PCM_24"), ("WAV", "FLOAT"), ("FLAC", None), ("AIFF", None)],
)
def test_formats(feed, kind, subtype):
    assert_allclose(
        feed(recording(tone(8000), 8000, kind, subtype), [None, None]), [tone(8000)], atol=1e-4
    )


def test_channels_are_mixed_and_the_length_is_fitted(feed):
    stereo = recording(np.int16([[100, 300], [-8, -4], [32767, 32767]]))
    assert_array_equal(feed(stereo, [1, 5, 1], "int16").ravel(), [200, -6, 32767, 0, 0])
    assert_array_equal(feed(stereo, [2], "int16"), [200, -6])


def test_resampling(feed):
    samples = feed(recording(tone(44100), 44100), [None], "float32", "--sample-rate", 16000)
    assert_allclose(samples[100:-100], tone(16000)[100:-100], atol=1e-3)


def test_the_rate_of_a_model_s_metadata_is_heeded(cli, models, tmp_path):
    file = tiny.saved(tmp_path, recording(tone(44100, 1), 44100), "tone.wav")
    printed = cli("run", models / "tflite/yamnet_audio.tflite", file).stdout
    assert "resampled to 16000 Hz, cut to the first 15600" in printed and "Sine wave" in printed


@pytest.mark.parametrize(
    ("content", "shape", "message"),
    [
        (recording(tone(8000))[:30], [None], "can't be read as sound"),
        (recording(np.zeros(0)), [None], "no samples"),
        (recording(tone(8000)), [1, 49, 40], "no list of float or int16 samples"),
        (recording(tone(8000)), [1, None, 80], "no list of float or int16 samples"),
    ],
    ids=["truncated", "empty", "features", "free frames"],
)
def test_refusals(feed, content, shape, message):
    assert message in feed(content, shape, status=1)


@pytest.mark.parametrize("content", [b"b\nc\n", b"\xef\xbb\xbfb\r\nc\r\n\r\n", b"b\rc"])
def test_strings_are_lines(cli, tmp_path, content):
    graph = f"""g (string[N] x) => (string[N] y) {{
        y = {ML}.LabelEncoder<keys_strings=["b"], values_strings=["bée"], default_string="?">(x)
    }}"""
    model = tiny.saved(tmp_path, parse(graph).SerializeToString())
    done = cli("run", model, tiny.saved(tmp_path, content, "words"), "--json", "--output", tmp_path)
    assert json.loads(done.stdout)["outputs"][0]["strings"] == ["bée", "?"]
    assert np.load(tmp_path / "y.npy").tolist() == ["bée".encode(), b"?"]
