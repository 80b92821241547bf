"""`ulna.onnxruntime` beside the package that it stands in for."""

import json
import queue
import threading
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from onnx import helper
from onnxruntime.capi import onnxruntime_pybind11_state as their_state

import ulna.onnxruntime as ort
from onnx_nodes import ML, Node, assert_close, parse
from ulna.onnxruntime.capi import onnxruntime_pybind11_state as own_state

X = np.float32([[1, -2], [-3, 4]])
ENGINES = pytest.mark.parametrize("engine", [ort, onnxruntime], ids=["ulna", "peer"])


def two_outputs():
    model = parse(
        "g (float[batch, 2] x) => (float[batch, 2] y, double[?, 2] z) "
        "{ y = Relu(x)  z = Cast<to=11>(x) }"
    )
    model.producer_name, model.doc_string, model.model_version = "maker", "about", 3
    helper.set_model_props(model, {"character": "a\nb"})
    return model.SerializeToString()


@pytest.mark.parametrize(
    "graph",
    [
        "g (float[batch, 2] x, bool b) => (float[batch, 2] y) { y = Where(b, x, x) }",
        "g (seq(string[2]) s, optional(float16[1]) o) => (seq(string[2]) t) { t = Identity(s) }",
        f"g (float[n, 2] x) => (seq(map(int64, float)) y) "
        f"{{ y = {ML}.ZipMap<classlabels_int64s=[1,2]>(x) }}",
    ],
)
def test_inputs_and_outputs_are_described_alike(graph):
    def described(engine):
        session = engine.InferenceSession(parse(graph).SerializeToString())
        return [(x.name, x.type, x.shape) for x in (*session.get_inputs(), *session.get_outputs())]

    assert described(ort) == described(onnxruntime)


@pytest.mark.parametrize("content", [two_outputs(), Node("Relu", X).model.SerializeToString()])
def test_metadata_is_alike(content):
    own, theirs = (
        engine.InferenceSession(content).get_modelmeta() for engine in (ort, onnxruntime)
    )
    assert vars(own) == {name: getattr(theirs, name) for name in dir(theirs) if name[0] != "_"}


def test_options_and_enumerations_are_alike():
    own, theirs = ort.SessionOptions(), onnxruntime.SessionOptions()
    for name in dir(theirs):
        if name[0] != "_" and not callable(value := getattr(theirs, name)):
            assert getattr(own, name) == getattr(value, "value", value), name
    for name in ("ExecutionMode", "ExecutionOrder", "GraphOptimizationLevel", "OrtMemType"):
        members = getattr(onnxruntime, name).__members__
        assert getattr(ort, name).__members__ == {key: int(value) for key, value in members.items()}
    assert ort.__version__ == onnxruntime.__version__


@ENGINES
def test_running(engine, tmp_path):
    (tmp_path / "m.onnx").write_bytes(two_outputs())
    options = engine.SessionOptions()
    options.intra_op_num_threads = 1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    with pytest.warns(UserWarning, match="CUDAExecutionProvider"):
        providers = [("CUDAExecutionProvider", {"device_id": 0}), "CPUExecutionProvider"]
        session = engine.InferenceSession(tmp_path / "m.onnx", options, providers=providers)
    assert session.get_providers() == ["CPUExecutionProvider"]
    assert_close(session.run(None, {"x": X}), [X.clip(0), X.astype("f8")])
    assert_close(session.run(["z", "y"], {"x": X.tolist()}), [X.astype("f8"), X.clip(0)])
    value = engine.OrtValue.ortvalue_from_numpy(X)
    (y,) = session.run_with_ort_values(["y"], {"x": value})
    assert (y.shape(), y.data_type(), y.element_type()) == ([2, 2], "tensor(float)", 1)
    assert value.data_ptr() == X.ctypes.data


@pytest.mark.parametrize(
    ("engine", "state"), [(ort, own_state), (onnxruntime, their_state)], ids=["ulna", "peer"]
)
def test_errors(engine, state, tmp_path):
    with pytest.raises(state.NoSuchFile):
        engine.InferenceSession(str(tmp_path / "absent.onnx"))
    with pytest.raises(state.InvalidProtobuf):
        engine.InferenceSession(two_outputs()[:40])
    session = engine.InferenceSession(two_outputs())
    with pytest.raises(ValueError, match="Required inputs"):
        session.run(None, {})
    for names, feed in [
        (["w"], {"x": X}),
        (None, {"x": X[0]}),
        (None, {"x": X.astype("f8")}),
        (None, {"x": X, "w": X}),
    ]:
        with pytest.raises(state.InvalidArgument, match="INVALID_ARGUMENT"):
            session.run(names, feed)


@ENGINES
def test_binding(engine):
    session = engine.InferenceSession(two_outputs())
    x, y = X.copy(), np.empty_like(X)
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_output("z")
    binding.bind_output("y", "cpu", 0, np.float32, y.shape, y.ctypes.data)
    x *= -1
    session.run_with_iobinding(binding)
    assert_close([y, *binding.copy_outputs_to_cpu()], [x.clip(0), x.astype("f8"), x.clip(0)])
    assert binding.get_outputs()[1].data_ptr() == y.ctypes.data
    binding.bind_ortvalue_output(
        "y", engine.OrtValue.ortvalue_from_shape_and_type([3, 2], np.float32)
    )
    with pytest.raises(RuntimeError):
        session.run_with_iobinding(binding)


def test_terminating_ends_only_the_runs_with_those_options():
    endless = parse("""g (int64 n, float x) => (float y) {
        y = Loop<body = b (int64 i, bool go, float a) => (bool on, float c) {
            on = Identity(go)  c = Sin(a)
        }>(n, , x) }""")
    session, options = ort.InferenceSession(endless.SerializeToString()), ort.RunOptions()
    threading.Timer(0.2, setattr, (options, "terminate", True)).start()
    for count in (2**60, 1):
        with pytest.raises(own_state.Fail):
            session.run(None, {"n": count, "x": 0.0}, options)
    assert session.run(None, {"n": 1, "x": 0.0}, ort.RunOptions()) == [0]


def test_running_in_the_background():
    results = queue.Queue()
    session = ort.InferenceSession(two_outputs())
    session.run_async(["y"], {"x": X}, lambda *given: results.put(given), "mine")
    outputs, data, error = results.get(timeout=60)
    assert (outputs[0].tolist(), data, error) == (X.clip(0).tolist(), "mine", "")


def test_the_files_that_options_ask_for_are_written(tmp_path):
    options = ort.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "trace")
    options.optimized_model_filepath = str(tmp_path / "faster.onnx")
    session = ort.InferenceSession(two_outputs(), options)
    session.run(None, {"x": X})
    assert json.loads(Path(session.end_profiling()).read_text())
    assert onnxruntime.InferenceSession(options.optimized_model_filepath).get_inputs()


def test_what_would_change_results_is_refused_by_name(monkeypatch):
    with pytest.raises(own_state.NotImplemented, match="add_initializer"):
        ort.SessionOptions().add_initializer("w", ort.OrtValue.ortvalue_from_numpy(X))
    with pytest.raises(AttributeError, match="intra_op_threads"):
        ort.SessionOptions().intra_op_threads = 1
    monkeypatch.setattr(ort._session, "_seeded", threading.Event())
    ort.set_seed(1)
    ort.InferenceSession(two_outputs())
    with pytest.raises(own_state.NotImplemented, match="set_seed"):
        ort.InferenceSession(Node("RandomNormalLike", X).model.SerializeToString())
