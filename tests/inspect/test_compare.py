"""`ulna compare`, and asking for the tensors inside a model."""

import json

import numpy as np
import onnx
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

import tiny_models as tiny
import ulna
from helpers import build_plugin, relative_l2, seeded_inputs
from onnx_nodes import run_peer
from tflite_writer import REFERENCE

DIGITS, DIGIT = tiny.DEMO / "digits.onnx", [tiny.DEMO / "digit.png", "--pixels=unit"]
RESNET = "tflite/mlperf_resnet8_f32.tflite"


@pytest.fixture(scope="module")
def faulty(build_folder, tmp_path_factory):
    """A plug-in whose addition is wrong for tensors of 32 channels."""

    def plant(text):
        assert "a[i] + b[i]" in text
        return text.replace("a[i] + b[i]", "a[i] + b[i] * (width == 32 ? 0.99F : 1)")

    return build_plugin(build_folder, tmp_path_factory.mktemp("faulty"), plant)


def result_of_addition(path, channels):
    model = schema.ModelT.InitFromPackedBuf(path.read_bytes())
    graph = model.subgraphs[0]
    codes = [code.deprecatedBuiltinCode for code in model.operatorCodes]
    sums = [graph.tensors[op.outputs[0]] for op in graph.operators if codes[op.opcodeIndex] == 0]
    (name,) = [tensor.name.decode() for tensor in sums if tensor.shape[-1] == channels]
    return name


def test_a_planted_fault_is_named_and_reproduced(cli, models, faulty, tmp_path):
    flags = ["--backends", "padded,cpu", "--backend-path", faulty, "--against", "reference"]
    done = cli("compare", models / RESNET, *flags, "--output", tmp_path, "--json", status=1)
    found = json.loads(done.stdout)
    culprit = found["culprit"]
    assert (culprit["op"], culprit["backend"]) == ("add", "padded")
    assert culprit["tensor"] == result_of_addition(models / RESNET, 32)
    assert f'by itself is ADD "{culprit["sources"][0]["name"]}"' in done.stderr

    place = found["tensors"].index(culprit)
    before, following = found["tensors"][:place], found["tensors"][place + 1]
    assert all(entry["overall"]["agrees"] for entry in before)
    assert following["own"]["agrees"] and not following["overall"]["agrees"]

    alone = json.loads(cli("compare", *found["written"], *flags, "--json", status=1).stdout)
    assert alone["tensors"] == [alone["culprit"]]
    assert alone["culprit"]["own"] == culprit["own"]
    cli("compare", *found["written"])


def test_python_finds_the_same_fault(models, faulty, tmp_path):
    options = {"backends": "padded,cpu", "backend_paths": faulty}
    session = ulna.load(models / RESNET, **options)
    comparison = session.compare(seeded_inputs(session), output=tmp_path)
    assert not comparison.agrees
    assert comparison.culprit.tensor == result_of_addition(models / RESNET, 32)

    a, b = (np.load(tmp_path / f"input_{i}.npy") for i in range(2))
    wrong = ulna.load(tmp_path / "model.ulna", **options)(a, b)
    assert not ulna.difference(wrong, np.maximum(a + b, 0)).agrees
    assert session.compare(seeded_inputs(session), tolerance=0.5).agrees


@pytest.mark.parametrize(
    "name",
    [
        "tflite/mlperf_vww_int8.tflite",
        "tflite/blazeface_short_range_f16.tflite",
        "tflite/mnist_lstm_int8.tflite",
        "tflite/recommendation_rnn.tflite",
        "onnx/silero_vad_openvino_16k.onnx",
    ],
)
def test_the_cpu_agrees_with_the_reference(cli, models, name):
    found = json.loads(cli("compare", models / name, "--json").stdout)
    assert found["agrees"] and found["tensors"] and found["culprit"] is None


def test_expected_outputs_are_checked(cli, tmp_path):
    cli("run", DIGITS, *DIGIT, "--output", tmp_path)
    scores = np.load(tmp_path / "scores.npy")
    assert "equal" in cli("compare", DIGITS, *DIGIT, "--expect", tmp_path / "scores.npy").stdout
    np.savetxt(tmp_path / "near.csv", scores * 1.001, delimiter=",")
    near = ["compare", DIGITS, *DIGIT, "--expect", f"scores={tmp_path}/near.csv"]
    assert "DIFFERS" in cli(*near, status=1).stdout
    cli(*near, "--tolerance", "0.01")
    np.save(tmp_path / "short.npy", scores[:, :3])
    refusal = cli("compare", DIGITS, *DIGIT, "--expect", tmp_path / "short.npy", status=1).stderr
    assert "short.npy: it holds float32[1,3]" in refusal
    cli("compare", DIGITS, "--expect", tmp_path / "scores.npy", status=2)


@pytest.mark.parametrize(
    ("actual", "expected", "agrees"),
    [
        (np.float32([1, np.nan, np.inf, -0.0]), np.float32([1.00001, np.nan, np.inf, 0]), True),
        (np.float32([1, np.nan]), np.float32([1, 2]), False),
        (np.float32([1, np.inf]), np.float32([1, -np.inf]), False),
        (np.float32([1]), np.float64([1]), False),
        (np.int64([2**60]), np.int64([2**60 + 1]), False),
        (np.int8([100] * 9999 + [1]), np.int8([100] * 9999 + [0]), False),
    ],
)
def test_what_counts_as_a_difference(actual, expected, agrees):
    assert ulna.difference(actual, expected).agrees == agrees


def test_every_tflite_tensor_equals_litert_s(models):
    path = models / "tflite/mlperf_resnet8_int8.tflite"
    session, seen = ulna.load(path, exact=True), {}
    (x,) = seeded_inputs(session).values()
    outputs = session.watch([x], seen.__setitem__)
    np.testing.assert_equal(outputs, session.run([x]))

    peer = Interpreter(
        str(path), experimental_op_resolver_type=REFERENCE, experimental_preserve_all_tensors=True
    )
    peer.allocate_tensors()
    peer.set_tensor(peer.get_input_details()[0]["index"], x)
    peer.invoke()
    indices = {detail["name"]: detail["index"] for detail in peer.get_tensor_details()}
    assert len(seen) == sum(session.operators.values())
    for name, array in seen.items():
        np.testing.assert_array_equal(array, peer.get_tensor(indices[name]), strict=True)


def test_onnx_tensors_come_in_the_file_s_own_layout(models):
    model = onnx.load(models / "onnx/mnist_8.onnx")
    names = [node.output[0] for node in model.graph.node][:-1]
    session = ulna.load(model.SerializeToString())
    feed = seeded_inputs(session)
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    for name, expected in zip(names, run_peer(model, feed)[1:], strict=True):
        assert relative_l2(session.fetch(feed, name)[name], expected) < 1e-5
    weights = model.graph.initializer[0]
    fetched = session.fetch(feed, [weights.name, *feed])
    np.testing.assert_equal(fetched, feed | {weights.name: onnx.numpy_helper.to_array(weights)})


def test_watching_follows_loops_and_branches():
    source = """<ir_version: 8, opset_import: ["": 17]>
    g (float[1] x, int64 n, bool c) => (float[1] y) {
      z = Loop (n, , x) <body = b (int64 i, bool go, float[1] a) => (bool on, float[1] twice) {
        on = Identity(go)
        twice = Add(a, a) }>
      y = If (c) <then_branch = t () => (float[1] minus) { minus = Neg(z) },
                  else_branch = e () => (float[1] same) { same = Abs(z) }> }"""
    session = ulna.load(onnx.parser.parse_model(source).SerializeToString())
    inputs, seen = [[1.0], 3, True], []
    assert session.watch(inputs, lambda _, x: seen.append(x.item()), "twice")["y"] == -8
    assert seen == [2, 4, 8]
    assert session.fetch(inputs, ["twice", "minus"]) == {"twice": 8, "minus": -8}
    with pytest.raises(ulna.InvalidArgumentError, match="branch that wasn't taken"):
        session.fetch(inputs, "same")
    with pytest.raises(ulna.InvalidArgumentError, match='no tensor "twi"; it has "twice"'):
        session.fetch(inputs, "twi")
    with pytest.raises(ZeroDivisionError):
        session.watch(inputs, lambda *_: 1 / 0)
    assert session(*inputs) == -8


def test_a_watched_run_carries_the_state_on(models):
    watched, plain = (ulna.load(models / "tflite/mnist_lstm_int8.tflite") for _ in range(2))
    for seed in range(3):
        feed = seeded_inputs(plain, seed)
        np.testing.assert_equal(watched.watch(feed, lambda *_: None), plain.run(feed))


def test_a_tensor_named_as_a_path_stays_in_the_folder(cli, tmp_path):
    nodes = [onnx.helper.make_node("Neg", *ends) for ends in ((["x"], ["../x"]), (["../x"], ["y"]))]
    model = tiny.saved(tmp_path, tiny.model(nodes, *([tiny.tensor(n, "f4", [2])] for n in "xy")))
    np.save(tmp_path / "in.npy", np.float32([1, 2]))
    cli("run", model, tmp_path / "in.npy", "--tensor", "../x", "--output", tmp_path / "out")
    assert {path.name for path in tmp_path.iterdir()} == {"model.onnx", "in.npy", "out"}
    (written,) = (tmp_path / "out").iterdir()
    assert np.load(written).tolist() == [-1, -2]
