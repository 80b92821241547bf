"""Sequences inside a model, which PyTorch's exporters write for lists of tensors."""

import random

import numpy as np
import pytest

import ulna
from onnx_nodes import check, floats, parse

X = floats(np.random.default_rng(0), 5, 2, 3)


def model_of(body, inputs="", outputs="y"):
    return parse(f"g (float[N,2,3] x{inputs}) => ({outputs}) {{ {body} }}")


@pytest.mark.parametrize(
    "split",
    [
        "s = SplitToSequence(x)",
        "s = SplitToSequence <axis=-1, keepdims=0> (x)",
        "k = Constant <value_int=2> ()  s = SplitToSequence(x, k)",
        "k = Constant <value_ints=[2,0,1]> ()  s = SplitToSequence <axis=2> (x, k)",
    ],
)
@pytest.mark.parametrize("position", [0, 1, -1])
def test_splitting_and_picking(split, position):
    model = model_of(f"{split}  y = SequenceAt(s, i)  n = SequenceLength(s)", ", int64 i", "y, n")
    check(model, {"x": X, "i": np.array(position)})


@pytest.mark.parametrize("inserted", range(-2, 3))
@pytest.mark.parametrize("erased", range(-3, 3))
def test_items_of_any_rank_are_inserted_and_erased_anywhere(inserted, erased):
    body = """total = ReduceSum <keepdims=0> (x)
        rows = Flatten(x)
        two = SequenceConstruct(x, total)
        three = SequenceInsert(two, rows, i)
        s = SequenceErase(three, j)
        first = Constant <value_int=0> ()
        second = Constant <value_int=1> ()
        y = SequenceAt(s, first)
        z = SequenceAt(s, second)"""
    items = [X, X.sum()]
    items.insert(inserted, X.reshape(5, 6))
    del items[erased]
    feed = {"x": X, "i": np.int32(inserted), "j": np.int32(erased)}
    check(model_of(body, ", int32 i, int32 j", "y, z"), feed, items)


@pytest.mark.parametrize("joining", ["axis=0", "axis=-1", "axis=-1, new_axis=1"])
def test_a_loop_gathers_items_through_a_branch(joining):
    body = f"""empty = SequenceEmpty()
        go = Constant <value=bool {{1}}> ()
        all = Loop(n, go, empty) <body = b (int64 i, bool c, seq(float) s) => (bool d, t) {{
            d = Identity(c)
            row = Gather(x, i)
            sum = ReduceSum <keepdims=0> (row)
            zero = Constant <value_float=0.0> ()
            keep = Greater(sum, zero)
            t = If(keep) <then_branch = yes () => (u) {{ u = SequenceInsert(s, row) }},
                          else_branch = no () => (u) {{ u = Identity(s) }}> }}>
        most = SequenceErase(all)
        y = ConcatFromSequence <{joining}> (most)"""
    x = np.abs(X) * np.float32([1, -1, 1, 1, 1])[:, None, None]
    check(model_of(body, ", int64 n"), {"x": x, "n": np.array(5)})


@pytest.mark.parametrize(
    ("body", "error", "cause"),
    [
        ("s = SplitToSequence(x)  y = Relu(s)", ulna.UnsupportedError, "Relu: a sequence"),
        ("y = SequenceLength(x)", ulna.UnsupportedError, "other than a sequence"),
        (
            "s = SplitToSequence(x)  i = Constant <value_int=5> ()  y = SequenceAt(s, i)",
            ulna.InvalidModelError,
            "position 5 is outside a sequence of 5",
        ),
        (
            "s = SequenceEmpty()  y = ConcatFromSequence <axis=0> (s)",
            ulna.InvalidModelError,
            "sequence is empty",
        ),
        (
            """c = Constant <value=bool {1}> ()
            s = If(c) <then_branch = t () => (u) { u = Neg(x) },
                       else_branch = e () => (u) { u = SequenceEmpty() }>
            y = SequenceLength(s)""",
            ulna.UnsupportedError,
            "a sequence or an optional on only one path",
        ),
    ],
)
def test_misuse_is_explained(body, error, cause):
    with pytest.raises(error, match=cause):
        ulna.load(model_of(body).SerializeToString())(X)


def random_edits(seed):
    """Nodes that edit any earlier sequence, and what each of those then holds, as rows of `x`."""
    rng = random.Random(seed)
    lists, lines = [list(range(5))], ["s0 = SplitToSequence(x)"]

    def number(value):
        name = f"n{len(lines)}"
        lines.append(f"{name}c = Constant <value_int={value}> ()")
        # Adding an input hides the number until the run.
        hidden = rng.random() < seed % 3 / 4
        lines.append(f"{name} = " + (f"Add({name}c, zero)" if hidden else f"Identity({name}c)"))
        return name

    for made in range(1, 25):
        source = rng.choice([made - 1, made - 1, rng.randrange(made)])
        items = list(lists[source])
        if len(items) > 1 and rng.random() < 0.45:
            position = rng.choice([0, -1, rng.randrange(len(items))])
            del items[position]
            lines.append(f"s{made} = SequenceErase(s{source}, {number(position)})")
        else:
            position = rng.choice([0, len(items), rng.randrange(-len(items), len(items))])
            items.insert(position, row := rng.randrange(5))
            lines.append(f"item{made} = SequenceAt(s0, {number(row)})")
            lines.append(f"s{made} = SequenceInsert(s{source}, item{made}, {number(position)})")
        lists.append(items)
    kept = [*rng.sample(range(24), 3), 24]
    lines += [f"y{i} = ConcatFromSequence <axis=0> (s{index})" for i, index in enumerate(kept)]
    return "\n".join(lines), [X[lists[index]] for index in kept]


@pytest.mark.parametrize("rows", ["N", "5"])
@pytest.mark.parametrize("seed", range(12))
def test_an_edit_leaves_every_other_sequence_as_it_was(seed, rows):
    body, expected = random_edits(seed)
    model = parse(f"g (float[{rows},2,3] x, int64 zero) => (y0, y1, y2, y3) {{ {body} }}")
    check(model, {"x": X, "zero": np.array(0)}, expected)


@pytest.mark.parametrize("joining", ["axis=1", "axis=-1, new_axis=1", "axis=0, new_axis=1"])
@pytest.mark.parametrize(
    ("split", "sizes"),
    [("(x, k)", 2), ("<axis=2> (x, k)", [1, 0, 2]), ("<axis=1, keepdims=0> (x)", 1)],
)
def test_sizes_and_lengths_may_be_known_only_in_a_run(split, sizes, joining):
    body = f"""s = SplitToSequence {split}
        item = SequenceAt(s, i)
        one = SequenceConstruct(item)
        two = SequenceInsert(one, item, i)
        y = ConcatFromSequence <{joining}> (two)
        n = SequenceLength(s)"""
    model = model_of(body, f", int64 i, int64{list(np.shape(sizes)) or ''} k", "y, n")
    for position in (0, -1):
        check(model, {"x": X, "i": np.array(position), "k": np.array(sizes)})


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("s = SplitToSequence(x)  y = SequenceAt(s, i)", "position -6 is outside a sequence of 5"),
        ("s = SplitToSequence(x, i)  y = SequenceLength(s)", "can't split into parts of -6"),
        (
            "s = SplitToSequence(x)  t = SequenceInsert(s, i)  y = SequenceLength(t)",
            "a sequence of float32 can't hold int64",
        ),
        (
            "s = SplitToSequence(x)  t = SequenceInsert(s, x)  y = ConcatFromSequence<axis=1>(t)",
            r"can't join float32\[1,2,3\] and float32\[5,2,3\]",
        ),
    ],
)
def test_a_run_checks_its_positions_sizes_and_items(body, cause):
    session = ulna.load(model_of(body, ", int64 i").SerializeToString())
    with pytest.raises(ulna.InvalidModelError, match=cause):
        session(X, np.array(-6))


FILLING = """empty = SequenceEmpty()
    go = Constant <value=bool {1}> ()
    all = Loop(n, go, empty) <body = b (int64 i, bool c, seq(float) s) => (bool d, t) {
        d = Identity(c)
        t = SequenceInsert(s, x) }>
    y = ConcatFromSequence <axis=0> (all)"""


def test_a_longer_sequence_needs_no_more_planning():
    session = ulna.load(model_of(FILLING, ", int64 n").SerializeToString())
    session(X, np.array(3))
    assert "planning" not in {event.kind for event in session.profile([X, np.array(200)])}
    np.testing.assert_array_equal(session(X, np.array(200)), np.tile(X, (200, 1, 1)))


def test_an_endless_sequence_meets_the_memory_limit():
    session = ulna.load(model_of(FILLING, ", int64 n").SerializeToString(), memory_limit=2**20)
    with pytest.raises(ulna.OutOfMemoryError):
        session(X, np.array(2**40))


def test_items_survive_outputs_that_overwrite_the_input():
    body = "s = SplitToSequence(x)  z = SequenceAt(s, i)  y = Neg(x)"
    session = ulna.load(model_of(body, ", int64 i", "y, z").SerializeToString())
    x, z = X.copy(), np.empty((1, 2, 3), np.float32)
    session.run([x, np.array(1)], out=[x, z])
    np.testing.assert_equal([x, z], [-X, X[1:2]])


def test_a_long_split_of_a_fixed_shape_can_be_saved(tmp_path):
    model = parse(
        "g (float[300,2] x) => (y) { s = SplitToSequence(x) y = ConcatFromSequence <axis=1> (s) }"
    )
    ulna.load(model.SerializeToString()).save(tmp_path / "split.ulna")
    x = floats(np.random.default_rng(0), 300, 2)
    np.testing.assert_array_equal(ulna.load(tmp_path / "split.ulna")(x), x.reshape(1, 600))
