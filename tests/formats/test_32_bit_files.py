"""Files in a 32-bit process: the same as in any other, or refused, but never cut to 32 bits."""

import os
import shutil
import struct
import subprocess

import numpy as np
import pytest

import tiny_models as tiny
import ulna
from emulation import ARMV7, Processor
from helpers import ROOT

pytestmark = [pytest.mark.emulated, pytest.mark.armv7]

BOARD = Processor(ARMV7, "cortex-a7")
DIGITS = tiny.DEMO / "digits.onnx"
KEPT = ROOT / "tests/formats/saved/kept"
TOO_LARGE = "more than a 32-bit process can address"


def refusal(*arguments):
    command = BOARD.command_line("bin/ulna", *arguments)
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 1, done.stderr
    return done.stderr


def lengthened(source, folder, size):
    """A copy that ends in a hole, which takes no room on the disk."""
    path = shutil.copyfile(source, folder / source.name)
    os.truncate(path, size)
    return path


@pytest.mark.parametrize(
    "name",
    [
        "tflite/mlperf_resnet8_f32.tflite",
        "tflite/mlperf_vww_int8.tflite",
        "tflite/mnist_lstm_int8.tflite",
        "onnx/mnist_8.onnx",
    ],
)
def test_a_saved_model_is_the_same_bytes_as_on_x86(models, name, tmp_path):
    ulna.load(models / name).save(tmp_path / "wide.ulna")
    BOARD.ulna("convert", models / name, tmp_path / "narrow.ulna")
    assert (tmp_path / "narrow.ulna").read_bytes() == (tmp_path / "wide.ulna").read_bytes()


@pytest.mark.parametrize("path", sorted(KEPT.glob("*.ulna")), ids=lambda path: path.stem)
def test_files_of_every_version_open(path, tmp_path):
    arrays = np.load(path.with_suffix(".npz"))
    inputs = [arrays[f"in_0_{i}"] for i in range(len(ulna.load(path).inputs))]
    outputs = BOARD.outputs(path, inputs, tmp_path, "--exact")
    assert outputs
    for i, output in enumerate(outputs):
        assert ulna.difference(output, arrays[f"out_0_{i}"]).agrees


@pytest.mark.parametrize("extra", [1 << 31, 1 << 32])
@pytest.mark.parametrize("cached", [False, True])
def test_a_model_beyond_the_address_space_is_refused(extra, cached, tmp_path):
    size = DIGITS.stat().st_size + extra
    flags = ["--cache-dir", tmp_path / "cache"] if cached else []
    message = refusal("run", lengthened(DIGITS, tmp_path, size), *flags)
    assert f"{size} bytes, which is {TOO_LARGE}" in message
    assert "64-bit system" in message


def test_a_flat_buffer_of_64_mib_loads(models, tmp_path):
    """What a reader may copy is 64 times its file, which here is 2^32."""
    model = lengthened(models / "tflite/micro_speech_int8.tflite", tmp_path, 64 << 20)
    assert BOARD.ulna("inspect", model)["outputs"]


def test_a_file_dated_after_2038_loads(tmp_path):
    model = shutil.copyfile(DIGITS, tmp_path / "model.onnx")
    os.utime(model, (1 << 32, 1 << 32))
    assert BOARD.ulna("inspect", model)["outputs"]


def test_an_onnx_field_of_negative_length_is_refused(tmp_path):
    """As 32 bits, the length of this doc_string leads back to its own start."""
    field = b"\x32\xfa\xff\xff\xff\x0f"
    model = tiny.saved(tmp_path, tiny.identity([1]) + field)
    assert "truncated" in refusal("run", model)


def test_an_array_beyond_the_address_space_is_refused(tmp_path):
    with (tmp_path / "x.npy").open("wb") as file:
        header = {"descr": "|u1", "fortran_order": False, "shape": ((1 << 32) + 4,)}
        np.lib.format.write_array_header_1_0(file, header)
        file.write(bytes(4))
    model = tiny.saved(tmp_path, tiny.identity([None], "uint8"))
    assert TOO_LARGE in refusal("run", model, tmp_path / "x.npy")


def test_a_png_chunk_of_negative_length_ends_the_file(tmp_path):
    """As 32 bits, this one too leads back to its own start."""
    picture = tmp_path / "digit.png"
    picture.write_bytes((tiny.DEMO / "digit.png").read_bytes() + struct.pack(">i4s", -12, b"junk"))
    result = BOARD.ulna("run", DIGITS, picture, "--pixels=unit")
    assert result["outputs"][0]["top"][0]["index"] == 7
