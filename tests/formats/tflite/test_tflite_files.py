"""What a TFLite file may hold besides single operators, and what happens when it is damaged."""

import os

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

import ulna
from helpers import relative_l2, seeded_inputs
from test_tflite_operators import documented, draw_case
from tflite_cases_state import handle
from tflite_writer import (
    OPTIMIZED,
    Graph,
    Node,
    Tensor,
    build,
    constant,
    options,
    packed,
    run_litert,
    serialize,
    write,
)

X = np.array([[1.0, -2.0, 3.0]], np.float32)


def floats(shape=X.shape, **fields):
    return Tensor("float32", shape, **fields)


def single(operator, *operands, table=None, x=None, signature=None, **fields):
    x, y = x or floats(), floats()
    return Graph([x], [y], [Node(operator, [x, *operands], [y], table, **fields)], signature)


# ---- Interfaces ----


def test_signatures_select_subgraphs_and_alias_their_tensors():
    model = write(single("NEG", signature="negate"), single("ABS", signature="rectify"))
    assert ulna.load(model).signatures == ("negate", "rectify")
    np.testing.assert_array_equal(ulna.load(model).run({"in0": X})["t1"], -X)
    session = ulna.load(model, signature="rectify")
    assert session.outputs[0].aliases == ("out0",)
    np.testing.assert_array_equal(session(X), abs(X))
    with pytest.raises(ulna.InvalidArgumentError, match="negate, rectify"):
        ulna.load(model, signature="other")


def test_only_the_chosen_signature_has_to_be_supported():
    model = write(single("NEG", signature="infer"), single("FlexSave", signature="save"))
    np.testing.assert_array_equal(ulna.load(model)(X), -X)
    with pytest.raises(ulna.UnsupportedError, match="FlexSave"):
        ulna.load(model, signature="save")


def test_free_extents_flow_through_shape_arithmetic():
    x, shape, swapped, y = floats(free_shape=(-1, -1)), Tensor("int32"), Tensor("int32"), floats()
    nodes = [
        Node("SHAPE", [x], [shape], options("Shape", outType=2)),
        Node("REVERSE_V2", [shape, constant([0])], [swapped]),
        Node("RESHAPE", [x, swapped], [y]),
    ]
    y.free_shape = (-1, -1)
    session = ulna.load(write(Graph([x], [y], nodes)))
    assert (session.inputs[0].shape, session.inputs[0].default_shape) == ((-1, -1), (1, 3))
    for rows, columns in [(1, 3), (4, 2), (0, 5), (1, 3)]:
        array = np.arange(rows * columns, dtype=np.float32).reshape(rows, columns)
        np.testing.assert_array_equal(session(array), array.reshape(columns, rows), strict=True)


def test_outputs_may_be_inputs_constants_repeated_and_unnamed():
    x, unused, y, fixed = floats(name=""), floats(name=""), floats(name=""), constant([7])
    graph = Graph([x, unused], [y, x, y, fixed], [Node("NEG", [x], [y])], "main")
    outputs = ulna.load(write(graph)).run([X, X])
    for actual, expected in zip(outputs.values(), [-X, X, -X, [7]], strict=True):
        np.testing.assert_array_equal(actual, expected)


# ---- Weights ----


def test_a_buffer_past_the_flatbuffer():
    model = build(single("ADD", constant(X)))
    buffer = model.buffers[1]
    # An odd offset, so that the floats are not aligned.
    buffer.data, buffer.offset, buffer.size = None, 2001, X.nbytes
    content = serialize(model).ljust(2001, b"\0") + X.tobytes()
    np.testing.assert_array_equal(ulna.load(content)(X), 2 * X)
    with pytest.raises(ulna.InvalidModelError, match="truncated"):
        ulna.load(content[:-1])


def blockwise_product():
    """A model, an input, and the right result."""
    rng = np.random.default_rng(0)
    stored, scales = rng.integers(-8, 8, (8, 64)), rng.uniform(0.1, 1, (8, 2)).astype(np.float16)
    weights = packed(stored, 4, blocks=(constant(scales), 32))
    table = options("FullyConnected")
    model = write(single("FULLY_CONNECTED", weights, None, table=table, x=floats((1, 64))))
    x = rng.uniform(-1, 1, (1, 64)).astype(np.float32)
    return model, x, x @ (stored * scales.astype(float).repeat(32, axis=1)).T


def test_blockwise_int4_weights():
    model, x, expected = blockwise_product()
    actual = ulna.load(model)(x)
    assert relative_l2(actual, expected) < 1e-5
    assert relative_l2(actual, run_litert(model, [[x]], OPTIMIZED)[0][0]) < 0.02


@pytest.mark.parametrize("bits", [2, 4])
def test_packed_weights_of_odd_length(bits):
    stored = np.array([-2, 1, 0, -1, 1])
    y = floats((5,))
    nodes = [Node("DEQUANTIZE", [packed(stored, bits, scale=0.5)], [y])]
    np.testing.assert_array_equal(ulna.load(write(Graph([], [y], nodes)))(), stored / 2)


def test_old_dynamic_range_weights_are_int8_labelled_as_uint8():
    weights = constant(np.array([[-100, 3, 50]], np.int8).view(np.uint8), scale=0.01)
    model = write(single("FULLY_CONNECTED", weights, None, table=options("FullyConnected")))
    assert relative_l2(ulna.load(model)(X), run_litert(model, [[X]])[0][0]) < 1e-5


def test_an_lstm_with_diagonal_recurrent_weights():
    draw, feeds = draw_case("UNIDIRECTIONAL_SEQUENCE_LSTM", "float32", 0)
    node = draw.graph.nodes[0]
    node.options.diagonalRecurrentTensors = True
    node.inputs[5:9] = [draw.constant(weights.shape[:1], -1, 1) for weights in node.inputs[5:9]]
    model = write(draw.graph)
    assert relative_l2(ulna.load(model)(*feeds[0]), run_litert(model, feeds)[0][0]) < 1e-5


# ---- Control flow and custom operators ----


def test_a_loop_updates_a_variable_through_its_handle():
    main, body, more = Graph(), Graph(), Tensor("bool")
    count, successor, resource = Tensor("int32"), Tensor("int32"), Tensor("resource")
    before, after, x, y = floats(), floats(), floats(), floats()
    condition = Graph([count, resource], [more], [Node("LESS", [count, constant(3)], [more])])
    body.inputs, body.outputs = [count, resource], [successor, resource]
    body.nodes = [
        Node("READ_VARIABLE", [resource], [before]),
        Node("MUL", [before, constant(2.0)], [after]),
        Node("ASSIGN_VARIABLE", [resource, after], []),
        Node("ADD", [count, constant(1)], [successor]),
    ]
    total, table = handle(main, "total"), options("While", condSubgraphIndex=1, bodySubgraphIndex=2)
    main.inputs, main.outputs = [x], [y]
    main.nodes += [
        Node("ASSIGN_VARIABLE", [total, x], []),
        Node("WHILE", [constant(0), total], [successor, resource], table),
        Node("READ_VARIABLE", [resource], [y]),
    ]
    np.testing.assert_array_equal(ulna.load(write(main, condition, body))(X), 8 * X)


def test_a_subgraph_that_calls_itself_is_refused():
    table = schema.StableHLOCompositeOptionsT()
    with pytest.raises(ulna.UnsupportedError, match="call each other"):
        ulna.load(write(single("STABLEHLO_COMPOSITE", table=table)))


def test_a_custom_operator_gets_its_options():
    table = flexbuffers.Dumps({"gain": 2.5, "steps": [1, 2, 3], "mode": "loud"})

    def amplify(inputs, attributes):
        assert (attributes["mode"], attributes.raw) == ("loud", table)
        return (inputs[0] * attributes["gain"] + attributes["steps"]).astype(np.float32)

    operators = {"Amplify": ulna.CustomOperator(amplify)}
    session = ulna.load(write(single("Amplify", table=table)), custom_operators=operators)
    np.testing.assert_array_equal(session(X), X * 2.5 + [1, 2, 3])


# ---- Refusals ----


def test_everything_unsupported_is_listed_at_load():
    x, words, flags = floats(), Tensor("string"), Tensor("bool")
    refused = {
        "MULTINOMIAL": Node("MULTINOMIAL", [x], [floats()]),
        'custom operator "FlexSvd"': Node("FlexSvd", [x], [floats()]),
        "ABS: version 99": Node("ABS", [x], [floats()], version=99),
        "RANK: string tensors": Node("RANK", [words], [floats()]),
        "EXP: bool input": Node("EXP", [flags], [floats()]),
        "ADD: the fused activation SIGN_BIT": Node(
            "ADD", [x, x], [floats()], options("Add", fusedActivationFunction=5)
        ),
        "shuffled weights": Node(
            "FULLY_CONNECTED", [x, x], [floats()], options("FullyConnected", weightsFormat=1)
        ),
        "newer than Ulna": Node(
            "FULLY_CONNECTED", [x, x], [floats()], options("FullyConnected", quantSpec=[1])
        ),
    }
    table = options("If", thenSubgraphIndex=1, elseSubgraphIndex=1)
    nodes = [
        *refused.values(),
        Node("IF", [flags, x], [floats()], table),
        Node("NEG", [x], [floats()]),
    ]
    with pytest.raises(ulna.UnsupportedError) as raised:
        ulna.load(write(Graph([x, words, flags], [x], nodes), single("SKIP_GRAM")))
    for reason in [*refused, "SKIP_GRAM"]:
        assert reason in str(raised.value)
    assert "NEG" not in str(raised.value)


@pytest.mark.parametrize(
    ("operand", "cause"),
    [
        (floats(name="ghost"), '"ghost" is read before anything writes it'),
        (floats(data=b"1234"), "takes 12 bytes, but its buffer has 4"),
        (floats((-3,)), "negative extent"),
        (Tensor("int8", (3,), scale=[1, 2], data=b"123"), "can't have 2 scales"),
        (constant([1.0, 2.0]), r'ADD "t1".*\[1,3\] and \[2\]'),
    ],
)
def test_an_invalid_model_says_what_is_wrong(operand, cause):
    with pytest.raises(ulna.InvalidModelError, match=cause):
        ulna.load(write(single("ADD", operand)))(X)


# ---- Damage ----

DAMAGED_COPIES = int(os.environ.get("ULNA_SEEDS", "6"))
SAMPLES = [(operator, dtype) for operator, dtype in documented() if dtype in ("float32", "int8")]


def survives(content):
    """Loading and running either work or raise Ulna's error, which is never an internal one."""
    try:
        session = ulna.load(content, threads=1)
        small = all(np.prod(spec.default_shape, dtype=float) < 1e5 for spec in session.inputs)
        # A damaged loop may well be endless, and a damaged shape huge.
        if small and "WHILE" not in session.operators and is_small(session.report()):
            session.run(seeded_inputs(session))
    except ulna.Error as error:
        assert not isinstance(error, ulna.InternalError), error
        return False
    return True


def is_small(report):
    return all(np.prod(tensor.info.shape, dtype=float) < 1e5 for tensor in report.tensors)


def test_every_truncation_is_refused():
    draw, _ = draw_case("CONV_2D", "int8", 0)
    content = write(draw.graph)
    # The last few bytes are padding.
    assert not any(survives(content[:length]) for length in range(len(content) - 4))


@pytest.mark.parametrize(("operator", "dtype"), SAMPLES)
def test_changed_bytes_never_crash(operator, dtype):
    draw, _ = draw_case(operator, dtype, 1)
    for tensor in draw.graph.inputs:
        # With run-time shapes, what a run will take can't be seen beforehand.
        if tensor.type in ("int32", "int64"):
            tensor.data = draw.sources[draw.graph.inputs.index(tensor)]().tobytes()
    draw.graph.inputs = [tensor for tensor in draw.graph.inputs if tensor.data is None]
    content = write(draw.graph, *draw.subgraphs)
    assert survives(content)
    for _ in range(DAMAGED_COPIES * 4):
        damaged = bytearray(content)
        for _ in range(draw.integer(1, 3)):
            damaged[draw.integer(0, len(content) - 1)] = draw.pick(
                0, 1, 2, 255, draw.integer(0, 255)
            )
        survives(bytes(damaged))
