"""The structure of ONNX graphs: names, initializers, functions and control flow."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import ulna
from onnx_nodes import check, describe, floats, make_model, parse

X = floats(np.random.default_rng(0), 2, 3)


def load(model):
    return ulna.load(model.SerializeToString())


def test_inputs_and_constants_may_be_outputs_and_outputs_may_repeat():
    model = parse("""g (float[2,3] x, int32[1] unused) => (float[2,3] x, float[1] w, y, y)
        <float[1] w = {4}> { y = Mul(x, w) }""")
    check(model, {"x": X, "unused": np.int32([0])}, [X, np.float32([4]), X * 4, X * 4])


def test_weights_that_are_listed_as_inputs_need_not_be_given():
    model = parse("g (float[2,3] x, float[1] w = {4}) => (y) { y = Mul(x, w) }", opset=8)
    assert [spec.name for spec in load(model).inputs] == ["x"]
    check(model, {"x": X}, [X * 4])


def test_omitted_inputs_and_outputs():
    model = parse("""g (float[2,3] x) => (y, deviation) <float high = {0.5}, float[3] s = {1,2,3}> {
        clipped = Clip(x, "", high)
        y, "", deviation = LayerNormalization(clipped, s, "") }""")
    check(model, {"x": X})


def test_nodes_may_come_in_any_order():
    model = parse("g (float[2,3] x) => (z) { z = Add(y, x)  y = Exp(w)  w = Neg(x) }")
    check(model, {"x": X})


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("y = Add(x, z)  z = Neg(y)", '"(y|z)"'),
        ("y = Add(x, nowhere)", '"nowhere"'),
        ("y = Neg(x)  y = Abs(x)", '"y" is produced twice'),
        ('y = Add(x, "")', "input 1 is missing"),
        ("y = Concat(x, x)", '"axis"'),
        ("y = Softmax <axis=1.5> (x)", '"axis" has the wrong type'),
        ("y = MatMul(x, x)", r'MatMul "y".*\[2,3\]'),
    ],
)
def test_an_invalid_graph_is_explained(body, cause):
    with pytest.raises(ulna.InvalidModelError, match=cause):
        load(parse(f"g (float[2,3] x) => (y) {{ {body} }}"))(X)


def test_all_that_is_unsupported_is_listed_at_once():
    model = parse("""g (float[2,3] x, bool c, complex128 s) => (y) {
        a = Relu <mystery=1> (x)
        b = local.Missing(a)
        y = If (c) <then_branch = t () => (r) { r = ImageDecoder(b) },
                    else_branch = e () => (r) { r = RegexFullMatch(b) }> }""")
    with pytest.raises(ulna.UnsupportedError) as refusal:
        load(model)
    for name in ["mystery", "local:Missing", "ImageDecoder", "RegexFullMatch", 'input "s"']:
        assert name in str(refusal.value)


@pytest.mark.parametrize(
    "dtype", ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"]
)
@pytest.mark.parametrize("raw", [False, True])
def test_initializers_of_every_type_in_either_storage(dtype, raw):
    values = np.array([0, 1, -1, 100]).astype(dtype)
    kind = helper.np_dtype_to_tensor_dtype(values.dtype)
    tensor = helper.make_tensor("w", kind, [4], values.tobytes() if raw else values, raw)
    nodes = [helper.make_node("Identity", ["w"], ["y"])]
    graph = helper.make_graph(nodes, "g", [], [describe("y", values)], [tensor])
    check(make_model(graph), {}, [values], atol=0, rtol=0)


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_a_sparse_initializer(indices):
    model = parse("g (float[2,3] x) => (y) { y = Add(x, w) }")
    values = numpy_helper.from_array(np.float32([7, 9]), "w")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.int64(indices)), [2, 3])
    model.graph.sparse_initializer.append(sparse)
    check(model, {"x": X}, [X + np.float32([[0, 7, 0], [0, 0, 9]])])


FUNCTION = '<domain: "local", opset_import: ["" : 21, "local" : 1]>'


def test_functions_nest_and_pass_attributes_and_omitted_inputs():
    model = parse(f"""g (float[2,3] x) => (a, b) <float top = {{0.1}}> {{
            a = local.Outer <slope = 0.5> (x, top)
            b = local.Outer (x) }}
        {FUNCTION} Outer <slope: float = 3.0> (x, high) => (y) {{
            a = local.Inner <alpha: float = @slope> (x)
            y = Clip(a, "", high) }}
        {FUNCTION} Inner <alpha> (x) => (a) {{ a = LeakyRelu <alpha: float = @alpha> (x) }}""")
    expected = [np.minimum(np.where(X < 0, X / 2, X), np.float32(0.1)), np.where(X < 0, X * 3, X)]
    check(model, {"x": X}, expected)


def test_a_function_has_its_own_opset_and_overloads():
    model = parse("""g (float[1,2,3] x) => (a, b) { a = local.F:old (x)  b = local.F:new (x) }
        <domain: "local", overload: "old", opset_import: ["" : 11]> F (x) => (y) { y = Softmax(x) }
        <domain: "local", overload: "new", opset_import: ["" : 13]> F (x) => (y) { y = Softmax(x) }
        """)
    powers = np.exp(X[None])
    check(model, {"x": X[None]}, [powers / powers.sum(), powers / powers.sum(-1, keepdims=True)])


def test_functions_that_never_end_or_multiply_are_refused():
    main = "g (float[2,3] x) => (y) { y = local.F0(x) }"
    with pytest.raises(ulna.UnsupportedError, match="nest too deeply"):
        load(parse(f"{main} {FUNCTION} F0 (x) => (y) {{ y = local.F0(x) }}"))
    doubling = [
        f"{FUNCTION} F{i} (x) => (y) {{ t = local.F{i + 1}(x)  y = local.F{i + 1}(t) }}"
        for i in range(40)
    ]
    with pytest.raises(ulna.UnsupportedError, match="too many nodes"):
        load(parse(f"{main} {' '.join(doubling)} {FUNCTION} F40 (x) => (y) {{ y = Neg(x) }}"))


@pytest.mark.parametrize("count", [0, 1, 4])
def test_a_loop_gathers_items_and_swaps_its_state(count):
    model = parse("""g (int64 n, float[2,3] x) => (a, b, items) {
        twice = Add(x, x)
        a, b, items = Loop (n, "", x, twice) <body = step
                (int64 i, bool go, float[2,3] p, float[2,3] q)
                => (bool again, float[2,3] q2, float[2,3] p2, float[2,3] item) {
            again = Identity(go)
            q2 = Identity(q)
            p2 = Identity(p)
            index = Cast <to=1> (i)
            item = Mul(p, index) }> }""")
    check(model, {"n": np.array(count), "x": X})


def test_a_scan_walks_any_axis_in_either_direction():
    model = parse("""g (float[2] s, float[2,3] x) => (last, sums) {
        last, sums = Scan <num_scan_inputs=1, scan_input_axes=[-1], scan_input_directions=[1],
                           scan_output_axes=[1], scan_output_directions=[1],
            body = step (float[2] sum, float[2] item) => (float[2] next, float[2] copy) {
                next = Add(sum, item)
                copy = Identity(next) }> (s, x) }""")
    check(model, {"s": X[:, 0], "x": X})


def test_dequantized_values_cross_into_branches_as_floats():
    model = parse("""g (uint8[3] q, bool c) => (y) <float s = {0.5}, uint8 z = {3}> {
        x = DequantizeLinear(q, s, z)
        y = If (c) <then_branch = t () => (float[3] r) { r = Identity(x) },
                    else_branch = e () => (float[3] r) { r = Neg(x) }> }""")
    for condition in (True, False):
        check(model, {"q": np.uint8([0, 3, 255]), "c": np.array(condition)})


def test_graphs_that_nest_without_end_are_refused():
    """Protobuf's own writer stops at 100 levels, so the file is put together by hand."""

    def field(number, payload):
        size, length = len(payload), b""
        while size > 127:
            size, length = size >> 7, length + bytes([size & 127 | 128])
        return bytes([number << 3 | 2]) + length + bytes([size]) + payload

    graph = b""
    for _ in range(2000):
        graph = field(onnx.GraphProto.NODE_FIELD_NUMBER, field(5, field(6, graph)))
    model = make_model(onnx.GraphProto())
    model.ClearField("graph")
    with pytest.raises(ulna.Error, match="nest"):
        ulna.load(model.SerializeToString() + field(7, graph))
