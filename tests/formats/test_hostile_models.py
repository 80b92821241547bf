"""Small files that stand for vast work. Each is refused by name, or can be cancelled."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from flatbuffers import flexbuffers
from onnx import helper, numpy_helper

import tflite_writer as tflite
import tiny_models as tiny
import ulna
from onnx_expressions import op, trace
from onnx_nodes import Fixed, Node, fixed_ints, make_model, parse
from worker import peak_bytes, reset_peak


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


# ---- Loading ----


def test_blockwise_scales_cant_be_blockwise_themselves():
    tensor = tflite.constant([1.0])
    chain = [tensor := tflite.constant([1], np.int8, blocks=(tensor, 1)) for _ in range(3)]
    with pytest.raises(ulna.InvalidModelError, match="themselves in blocks"):
        ulna.load(tflite.write(tflite.Graph([], chain)))


def test_a_subgraph_that_is_called_by_default_is_checked():
    x, y = tflite.Tensor("float32"), tflite.Tensor("float32")
    unchecked = tflite.Graph([x], [y], [tflite.Node("NEG", [x], [y], version=99)])
    call = tflite.Node("STABLEHLO_COMPOSITE", [x], [y], tflite.options("StableHLOComposite"))
    model = tflite.write(unchecked, tflite.Graph([x], [y], [call], signature="main"))
    with pytest.raises(ulna.UnsupportedError, match="99"):
        ulna.load(model, signature="main")


def test_one_long_name_on_many_nodes():
    x, y = tflite.Tensor("float32"), tflite.Tensor("float32", name="y" * 100_000)
    model = tflite.build(tflite.Graph([x], [y], [tflite.Node("NEG", [x], [y])]))
    model.subgraphs[0].operators *= 1000
    with pytest.raises(ulna.InvalidModelError, match="overlap"):
        ulna.load(tflite.serialize(model))


def test_one_long_string_under_many_custom_options():
    builder = flexbuffers.Builder()
    with builder.Map():
        builder.String("first", "v" * 10_000)
        shared = builder.LastValue
        for key in range(40):
            builder.ReuseValue(str(key), shared)
    x, y = tflite.Tensor("float32"), tflite.Tensor("float32")
    model = tflite.write(tflite.Graph([x], [y], [tflite.Node("Own", [x], [y], builder.Finish())]))
    with pytest.raises(ulna.InvalidModelError, match="overlap"):
        ulna.load(model)


def test_onnx_functions_that_copy_a_long_attribute():
    header = '<domain: "local", opset_import: ["" : 21, "local" : 1]>'
    text = "g (float[1] x) => (float[1] y) { y = local.f15(x) }"
    text += f'{header} f0 (a) => (b) {{ b = Einsum<equation = "i{" " * 10_000}">(a) }}'
    for i in range(15):
        text += f"{header} f{i + 1} (a) => (b) {{ t = local.f{i}(a) b = local.f{i}(t) }}"
    with pytest.raises(ulna.UnsupportedError, match="expand too far"):
        ulna.load(parse(text).SerializeToString())


def test_tflite_calls_that_copy_a_long_name():
    def subgraph(callee):
        x, t, y = (tflite.Tensor("float32", name=letter * 5000) for letter in "xty")
        options = tflite.options("StableHLOComposite", decompositionSubgraphIndex=callee)
        operator = ("STABLEHLO_COMPOSITE", options) if callee < 18 else ("NEG", None)
        nodes = [tflite.Node(operator[0], [a], [b], operator[1]) for a, b in ((x, t), (t, y))]
        return tflite.Graph([x], [y], nodes)

    with pytest.raises(ulna.UnsupportedError, match="expand to more than"):
        ulna.load(tflite.write(*map(subgraph, range(1, 19))))


def test_many_tensors_across_many_branches():
    x = tiny.tensor("x", "float32", [1])
    branch = helper.make_graph([], "branch", [], [x])
    names = [f"y{i}" for i in range(6000)]
    nodes = [
        helper.make_node("If", ["c"], [y], then_branch=branch, else_branch=branch) for y in names
    ]
    nodes.append(helper.make_node("Concat", names, ["y"], axis=0))
    model = tiny.model(
        nodes, [x, tiny.tensor("c", "bool", [])], [tiny.tensor("y", "float32", None)]
    )
    with pytest.raises(ulna.UnsupportedError, match="too many branches"):
        ulna.load(model)


# ---- Planning ----

LONG = 10_000_000
TABLES = {
    "pool": lambda: Node(
        "MaxPool",
        ones(1, 1, 1, LONG, dtype=np.uint8),
        kernel_shape=[1, LONG],
        pads=[0, LONG - 1, 0, 0],
    ),
    "nearest": lambda: Node(
        "Resize", ones(1, 1, 2, 2, dtype=np.uint8), None, None, fixed_ints(1, 1, 1, LONG)
    ),
    "cubic": lambda: Node("Resize", ones(2), None, None, fixed_ints(LONG // 2), mode="cubic"),
    "empty sum": lambda: Node("ReduceProd", ones(0, LONG // 2), fixed_ints(0)),
}


@pytest.mark.parametrize("name", TABLES)
def test_working_tables_count_against_the_limit(name):
    node = TABLES[name]()
    # A pool on cpu has no table.
    backends = "reference" if name == "pool" else None
    with pytest.raises(ulna.OutOfMemoryError, match="memory_limit"):
        node.load(memory_limit=32 * 2**20, backends=backends).run(node.feed)


def declared(operator, *shapes, constants=(), options=None):
    """A model of one int8 node, whose inputs take up no room in the file."""
    inputs = [tflite.Tensor("int8", shape, 0.5) for shape in shapes]
    y = tflite.Tensor("int8", (), 2.0)
    return tflite.write(
        tflite.Graph(inputs, [y], [tflite.Node(operator, [*inputs, *constants], [y], options)])
    )


WIDE = 2**25
GROUPS = 2**18
TOSA_CONSTANTS = {
    "indices": lambda: declared(
        "SPACE_TO_BATCH_ND",
        (2**15, 8, 5, 17),
        constants=[tflite.constant([3, 2]), tflite.constant([[0, 1], [0, 255]])],
    ),
    "ones to sum with": lambda: declared(
        "MEAN", (1, 8, 8, WIDE // 64), constants=[tflite.constant([1, 2])]
    ),
    "zero biases": lambda: declared(
        "CONV_2D",
        (1, 1, 1, 1),
        (WIDE, 1, 1, 1),
        options=tflite.options("Conv2D", strideW=1, strideH=1),
    ),
    "rescales": lambda: declared("BATCH_MATMUL", (1, 1, 1), (1, 1, WIDE)),
    "groups": lambda: declared(
        "CONV_2D",
        (1, 1, 1, 2 * GROUPS),
        (GROUPS, 1, 1, 2),
        options=tflite.options("Conv2D", strideW=1, strideH=1),
    ),
}


@pytest.mark.parametrize("name", TOSA_CONSTANTS)
def test_lowering_to_tosa_asks_for_room_first(name):
    model = TOSA_CONSTANTS[name]()
    before = reset_peak()
    with pytest.raises(ulna.OutOfMemoryError, match="memory_limit"):
        ulna.load(model, backends="tosa", memory_limit=32 * 2**20)
    assert peak_bytes() - before < 64 * 2**20


def test_a_long_list_of_scales_on_many_nodes_counts_against_the_limit():
    names = [f"y{i}" for i in range(1000)]
    graph = helper.make_graph(
        [helper.make_node("DequantizeLinear", ["x", "scales"], [y], axis=0) for y in names],
        "graph",
        [tiny.tensor("x", "int8", [10_000])],
        [tiny.tensor(y, "float32", None) for y in names],
        [numpy_helper.from_array(ones(10_000), "scales")],
    )
    with pytest.raises(ulna.OutOfMemoryError, match="DequantizeLinear"):
        ulna.load(make_model(graph).SerializeToString(), memory_limit=32 * 2**20)


# ---- Running ----


def attention(x):
    return op.Softmax(x @ x.transpose(0, 1, 3, 2), axis=-1) @ x


def traced(function, **feed):
    return trace(function, feed), feed


def single(*arguments, **attributes):
    node = Node(*arguments, **attributes)
    return node.model.SerializeToString(), node.feed


VAST = 2**31 - 1
CROP = [0, VAST // 2, 0, VAST // 2]
# Inputs with no elements but a vast extent, and the shapes of the zeros that they give.
EMPTY = {
    "no rows to spread": (
        lambda: Node("ConvTranspose", ones(1, 2, 0, VAST), Fixed(ones(2, 2, 3, 3)), pads=CROP),
        (1, 2, 2, 3),
    ),
    "no channels to spread": (
        lambda: Node("ConvTranspose", ones(1, 0, 1, VAST), Fixed(ones(0, 2, 1, 3)), pads=CROP),
        (1, 2, 1, 3),
    ),
    "no channels to filter": (
        lambda: Node("Conv", ones(1, 0, 1, VAST), ones(2, 0, 1, VAST)),
        (1, 2, 1, 1),
    ),
    "no boxes": (
        lambda: Node("NonMaxSuppression", ones(VAST, 0, 4), ones(VAST, 9, 0), fixed_ints(3)),
        (0, 3),
    ),
}


@pytest.mark.parametrize("name", EMPTY)
def test_an_empty_input_is_no_work(name):
    make_node, shape = EMPTY[name]
    node = make_node()
    (result,) = node.load(memory_limit=32 * 2**20).run(node.feed).values()
    assert result.shape == shape
    assert not result.any()


@pytest.mark.parametrize("backends", ["cpu", "reference"])
@pytest.mark.parametrize("dtype", ["int8", "int16"])
def test_quantising_by_a_denormal_scale_keeps_zero(dtype, backends):
    x, y = tflite.Tensor("float32", (3,)), tflite.Tensor(dtype, (3,), 1e-43)
    model = tflite.write(tflite.Graph([x], [y], [tflite.Node("QUANTIZE", [x], [y])]))
    result = ulna.load(model, backends=backends)(np.float32([-1, 0, 1]))
    assert result.tolist() == [np.iinfo(dtype).min, 0, np.iinfo(dtype).max]


# Each of these is one step, and would take from minutes to days.
SLOW = {
    "pool": lambda: single("MaxPool", ones(1, 1, 6000, 6000), kernel_shape=[3000, 3000]),
    "depthwise": lambda: single(
        "Conv", ones(1, 16, 40, 60_000), Fixed(ones(16, 1, 31, 20_000)), group=16
    ),
    "attention": lambda: traced(attention, x=ones(1, 1, 400_000, 16)),
    "lstm": lambda: single(
        "LSTM",
        ones(10_000, 1, 1),
        Fixed(ones(1, 8192, 1)),
        Fixed(ones(1, 8192, 2048)),
        hidden_size=2048,
    ),
    "regions": lambda: single(
        "RoiAlign",
        ones(1, 1, 4, 4),
        np.float32([[0, 0, 3, 3]]),
        np.int64([0]),
        sampling_ratio=65536,
        output_height=9,
        output_width=9,
    ),
    "determinant": lambda: single("Det", np.eye(4000, dtype=np.float32)),
}


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("name", SLOW)
def test_one_long_step_can_be_cancelled(name, threads):
    model, feed = SLOW[name]()
    session = ulna.load(model, threads=threads)
    with ThreadPoolExecutor() as pool:
        run = pool.submit(session.run, feed)
        while not run.done():
            time.sleep(0.5)
            session.cancel()
    assert isinstance(run.exception(), ulna.CancelledError)
