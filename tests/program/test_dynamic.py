"""Shapes, branches and loops that a run decides, and custom operators, beside ONNX Runtime."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis.extra.numpy import array_shapes

import ulna
from onnx_expressions import Pair, parse


def floats(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).uniform(-1, 1, shape).astype(np.float32)


# ---- Shapes ----


def test_batch_and_image_size_are_free():
    pair = Pair(
        parse("""g (float[N, 2, H, W] x) => (float[N, M] y, int64[4] size)
        <float[1, 2, 2, 2] w = {1, -2, 3, 4, -5, 6, 7, -8}, int64[1] rest = {-1}> {
            c = Conv<auto_pad = "SAME_UPPER", strides = [2, 2]>(x, w)
            size = Shape(c)
            batch = Shape<end = 1>(x)
            flat = Concat<axis = 0>(batch, rest)
            y = Reshape(c, flat)
        }""")
    )
    for batch, height, width in [(1, 8, 8), (3, 5, 9), (1, 1, 1), (1, 8, 8), (2, 33, 2)]:
        pair.check(x=floats(batch, 2, height, width))


ANY_RANK = """g (float[] x) => (float[] y, float total, int64[?] shape) {
    t = Transpose(x)
    r = Relu(t)
    y = Add(r, t)
    total = ReduceSum<keepdims = 0>(y)
    shape = Shape(y)
}"""


@pytest.fixture(scope="module")
def any_rank():
    return Pair(parse(ANY_RANK))


@settings(max_examples=60)
@given(shape=array_shapes(min_dims=0, max_dims=8, min_side=0, max_side=3))
def test_any_rank_up_to_eight_and_empty_axes(any_rank, shape):
    any_rank.check(x=floats(*shape))


def test_rank_nine_is_refused(any_rank):
    with pytest.raises(ulna.Error, match="8"):
        any_rank.session(floats(*[1] * 9))


def test_a_shape_may_be_an_input_or_computed_from_one():
    pair = Pair(
        parse("""g (float[N] x, int64[2] shape, int64 start) => (float[?, ?] y, float[?] z)
        <int64 one = {1}> {
            y = Reshape(x, shape)
            end = ReduceMax<keepdims = 0>(shape)
            places = Range(start, end, one)
            z = Gather(x, places)
        }""")
    )
    for shape, start in [((2, 6), 0), ((6, 2), 3), ((-1, 4), 9), ((2, 6), 1), ((2, 6), 0)]:
        pair.check(x=floats(12), shape=shape, start=start)


def test_sizes_that_depend_on_data_chain():
    pair = Pair(
        parse("""g (float[N] x) => (int64[1, ?] places, float[?] distinct, float[?, ?] products)
        <float zero = {0}, int64[1] last = {-1}> {
            positive = Greater(x, zero)
            places = NonZero(positive)
            kept = Compress(x, positive)
            rounded = Round(kept)
            distinct = Unique(rounded)
            column = Unsqueeze(distinct, last)
            products = Mul(column, kept)
        }""")
    )
    for seed in range(30):
        pair.check(x=floats(1 + seed % 7, seed=seed) * 4)


def test_a_shape_that_fails_is_named_and_harms_nothing():
    pair = Pair(parse("g (float[N] a, float[M] b) => (float[?] y) { y = Add(a, b) }"))
    with pytest.raises(ulna.Error, match=r'"a" \[2\], "b" \[3\].*Add'):
        pair.session(floats(2), floats(3))
    pair.check(a=floats(3), b=floats(3))


def test_a_size_beyond_memory_is_an_error():
    model = parse("g (float[1] x, int64[2] shape) => (float[?, ?] y) { y = Expand(x, shape) }")
    session = ulna.load(model)
    for extent in [2**25, 2**40]:
        with pytest.raises(ulna.Error):
            session(floats(1), np.array([extent, extent]))
    assert session(floats(1), np.array([2, 3])).shape == (2, 3)


def test_threads_bring_different_shapes(any_rank):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: any_rank.check(x=floats(n % 19, 3)), range(200)))


POSITIONS = """g (float[N] x) => (float[N] y) <float zero = {0}, float one = {1}> {
    size = Size(x)
    count = Cast<to = 1>(size)
    positions = Range(zero, count, one)
    y = Add(x, positions)
}"""


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def test_plans_that_hold_large_constants_leave_memory_bounded():
    session = ulna.load(parse(POSITIONS))
    x = np.zeros(2**18, np.float32)
    before = resident_bytes()
    for dropped in range(200):
        assert session(x[dropped:])[-1] == x.size - dropped - 1
    assert resident_bytes() - before < 100 * x.nbytes


# ---- Control flow ----


def test_nested_branches_read_outer_values_and_differ_in_shape():
    pair = Pair(
        parse("""g (float[N] x, bool outer) => (float[?] y) <float zero = {0}> {
            doubled = Add(x, x)
            chosen = If(outer) <
                then_branch = a () => (float[?] r) {
                    total = ReduceSum<keepdims = 0>(x)
                    inner = Greater(total, zero)
                    r = If(inner) <
                        then_branch = b () => (float[?] s) { s = Concat<axis = 0>(x, doubled) },
                        else_branch = c () => (float[?] s) { s = Identity(x) }>
                },
                else_branch = d () => (float[?] r) { r = Constant<value_floats = [1.0, 2.0]>() }>
            y = Neg(chosen)
        }""")
    )
    for seed in range(16):
        pair.check(x=floats(1 + seed % 3, seed=seed), outer=seed % 4 > 0)


def test_a_branch_not_taken_may_be_impossible_for_the_shape():
    pair = Pair(
        parse("""g (float[N, M] x) => (float[] y) <int64[1] first = {0}, int64[1] one = {1}> {
            rows = Shape<end = 1>(x)
            single = Equal(rows, one)
            y = If(single) <
                then_branch = a () => (float[] r) { r = Squeeze(x, first) },
                else_branch = b () => (float[] r) { r = Identity(x) }>
        }""")
    )
    for rows in [1, 3, 1]:
        pair.check(x=floats(rows, 4))


GROWING_LOOP = """g (float[2] x, int64 limit, float bound) => (float[?] list, float[?] sums)
<bool go = {1}> {
    list, sums = Loop(limit, go, x) <
        body = b (int64 i, bool c, float[?] before) => (bool more, float[?] after, float sum) {
            sum = ReduceSum<keepdims = 0>(before)
            step = Cast<to = 1>(i)
            tail = Add(x, step)
            after = Concat<axis = 0>(before, tail)
            more = Less(sum, bound)
        }>
}"""


@pytest.mark.parametrize(("limit", "bound"), [(0, 9), (1, 9), (5, 1e9), (2**62, 50), (300, 1e9)])
def test_a_loop_ends_by_count_or_condition_while_its_state_grows(limit, bound):
    Pair(parse(GROWING_LOOP)).check(x=floats(2), limit=limit, bound=np.float32(bound))


def test_an_inner_loop_runs_as_often_as_the_outer_one_says():
    pair = Pair(
        parse("""g (float[N] x, int64 count) => (float[N] y) <bool go = {1}> {
            y = Loop(count, go, x) <
                body = outer (int64 i, bool c, float[N] a) => (bool d, float[N] b) {
                    d = Identity(c)
                    b = Loop(i, go, a) <
                        body = inner (int64 j, bool e, float[N] p) => (bool f, float[N] q) {
                            f = Identity(e)
                            s = Sin(p)
                            q = Add(s, x)
                        }>
                }>
        }""")
    )
    for length, count in [(3, 4), (3, 0), (5, 6), (3, 2)]:
        pair.check(x=floats(length), count=count)


def test_a_loop_slices_by_its_counter():
    pair = Pair(
        parse("""g (float[N] x) => (float[?] sums) <bool go = {1}, int64[1] zero = {0}> {
            count = Size(x)
            sums = Loop(count, go) <body = b (int64 i, bool c) => (bool d, float sum) {
                d = Identity(c)
                end = Unsqueeze(i, zero)
                start = Slice(x, zero, end)
                sum = ReduceSum<keepdims = 0>(start)
            }>
        }""")
    )
    for length in [4, 1, 40]:
        pair.check(x=floats(length))


def test_a_scan_takes_any_length():
    pair = Pair(
        parse("""g (float[2] h, float[T, 2] x) => (float[2] last, float[T, 2] all) {
            last, all = Scan(h, x) <num_scan_inputs = 1, scan_input_directions = [1],
                body = b (float[2] before, float[2] item) => (float[2] after, float[2] out) {
                    sum = Add(before, item)
                    after = Tanh(sum)
                    out = Identity(before)
                }>
        }""")
    )
    for length in [3, 1, 50, 3]:
        pair.check(h=floats(2), x=floats(length, 2))


def test_results_of_a_loop_outlive_later_runs():
    session = ulna.load(parse(GROWING_LOOP))
    first = session(floats(2), np.int64(3), np.float32(9))
    copies = [array.copy() for array in first]
    session(floats(2, seed=1), np.int64(5), np.float32(9))
    np.testing.assert_equal(list(first), copies)


# ---- Custom operators ----

CUSTOM_IN_LOOP = """g (float[N] x, int64 count) => (float[?] y) <bool go = {1}> {
    y = Loop(count, go, x) <body = b (int64 i, bool c, float[?] a) => (bool d, float[?] z) {
        d = Identity(c)
        longer = test.Pad<amount = 2, mode = "edge">(a)
        z = Neg(longer)
    }>
}"""


def pad(inputs, attributes):
    return np.pad(inputs[0], int(attributes["amount"]), attributes["mode"])


def describe_pad(inputs, attributes):
    return ulna.TensorInfo(inputs[0].dtype, [inputs[0].shape[0] + 2 * int(attributes["amount"])])


def with_pad(run=pad):
    operators = {"test:Pad": ulna.CustomOperator(run, describe_pad)}
    return ulna.load(parse(CUSTOM_IN_LOOP), custom_operators=operators)


def test_a_custom_operator_changes_shapes_inside_a_loop_on_many_threads():
    session = with_pad()

    def check(count):
        x = floats(1 + count % 3)
        expected = np.pad(x, 2 * count, "edge") * (-1) ** count
        np.testing.assert_array_equal(session(x, np.int64(count)), expected)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, range(12)))


def test_an_unregistered_operator_is_refused_at_load_even_in_a_body():
    with pytest.raises(ulna.UnsupportedError, match="Pad"):
        ulna.load(parse(CUSTOM_IN_LOOP))


def test_a_custom_operator_that_fails_leaves_the_session_usable():
    def picky(inputs, attributes):
        if inputs[0][0] < 0:
            raise ValueError("it is negative")
        return pad(inputs, attributes)

    session = with_pad(picky)
    with pytest.raises(ulna.Error, match="it is negative"):
        session(np.float32([1]), np.int64(2))
    assert session(np.float32([1]), np.int64(1)).tolist() == [-1] * 5


def test_a_custom_operator_on_constants_runs_every_time():
    model = parse("g () => (float[1] y) <float[1] x = {0}> { y = test.Count(x) }")
    counter = iter(range(9))
    count = ulna.CustomOperator(lambda inputs, _: inputs[0] + np.float32(next(counter)))
    session = ulna.load(model, custom_operators={"test:Count": count})
    assert [session.run({})["y"].item() for _ in range(3)] == [0, 1, 2]
