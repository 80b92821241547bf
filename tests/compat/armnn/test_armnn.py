"""Programs and scripts that were written for Arm NN. runtime_test.cpp has the layer's errors."""

import os
import re
import sys

import numpy as np
import pytest

import tiny_models as tiny
import ulna
import ulna.pyarmnn as ann
from helpers import ROOT, run, seeded_inputs
from test_tflite_models import path_of
from tflite_writer import Graph, Node, Tensor, write

EXAMPLE = ROOT / "examples/armnn"


@pytest.fixture(scope="module")
def programs(build_folder, tmp_path_factory):
    """One program, built against Debian's Arm NN, and against Ulna in both ways."""
    folder = tmp_path_factory.mktemp("armnn")
    run("cmake", "--install", build_folder, "--prefix", folder)
    assert not (folder / "include/armnn").exists()
    settings = os.environ | {"PKG_CONFIG_PATH": str(folder / "lib/pkgconfig")}
    own = run("pkg-config", "--cflags", "--libs", "ulna-armnn", env=settings).split()
    compiler = ["c++", "-std=c++17", EXAMPLE / "classify.cpp"]
    run(*compiler, "-larmnn", "-larmnnTfLiteParser", "-o", folder / "theirs")
    pointed = [f"-I{folder}/include/ulna-armnn", f"-L{folder}/lib/ulna-armnn"]
    libraries = ["-larmnn", "-larmnnTfLiteParser", f"-Wl,-rpath,{folder}/lib/ulna-armnn"]
    run(*compiler, *pointed, *libraries, "-o", folder / "pointed")
    run(*compiler, *own, "-Wall", "-Wextra", "-Wpedantic", "-Werror", "-o", folder / "ours")
    run("cmake", EXAMPLE, "-B", folder / "build", "-GNinja", f"-DCMAKE_PREFIX_PATH={folder}")
    run("cmake", "--build", folder / "build")
    return folder / "theirs", folder / "ours", folder / "pointed", folder / "build/classify"


@pytest.mark.parametrize("name", ["mlperf_resnet8_f32", "mlperf_resnet8_int8", "mlperf_kws_int8"])
def test_one_program_prints_the_same_with_both(programs, models, name):
    theirs, *ours = (run(program, path_of(models, name)) for program in programs)
    assert theirs.count("Status::Success") == 3
    assert ours == [theirs] * 3


def test_a_tensor_may_be_two_outputs(programs, tmp_path):
    x, y = Tensor("float32", (1, 3)), Tensor("float32", (1, 3))
    path = tiny.saved(tmp_path, write(Graph([x], [y, y], [Node("LOGISTIC", [x], [y])])), "m.tflite")
    assert run(programs[1], path).count("Status::Success") == 3
    parser, runtime = ann.ITfLiteParser(), ann.IRuntime(ann.CreationOptions())
    network = parser.CreateNetworkFromBinaryFile(str(path))
    plan, _ = ann.Optimize(network, [ann.BackendId("CpuAcc")], runtime.GetDeviceSpec())
    source = parser.GetNetworkInputBindingInfo(0, "t0")
    outputs = ann.make_output_tensors([parser.GetNetworkOutputBindingInfo(0, "t1")] * 2)
    inputs = ann.make_input_tensors([source], [np.zeros(3, "f4")])
    runtime.EnqueueWorkload(runtime.LoadNetwork(plan)[0], inputs, outputs)
    np.testing.assert_equal(ann.workload_tensors_to_ndarray(outputs), np.full((2, 1, 3), 0.5))


def test_every_header_is_cpp_14_and_cmake_finds_the_package(programs, tmp_path):
    prefix = programs[0].parent
    headers = (prefix / "include/ulna-armnn").rglob("*.hpp")
    includes = [f'#include "{path}"\n' for path in headers if path.stem != "DelegateUtils"]
    (tmp_path / "app.cpp").write_text(
        "".join(includes) + "using namespace armnnDelegate;\n"
        "int main() { armnn::INetwork::Create();\n"
        "TfLiteArmnnDelegateDelete(TfLiteArmnnDelegateCreate(armnn::Compute::CpuAcc)); }"
    )
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.20)\nproject(app CXX)\nset(CMAKE_CXX_STANDARD 14)\n"
        "find_package(Armnn REQUIRED)\nadd_executable(app app.cpp)\n"
        "target_link_directories(app PRIVATE ${Armnn_DIR})\n"
        "target_link_libraries(app Armnn::Armnn armnnDelegate)"
    )
    run("cmake", ".", "-GNinja", f"-DArmnn_DIR={prefix}/lib/ulna-armnn", cwd=tmp_path)
    assert "++14" in run("cmake", "--build", tmp_path, "--verbose")
    run(tmp_path / "app")


@pytest.mark.parametrize("name", ["mlperf_resnet8_f32", "mlperf_kws_int8"])
def test_one_script_prints_the_same_with_both(models, name):
    script = [ROOT / "tests/compat/armnn/programs/classify.py", path_of(models, name)]
    theirs = run("/usr/bin/python3", "-I", *script)
    assert run(sys.executable, "-m", "ulna.dropin", *script) == theirs


def test_a_script_parses_onnx_with_free_extents(tmp_path):
    parser = ann.IOnnxParser()
    path = tiny.saved(tmp_path, tiny.sum_and_difference([None, 2]))
    network = parser.CreateNetworkFromBinaryFile(str(path), {"a": ann.TensorShape((3, 2))})
    runtime = ann.IRuntime(ann.CreationOptions())
    backends = [ann.BackendId("Missing"), ann.BackendId("CpuAcc")]
    plan, (warning,) = ann.Optimize(network, backends, runtime.GetDeviceSpec())
    assert "Missing" in warning
    sources = [parser.GetNetworkInputBindingInfo(name) for name in "ab"]
    inputs = ann.make_input_tensors(sources, [np.ones(6, "f4"), np.float32([1, 2])])
    results = [parser.GetNetworkOutputBindingInfo(name) for name in ("difference", "sum")]
    outputs = ann.make_output_tensors(results)
    number, _ = runtime.LoadNetwork(plan)
    runtime.GetProfiler(number).EnableProfiling(True)
    runtime.EnqueueWorkload(number, inputs, outputs)
    steps = ann.get_profiling_data(runtime.GetProfiler(number)).per_workload_execution_data
    assert {step["backend"] for step in steps.values()} == {"CpuAcc"}
    np.testing.assert_equal(ann.workload_tensors_to_ndarray(outputs), [[[0, -1]] * 3, [[2, 3]] * 3])


@pytest.fixture
def execute(cli, tmp_path):
    model = tiny.saved(tmp_path, tiny.sum_and_difference([None, 2]))
    for name, content in {
        "a": "1 2",
        "b": "10\t20\r\n\r\n",
        "c": "0.5,0.25",
        "long": "1 2\n3 4",
    }.items():
        (tmp_path / name).write_text(content)

    def command(*flags, status=0):
        return cli(
            "execute-network",
            "-c",
            "CpuAcc",
            "-c",
            "CpuRef",
            "-m",
            model,
            *flags,
            cwd=tmp_path,
            status=status,
        )

    return command


def results(done):
    return [line for line in done.stdout.splitlines() if not line.startswith("Inference time")]


def test_inputs_are_ordered_cycled_shaped_or_zero(execute):
    assert results(execute()) == ["sum: 0.000000 0.000000 ", "difference: 0.000000 0.000000 "]
    done = execute("-i", "b,a", "-o", "difference", "-d", "a,b,c,a", "-I", 3)
    assert [line.split()[1] for line in results(done)] == ["9.000000", "0.500000", "9.000000"]
    assert done.stdout.count("Inference time") == 3
    done = execute(
        "--input-tensor-shape=2,2:1,2", "-d", "long,b", "-o", "sum", "--number-of-threads", 1
    )
    assert results(done) == ["sum: 11.000000 22.000000 13.000000 24.000000 "]


def test_shapes_and_data_take_arm_s_separators(execute, tmp_path):
    (tmp_path / "colons").write_text("1:2:3:4")
    done = execute("-s", "2 2:1, 2", "-d", "colons,b", "-o", "sum")
    assert results(done) == ["sum: 11.000000 22.000000 13.000000 24.000000 "]


def test_outputs_are_written_and_compared(execute, tmp_path):
    assert not results(execute("-d", "a,c", "-w", "s.txt,d.npy", "-N"))
    assert (tmp_path / "s.txt").read_text() == "sum, Float32 : 1.5 2.25 "
    assert np.load(tmp_path / "d.npy").tolist() == [[0.5, 1.75]]
    same = "Byte level root mean square error: 0"
    assert results(execute("-d", "a,c", "-C", "s.txt,d.npy", "-B", "CpuRef", "-N")) == [same] * 4
    (other,) = results(execute("-d", "d.npy,c", "-o", "sum", "-C", "s.txt", "-N"))
    differences = np.float32([1.5, 2.25]).view("u1").astype(int) - np.float32([1, 2]).view("u1")
    assert float(other.split()[-1]) == pytest.approx(np.sqrt(np.mean(differences**2)), 1e-5)


def test_quantising_and_dequantising(cli, models, tmp_path):
    path = path_of(models, "mlperf_kws_int8")
    session = ulna.load(path)
    (x,) = seeded_inputs(session).values()
    source, result = session.inputs[0].quantization, session.outputs[0].quantization
    np.savetxt(tmp_path / "stored", x.ravel(), "%d")
    np.savetxt(tmp_path / "real", (x.ravel() - float(source.zero_point) + 0.3) * source.scale)
    command = ["execute-network", "-m", path, "-c", "CpuAcc,CpuRef", "-d"]
    cli(*command, tmp_path / "stored", "-w", tmp_path / "y.txt")
    heading, values = (tmp_path / "y.txt").read_text().split(" : ")
    assert heading == f"{session.outputs[0].name}, QAsymmS8"
    assert [*map(int, values.split())] == session(x).ravel().tolist()
    cli(*command, tmp_path / "real", "-q", "-l", "-w", tmp_path / "y.npy")
    np.testing.assert_allclose(
        np.load(tmp_path / "y.npy"), (session(x) - float(result.zero_point)) * result.scale
    )


def test_looking_inside(execute, tmp_path):
    printed = execute(
        "-e", "--output-network-details", "-p", "-v", "-T", "delegate", "-R", "-y", "float"
    ).stdout
    assert (
        "traceEvents" in printed and "add on CpuAcc" in printed and "sum float32[1,2]: " in printed
    )
    assert (tmp_path / "model.dot").exists()
    assert "--threshold-time" in execute("-r", "1e-9", status=1).stderr


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        (["-A"], 2, "--compare-with-tflite is not supported"),
        (["-T", "tflite"], 2, '--tflite-executor "tflite" is not'),
        (["-P", 2], 2, "--thread-pool-size"),
        (["-j", "x"], 2, "--outgoing-capture-file"),
        (["--no-such"], 2, "--no-such"),
        (["-d", "a"], 2, "not a multiple of 2"),
        (["-s", "1,x:1,2"], 2, "--input-tensor-shape"),
        (["-d", "a,long", "-w", "x,y"], 1, "long: .*needs 2 numbers"),
        (["-o", "product"], 1, 'no output named "product"'),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(execute, tmp_path, flags, status, words):
    assert re.search(words, execute(*flags, status=status).stderr)
    assert not (tmp_path / "x").exists()
