"""Real models on the `tosa` back end, and as exports under Arm's reference model and Vela."""

import json
import re

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import ulna
from arm_tools import assert_agrees, run_reference_model, run_tool, working_steps
from helpers import relative_l2, seeded_inputs
from onnx_nodes import load_peer
from test_tflite_models import CPU_ALONE, INTEGER, assert_same_bits, oracle_for, path_of

ONNX = ["mnist_8", "super_resolution_espcn", "ultraface_rfb_320"]
BACKENDS = "tosa,reference"


@pytest.fixture
def convert(cli, tmp_path):
    def run(source, *arguments):
        cli("convert", source, tmp_path / "out.tosa", *arguments)
        return tmp_path / "out.tosa"

    return run


def check_export(path, session, arrays):
    """The export has the signature and results of `session`, here and under Arm's model."""
    exported = ulna.load(path)
    for ours, theirs in ((exported.inputs, session.inputs), (exported.outputs, session.outputs)):
        assert [(s.name, s.dtype) for s in ours] == [(s.name, s.dtype) for s in theirs]
    expected = run_reference_model(path.read_bytes(), exported, arrays)
    for runner in (exported, session):
        for compared in zip(runner.run(arrays).values(), expected, strict=True):
            assert_agrees(*compared)


def load_whole(path):
    session = ulna.load(path, backends=BACKENDS)
    assert [step.backend for step in working_steps(session)] == ["tosa"]
    return session


@pytest.mark.parametrize("name", CPU_ALONE)
def test_tflite_model(models, convert, name):
    oracle = oracle_for(models, name)
    oracle.check(oracle.run(backends=BACKENDS))
    check_export(convert(oracle.path), load_whole(oracle.path), oracle.feeds[0])


@pytest.mark.parametrize("name", ONNX)
def test_onnx_model(models, convert, name):
    path = models / "onnx" / f"{name}.onnx"
    session = load_whole(path)
    feed = seeded_inputs(session)
    for compared in zip(session.run(feed).values(), load_peer(path).run(None, feed), strict=True):
        assert relative_l2(*compared) <= 1e-4
    check_export(convert(path), session, list(feed.values()))


@pytest.mark.parametrize("name", INTEGER)
def test_exact_equals_the_reference_kernels(models, name):
    oracle = oracle_for(models, name)
    assert_same_bits(oracle.run(backends="tosa,cpu,reference", exact=True), oracle.expected)


def test_an_int8_export_runs_its_convolutions_on_the_cpu(models, convert):
    steps = ulna.load(convert(path_of(models, "mobilenet_v2_224_int8"))).report().steps
    assert {step.backend for step in steps if step.multiply_adds} == {"cpu"}


@pytest.mark.parametrize("accelerator", ["ethos-u55-128", "ethos-u85-256"])
def test_vela_compiles_an_int8_export(models, convert, tmp_path, accelerator):
    path = convert(path_of(models, "mlperf_resnet8_int8"))
    report = run_tool("vela", path, "--accelerator-config", accelerator, "--output-dir", tmp_path)
    assert re.search(rb"NPU operators = \d+ \(100", report)
    assert list(tmp_path.glob("out_vela.*"))


def save_onnx(path, nodes, inputs, outputs, constants=()):
    def declare(names):
        return [helper.make_tensor_value_info(name, TensorProto.FLOAT, [2, 3]) for name in names]

    nodes = [helper.make_node(op, reads, [result], name=result) for op, reads, result in nodes]
    graph = helper.make_graph(nodes, "graph", declare(inputs), declare(outputs), constants)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)
    return path


def test_inputs_and_outputs_are_kept_by_identity(cli, tmp_path):
    """Their names mislead, and look like those that the exporter makes up."""
    nodes = [("Sub", ["t3", "output_0"], "input_1"), ("Exp", ["input_1"], "t4")]
    nodes += [("Identity", ["input_1"], 'a "copy"'), ("Identity", ["k"], "fixed")]
    outputs = ["t4", "output_0", 'a "copy"', "fixed", "input_1"]
    constant = numpy_helper.from_array(np.ones((2, 3), np.float32), "k")
    source = save_onnx(
        tmp_path / "m.onnx", nodes, ["unused", "output_0", "t3"], outputs, [constant]
    )
    path = tmp_path / "m.tosa"
    written = json.loads(cli("convert", source, path, "--json").stdout)
    assert [spec["name"] for spec in written["inputs"]] == ["unused", "output_0", "t3"]
    assert [spec["name"].rstrip("_") for spec in written["outputs"]] == outputs

    arrays = list(seeded_inputs(ulna.load(source)).values())
    expected = ulna.load(source, backends="reference").run(arrays).values()
    for actual in (
        ulna.load(source, backends=BACKENDS).run(arrays).values(),
        run_reference_model(path.read_bytes(), ulna.load(path), arrays),
    ):
        for compared in zip(actual, expected, strict=True):
            assert_agrees(*compared)


@pytest.fixture
def broken_chain(tmp_path):
    """Two operators that TOSA lacks, between three that it has."""
    names = ["x", "a", "b", "c", "d", "y"]
    steps = zip(["Exp", "Atan", "Tanh", "Asin", "Sigmoid"], names, names[1:], strict=False)
    return save_onnx(tmp_path / "chain.onnx", [(op, [x], y) for op, x, y in steps], ["x"], ["y"])


def test_convert_lists_every_node_without_a_form(cli, broken_chain, tmp_path):
    message = cli("convert", broken_chain, tmp_path / "out.tosa", status=1).stderr
    assert 'Atan "b": TOSA has no form of atan\n  Asin "d": TOSA has no form of asin' in message
    assert list(tmp_path.iterdir()) == [broken_chain]
    assert "should end in .tosa" in cli("convert", broken_chain, "out.bin", status=2).stderr


def test_convert_refuses_state_and_control_flow(cli, models, tmp_path):
    for source, reason in (("tflite/mnist_lstm_f32.tflite", "state"), ("onnx/silero_vad.onnx", "")):
        assert reason in cli("convert", models / source, tmp_path / "out.tosa", status=1).stderr
    assert not list(tmp_path.iterdir())


def test_each_partition_is_one_step_and_can_be_written_out(broken_chain, tmp_path):
    folder = tmp_path / "blobs"
    session = ulna.load(broken_chain, backends=BACKENDS, backend_options={"tosa": {"dump": folder}})
    assert [step.backend for step in working_steps(session)] == ["tosa", "reference"] * 2 + ["tosa"]
    assert "copy" not in {edge.transfer for edge in session.report().edges}

    x = np.linspace(-2, 1, 6, dtype=np.float32).reshape(2, 3)
    functions = [np.exp, np.tanh, lambda x: 1 / (1 + np.exp(-x))]
    for path, function in zip(sorted(folder.iterdir()), functions, strict=True):
        (result,) = run_reference_model(path.read_bytes(), ulna.load(path), [x])
        assert_agrees(result, function(x))
    assert_agrees(session(x), ulna.load(broken_chain)(x))

    with pytest.raises(ulna.Error, match="can't write"):
        ulna.load(broken_chain, backends=BACKENDS, backend_options={"tosa": {"dump": broken_chain}})
