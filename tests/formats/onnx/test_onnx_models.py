"""Real ONNX models, against ONNX Runtime and their publishers' known answers."""

import json
import wave
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper
from PIL import Image, ImageDraw

import ulna
from helpers import relative_l2, seeded_inputs
from onnx_nodes import BACKENDS, load_peer


def photo(models, name, width, height):
    """As [1, 3, height, width] floats from 0 to 255."""
    image = Image.open(models / "inputs" / name).convert("RGB").resize((width, height))
    return np.asarray(image, np.float32).transpose(2, 0, 1)[None]


def label(models, index):
    return (models / "inputs/imagenet_labels_1001.txt").read_text().splitlines()[index]


def every_way():
    """Options for `reference`, and for `cpu` alone on each instruction set and thread count."""
    yield {"backends": "reference"}
    for isa in ulna.instruction_sets():
        for threads in (1, 2):
            yield {"backends": "cpu", "isa": isa, "threads": threads}


def check_agreement(path, inputs, ways=None, tolerance=1e-4):
    """Runs each list of `inputs` in one session for each way, and gives the last outputs."""
    peer = load_peer(path)
    sessions = [
        ulna.load(path, **options) for options in ways or ({"backends": b} for b in BACKENDS)
    ]
    for arrays in inputs:
        feed = {spec.name: x for spec, x in zip(sessions[0].inputs, arrays, strict=True)}
        expected = peer.run(None, feed)
        for session in sessions:
            outputs = list(session.run(feed).values())
            for actual, wanted in zip(outputs, expected, strict=True):
                assert actual.dtype == wanted.dtype
                # ONNX Runtime's sigmoid is this far off, even where its results are all tiny.
                close = np.abs(actual - wanted).max() <= 2e-7
                assert close or relative_l2(actual, wanted) <= tolerance, (
                    session.backends,
                    session.isa,
                )
    return outputs


def test_mnist(models):
    x, expected = (
        numpy_helper.to_array(onnx.load_tensor(models / f"inputs/mnist_8_{role}_0.pb"))
        for role in ("input", "output")
    )
    (scores,) = check_agreement(models / "onnx/mnist_8.onnx", [[x]], every_way())
    assert relative_l2(scores, expected) <= 1e-4


def test_super_resolution(models):
    path = models / "onnx/super_resolution_espcn.onnx"
    check_agreement(path, [seeded_inputs(ulna.load(path)).values()], every_way())


def test_ultraface(models):
    x = (photo(models, "grace_hopper.bmp", 320, 240) - 127) / 128
    scores, _ = check_agreement(models / "onnx/ultraface_rfb_320.onnx", [[x]], every_way())
    assert scores[..., 1].max() > 0.99


def check_integer_classifier(path, x):
    scores = ulna.load(path, backends="reference")(x)
    for options in every_way():
        np.testing.assert_array_equal(ulna.load(path, **options)(x), scores, str(options))
    # Otherwise ONNX Runtime's uint8 by int8 products saturate on processors without VNNI.
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.x64quantprecision", "1")
    options.log_severity_level = 4
    (expected,) = onnxruntime.InferenceSession(path, options).run(None, {"input": x})
    assert relative_l2(scores, expected) <= 0.05
    return scores.argmax()


def test_mobilenet_between_quantise_nodes(models):
    x = photo(models, "parrot.jpg", 128, 128).transpose(0, 2, 3, 1).astype(np.uint8)
    best = check_integer_classifier(models / "onnx/mobilenet_v1_05_128_uint8_qdq.onnx", x)
    assert label(models, best) == "macaw"


def test_shufflenet_of_integer_operators(models):
    mean, deviation = np.float32([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    x = (photo(models, "parrot.jpg", 224, 224) / 255 - mean) / deviation
    best = check_integer_classifier(models / "onnx/shufflenet_v2_int8_qoperator.onnx", x)
    assert label(models, best + 1) == "macaw"


def test_squeezenet_in_float16(models):
    x = (photo(models, "parrot.jpg", 224, 224)[:, ::-1] - 120).astype(np.float16)
    (scores,) = check_agreement(models / "onnx/squeezenet_f16.onnx", [[x]], tolerance=5e-3)
    assert label(models, scores.argmax() + 1) == "macaw"


def test_magika(models):
    def features(path):
        content = np.frombuffer(path.read_bytes(), np.uint8)
        return np.r_[content[:1024], content[-1024:]].astype(np.int32)

    config = models / "inputs/magika_v3_3_config.json"
    batch = np.stack([features(Path(__file__)), features(models / "inputs/parrot.jpg")])
    (scores,) = check_agreement(models / "onnx/magika_v3_3.onnx", [[batch[:1]], [batch]])
    labels = json.loads(config.read_text())["target_labels_space"]
    assert [labels[best] for best in scores.argmax(1)] == ["python", "jpeg"]


def test_sentence_splitter(models):
    known = np.load(models / "inputs/nnsplit_bidi_lstm_io.npz")
    text = known["input"]
    (scores,) = check_agreement(models / "onnx/nnsplit_bidi_lstm.onnx", [[text[:1, :9]], [text]])
    assert relative_l2(scores, known["Add_26"]) <= 1e-4


def test_text_detector(models):
    page = Image.new("RGB", (160, 64), "white")
    ImageDraw.Draw(page).text((8, 16), "Hello, world", "black", font_size=24)
    x = np.asarray(page, np.float32).transpose(2, 0, 1)[None] / 127.5 - 1
    inputs = [[np.concatenate([x[..., :64], x[..., 64:128]])], [x]]
    (mask,) = check_agreement(models / "onnx/ppocr_v3_text_det.onnx", inputs)
    assert mask[0, 0, 30, 80] > 0.9 > 0.1 > mask[0, 0, 60, 80]


def test_face_detector_at_changing_sizes(models):
    inputs = [[photo(models, "grace_hopper.bmp", *size)] for size in [(96, 128), (224, 256)]]
    check_agreement(models / "onnx/yunet_n_dynamic.onnx", inputs)


def test_style_transfer(models):
    path = models / "onnx/style_transfer_candy.onnx"
    check_agreement(path, [[photo(models, "cat.bmp", 720, 720)]], [{"backends": "cpu"}])


@pytest.mark.parametrize("backends", BACKENDS)
@pytest.mark.parametrize(
    ("name", "rate"),
    [("silero_vad", 16000), ("silero_vad", 8000), ("silero_vad_openvino_16k", 16000)],
)
def test_voice_activity_over_a_stream(models, name, rate, backends):
    with wave.open(str(models / "inputs/speech_16k.wav")) as recording:
        samples = np.frombuffer(recording.readframes(16000), np.int16)[:: 16000 // rate]
    hop = rate * 32 // 1000
    frames = np.lib.stride_tricks.sliding_window_view(samples / np.float32(32768), hop + hop // 8)

    path = models / f"onnx/{name}.onnx"
    session, peer = ulna.load(path, backends=backends), load_peer(path)
    fixed = {"sr": np.array(rate)} if len(session.inputs) == 3 else {}
    state = peer_state = np.zeros((2, 1, 128), np.float32)
    speech = []
    for frame in np.ascontiguousarray(frames[::hop, None]):
        score, state = session.run({"input": frame, "state": state} | fixed).values()
        expected, peer_state = peer.run(None, {"input": frame, "state": peer_state} | fixed)
        np.testing.assert_allclose(score, expected, atol=1e-4)
        assert relative_l2(state, peer_state) <= 1e-4
        speech.append(score.item())
    assert max(speech) > 0.9
