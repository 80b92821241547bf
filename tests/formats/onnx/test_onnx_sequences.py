"""Sequences inside a model, which PyTorch's exporters write for lists of tensors."""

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
        ("y = SplitToSequence(x)", ulna.UnsupportedError, "output: sequence"),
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
            "a sequence on only one path",
        ),
    ],
)
def test_misuse_is_explained(body, error, cause):
    with pytest.raises(error, match=cause):
        ulna.load(model_of(body).SerializeToString())(X)
