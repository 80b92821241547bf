"""A loop's plans don't depend on how often it goes round, or on how far its tensors grow."""

import itertools
from collections import Counter

import numpy as np
import pytest

import ulna
from onnx_nodes import check, floats, parse

X = floats(np.random.default_rng(0), 1, 7)

GROWING = {
    "along the first axis": "next = Concat <axis=0> (state, x)",
    "along the last axis": "next = Concat <axis=1> (x, state)",
    "across a branch": """total = ReduceSum <keepdims=0> (state)
        big = Greater(total, limit)
        row = If(big) <then_branch = t () => (u) { u = Neg(x) },
                       else_branch = e () => (u) { u = Abs(x) }>
        next = Concat <axis=0> (state, row)""",
    "by its own last row": """last = Gather(state, back)
        row = Tanh(last)
        next = Concat <axis=0> (state, row)""",
}


def loop(body):
    return parse(f"""g (int64 n, float[1,7] x) => (y, counts)
        <bool go = {{1}}, float limit = {{3.0}}, int64[1] back = {{-1}}> {{
        all, counts = Loop(n, go, x) <body = b (int64 i, bool c, state) => (bool d, next, count) {{
            d = Identity(c)
            {body}
            count = Size(next) }}>
        y = Relu(all) }}""")


def kinds(session, count):
    return Counter(event.kind for event in session.profile([np.array(count), X]))


@pytest.mark.parametrize("body", GROWING.values(), ids=GROWING)
def test_a_tensor_that_grows_is_not_planned_for_on_each_pass(body):
    check(loop(body), {"n": np.array(12), "x": X})
    session = ulna.load(loop(body).SerializeToString())
    assert kinds(session, 40)["planning"] < 16
    assert kinds(session, 90)["planning"] == 0


def test_a_counter_that_is_set_back_to_a_constant_stays_a_tensor():
    model = parse("""g (int64 n) => (y, all)
        <bool go = {1}, int64 zero = {0}, int64 one = {1}, int64 third = {2}> {
        y, all = Loop(n, go, zero) <body = b (int64 i, bool c, count) => (bool d, next, item) {
            d = Identity(c)
            again = Equal(i, third)
            next = If(again) <then_branch = t () => (u) { u = Identity(zero) },
                              else_branch = e () => (u) { u = Add(count, one) }>
            item = Identity(next) }> }""")
    check(model, {"n": np.array(9)})
    session = ulna.load(model.SerializeToString())
    session(np.array(6))
    assert "planning" not in {event.kind for event in session.profile([np.array(50)])}


def test_a_profile_counts_each_step_of_a_loop_once():
    session = ulna.load(loop("next = Tanh(state)").SerializeToString())
    few, many = (session.measure([np.array(count), X], runs=2) for count in (3, 30))
    assert len(few.steps) == len(many.steps)
    (tanh,) = (step for step in many.steps if step.event.origin.startswith("Tanh"))
    assert (tanh.passes, tanh.event.bytes) == (30, 30 * 2 * X.nbytes)
    assert [info.shape for info in tanh.event.inputs] == [X.shape]
    assert {"Loop", "Tanh", "Relu"} <= {group.op for group in many.operators}


def test_a_result_is_not_overwritten_by_a_later_run():
    session = ulna.load(loop("next = Add(state, x)").SerializeToString())
    results = [session(np.array(count), X) for count in (5, 4, 3)]
    for (y, counts), count in zip(results, (5, 4, 3), strict=True):
        np.testing.assert_allclose(y, np.maximum((count + 1) * X, 0), rtol=1e-6)
        np.testing.assert_array_equal(counts, [7] * count)


@pytest.mark.parametrize("count", range(7))
def test_settled_passes_swap_their_values_and_stop_on_a_condition(count):
    model = parse("""g (int64 n, float[N,7] x) => (y, z, all)
        <bool go = {1}, int64 last = {4}> {
        y, z, all = Loop(n, go, x, x) <body = b (int64 i, bool c, p, q) => (bool d, r, s, item) {
            d = Less(i, last)
            r = Add(p, q)
            s = Neg(p)
            item = Identity(r) }> }""")
    feed = {"n": np.array(count), "x": np.tile(X, (3, 1))}
    session = ulna.load(model.SerializeToString())
    p, q, items = feed["x"], feed["x"], []
    for _ in range(min(count, 5)):
        p, q = p + q, -p
        items.append(p)
    for _ in range(2):
        y, z, stacked = session.run(feed).values()
        np.testing.assert_equal([y, z, list(stacked)], [p, q, items])


@pytest.mark.parametrize("step", [1, 3, -1, -2])
def test_a_slice_takes_any_bounds_from_a_run(step):
    model = parse(f"""g (float[N] x, int64[1] start, int64[1] end) => (y)
        <int64[1] axes = {{0}}, int64[1] steps = {{{step}}}> {{
        y = Slice(x, start, end, axes, steps) }}""")
    session = ulna.load(model.SerializeToString())
    bounds = [-(2**63), -5, -4, -1, 0, 2, 4, 5, 2**63 - 1]
    for length, start, end in itertools.product((0, 1, 4), bounds, bounds):
        x = np.arange(length, dtype=np.float32)
        # Going backwards, ONNX clamps the start to the first element, and Python to before it.
        expected = x[max(start, -length) : end : step]
        np.testing.assert_array_equal(session(x, np.array([start]), np.array([end])), expected)
