"""The `opencl` plug-in on whole models. tests/backends/opencl has its operator table."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

import ulna
from arm_tools import working_steps
from helpers import ROOT, relative_l2, seeded_inputs
from onnx_nodes import load_peer, parse
from test_tflite_models import CPU_ALONE, INTEGER, assert_same_bits, oracle_for
from test_tosa_models import ONNX

DEMO = ROOT / "examples/demo"


@pytest.mark.parametrize("name", CPU_ALONE)
def test_tflite_model_runs_wholly_on_the_device(models, name):
    oracle = oracle_for(models, name)
    results = oracle.run(backends="opencl")
    oracle.check(results)
    if name in INTEGER:
        assert_same_bits(results, oracle.run(backends="cpu"))


@pytest.mark.parametrize("name", ONNX)
def test_onnx_model_runs_wholly_on_the_device(models, name):
    path = models / "onnx" / f"{name}.onnx"
    session = ulna.load(path, backends="opencl")
    feed = seeded_inputs(session)
    for compared in zip(session.run(feed).values(), load_peer(path).run(None, feed), strict=True):
        assert relative_l2(*compared) <= 1e-4


@pytest.mark.parametrize("name", ["mnist_lstm_f32", "ssd_mobilenet_v1_coco_uint8"])
def test_a_model_is_split_with_the_cpu(models, name):
    oracle = oracle_for(models, name)
    backends = "opencl,cpu,reference"
    steps = working_steps(ulna.load(oracle.path, backends=backends))
    assert {"opencl", "cpu"} <= {step.backend for step in steps}
    oracle.check(oracle.run(backends=backends))


def test_fast_math_stays_close(models):
    oracle = oracle_for(models, "mlperf_vww_f32")
    (error,) = oracle.distances(oracle.run(backends="opencl", fast_math=True))
    assert 1e-6 < error < 1e-2


@pytest.fixture
def classify(cli, tmp_path):
    """Runs the demo in a new process, with its cache in `tmp_path`, and gives its stderr."""

    def run(*options):
        flags = [f"--backend-option=opencl.{option}" for option in (f"cache={tmp_path}", *options)]
        flags += ["--backends", "opencl", "--labels", DEMO / "labels.txt", "--top", 1]
        done = cli("run", DEMO / "digits.onnx", DEMO / "digit.png", "--pixels=unit", *flags)
        assert done.stdout.endswith("seven\n")
        return done.stderr

    return run


def stamps(folder):
    return {file: file.stat().st_mtime_ns for file in folder.iterdir()}


def test_binaries_are_reused_and_damaged_ones_rebuilt(classify, tmp_path):
    assert classify() == ""
    written = stamps(tmp_path)
    classify()
    assert stamps(tmp_path) == written

    cut, flipped, swapped, *others = written
    swapped.write_bytes(cut.read_bytes())
    cut.write_bytes(cut.read_bytes()[:100])
    content = bytearray(flipped.read_bytes())
    content[len(content) // 2] ^= 1
    flipped.write_bytes(content)
    damaged = stamps(tmp_path)
    classify()
    assert {file for file, time in stamps(tmp_path).items() if damaged[file] == time} == set(others)


def test_tuning_shows_progress_and_is_remembered(classify):
    assert "opencl: tuning" in classify("tune=on")
    assert classify("tune=on") == ""


def test_the_profile_has_the_device_times(cli):
    arguments = ["--backends", "opencl", "--runs", 3, "--json"]
    steps = json.loads(cli("profile", DEMO / "digits.onnx", *arguments).stdout)["steps"]
    products = [step for step in steps if step["kernel"].startswith("gemm")]
    assert products and all(step["device_ms"] > 0 for step in products)


def test_without_a_driver_only_this_back_end_is_missing(cli, tmp_path):
    env = os.environ | {"OCL_ICD_VENDORS": str(tmp_path)}
    assert "no OpenCL driver offers a device" in cli("backends", env=env).stdout
    arguments = ["run", DEMO / "digits.onnx", DEMO / "digit.png", "--pixels=unit"]
    cli(*arguments, env=env)
    refusal = cli(*arguments, "--backends", "opencl,cpu", env=env, status=1).stderr
    assert "install your GPU's driver" in refusal


@pytest.mark.parametrize(
    ("options", "words"), [({"device": "99"}, "choose from 0"), ({"tune": "yes"}, "on or off")]
)
def test_wrong_options_are_refused(options, words):
    with pytest.raises(ulna.Error, match=words):
        ulna.load(DEMO / "digits.onnx", backends="opencl", backend_options={"opencl": options})


@pytest.mark.parametrize("misalignment", [0, 4], ids=["imported", "copied"])
def test_a_forked_child_gets_an_error_and_does_not_hang(misalignment):
    script = """
import os, sys, numpy, ulna
session = ulna.load(sys.argv[1], backends="opencl")
memory = numpy.zeros(1024, "u1")
offset = -memory.ctypes.data % 64 + int(sys.argv[2])
x = numpy.ndarray(session.inputs[0].default_shape, "f4", memory, offset)
session(x)
if os.fork() == 0:
    try:
        session(x)
    except ulna.Error as error:
        print(error, flush=True)
    os._exit(0)
os.wait()
"""
    command = [sys.executable, "-c", script, DEMO / "digits.onnx", str(misalignment)]
    assert "after a fork" in subprocess.check_output(command, text=True, timeout=120)


def test_results_stay_as_they_were_after_later_runs():
    session = ulna.load(DEMO / "digits.onnx", backends="opencl")
    first = session.run(seeded_inputs(session, 1))
    kept = {name: array.copy() for name, array in first.items()}
    session.run(seeded_inputs(session, 2))
    np.testing.assert_equal(first, kept)


def test_without_the_loader_library_nothing_else_complains(cli, tmp_path):
    (tmp_path / "libOpenCL.so.1").touch()
    env = os.environ | {"LD_LIBRARY_PATH": str(tmp_path), "ULNA_BACKEND_PATH": ""}
    listed = json.loads(cli("backends", "--json", env=env).stdout)["backends"]
    assert [backend["id"] for backend in listed if not backend["available"]] == ["opencl"]
    done = cli("run", DEMO / "digits.onnx", DEMO / "digit.png", "--pixels=unit", env=env)
    assert done.stderr == ""


def test_an_arena_that_no_buffer_holds_is_split_into_blobs(tmp_path):
    """With this limit PoCL's largest buffer is 256 MiB, and two tensors of 137 MiB live at once."""
    model = parse("""rows (float[6000, 1] x, float[1, 6000] y) => (float[6000, 1] largest)
    <int64[1] last = {1}> {
        sum = Add(x, y)
        shares = Softmax(sum)
        joined = Add(sum, shares)
        largest = ReduceMax(joined, last)
    }""")
    (tmp_path / "rows.onnx").write_bytes(model.SerializeToString())
    script = """
import sys, numpy, ulna
session = ulna.load(sys.argv[1], backends="opencl")
assert session.report().memory.arena_bytes > 256 << 20
x = numpy.linspace(0, 1, 6000, dtype="f4")[:, None]
largest = session.run({"x": x, "y": numpy.zeros((1, 6000), "f4")})["largest"]
numpy.testing.assert_allclose(largest, x + 1 / 6000, atol=1e-6)
"""
    command = [sys.executable, "-c", script, tmp_path / "rows.onnx"]
    subprocess.run(command, env=os.environ | {"POCL_MEMORY_LIMIT": "1"}, check=True, timeout=120)
