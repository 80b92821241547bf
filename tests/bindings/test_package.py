"""The Python package: what it accepts, what it returns, and how it lives among threads."""

import ast
import gc
import subprocess
import sys
import threading
import weakref
from collections import UserDict
from concurrent.futures import ThreadPoolExecutor
from types import MappingProxyType

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from onnx import helper

import tiny_models as tiny
import ulna
from helpers import ROOT, random_array

DTYPES = ["bool", "float16", "float32", "float64"] + [
    f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
]
A = np.arange(6, dtype=np.float32).reshape(2, 3)
B = np.full((2, 3), 10, np.float32)


class Foreign:
    """Another library's tensor, which offers nothing but DLPack."""

    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = array.__dlpack_device__


@pytest.fixture(scope="module")
def pair():
    return ulna.load(tiny.sum_and_difference([None, 3]))


def test_loads_from_a_path_or_from_bytes(tmp_path):
    content = tiny.chain(["Neg"], [2, 3])
    path = tiny.saved(tmp_path, content, "modèle 模型.tflite")
    for source in (path, str(path), content, bytearray(content), memoryview(content)):
        assert_array_equal(ulna.load(source)(A), -A)


def test_describes_its_model(pair):
    assert [(s.name, s.shape, s.dtype, s.quantization) for s in pair.inputs] == [
        ("a", (-1, 3), np.float32, None),
        ("b", (-1, 3), np.float32, None),
    ]
    assert [spec.name for spec in pair.outputs] == ["sum", "difference"]
    assert pair.operators == {"Add": 1, "Sub": 1}
    assert pair.backends == ("cpu", "reference")
    assert pair.isa == ulna.instruction_sets()[0]
    assert "'a' float32[-1, 3]" in repr(pair)


@pytest.mark.parametrize(
    "inputs",
    [{"b": B, "a": A}, [A, B], (A, B), [A.tolist(), B], [Foreign(A), memoryview(B)]],
    ids=["dict", "list", "tuple", "python numbers", "dlpack and buffer"],
)
def test_inputs_come_in_any_container(pair, inputs):
    outputs = pair.run(inputs)
    assert list(outputs) == ["sum", "difference"]
    assert_array_equal(outputs["difference"], A - B, strict=True)


def test_call_gives_a_tuple_for_several_outputs(pair):
    total, difference = pair(A, B)
    assert_array_equal(total, A + B)
    assert_array_equal(difference, A - B)


@pytest.mark.parametrize("mapping", [dict, MappingProxyType, UserDict])
def test_call_takes_inputs_by_name(pair, mapping):
    assert_array_equal(pair(mapping({"b": B, "a": A}))[1], A - B)
    with pytest.raises(ulna.InvalidArgumentError, match='missing input "b"'):
        pair(mapping({"a": A}))


def test_out_takes_a_dlpack_tensor_that_cant_say_it_is_writable():
    class Old(Foreign):
        def __init__(self, array):
            super().__init__(array)
            self.__dlpack__ = lambda stream=None: array.__dlpack__()

    session, out = ulna.load(tiny.chain(["Neg"], [2, 3])), np.zeros_like(A)
    session(A, out=Old(out))
    assert_array_equal(out, -A)
    out.flags.writeable = False
    for tensor in (Old(out), Foreign(out)):
        with pytest.raises(ulna.InvalidArgumentError, match="buffer for output"):
            session(B, out=tensor)


@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3)])
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_type_comes_back_unchanged(dtype, shape):
    x = random_array(np.random.default_rng(0), dtype, shape)
    y = ulna.load(tiny.identity(shape, dtype))(x)
    assert_array_equal(y, x, strict=True)
    assert y.flags.writeable
    assert not np.shares_memory(x, y)


@pytest.fixture(scope="module")
def negate():
    return ulna.load(tiny.chain(["Neg"], [None, None, None]))


@given(
    steps=st.lists(st.sampled_from([-2, -1, 1, 3]), min_size=3, max_size=3),
    order=st.permutations(range(3)),
    dtype=st.sampled_from(["<f4", ">f4"]),
    misalignment=st.integers(0, 3),
)
def test_any_strides_byte_order_and_alignment(negate, steps, order, dtype, misalignment):
    raw = bytes(misalignment) + np.arange(120).astype(dtype).tobytes()
    x = np.frombuffer(raw, dtype, offset=misalignment).reshape(4, 5, 6)
    x = x[tuple(slice(None, None, step) for step in steps)].transpose(order)
    assert_array_equal(negate(x), -x)


def test_results_outlive_later_runs_and_the_session():
    session = ulna.load(tiny.chain(["Neg", "Abs"], [2, 3]))
    first = session(A)
    session(B)
    del session
    gc.collect()
    assert_array_equal(first, A)


@pytest.mark.parametrize("wrap", [lambda array: array, memoryview, Foreign])
def test_out_is_written_in_place(pair, wrap):
    total, difference = np.zeros_like(A), np.zeros_like(A)
    out = {"difference": wrap(difference), "sum": wrap(total)}
    assert pair.run([A, B], out=out)["sum"] is out["sum"]
    assert_array_equal(total, A + B)
    assert_array_equal(difference, A - B)


def test_out_may_be_an_input(pair):
    a, b = A.copy(), B.copy()
    pair(a, b, out=[a, b])
    assert_array_equal(a, A + B)
    assert_array_equal(b, A - B)


@pytest.mark.parametrize(
    ("buffer", "message"),
    [
        (np.zeros((3, 2), np.float32).T, "C-contiguous"),
        (np.frombuffer(bytes(24), np.float32).reshape(2, 3), "writable"),
        (np.zeros((2, 3), ">f4"), "native byte order"),
        (np.zeros((2, 3), np.int32), "needs type float32 but got int32"),
        (np.zeros((1, 3), np.float32), r"float32\[2,3\]"),
        (A.tolist(), "must be an array"),
    ],
)
def test_an_unusable_buffer_is_refused(pair, buffer, message):
    with pytest.raises(ulna.InvalidArgumentError, match=message):
        pair(A, B, out=[buffer, np.zeros_like(A)])


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([A.T, B], r'"a" needs shape \[\?,3\] but got \[3,2\]'),
        ([A, B.astype(np.float64)], '"b" needs type float32 but got float64'),
        ([A, B.view(np.int32)], '"b" needs type float32 but got int32'),
        ({"a": A, "c": B}, 'no input named "c"; its inputs are "a", "b"'),
        ({"a": A}, 'missing input "b"'),
        ([A], r'2 inputs \("a", "b"\) but got 1'),
        (None, "2 inputs"),
        ([A, None], "needs type float32 but got object"),
        ([A, "text"], "needs type float32"),
        ([A, [[1, 2, 3], [4]]], "can't be read as an array"),
        ([A, [[1e300, 0, 0]]], "can't hold"),
        ([A, np.zeros((1,) * 9, np.float32)], "9 axes"),
    ],
)
def test_a_wrong_input_says_what_was_expected(pair, inputs, message):
    with pytest.raises(ulna.InvalidArgumentError, match=message):
        pair.run(inputs)
    assert_array_equal(pair(A, B)[0], A + B)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threads": -1}, "threads"),
        ({"threads": 1.5}, "threads"),
        ({"backends": ["npu"]}, "npu"),
        ({"backends": []}, "back end"),
        ({"isa": "mmx"}, "mmx"),
        ({"shapes": {"z": (2, 3)}}, '"z"'),
        ({"shapes": {"x": 3}}, "sequence"),
        ({"signature": "other"}, "signature"),
        ({"memory_strategy": "heap"}, "offsets"),
        ({"backend_options": {"reference": {"colour": 1}}}, "colour"),
        ({"custom_operators": {"Twice": print}}, "CustomOperator"),
    ],
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises(ulna.Error, match=message):
        ulna.load(tiny.chain(["Neg"], [2, 3]), **options)


def load_custom(operator, **attributes):
    content = tiny.chain(["acme:Scale"], [None, 3], **attributes)
    return ulna.load(content, custom_operators={"acme:Scale": operator})


def test_a_custom_operator_gets_its_attributes():
    def scale(inputs, attributes):
        assert attributes["mode"] == "plain"
        return inputs[0] * attributes["factor"]

    session = load_custom(ulna.CustomOperator(scale), factor=2.0, mode="plain")
    assert_array_equal(session(A), 2 * A)
    assert_array_equal(session.clone()(A[:1]), 2 * A[:1])


def test_a_custom_operator_may_change_the_shape():
    operator = ulna.CustomOperator(
        run=lambda inputs, _: inputs[0][:1],
        describe=lambda inputs, _: ulna.TensorInfo(inputs[0].dtype, (1, 3)),
    )
    assert_array_equal(load_custom(operator)(A), A[:1])


@pytest.mark.parametrize(
    ("run", "message"),
    [
        (lambda inputs, _: 1 / 0, "ZeroDivisionError"),
        (lambda inputs, _: inputs[0].T, "needs shape"),
        (lambda inputs, _: inputs[0].astype(int), "needs type"),
        (lambda inputs, _: [inputs[0], inputs[0]], "returned 2"),
    ],
)
def test_a_failing_custom_operator_is_named(run, message):
    with pytest.raises(ulna.Error, match=message) as raised:
        load_custom(ulna.CustomOperator(run))(A)
    assert "acme:Scale" in str(raised.value)


def test_a_session_that_its_own_operator_refers_to_is_collected():
    sessions = []
    sessions.append(load_custom(ulna.CustomOperator(lambda inputs, _, kept=sessions: inputs[0])))
    watcher = weakref.ref(sessions[0])
    del sessions
    gc.collect()
    assert watcher() is None


def test_threads_share_a_session(pair):
    def work(rows):
        a = np.full((rows, 3), rows, np.float32)
        return all((pair(a, a)[0] == 2 * rows).all() for _ in range(50))

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(1, 17)))


def test_python_goes_on_during_a_run():
    square = [300, 300]
    node = helper.make_node("MatMul", ["x", "x"], ["y"])
    ends = [[tiny.tensor(name, "float32", square)] for name in "xy"]
    session = ulna.load(tiny.model([node], *ends), backends=["reference"], threads=1)
    x = np.ones(square, np.float32)
    stages = []

    def run():
        stages.append("began")
        session(x)
        stages.append("ended")

    # With no forced switches, this thread gets the interpreter back only when the other lets go.
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        thread = threading.Thread(target=run)
        thread.start()
        seen = stages.copy()
        thread.join()
    finally:
        sys.setswitchinterval(interval)
    assert seen == ["began"]


def test_the_profile_matches_the_report():
    session = ulna.load(tiny.DEMO / "digits.onnx")
    steps = session.report().steps
    events = session.profile([np.zeros((1, 1, 8, 8), np.float32)])
    assert sum(event.multiply_adds for event in events) == 64 * 64 + 64 * 10
    for event in (event for event in events if event.kind == "step"):
        assert (event.name, event.backend) == (steps[event.step].op, steps[event.step].backend)


def test_the_module_runs_the_command():
    output = subprocess.check_output([sys.executable, "-m", "ulna", "--version"], text=True)
    assert output == f"ulna {ulna.__version__}\n"


def test_the_stubs_name_everything_in_the_native_module():
    def declared(body):
        attributes = {node.target.id: node for node in body if isinstance(node, ast.AnnAssign)}
        return attributes | {
            node.name: node for node in body if isinstance(node, ast.ClassDef | ast.FunctionDef)
        }

    def public(names):
        return {name for name in names if not name.startswith("_")}

    stubs = declared(ast.parse((ROOT / "bindings/python/ulna/_native.pyi").read_text()).body)
    assert public(stubs) == public(vars(ulna._native))
    assert public(declared(stubs["Runner"].body)) == public(vars(ulna._native.Runner))
