"""ONNX files with external data, and damaged ones."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import ulna
from onnx_nodes import floats, parse

WEIGHTS = floats(np.random.default_rng(0), 4, 5)
IDENTITY = np.eye(4, dtype=np.float32)


def write_model(path, **external_data):
    model = parse("g (float[4,4] x) => (y) { y = MatMul(x, w) }")
    tensor = model.graph.initializer.add(name="w", dims=WEIGHTS.shape, data_type=1, data_location=1)
    for key, value in external_data.items():
        tensor.external_data.add(key=key, value=str(value))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(model.SerializeToString())
    return path


def test_external_data_as_onnx_saves_it(tmp_path, monkeypatch):
    model = parse("g (float[4,4] x) => (y) { t = MatMul(x, w)  y = Add(t, b) }")
    model.graph.initializer.extend(map(numpy_helper.from_array, [WEIGHTS, WEIGHTS[0]], "wb"))
    onnx.save(
        model,
        tmp_path / "модель.onnx",
        save_as_external_data=True,
        location="веса.bin",
        size_threshold=0,
    )
    monkeypatch.chdir(tmp_path)
    for path in (tmp_path / "модель.onnx", "модель.onnx"):
        np.testing.assert_allclose(ulna.load(path)(IDENTITY), WEIGHTS + WEIGHTS[0])


def test_external_data_in_a_subfolder_at_an_odd_offset(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/w").write_bytes(b"odd" + WEIGHTS.tobytes() + b"more")
    model = write_model(tmp_path / "m.onnx", location="./data/w", offset=3)
    np.testing.assert_array_equal(ulna.load(model)(IDENTITY), WEIGHTS)


def hugging_face_cache(root, shared):
    """A snapshot's folder. The files that are named in `shared` are in the store of all models."""
    repository, store = root / "models--acme--net", root / "blobs"
    write_model(repository / "blobs/1a2b", location="model.onnx_data")
    (repository / "blobs/3c4d").write_bytes(WEIGHTS.tobytes())
    snapshot = repository / "snapshots/5e6f/onnx"
    snapshot.mkdir(parents=True)
    store.mkdir()
    for name, blob in {"model.onnx": "1a2b", "model.onnx_data": "3c4d"}.items():
        (snapshot / name).symlink_to(f"../../../blobs/{blob}")
        if name in shared:
            (store / blob[:2]).mkdir()
            (repository / "blobs" / blob).rename(store / blob[:2] / blob)
            (repository / "blobs" / blob).symlink_to(f"../../blobs/{blob[:2]}/{blob}")
    return snapshot


@pytest.mark.parametrize(
    "shared", [[], ["model.onnx"], ["model.onnx_data"], ["model.onnx", "model.onnx_data"]]
)
def test_external_data_in_a_hugging_face_cache(tmp_path, shared):
    snapshot = hugging_face_cache(tmp_path, shared)
    np.testing.assert_array_equal(ulna.load(snapshot / "model.onnx")(IDENTITY), WEIGHTS)


@pytest.mark.parametrize("link", ["snapshots/5e6f/onnx/model.onnx_data", "blobs/3c4d"])
@pytest.mark.parametrize("target", ["secret", "blobs/secret", "models--acme--other/blobs/secret"])
def test_a_hugging_face_cache_leads_nowhere_else(tmp_path, link, target):
    snapshot = hugging_face_cache(tmp_path, ["model.onnx", "model.onnx_data"])
    (tmp_path / target).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / target).write_bytes(WEIGHTS.tobytes())
    (tmp_path / "models--acme--net" / link).unlink()
    (tmp_path / "models--acme--net" / link).symlink_to(tmp_path / target)
    with pytest.raises(ulna.InvalidModelError, match="model's folder"):
        ulna.load(snapshot / "model.onnx")


@pytest.mark.parametrize(
    "location", ["../other", "a/../../other", "{root}/other", "link", "up/other", ""]
)
def test_external_data_is_confined_to_the_folder(tmp_path, location):
    (tmp_path / "other").write_bytes(WEIGHTS.tobytes())
    model = write_model(tmp_path / "model/m.onnx", location=location.format(root=tmp_path))
    (tmp_path / "model/link").symlink_to("../other")
    (tmp_path / "model/up").symlink_to("..")
    with pytest.raises(ulna.InvalidModelError, match="model's folder"):
        ulna.load(model)


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ({"location": "absent"}, "absent.*keep that file beside the model"),
        ({"location": "folder"}, "folder.* directory"),
        ({"location": "w", "offset": 4}, "may be truncated"),
        ({"location": "w", "offset": 2**64 - 1}, "may be truncated"),
        ({"location": "w", "offset": -1}, "not a number of bytes"),
        ({"location": "w", "length": 79}, "needs 80 bytes"),
        ({}, "no location"),
    ],
)
def test_faulty_external_data_is_explained(tmp_path, entries, cause):
    (tmp_path / "w").write_bytes(WEIGHTS.tobytes())
    (tmp_path / "folder").mkdir()
    with pytest.raises(ulna.Error, match=rf"m\.onnx.*{cause}"):
        ulna.load(write_model(tmp_path / "m.onnx", **entries))


def test_external_data_needs_the_path_of_its_model(tmp_path):
    with pytest.raises(ulna.Error, match="load the model from its path"):
        ulna.load(write_model(tmp_path / "m.onnx", location="w").read_bytes())


@pytest.fixture(scope="module")
def content():
    model = parse("""g (float[1,2,4,4] x) => (float[1,8] y)
        <float[2,1,1,2] w = {1,2,3,4}, int64[2] shape = {1,-1}, bool c = {1}, float s = {0.5}> {
        a = Conv <group=2, pads=[0,1,0,0]> (x, w)
        q = QuantizeLinear(a, s)
        d = DequantizeLinear(q, s)
        b = MaxPool <kernel_shape=[2,2], strides=[2,2]> (d)
        y = If (c) <then_branch = t () => (r) { r = Reshape(b, shape) },
                    else_branch = e () => (r) { r = Flatten(b) }> }""")
    return model.SerializeToString()


def test_a_file_cut_anywhere_is_refused(content):
    # The end of the file imports domains that the graph doesn't use.
    for size in range(content.rindex(b"B\x04\n\x00") + 6):
        with pytest.raises(ulna.InvalidModelError):
            ulna.load(content[:size])


def test_a_file_with_any_byte_changed_runs_or_is_refused(content):
    rng = np.random.default_rng(0)
    x = floats(rng, 1, 2, 4, 4)
    ran = 0
    for place, byte in enumerate(content):
        for changed in (0, 0xFF, byte ^ 1, rng.integers(256)):
            try:
                ulna.load(content[:place] + bytes([changed]) + content[place + 1 :])(x)
                ran += 1
            except ulna.Error as error:
                assert not isinstance(error, ulna.InternalError)
    assert 0 < ran < 4 * len(content)
