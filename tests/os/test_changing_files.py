"""A loaded model belongs to the process, whatever then happens to its files."""

import os
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal

import tflite_writer as tflite
import tiny_models as tiny
import ulna
from helpers import seeded_inputs
from onnx_expressions import op, parse, trace

RNG = np.random.default_rng(0)
X = RNG.normal(size=(2, 256)).astype(np.float32)
# Each is large enough to be freed once it is packed.
WEIGHTS, TABLE = RNG.normal(size=(2, 256, 256)).astype(np.float32)


def in_place(edit):
    return lambda path: path.write_bytes(edit(path.read_bytes()))


def replace(path):
    path.with_name("new").write_bytes(b"another model")
    path.with_name("new").rename(path)


def overwrite_unseen(path):
    before = path.stat()
    path.write_bytes(path.read_bytes()[::-1])
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


HARMLESS = {
    "touch": lambda path: os.utime(path, (1e9, 1e9)),
    "delete": lambda path: path.unlink(),
    "rename over": replace,
    "copy again": in_place(bytes),
}
HARMFUL = {"truncate": in_place(lambda _: b""), "overwrite": overwrite_unseen}
CHANGES = HARMLESS | HARMFUL


def onnx_model():
    """Its weights are packed, read in place, and given back as they are."""
    return trace(
        lambda x: (x @ WEIGHTS, op.Gather(TABLE, op.ArgMax(x, axis=1)), op.Identity(-TABLE)),
        {"x": X},
    )


def write_onnx(folder):
    return [tiny.saved(folder, onnx_model())]


def write_external(folder):
    onnx.save(
        onnx.load_from_string(onnx_model()),
        folder / "model.onnx",
        save_as_external_data=True,
        location="weights",
        convert_attribute=True,
    )
    return [folder / "model.onnx", folder / "weights"]


def write_tflite(folder):
    x, y = tflite.Tensor("float32", X.shape), tflite.Tensor("float32", X.shape)
    weights = tflite.constant(WEIGHTS)
    node = tflite.Node("FULLY_CONNECTED", [x, weights], [y], tflite.options("FullyConnected"))
    return [tiny.saved(folder, tflite.write(tflite.Graph([x], [y, weights], [node])))]


def write_as(name):
    def write(folder):
        ulna.load(trace(lambda x: x @ WEIGHTS, {"x": X})).save(folder / name)
        return [folder / name]

    return write


FORMATS = {
    "onnx": write_onnx,
    "external data": write_external,
    "tflite": write_tflite,
    "tosa": write_as("model.tosa"),
    "saved": write_as("model.ulna"),
}


def results(session):
    return list(session.run([X]).values())


def check_same(actual, expected):
    for a, b in zip(actual, expected, strict=True):
        assert_array_equal(a, b)


@pytest.mark.parametrize("backends", [["cpu", "reference"], ["reference"]], ids="+".join)
@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("kind", FORMATS)
def test_runs_never_notice(tmp_path, kind, change, backends):
    files = FORMATS[kind](tmp_path)
    expected = results(ulna.load(files[0], backends=backends))
    session = ulna.load(files[0], backends=backends)
    for file in files:
        CHANGES[change](file)
    check_same(results(session), expected)
    check_same(results(session.clone()), expected)


@pytest.mark.parametrize("change", CHANGES)
def test_weights_are_kept_until_a_first_plan_packs_them(tmp_path, change):
    graph = "g (float[N,256] x) => (y) { y = MatMul(x, w) }"
    path = tiny.saved(tmp_path, with_weights(graph, w=WEIGHTS))
    session = ulna.load(path)
    CHANGES[change](path)
    for rows in (2, 1):
        np.testing.assert_allclose(session(X[:rows]), X[:rows] @ WEIGHTS, atol=1e-4)


def with_weights(graph, **weights):
    model = onnx.load_from_string(parse(graph))
    model.graph.initializer.extend(map(onnx.numpy_helper.from_array, weights.values(), weights))
    return model.SerializeToString()


def test_a_first_plan_may_read_a_weight_many_times(tmp_path):
    graph = """g (float[N,256] x) => (y) {
        a = MatMul(x, w)  b = MatMul(a, v)  y = Gemm<transB=1>(b, w)
    }"""
    path = tiny.saved(tmp_path, with_weights(graph, w=WEIGHTS / 16, v=TABLE / 16))
    session = ulna.load(path)
    path.write_bytes(b"")
    np.testing.assert_allclose(session(X), X @ WEIGHTS @ TABLE @ WEIGHTS.T / 4096, atol=1e-4)


def test_slices_of_a_weight_dont_each_read_it_again(tmp_path):
    def bytes_read():
        return int(Path("/proc/self/io").read_text().split()[1])

    layers = " ".join(
        f"i{i} = Constant<value_int={i // 2}>()  w{i} = Gather({'ab'[i % 2]}, i{i})  "
        f"x{i + 1} = MatMul(x{i}, w{i})"
        for i in range(32)
    )
    stack = np.stack([WEIGHTS] * 16)
    content = with_weights(f"g (float[2,256] x0) => (x32) {{ {layers} }}", a=stack, b=-stack)
    path, before = tiny.saved(tmp_path, content), bytes_read()
    ulna.load(path)
    assert bytes_read() - before < 3.1 * len(content)


@pytest.mark.parametrize("isa", ulna.instruction_sets())
def test_a_new_shape_with_the_same_packing_needs_no_file(tmp_path, isa):
    graph = """g (uint8[1,128,H,W] x) => (y) <float s = {0.01}, uint8 z = {9}, int8 zw = {0}> {
        y = QLinearConv<pads=[1,1,1,1]>(x, s, z, w, s, zw, s, z)
    }"""
    content = with_weights(graph, w=RNG.integers(-9, 9, (128, 128, 3, 3), np.int8))
    path = tiny.saved(tmp_path, content)
    session, x = ulna.load(path, isa=isa), RNG.integers(0, 20, (1, 128, 36, 36), np.uint8)
    session(x[:, :, :32, :32])
    path.write_bytes(b"")
    assert_array_equal(session(x), ulna.load(content, isa=isa)(x))


def test_a_request_that_is_too_large_leaves_the_warm_plan(tmp_path):
    graph = "g (float[N,256] x) => (y) { y = MatMul(x, w) }"
    path = tiny.saved(tmp_path, with_weights(graph, w=WEIGHTS))
    session = ulna.load(path, memory_limit=2**22)
    expected = session(X)
    path.write_bytes(b"")
    with pytest.raises(ulna.OutOfMemoryError):
        session(np.zeros((20000, 256), np.float32))
    assert_array_equal(session(X), expected)


@pytest.mark.parametrize("change", HARMLESS)
@pytest.mark.parametrize("kind", ["onnx", "tflite", "tosa", "saved"])
def test_weights_that_are_needed_again_are_read_back(tmp_path, kind, change):
    [path] = FORMATS[kind](tmp_path)
    session = ulna.load(path)
    HARMLESS[change](path)
    assert session.compare([X]).agrees
    check_same(results(pickle.loads(pickle.dumps(session))), results(session))


@pytest.mark.parametrize("change", HARMFUL)
def test_weights_that_are_needed_again_are_checked(tmp_path, change):
    [path] = write_onnx(tmp_path)
    content = path.read_bytes()
    session = ulna.load(path)
    expected = results(session)
    HARMFUL[change](path)
    for work in (lambda: pickle.dumps(session), lambda: session.compare([X])):
        with pytest.raises(ulna.FileError, match=r"model\.onnx.* has been overwritten"):
            work()
    check_same(results(session), expected)
    path.write_bytes(content)
    check_same(results(pickle.loads(pickle.dumps(session))), expected)


def test_threads_read_weights_back_at_once(tmp_path):
    session = ulna.load(write_onnx(tmp_path)[0])
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(lambda _: session.compare([X]).agrees, range(24)))


def test_a_pickle_refuses_other_external_data(tmp_path):
    model, data = write_external(tmp_path)
    session = ulna.load(model)
    pickled = pickle.dumps(session)
    check_same(results(pickle.loads(pickled)), results(session))
    overwrite_unseen(data)
    with pytest.raises(ulna.FileError, match="not the model that was pickled"):
        pickle.loads(pickled)


def test_loading_while_a_copy_is_under_way_is_right_or_refused(tmp_path):
    [path] = write_onnx(tmp_path)
    content, expected = path.read_bytes(), results(ulna.load(path))

    def load():
        try:
            return results(ulna.load(path))
        except (ulna.FileError, ulna.InvalidModelError):
            return expected

    with ThreadPoolExecutor(1) as pool:
        copying = pool.submit(lambda: [path.write_bytes(content) for _ in range(200)])
        while not copying.done():
            check_same(load(), expected)


def test_a_vast_file_is_not_read_to_be_refused(tmp_path):
    path = tiny.saved(tmp_path, b"\0\0\0\x18ftypmp42")
    os.truncate(path, 2**40)
    with pytest.raises(ulna.InvalidModelError, match="not a TFLite, ONNX or TOSA model"):
        ulna.load(path)
    os.truncate(write_tflite(tmp_path)[0], 2**40)
    with pytest.raises(ulna.OutOfMemoryError, match="may hold only"):
        ulna.load(path)


@pytest.mark.parametrize(
    "name",
    [
        "onnx/ultraface_rfb_320.onnx",
        "onnx/ppocr_v3_text_det.onnx",
        "tflite/yamnet_audio.tflite",
        "tflite/mobilenet_v2_224_uint8.tflite",
    ],
)
def test_real_models_outlive_their_files(models, tmp_path, name):
    path = shutil.copyfile(models / name, tmp_path / "live")
    session = ulna.load(path)
    inputs = seeded_inputs(session, shapes={"x": (1, 3, 64, 64)})
    expected, metadata = session.run(inputs), session.metadata
    path.write_bytes(b"")
    check_same(session.run(inputs).values(), expected.values())
    assert session.metadata == metadata
