"""The real TFLite models, against LiteRT and against answers that are known."""

import functools
import wave

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from PIL import Image

import ulna
from helpers import dequantized, random_array, relative_l2
from tflite_writer import REFERENCE, XNNPACK, run_litert, serialize

FLOAT = [
    "basic_pitch_f32",
    "blazeface_full_range_sparse_f16",
    "blazeface_short_range_f16",
    "deeplabv3_257_f32",
    "face_landmark_f16",
    "mlperf_resnet8_f32",
    "mlperf_vww_f32",
    "mnist_lstm_f32",
    "mobilenet_v1_025_224_f32",
    "movie_review_text_f32",
    "recommendation_rnn",
    "selfie_segmentation_f16",
]
INTEGER = [
    "keyword_scrambled_svdf_int8",
    "kws_ds_cnn_small_int16x8",
    "micro_speech_int8",
    "micro_wake_word_okay_nabu_int8",
    "mlperf_anomaly_int8",
    "mlperf_kws_int8",
    "mlperf_resnet8_int8",
    "mlperf_vww_int8",
    "mnist_lstm_int8",
    "mobilenet_v1_025_128_uint8",
    "mobilenet_v2_224_int8",
    "mobilenet_v2_224_uint8",
    "person_detect_int8",
]
# These compute in floats before, between or after their integer operators.
MIXED = [
    "dtln_stage2_hybrid",
    "lyra_gan_decoder",
    "mlperf_kws_hybrid",
    "movenet_lightning_int8",
    "ssd_mobilenet_v1_coco_uint8",
    "yamnet_audio",
]
UNSUPPORTED = {
    "unsupported_edgetpu_mnist_lstm": "edgetpu-custom-op",
    "unsupported_vela_person_detect": "ethos-u",
}
STATEFUL = [
    "keyword_scrambled_svdf_int8",
    "lyra_gan_decoder",
    "micro_wake_word_okay_nabu_int8",
    "mnist_lstm_f32",
    "mnist_lstm_int8",
    "recommendation_rnn",
]
CPU_ALONE = [name for name in FLOAT + INTEGER if name.startswith(("mobilenet", "mlperf"))]
CPU_ALONE += [
    "micro_speech_int8",
    "blazeface_short_range_f16",
    "face_landmark_f16",
    "deeplabv3_257_f32",
]
PHOTOS = {"movenet": "squat.bmp", "mobilenet": "parrot.jpg", "deeplab": "bird_segmentation.bmp"}


def path_of(models, name):
    return models / "tflite" / f"{name}.tflite"


def photo(models, file, spec):
    image = Image.open(models / "inputs" / file).convert("L" if spec.shape[-1] == 1 else "RGB")
    pixels = np.asarray(image.resize(spec.default_shape[2:0:-1])).reshape(spec.default_shape)
    if spec.dtype == np.float32:
        return pixels / np.float32(127.5) - 1
    return (pixels ^ (128 if spec.dtype == np.int8 else 0)).view(spec.dtype)


def speech(models, count):
    with wave.open(str(models / "inputs" / "speech_16k.wav")) as sound:
        return np.frombuffer(sound.readframes(count), np.int16) / np.float32(32768)


def plausible_input(models, name, spec, rng):
    """A photograph or speech if the model takes one: on noise its outputs are mostly rounding."""
    shape = spec.default_shape
    if len(shape) == 4 and shape[1] == shape[2]:
        files = (file for prefix, file in PHOTOS.items() if name.startswith(prefix))
        return photo(models, next(files, "grace_hopper.bmp"), spec)
    if name == "yamnet_audio":
        return speech(models, shape[0])
    if spec.dtype == np.int32:
        return rng.integers(0, 1000, shape, np.int32)
    return random_array(rng, spec.dtype, shape)


def readable_by_litert(path):
    """LiteRT refuses the axis that TensorFlow Lite Micro's converter once gave to biases."""
    if path.stem != "person_detect_int8":
        return path.read_bytes()
    model = schema.ModelT.InitFromPackedBuf(path.read_bytes())
    for tensor in model.subgraphs[0].tensors:
        if len(tensor.shape) == 1 and tensor.quantization:
            tensor.quantization.quantizedDimension = 0
    return serialize(model)


class Oracle:
    """A model's inputs for a sequence of calls, and what LiteRT makes of them."""

    def __init__(self, models, name):
        self.name, self.path = name, path_of(models, name)
        session, rng = ulna.load(self.path), np.random.default_rng(0)
        self.specs = session.outputs
        self.feeds = [
            [plausible_input(models, name, spec, rng) for spec in session.inputs]
            for _ in range(12 if name in STATEFUL else 1)
        ]
        self.content = readable_by_litert(self.path)
        # Of LiteRT's kernels, only XNNPACK has MediaPipe's transposed convolution.
        kernels = XNNPACK if name.startswith("selfie") else REFERENCE
        self.expected = self.stacked(run_litert(self.content, self.feeds, kernels))

    @staticmethod
    def stacked(results):
        return [np.stack(outputs) for outputs in zip(*results, strict=True)]

    def run(self, **options):
        session = ulna.load(self.path, **options)
        return self.stacked([list(session.run(feed).values()) for feed in self.feeds])

    def distances(self, actual):
        return np.array(
            [
                relative_l2(dequantized(a, spec.quantization), dequantized(e, spec.quantization))
                for a, e, spec in zip(actual, self.expected, self.specs, strict=True)
            ]
        )

    @functools.cached_property
    def tolerances(self):
        if self.name in FLOAT:
            return 1e-4
        xnnpack = self.stacked(run_litert(self.content, self.feeds, XNNPACK))
        return np.maximum(0.05, 3 * self.distances(xnnpack))

    def check(self, actual):
        np.testing.assert_array_less(self.distances(actual), self.tolerances)


oracle_for = functools.cache(Oracle)


def assert_same_bits(actual, expected):
    for pair in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(*pair, strict=True)


def test_every_model_is_listed(models):
    found = {path.stem for path in (models / "tflite").glob("*.tflite")}
    assert found == {*FLOAT, *INTEGER, *MIXED, *UNSUPPORTED}


@pytest.mark.parametrize("name", FLOAT + INTEGER + MIXED)
def test_agrees_with_litert_on_every_back_end_and_instruction_set(models, name):
    oracle = oracle_for(models, name)
    plain = oracle.run(backends="reference")
    oracle.check(plain)
    backends = "cpu" if name in CPU_ALONE else None
    for place, isa in enumerate(ulna.instruction_sets()):
        fast = oracle.run(backends=backends, isa=isa, threads=1 + place % 3)
        oracle.check(fast)
        if name in INTEGER:
            assert_same_bits(fast, plain)


@pytest.mark.parametrize("backends", [None, "reference"])
@pytest.mark.parametrize("name", INTEGER)
def test_exact_equals_the_reference_kernels(models, name, backends):
    oracle = oracle_for(models, name)
    backends = backends or ("cpu" if name in CPU_ALONE else None)
    assert_same_bits(oracle.run(backends=backends, exact=True), oracle.expected)


@pytest.mark.parametrize("name", [name for name in MIXED if "hybrid" not in name])
def test_exact_leaves_only_float_rounding_in_a_mixed_model(models, name):
    oracle = oracle_for(models, name)
    assert oracle.distances(oracle.run(backends="reference", exact=True)).max() < 1e-5


@pytest.mark.parametrize("name", STATEFUL)
def test_reset_and_clone(models, name):
    oracle = oracle_for(models, name)
    session = ulna.load(oracle.path)
    first = [list(session.run(feed).values()) for feed in oracle.feeds]
    session.reset()
    for feed, outputs in zip(oracle.feeds, first, strict=True):
        assert_same_bits(session.clone().run(feed).values(), outputs)
        assert_same_bits(session.run(feed).values(), outputs)


@pytest.mark.parametrize(("name", "operator"), UNSUPPORTED.items())
def test_a_model_compiled_for_an_accelerator_is_refused_by_name(models, name, operator):
    with pytest.raises(ulna.UnsupportedError, match=operator):
        ulna.load(path_of(models, name))


def test_the_publishers_answer_for_a_16x8_model(models):
    given, expected = (
        np.load(models / "inputs" / f"kws_ds_cnn_small_int16x8_{role}.npy")
        for role in ("input", "output")
    )
    actual = ulna.load(path_of(models, "kws_ds_cnn_small_int16x8"), exact=True)(given)
    assert relative_l2(actual, expected) < 1e-3


@pytest.mark.parametrize("name", ["mnist_lstm_f32", "mnist_lstm_int8"])
def test_an_lstm_reads_digits(models, name):
    session = ulna.load(path_of(models, name))
    for digit in range(10):
        pixels = np.asarray(Image.open(models / "inputs" / f"digit_{digit}.png").convert("L"))[None]
        session.reset()
        x = (pixels ^ 128).view(np.int8) if "int8" in name else pixels / np.float32(255)
        assert session(x).argmax() == digit


def test_the_person_detector_tells_its_two_samples_apart(models):
    session = ulna.load(path_of(models, "person_detect_int8"))
    for label, file in enumerate(["no_person.bmp", "person.bmp"]):
        # These files hold signed bytes.
        pixels = np.asarray(Image.open(models / "inputs" / file).convert("L")).view(np.int8)
        assert session(pixels.reshape(1, 96, 96, 1)).argmax() == label


def test_yamnet_hears_speech(models):
    assert ulna.load(path_of(models, "yamnet_audio"))(speech(models, 15600)).argmax() == 0
