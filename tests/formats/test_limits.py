"""Models at and past the stated limits, and indices that only a run can check."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import scale
import tflite_writer as tflite
import ulna
from onnx_nodes import Node, parse

FLOATS = np.arange(12, dtype=np.float32).reshape(3, 4)
ALL_BACKENDS = [
    "reference",
    "cpu,reference",
    "tosa,reference",
    "gles,reference",
    "opencl,reference",
]


def on_small_stack(work):
    """musl gives a thread 128 KiB."""
    before = threading.stack_size(128 << 10)
    try:
        with ThreadPoolExecutor() as pool:
            return pool.submit(work).result()
    finally:
        threading.stack_size(before)


@pytest.mark.parametrize("nodes", scale.GRAPHS)
def test_a_graph_of_100_000_nodes_needs_no_deep_stack(nodes):
    model, x = scale.generate(nodes, 100_000), np.zeros((1, 8, 2, 2), np.float32)
    y = on_small_stack(lambda: ulna.load(model)(x))
    assert y.shape == (100_000 if nodes is scale.fan else 1, 8, 2, 2)
    assert np.isfinite(y).all()


def calls(depth, fan_out=1):
    """ONNX functions, each of which calls the one before it `fan_out` times."""
    header = '<domain: "local", opset_import: ["" : 21, "local" : 1]>'
    text = f"g (float[1] x) => (float[1] y) {{ y = local.f{depth}(x) }}"
    text += f"{header} f1 (t0) => (t1) {{ t1 = Neg(t0) }}"
    for level in range(2, depth + 1):
        body = " ".join(f"t{i + 1} = local.f{level - 1}(t{i})" for i in range(fan_out))
        text += f"{header} f{level} (t0) => (t{fan_out}) {{ {body} }}"
    return parse(text).SerializeToString()


def branches(depth):
    """TFLite subgraphs, each of which has the next as the branch of an IF."""

    def subgraph(branch=None):
        flag, x, y = tflite.Tensor("bool"), tflite.Tensor("float32"), tflite.Tensor("float32")
        node = tflite.Node("NEG", [x], [y])
        if branch:
            options = tflite.options("If", thenSubgraphIndex=branch, elseSubgraphIndex=depth - 1)
            node = tflite.Node("IF", [flag, flag, x], [y], options)
        return tflite.Graph([flag, x], [y], [node])

    return tflite.write(*map(subgraph, range(1, depth)), subgraph())


def test_nesting_is_allowed_up_to_its_limit():
    models = calls(64), branches(64)
    assert on_small_stack(lambda: ulna.load(models[0])([1.0])) == -1
    assert on_small_stack(lambda: ulna.load(models[1])(True, 1.0)) == -1
    for model in (calls(66), branches(66)):
        with pytest.raises(ulna.UnsupportedError, match="64"):
            ulna.load(model)


def test_calls_that_double_are_refused():
    with pytest.raises(ulna.UnsupportedError, match="1000000 nodes"):
        ulna.load(calls(40, fan_out=2))


def test_a_tensor_past_the_limit_is_refused():
    session = Node("Expand", np.float32([1]), np.int64([1, 1])).load()
    with pytest.raises(ulna.UnsupportedError, match="1 TiB"):
        session([1.0], [2**20, 2**20])


@pytest.mark.parametrize("backends", ALL_BACKENDS)
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize(
    ("operator", "updates"),
    [
        ("Gather", ()),
        ("GatherElements", ()),
        ("GatherND", ()),
        ("ScatterElements", (FLOATS[:1, :1],)),
        ("ScatterND", (FLOATS[:1],)),
    ],
)
def test_an_onnx_index_out_of_range_fails_its_run(operator, updates, dtype, backends):
    node = Node(operator, FLOATS, np.array([[2]], dtype), *updates)
    session = node.load(backends=backends)
    for index in (3, -4, np.iinfo(dtype).max, np.iinfo(dtype).min, np.iinfo(dtype).max // 2 + 1):
        with pytest.raises(ulna.InvalidArgumentError, match="out of range"):
            session(FLOATS, np.array([[index]], dtype), *updates)
    np.testing.assert_array_equal(session(*node.feed.values()), node.run()[0])


@pytest.mark.parametrize("sizes", [[3, 2], [2, 4], [3, 4]])
def test_every_start_of_a_tflite_slice_is_checked(sizes):
    starts, result = tflite.Tensor("int32", (2,)), tflite.Tensor("float32", sizes)
    node = tflite.Node("SLICE", [tflite.constant(FLOATS), starts, tflite.constant(sizes)], [result])
    session = ulna.load(tflite.write(tflite.Graph([starts], [result], [node])))
    for top, left in itertools.product(range(-1, 4), repeat=2):
        expected = FLOATS[top : top + sizes[0], left : left + sizes[1]]
        if min(top, left) >= 0 and list(expected.shape) == sizes:
            np.testing.assert_array_equal(session([top, left]), expected)
            continue
        with pytest.raises(ulna.InvalidArgumentError, match="out of range"):
            session([top, left])


@pytest.mark.parametrize("backends", ALL_BACKENDS)
@pytest.mark.parametrize("operator", ["GATHER", "GATHER_ND", "EMBEDDING_LOOKUP", "SLICE"])
def test_a_tflite_index_out_of_range_fails_its_run(operator, backends):
    table, index = tflite.constant(FLOATS[0]), tflite.Tensor("int32", (1,))
    operands = {
        "EMBEDDING_LOOKUP": [index, tflite.constant(FLOATS[:1].T.copy())],
        "SLICE": [table, index, tflite.constant([1])],
    }.get(operator, [table, index])
    result = tflite.Tensor("float32", (1,))
    graph = tflite.Graph([index], [result], [tflite.Node(operator, operands, [result])])
    session = ulna.load(tflite.write(graph), backends=backends)
    for wrong in (4, -1, 2**31 - 1, -(2**31)):
        with pytest.raises(ulna.InvalidArgumentError, match="out of range"):
            session([wrong])
    assert session([3]) == 3


@pytest.mark.parametrize(
    ("limit", "step"), [(np.int32(0), np.float32(-0.5)), (np.float32(6.5), np.int32(1))]
)
def test_a_range_of_mixed_types_is_refused(limit, step):
    operands = [tflite.constant(np.array(value)) for value in (np.int32(4), limit, step)]
    result = tflite.Tensor("int32", (2,))
    graph = tflite.Graph([], [result], [tflite.Node("RANGE", operands, [result])])
    with pytest.raises(ulna.InvalidModelError, match="must have one type"):
        ulna.load(tflite.write(graph))()
