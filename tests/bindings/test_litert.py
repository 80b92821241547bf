"""`ulna.litert` beside the interpreter that it stands in for."""

import numpy as np
import pytest
from ai_edge_litert import interpreter as peer

from helpers import random_array, relative_l2
from tflite_writer import Graph, Node, Tensor, constant, options, write
from ulna import litert

ENGINES = pytest.mark.parametrize("engine", [litert, peer], ids=["ulna", "peer"])
X = np.float32([[1, -2, 3]])


def two_steps():
    """Tensors 0 to 3 are the input, the output, the weights and the product."""
    x, y, product = (Tensor("float32", (1, 3), name="same") for _ in range(3))
    x.free_shape = (-1, 3)
    nodes = [
        Node("MUL", [x, constant([1.0, 2, 3])], [product], options("Mul")),
        Node("ABS", [product], [y]),
    ]
    return write(Graph([x], [y], nodes, "main"))


def counter():
    def signature(name, operator):
        x, handle, old, new = (
            Tensor("float32", (1, 3)),
            Tensor("resource"),
            Tensor("float32", (1, 3)),
            Tensor("float32", (1, 3)),
        )
        nodes = [
            Node("VAR_HANDLE", [], [handle], options("VarHandle", sharedName="total")),
            Node("READ_VARIABLE", [handle], [old]),
            Node(operator, [old, x], [new]),
            Node("ASSIGN_VARIABLE", [handle, new], []),
        ]
        return Graph([x], [new], nodes, name)

    return write(signature("add", "ADD"), signature("multiply", "MUL"))


def made(engine, model, **settings):
    interpreter = engine.Interpreter(model_content=model, **settings)
    interpreter.allocate_tensors()
    return interpreter


@pytest.mark.parametrize(
    "name",
    [
        "mlperf_vww_int8",
        "basic_pitch_f32",
        "ssd_mobilenet_v1_coco_uint8",
        "mnist_lstm_f32",
        "yamnet_audio",
        "recommendation_rnn",
    ],
)
def test_real_models_are_described_and_run_alike(models, name):
    content = (models / "tflite" / f"{name}.tflite").read_bytes()
    own, theirs = (
        made(e, content, experimental_op_resolver_type=e.OpResolverType.BUILTIN_REF)
        for e in (litert, peer)
    )
    np.testing.assert_equal(own.get_input_details(), theirs.get_input_details())
    assert own.get_signature_list() == theirs.get_signature_list()
    names = [
        (x["index"], x["name"], x["quantization"]) for x in theirs.get_tensor_details() if x["name"]
    ]
    assert {(x["index"], x["name"], x["quantization"]) for x in own.get_tensor_details()} >= {
        entry for entry in names if entry[0] < len(own.get_tensor_details()) and entry[2][0] == 0
    }
    for interpreter in (own, theirs):
        rng = np.random.default_rng(0)
        for x in interpreter.get_input_details():
            interpreter.set_tensor(x["index"], random_array(rng, x["dtype"], x["shape"]))
        interpreter.invoke()
    for mine, y in zip(own.get_output_details(), theirs.get_output_details(), strict=True):
        np.testing.assert_equal(mine, y)
        assert relative_l2(own.get_tensor(y["index"]), theirs.get_tensor(y["index"])) < 1e-3


@ENGINES
def test_resizing(engine):
    interpreter = made(engine, two_steps())
    with pytest.raises(ValueError, match="Dimension mismatch"):
        interpreter.set_tensor(0, X.T)
    with pytest.raises(ValueError, match="FLOAT64"):
        interpreter.set_tensor(0, X.astype("f8"))
    with pytest.raises(RuntimeError):
        interpreter.resize_tensor_input(0, [1, 1], strict=True)
    for shape in ([5, 3], [2, 2, 3], [4, 1]):
        interpreter.resize_tensor_input(0, shape)
        interpreter.allocate_tensors()
        assert interpreter.get_output_details()[0]["shape"].tolist() == [*shape[:-1], 3]
        interpreter.tensor(0)()[...] = -2
        interpreter.invoke()
        assert (interpreter.tensor(1)() == [2, 4, 6]).all()


@ENGINES
def test_weights_and_inner_tensors(engine):
    interpreter = made(engine, two_steps(), experimental_preserve_all_tensors=True)
    assert interpreter.get_tensor(2).tolist() == [1, 2, 3]
    for x in (X, 2 * X):
        interpreter.set_tensor(0, x)
        interpreter.invoke()
        interpreter.tensor(0)()[...] = 0
        assert interpreter.get_tensor(3).tolist() == (x * [1, 2, 3]).tolist()
    with pytest.raises(ValueError, match="Invalid tensor index"):
        interpreter.get_tensor(99)


@ENGINES
def test_a_signature_takes_any_shape(engine):
    runner = made(engine, two_steps()).get_signature_runner()
    assert runner(in0=np.tile(X, (2, 1)))["out0"].tolist() == [[1, 4, 9]] * 2
    assert runner.get_input_details()["in0"]["shape"].tolist() == [2, 3]
    with pytest.raises(ValueError, match="Invalid"):
        runner(other=X)


def test_signatures_share_variables():
    interpreter = made(litert, counter())
    add, multiply = map(interpreter.get_signature_runner, ("add", "multiply"))
    add(in0=X)
    assert multiply(in0=X)["out0"].tolist() == (X * X).tolist()
    interpreter.invoke()
    assert interpreter.get_tensor(1).tolist() == (X * X).tolist()
    interpreter.reset_all_variables()
    assert add(in0=X)["out0"].tolist() == X.tolist()
    with pytest.raises(ValueError, match="signature_key"):
        interpreter.get_signature_runner()


def test_an_inner_tensor_of_a_model_with_state_is_right_or_refused():
    x, state, y, z = (
        Tensor("float32", (1, 1)),
        Tensor("float32", (1, 1), variable=True),
        Tensor("float32", (1, 1)),
        Tensor("float32", (1, 1)),
    )
    one = constant([[1.0]])
    nodes = [
        Node("RNN", [x, one, one, constant([0.0]), state], [y], options("RNN")),
        Node("NEG", [y], [z]),
    ]
    graph = Graph([x], [z], nodes)
    plain, kept = (
        made(litert, write(graph), experimental_preserve_all_tensors=p) for p in (False, True)
    )
    for interpreter in (plain, kept):
        interpreter.set_tensor(0, np.float32([[2]]))
        interpreter.invoke()
        interpreter.invoke()
        assert interpreter.get_tensor(graph.tensors().index(state)).item() == 4
    assert kept.get_tensor(graph.tensors().index(y)).item() == 4
    with pytest.raises(ValueError, match="experimental_preserve_all_tensors"):
        plain.get_tensor(graph.tensors().index(y))


@ENGINES
def test_loading_errors(engine, tmp_path):
    for arguments in (
        {},
        {"model_path": str(tmp_path / "absent")},
        {"model_content": b"not a model"},
    ):
        with pytest.raises(ValueError, match=r"."):
            engine.Interpreter(**arguments)


def test_another_delegate_fails_so_that_programs_fall_back():
    with pytest.raises(ValueError, match="Failed to load delegate"):
        litert.load_delegate("libedgetpu.so.1")
