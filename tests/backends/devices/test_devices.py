"""The `gles` and `opencl` plug-ins on whole models. The C++ tests here have the operator table."""

import ctypes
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
RUN_DEMO = ["run", DEMO / "digits.onnx", DEMO / "digit.png", "--pixels=unit"]
SURFACELESS, MAJOR_VERSION, END = 0x31DD, 0x3098, 0x3038
ARRAY_BUFFER, DYNAMIC_COPY, TEXTURE_2D, RGBA, UNSIGNED_BYTE = 0x8892, 0x88EA, 0xDE1, 0x1908, 0x1401


@pytest.fixture(params=["gles", "opencl"])
def backend(request):
    return request.param


@pytest.fixture
def acting_as(build_folder):
    """The environment in which the drivers act like one of the devices in layer/layer.hpp."""
    layer = str(build_folder / "tests/libdriver_layer.so")
    return lambda device: os.environ | {"LD_PRELOAD": layer, "ULNA_TEST_DEVICE": device}


@pytest.mark.parametrize("name", CPU_ALONE)
def test_tflite_model_runs_wholly_on_the_device(backend, models, name):
    oracle = oracle_for(models, name)
    results = oracle.run(backends=backend)
    oracle.check(results)
    if name in INTEGER:
        assert_same_bits(results, oracle.run(backends="cpu"))


@pytest.mark.parametrize("name", ONNX)
def test_onnx_model_runs_wholly_on_the_device(backend, models, name):
    path = models / "onnx" / f"{name}.onnx"
    session = ulna.load(path, backends=backend)
    feed = seeded_inputs(session)
    for compared in zip(session.run(feed).values(), load_peer(path).run(None, feed), strict=True):
        assert relative_l2(*compared) <= 1e-4


@pytest.mark.parametrize("name", ["mnist_lstm_f32", "ssd_mobilenet_v1_coco_uint8"])
def test_a_model_is_split_with_the_cpu(backend, models, name):
    oracle = oracle_for(models, name)
    backends = f"{backend},cpu,reference"
    steps = working_steps(ulna.load(oracle.path, backends=backends))
    assert {backend, "cpu"} <= {step.backend for step in steps}
    oracle.check(oracle.run(backends=backends))


def test_fast_math_stays_close(backend, models):
    oracle = oracle_for(models, "mlperf_vww_f32")
    (error,) = oracle.distances(oracle.run(backends=backend, fast_math=True))
    assert 1e-6 < error < 1e-2


@pytest.fixture
def classify(backend, cli, tmp_path):
    """Runs the demo in a new process, with its cache in `tmp_path`, and gives its stderr."""

    def run(*options):
        flags = [
            f"--backend-option={backend}.{option}" for option in (f"cache={tmp_path}", *options)
        ]
        flags += ["--backends", backend, "--labels", DEMO / "labels.txt", "--top", 1]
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


def test_tuning_shows_progress_and_is_remembered(backend, classify):
    assert f"{backend}: tuning" in classify("tune=on")
    assert classify("tune=on") == ""


def test_the_profile_has_the_device_times(backend, cli):
    arguments = ["--backends", backend, "--runs", 3, "--json"]
    steps = json.loads(cli("profile", DEMO / "digits.onnx", *arguments).stdout)["steps"]
    products = [step for step in steps if step["kernel"].startswith("gemm")]
    assert products and all(step["device_ms"] > 0 for step in products)


def test_without_a_driver_only_this_back_end_is_missing(backend, cli, tmp_path):
    variable = {"gles": "__EGL_VENDOR_LIBRARY_DIRS", "opencl": "OCL_ICD_VENDORS"}[backend]
    env = os.environ | {variable: str(tmp_path), "ULNA_BACKEND_PATH": ""}
    listed = json.loads(cli("backends", "--json", env=env).stdout)["backends"]
    assert [entry["id"] for entry in listed if not entry["available"]] == [backend]
    assert "driver offers a device" in cli("backends", env=env).stdout
    cli(*RUN_DEMO, env=env)
    refusal = cli(*RUN_DEMO, "--backends", f"{backend},cpu", env=env, status=1).stderr
    assert "install your GPU's driver" in refusal


def test_an_embedded_profile_without_long_integers_is_refused_by_name(cli, acting_as):
    refusal = cli(*RUN_DEMO, "--backends", "opencl", env=acting_as("embedded"), status=1).stderr
    assert "lacks 64-bit integers" in refusal


@pytest.mark.parametrize(
    ("device", "backend"), [("mali", "opencl"), ("adreno", "opencl"), ("minimum", "gles")]
)
def test_a_board_runs_all_of_an_int8_model(device, backend, models, acting_as):
    script = """
import sys, numpy, ulna
sessions = [ulna.load(sys.argv[1], backends=backends) for backends in ("cpu", sys.argv[2])]
(spec,) = sessions[0].inputs
x = numpy.random.default_rng(0).integers(0, 256, spec.shape).astype(spec.dtype)
numpy.testing.assert_array_equal(*(session(x) for session in sessions))
"""
    command = [
        sys.executable,
        "-c",
        script,
        models / "tflite/mobilenet_v2_224_int8.tflite",
        backend,
    ]
    subprocess.run(command, env=acting_as(device), check=True, timeout=300)


def test_a_model_is_split_over_both_devices_and_the_cpu(models):
    oracle = oracle_for(models, "ssd_mobilenet_v1_coco_uint8")
    oracle.check(oracle.run(backends="gles,opencl,cpu"))
    # No loop of llvmpipe's is this long, even in a team, and neither device sorts.
    model = parse("""split (float[2200000, 2] x) => (float[1, 1] y, int64[1, 1] place)
    <int64[1] one = {1}, int64[1] first = {0}> {
        squashed = Tanh(x)
        means = ReduceMean(squashed, first)
        y, place = TopK(means, one)
    }""").SerializeToString()
    session = ulna.load(model, backends="gles,opencl,cpu")
    assert {step.backend for step in working_steps(session)} == {"gles", "opencl", "cpu"}
    x = np.random.default_rng(0).random((2_200_000, 2), np.float32)
    means = np.tanh(x).mean(axis=0, dtype=np.float64)
    y, place = session(x)
    assert (y.item(), place.item()) == (pytest.approx(means.max(), rel=1e-5), means.argmax())


@pytest.mark.slow
def test_gles_runs_every_model_that_opencl_does(models):
    for path in sorted([*models.glob("tflite/*.tflite"), *models.glob("onnx/*.onnx")]):
        try:
            session = ulna.load(path, backends="opencl")
            feed = seeded_inputs(session)
            session.run(feed)
        except ulna.Error:
            continue
        results = ulna.load(path, backends="gles").run(feed).values()
        for result, expected in zip(results, ulna.load(path).run(feed).values(), strict=True):
            limit = 1e-4 if result.dtype.kind == "f" else 0
            assert relative_l2(result, expected) <= limit, path.name


@pytest.fixture
def gl():
    """An application's context, and its functions."""
    egl, functions = ctypes.CDLL("libEGL.so.1"), ctypes.CDLL("libGLESv2.so.2")
    egl.eglGetPlatformDisplay.restype = egl.eglCreateContext.restype = ctypes.c_void_p
    display = ctypes.c_void_p(egl.eglGetPlatformDisplay(SURFACELESS, None, None))
    egl.eglInitialize(display, None, None)
    version = (ctypes.c_int * 3)(MAJOR_VERSION, 3, END)
    context = ctypes.c_void_p(egl.eglCreateContext(display, None, None, version))
    assert egl.eglMakeCurrent(display, None, None, context)
    yield functions
    egl.eglMakeCurrent(display, None, None, None)
    egl.eglDestroyContext(display, context)


def sharing(model):
    return ulna.load(model, backends="gles,cpu", backend_options={"gles": {"context": "current"}})


def buffer_of(gl, array):
    name = ctypes.c_uint()
    gl.glGenBuffers(1, ctypes.byref(name))
    gl.glBindBuffer(ARRAY_BUFFER, name)
    gl.glBufferData(ARRAY_BUFFER, ctypes.c_ssize_t(array.nbytes), array.tobytes(), DYNAMIC_COPY)
    return ulna.GlBuffer(name.value)


def test_python_passes_buffers_and_textures(gl):
    session = sharing(
        parse("""twice (float[1, 1, 2, 3] x) => (float[1, 1, 2, 3] y) {
        y = Add(x, x)
    }""").SerializeToString()
    )
    x = np.arange(6, dtype=np.float32).reshape(1, 1, 2, 3)
    between, result = buffer_of(gl, x * 0), np.empty_like(x)
    assert session.run_gl({"x": x}, out=between) == {}
    session.run_gl(between, out={"y": result})
    np.testing.assert_array_equal(result, 4 * x)

    name = ctypes.c_uint()
    gl.glGenTextures(1, ctypes.byref(name))
    gl.glBindTexture(TEXTURE_2D, name)
    gl.glTexImage2D(TEXTURE_2D, 0, RGBA, 2, 1, 0, RGBA, UNSIGNED_BYTE, bytes(range(8)))
    texture = ulna.GlTexture(name.value, mean=[0, 1, 2], deviation=2)
    assert session.run_gl(texture)["y"].ravel().tolist() == [0, 0, 0, 4, 4, 4]
    with pytest.raises(ulna.InvalidArgumentError, match="channel 2 has mean nan"):
        session.run_gl(ulna.GlTexture(name.value, mean=[0, 1], deviation=2))


def test_a_model_that_branches_takes_buffers_too(gl):
    session = sharing(
        parse("""either (float[2] x, bool flag) => (float[2] y) {
        y = If(flag) <then_branch = a () => (float[2] t) { t = Neg(x) },
                      else_branch = b () => (float[2] e) { e = Abs(x) }>
    }""").SerializeToString()
    )
    buffer = buffer_of(gl, np.float32([1, -2]))
    session.run_gl([buffer, True], out=buffer)
    assert session.run_gl([buffer, True])["y"].tolist() == [1, -2]
    assert session.run_gl([buffer, False])["y"].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("options", "words"), [({"device": "99"}, "choose from 0"), ({"tune": "yes"}, "on or off")]
)
def test_wrong_options_are_refused(backend, options, words):
    with pytest.raises(ulna.Error, match=words):
        ulna.load(DEMO / "digits.onnx", backends=backend, backend_options={backend: options})


@pytest.mark.parametrize("misalignment", [0, 4], ids=["imported", "copied"])
def test_a_forked_child_gets_an_error_and_does_not_hang(backend, misalignment):
    script = """
import os, sys, numpy, ulna
session = ulna.load(sys.argv[1], backends=sys.argv[3])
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
    command = [sys.executable, "-c", script, DEMO / "digits.onnx", str(misalignment), backend]
    assert "after a fork" in subprocess.check_output(command, text=True, timeout=120)


def test_results_stay_as_they_were_after_later_runs(backend):
    session = ulna.load(DEMO / "digits.onnx", backends=backend)
    first = session.run(seeded_inputs(session, 1))
    kept = {name: array.copy() for name, array in first.items()}
    session.run(seeded_inputs(session, 2))
    np.testing.assert_equal(first, kept)


def test_without_the_loader_library_nothing_else_complains(backend, cli, tmp_path):
    (tmp_path / {"gles": "libEGL.so.1", "opencl": "libOpenCL.so.1"}[backend]).touch()
    env = os.environ | {"LD_LIBRARY_PATH": str(tmp_path), "ULNA_BACKEND_PATH": ""}
    listed = json.loads(cli("backends", "--json", env=env).stdout)["backends"]
    assert [entry["id"] for entry in listed if not entry["available"]] == [backend]
    assert cli(*RUN_DEMO, env=env).stderr == ""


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
