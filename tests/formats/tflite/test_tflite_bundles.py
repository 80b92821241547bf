"""MediaPipe's `.task` files, and new shapes for inputs that a file marks as fixed."""

import io
import json
import pickle
import zipfile

import numpy as np
import pytest

import ulna
from tflite_writer import Graph, Node, Tensor, write

X = np.float32([[-1, 2, -3]])


def function(operator):
    x, y = Tensor("float32", (1, 3), name="x"), Tensor("float32", (1, 3), name="y")
    return write(Graph([x], [y], [Node(operator, [x], [y])]))


def bundle(members, method=zipfile.ZIP_STORED):
    stream = io.BytesIO()
    stream.write(bytes(2))
    with zipfile.ZipFile(stream, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return stream.getvalue()


@pytest.fixture
def task(tmp_path):
    inner = bundle({"neg.tflite": function("NEG"), "notes.txt": "text"}, zipfile.ZIP_DEFLATED)
    path = tmp_path / "hands.task"
    path.write_bytes(bundle({"abs.tflite": function("ABS"), "inner.task": inner}))
    return path


def test_members_are_listed_and_loaded_by_name(task, cli):
    members = ["abs.tflite", "inner.task/neg.tflite"]
    assert (
        ulna.bundled_models(task)
        == json.loads(cli("inspect", task, "--json").stdout)["members"]
        == members
    )
    assert ulna.load(task, member=members[0])(X).tolist() == abs(X).tolist()
    session = ulna.load(task.read_bytes(), member=members[1])
    assert pickle.loads(pickle.dumps(session))(X).tolist() == (-X).tolist()
    assert "NEG" in cli("inspect", task, "--member", members[1]).stdout


@pytest.mark.parametrize("member", [None, "other.tflite"])
def test_the_choices_are_named(task, member):
    with pytest.raises(ulna.InvalidArgumentError, match=r'hands\.task.*"abs\.tflite", "inner'):
        ulna.load(task, member=member)


def test_a_lone_member_needs_no_name_and_a_plain_model_has_none(tmp_path):
    assert ulna.load(bundle({"abs.tflite": function("ABS")}))(X).tolist() == abs(X).tolist()
    (tmp_path / "m.tflite").write_bytes(function("ABS"))
    assert ulna.bundled_models(tmp_path / "m.tflite") == []
    with pytest.raises(ulna.InvalidArgumentError, match="no bundle"):
        ulna.load(tmp_path / "m.tflite", member="abs.tflite")


def test_a_damaged_member_is_refused(task):
    content = task.read_bytes().replace(b"TFL3", b"TFL4", 1)
    with pytest.raises(ulna.InvalidModelError, match="checksum"):
        ulna.load(content, member="abs.tflite")


def test_a_fixed_input_changes_only_when_the_user_asks(cli, tmp_path):
    model, batch = tmp_path / "m.tflite", np.tile(X, (4, 1))
    model.write_bytes(function("ABS"))
    np.save(tmp_path / "x.npy", batch)
    with pytest.raises(ulna.InvalidArgumentError, match="needs shape"):
        ulna.load(model)(batch)
    assert "needs shape" in cli("run", model, tmp_path / "x.npy", status=1).stderr
    assert "float32[4,3]" in cli("run", model, tmp_path / "x.npy", "--shape", "4,3").stdout

    session = ulna.load(model, shapes={"x": [4, 3]})
    assert (session.inputs[0].shape, session.outputs[0].shape) == ((4, 3), (-1, -1))
    session.save(tmp_path / "m.ulna")
    for each in (session, ulna.load(tmp_path / "m.ulna"), ulna.load(model, free_shapes=True)):
        np.testing.assert_array_equal(each(batch), abs(batch))
