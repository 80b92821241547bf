"""Graphs from Arm's serialiser: the sequences that Ulna joins, and the files that it refuses."""

import itertools

import numpy as np
import pytest

import ulna
from arm_tools import Graph, assert_agrees, run_reference_model, serialise, working_steps
from helpers import seeded_inputs

ROUNDINGS = ("SINGLE_ROUND", "DOUBLE_ROUND")


def rescale(graph, x, types, shape, scale, zero_points=(0, 0), rounding="SINGLE_ROUND"):
    multipliers, shifts = map(np.atleast_1d, scale)
    operands = [x, graph.constant("INT32", multipliers), graph.constant("INT8", shifts)]
    operands += [graph.constant(*pair) for pair in zip(types, np.c_[zero_points,], strict=True)]
    flags = (True, f"RoundingMode.{rounding}", len(shifts) > 1, False, False)
    return graph.add("RESCALE", operands, types[1], shape, *flags)


def layer(rng, rounding, depthwise, shifts, ties):
    """Convolution, rescale and clamp. With `ties`, many products fall exactly half way."""
    graph, channels = Graph(), int(rng.integers(1, 40))
    filters = channels if depthwise else int(rng.integers(1, 40))
    reach = 2 if ties or shifts[0] < 34 else 127
    shape = (3, 3, channels, 1) if depthwise else (filters, 3, 3, channels)
    operands = [
        graph.input("INT8", [1, 9, 7, channels]),
        graph.constant("INT8", rng.integers(-reach, reach + 1, shape)),
        graph.constant("INT32", rng.integers(-99, 99, filters)),
        graph.constant("INT8", [rng.integers(-128, 128)]),
        graph.constant("INT8", [rng.choice([0, 0, -1])]),
    ]
    shape = [1, 9, 7, filters]
    window = ([1, 1, 1, 1], [1, 1], [1, 1], False, "DType.INT32")
    sums = graph.add(
        "DEPTHWISE_CONV2D" if depthwise else "CONV2D", operands, "INT32", shape, *window
    )
    count = rng.choice([1, filters])
    multipliers = (
        np.full(count, 2**30) if ties else rng.integers(0, 2**31, count) >> rng.choice([0, 6])
    )
    scale = (multipliers, rng.integers(*shifts, count))
    zero = int(rng.integers(-99, 99))
    y = rescale(graph, sums, ("INT32", "INT8"), shape, scale, (0, zero), rounding)
    limits = ([int(rng.choice([-128, zero])) % 256], [120])
    graph.add("CLAMP", [y], "INT8", shape, *limits, "NanPropagationMode.PROPAGATE")
    return graph


def pair(rng, rounding, operator, other_shape):
    """Quantised arithmetic as converters write it. One operand is rescaled twice."""
    graph, shape = Graph(), [2, 50, 31]
    wide = []
    for extents in (shape, other_shape):
        scale = (2**30, 30 if operator == "MUL" else 10)
        x = graph.input("INT8", extents)
        wide.append(
            rescale(graph, x, ("INT8", "INT32"), extents, scale, (rng.integers(-128, 128), 0))
        )
    scale = (rng.integers(2**30, 2**31), 32)
    wide[0] = rescale(graph, wide[0], ("INT32", "INT32"), shape, scale, rounding=rounding)
    shift = [graph.constant("INT8", [0])] if operator == "MUL" else []
    both = graph.add(operator, wide + shift, "INT32", shape)
    scale = (rng.integers(2**30, 2**31), 37 if operator == "MUL" else 51)
    result = rescale(graph, both, ("INT32", "INT8"), shape, scale, (0, -7), rounding)
    graph.outputs = [result, both] if rng.integers(3) == 0 else [result]
    return graph


def check_against_reference_model(graphs):
    ways = [{"backends": "reference"}, {"backends": "tosa,reference"}]
    ways += [{"isa": isa} for isa in ulna.instruction_sets()]
    for seed, content in enumerate(serialise(graphs)):
        session = ulna.load(content)
        arrays = list(seeded_inputs(session, seed).values())
        expected = run_reference_model(content, session, arrays)
        for options in ways:
            outputs = ulna.load(content, **options).run(arrays).values()
            for compared in zip(outputs, expected, strict=True):
                assert_agrees(*compared)
        yield session


def test_a_convolution_with_its_rescale_and_clamp_is_one_cpu_step():
    rng = np.random.default_rng(0)
    cases = itertools.product(
        ROUNDINGS, (0, 1), ((28, 35), (32, 36), (38, 44), (50, 63)), (0, 0, 1)
    )
    for session in check_against_reference_model([layer(rng, *case) for case in cases]):
        assert [step.backend for step in working_steps(session)] == ["cpu"]


def test_rescaled_pairs():
    rng = np.random.default_rng(1)
    shapes = [[2, 50, 31]] * 3 + [[1, 50, 1]]
    cases = list(itertools.product(ROUNDINGS, ("ADD", "SUB", "MUL"), shapes))
    sessions = check_against_reference_model([pair(rng, *case) for case in cases])
    joined = {
        operator
        for (_, operator, _), session in zip(cases, sessions, strict=True)
        if [step.op for step in working_steps(session)] == ["lookup_pair"]
    }
    assert joined == {"ADD", "SUB", "MUL"}


def single(operator, dtype="FP32", *attributes, **fields):
    graph = Graph(**fields)
    graph.add(operator, [graph.input(dtype, [1, 4, 4])], dtype, [1, 4, 4], *attributes)
    return graph


def test_operators_may_come_in_any_order():
    graph = single("EXP")
    graph.add("TANH", graph.outputs, "FP32", [1, 4, 4])
    graph.operators.reverse()
    x = np.linspace(-2, 2, 16, dtype=np.float32).reshape(1, 4, 4)
    assert_agrees(ulna.load(serialise([graph])[0])(x), np.tanh(np.exp(x)))


def test_a_custom_operator_is_the_user_s_to_supply():
    (content,) = serialise([single("CUSTOM", "FP32", "scale", "acme", [3])])
    with pytest.raises(ulna.Error, match="acme:scale: is a custom operator"):
        ulna.load(content)
    scale = ulna.CustomOperator(lambda inputs, attributes: inputs[0] * attributes.raw[0])
    x = np.ones((1, 4, 4), np.float32)
    assert_agrees(ulna.load(content, custom_operators={"acme:scale": scale})(x), 3 * x)


def refused_graphs():
    yield r"this is TOSA 1\.1", single("EXP", version=(1, 1, 0))
    for dtype in ("BF16", "FP8E4M3", "FP8E5M2", "INT4"):
        yield f"needs the extension EXT-{dtype}", single("IDENTITY", dtype)
    yield "RFFT2D: needs the extension EXT-FFT", single("RFFT2D", "FP32", False)
    yield "COND_IF: needs the extension EXT-CONTROLFLOW", single("COND_IF", "BOOL", "a", "b")

    graph = Graph()
    x = graph.input("INT8", [4])
    rescale(graph, x, ("INT8", "INT8"), [4], (2**30, 30), rounding="INEXACT_ROUND")
    graph.add("TABLE", [x, graph.input("INT8", [256])], "INT8", [4])
    yield "(?s)RESCALE: needs the extension EXT-INEXACTROUND.*TABLE: .*EXT-DYNAMIC", graph

    graph = single("EXP")
    graph.operators[0][1][:] = graph.outputs
    yield "depends on itself", graph
    graph = single("EXP")
    graph.operators *= 2
    yield "has two sources", graph
    graph = Graph()
    rescale(graph, graph.input("INT8", [4]), ("INT8", "INT8"), [4], (2**30, 63))
    yield "shift 63 should be from 2 to 62", graph


def test_what_is_refused_is_named():
    messages, graphs = zip(*refused_graphs(), strict=True)
    for message, content in zip(messages, serialise(graphs), strict=True):
        with pytest.raises(ulna.Error, match=message):
            ulna.load(content)


def test_a_file_with_a_draft_schema_is_refused_by_version(models):
    with pytest.raises(ulna.Error, match=r"pre_1_0\.tosa: this is TOSA .* \(draft\)"):
        ulna.load(models / "tosa/add_1x4x4x4_f32_pre_1_0.tosa")


def test_a_damaged_file_runs_or_is_refused():
    rng = np.random.default_rng(2)
    graphs = [
        layer(rng, "SINGLE_ROUND", 1, (38, 44), 0),
        pair(rng, "DOUBLE_ROUND", "ADD", [1, 1, 1]),
    ]
    for content in serialise(graphs):
        with pytest.raises(ulna.Error, match="truncated or damaged"):
            ulna.load(content[: len(content) // 2])
        inputs = seeded_inputs(ulna.load(content))
        refused = 0
        for place in range(len(content)):
            damaged = bytearray(content)
            damaged[place] ^= 1 << place % 8
            try:
                ulna.load(damaged, threads=1).run(inputs)
            except ulna.Error as error:
                assert type(error) is not ulna.InternalError, error
                refused += 1
        assert refused > len(content) // 4
