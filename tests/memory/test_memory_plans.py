"""The memory plans of real models, checked from the blocks that `ulna inspect` lists."""

import itertools
import json

import pytest

MODELS = [
    "tflite/blazeface_short_range_f16.tflite",
    "tflite/deeplabv3_257_f32.tflite",
    "tflite/face_landmark_f16.tflite",
    "tflite/micro_speech_int8.tflite",
    "tflite/mlperf_anomaly_int8.tflite",
    "tflite/mlperf_kws_int8.tflite",
    "tflite/mlperf_resnet8_f32.tflite",
    "tflite/mlperf_resnet8_int8.tflite",
    "tflite/mlperf_vww_f32.tflite",
    "tflite/mlperf_vww_int8.tflite",
    "tflite/mobilenet_v1_025_128_uint8.tflite",
    "tflite/mobilenet_v1_025_224_f32.tflite",
    "tflite/mobilenet_v2_224_int8.tflite",
    "tflite/mobilenet_v2_224_uint8.tflite",
    "onnx/mnist_8.onnx",
    "onnx/super_resolution_espcn.onnx",
    "onnx/ultraface_rfb_320.onnx",
]


@pytest.mark.parametrize("flags", ["--threads=1", "--threads=2", "--backends=reference"])
@pytest.mark.parametrize("name", MODELS)
def test_the_arena_is_within_five_percent_of_the_peak(cli, models, name, flags):
    memory = json.loads(cli("inspect", models / name, "--json", flags).stdout)["memory"]
    blocks = memory["blocks"]
    peak = 0
    for step in {block["first"] for block in blocks}:
        live = [block for block in blocks if block["first"] <= step <= block["last"]]
        spans = sorted((block["offset"], block["offset"] + block["bytes"]) for block in live)
        assert all(lower[1] <= upper[0] for lower, upper in itertools.pairwise(spans))
        assert spans[-1][1] <= memory["arena_bytes"]
        peak = max(peak, sum(block["bytes"] for block in live))

    assert memory["lower_bound_bytes"] == peak > 0
    assert memory["unshared_bytes"] == sum(block["bytes"] for block in blocks)
    assert memory["arena_bytes"] <= 1.05 * peak + 4096
