"""What TOSA REQUIREs of run-time values, on both sides of each limit."""

import numpy as np
import pytest

import ulna
from arm_tools import Graph, assert_agrees, run_reference_model, serialise
from test_tosa_graphs import rescale

LEAST, MOST = -(2**31), 2**31 - 1
BACKENDS = (None, "reference", "tosa,reference")


def elementwise(operator, dtype, count, *attributes, constants=()):
    graph = Graph()
    operands = [graph.input(dtype, [1]) for _ in range(count)]
    operands += [graph.constant(*constant) for constant in constants]
    graph.add(operator, operands, dtype, [1], *attributes)
    return graph


def rescaled(source, shift):
    graph = Graph()
    rescale(graph, graph.input(source, [1]), (source, "INT8"), [1], (2**20, shift))
    return graph


def rescaled_by_16_bits():
    graph = Graph()
    operands = [graph.input("INT32", [1]), graph.constant("INT16", [12])]
    operands += [graph.constant(dtype, [n]) for dtype, n in [("INT8", 2), *[("INT32", 0)] * 2]]
    flags = (False, "RoundingMode.SINGLE_ROUND", False, False, False)
    graph.add("RESCALE", operands, "INT32", [1], *flags)
    return graph


def convolution(bias, shift=None):
    graph, shape = Graph(), [1, 1, 1, 1]
    operands = [graph.input("INT8", shape), graph.constant("INT8", np.full(shape, 2))]
    operands += [graph.constant("INT32", [bias]), *(graph.constant("INT8", [0]) for _ in "xw")]
    window = ([0, 0, 0, 0], [1, 1], [1, 1], False, "DType.INT32")
    sums = graph.add("CONV2D", operands, "INT32", shape, *window)
    if shift:
        rescale(graph, sums, ("INT32", "INT8"), shape, (2**5, shift))
    return graph


def cases():
    """A graph, its inputs at the limit, lists of inputs past it, and what the error says."""
    for bits in (8, 16, 32):
        for operator, *attributes in [
            ("LOGICAL_LEFT_SHIFT",),
            ("LOGICAL_RIGHT_SHIFT",),
            ("ARITHMETIC_RIGHT_SHIFT", False),
            ("ARITHMETIC_RIGHT_SHIFT", True),
        ]:
            graph = elementwise(operator, f"INT{bits}", 2, *attributes)
            message = f"{operator}.*its shift is -?\\d+, .* from 0 to {bits - 1}"
            yield graph, (-77, bits - 1), [(-77, bits), (-77, -1)], message

    yield elementwise("ADD", "INT32", 2), (MOST - 1, 1), [(MOST, 1), (LEAST, -1)], "its result"
    yield elementwise("SUB", "INT32", 2), (-1, MOST), [(-2, MOST), (0, LEAST)], "its result"
    yield elementwise("INTDIV", "INT32", 2), (-MOST, -1), [(LEAST, -1)], "its result"
    yield elementwise("INTDIV", "INT32", 2), (7, -2), [(7, 0)], "divided by zero"
    yield elementwise("ABS", "INT32", 1), (-MOST,), [(LEAST,)], "its input"
    negate = elementwise("NEGATE", "INT32", 1, constants=[("INT32", [0])] * 2)
    yield negate, (-MOST,), [(LEAST,)], "its input"
    multiply = elementwise("MUL", "INT32", 2, constants=[("INT8", [2])])
    yield multiply, (MOST, 4), [(MOST, 5)], "its result"

    yield rescaled("INT32", 22), (2**21 - 1,), [(2**21,), (-(2**21) - 1,)], "its input"
    yield rescaled("INT8", 6), (-32,), [(32,), (-33,)], "from -32 to 31"
    yield rescaled_by_16_bits(), (MOST // 3,), [(MOST // 3 + 1,), (LEAST // 3,)], "its input"
    yield convolution(MOST - 10), (5,), [(6,)], "its sum"
    yield convolution(0, shift=8), (63,), [(64,)], "from -128 to 127"

    graph = Graph()
    graph.add("REDUCE_SUM", [graph.input("INT32", [2])], "INT32", [1], 0)
    yield graph, ([MOST - 1, 1],), [([MOST, 1],)], "its sum"
    graph = Graph()
    operands = [graph.input("INT32", shape) for shape in ([1, 3, 1], [1, 2], [1, 2, 1])]
    graph.add("SCATTER", operands, "INT32", [1, 3, 1])
    yield graph, ([1, 2, 3], [2, 0], [8, 9]), [([1, 2, 3], [2, 2], [8, 9])], "index 2 twice"


def feed(session, values):
    pairs = zip(session.inputs, values, strict=True)
    return [np.array(value, spec.dtype).reshape(spec.shape) for spec, value in pairs]


def test_a_value_past_its_limit_is_an_error(tmp_path):
    graphs, *rest = zip(*cases(), strict=True)
    for content, valid, invalid, message in zip(serialise(graphs), *rest, strict=True):
        sessions = [ulna.load(content, backends=backends) for backends in BACKENDS]
        sessions[0].save(tmp_path / "m.ulna")
        sessions.append(ulna.load((tmp_path / "m.ulna").read_bytes()))
        arrays = feed(sessions[0], valid)
        (expected,) = run_reference_model(content, sessions[0], arrays)
        for session in sessions:
            for values in invalid:
                with pytest.raises(ulna.Error, match=message):
                    session(*feed(session, values))
            assert_agrees(session(*arrays), expected)


def test_a_constant_shift_is_checked_at_load_and_not_again():
    valid, invalid = serialise(
        [elementwise("LOGICAL_LEFT_SHIFT", "INT8", 1, constants=[("INT8", [n])]) for n in (7, 8)]
    )
    assert not [step for step in ulna.load(valid).report().steps if "check" in step.op]
    with pytest.raises(ulna.Error, match="its shift is 8"):
        ulna.load(invalid)
