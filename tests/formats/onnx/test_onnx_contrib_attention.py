"""ONNX Runtime's attention operators over seeded attributes and shapes, against ONNX Runtime."""

import numpy as np
import pytest

import ulna
from onnx_nodes import Fixed, Node, floats, run_peer

SEEDS = range(60)
HEADS, DEPTH = 2, 16
WIDTH = HEADS * DEPTH


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def common_attributes(rng):
    return {
        "num_heads": HEADS,
        "unidirectional": pick(rng, 0, 1),
        **pick(rng, {}, {"scale": 0.7}),
        **pick(rng, {}, {}, {"mask_filter_value": -1.5}),
    }


def paddings(rng, batch, queries, keys):
    """Each form of mask that all three operators take. Some hide every key of a sequence."""
    forms = (
        rng.integers(0, keys + 1, batch),
        rng.integers(0, 2, (batch, keys)),
        rng.integers(0, 2, (batch, queries, keys)),
    )
    return [None, *(form.astype(np.int32) for form in forms)]


def bias_of(rng, batch, queries, keys):
    return pick(rng, None, floats(rng, pick(rng, 1, batch), pick(rng, 1, HEADS), queries, keys))


# Scores that are added to a penalty of 10,000 keep only three decimal places.
PENALISED = {"atol": 2e-3}


@pytest.mark.parametrize("seed", SEEDS)
def test_multi_head_attention(seed):
    rng = np.random.default_rng(seed)
    batch, queries, keys = pick(rng, 1, 3), *rng.integers(1, 6, 2)
    past, depth, is_split = pick(
        rng, (0, DEPTH, False), (0, 8, False), (3, DEPTH, False), (0, DEPTH, True)
    )
    key, value = (
        floats(rng, batch, HEADS, keys, d) if is_split else floats(rng, batch, keys, HEADS * d)
        for d in (DEPTH, depth)
    )
    cache = [floats(rng, batch, HEADS, past, d) for d in (DEPTH, depth) if past]
    Node(
        "com.microsoft:MultiHeadAttention",
        floats(rng, batch, queries, WIDTH),
        key,
        value,
        pick(rng, None, Fixed(floats(rng, 2 * WIDTH + HEADS * depth))),
        pick(rng, *paddings(rng, batch, queries, past + keys)),
        bias_of(rng, batch, queries, past + keys),
        *cache,
        outputs=3 if past else 1,
        **common_attributes(rng),
    ).check(**PENALISED)


@pytest.mark.parametrize(("queries", "keys"), [(1, 4), (2, 5), (5, 2), (3, 3)])
def test_unidirectional_attention_over_unequal_lengths(queries, keys):
    rng = np.random.default_rng(0)
    operands = (floats(rng, 2, length, WIDTH) for length in (queries, keys, keys))
    Node("com.microsoft:MultiHeadAttention", *operands, num_heads=HEADS, unidirectional=1).check()


@pytest.mark.parametrize("seed", SEEDS)
def test_packed_attention(seed):
    rng = np.random.default_rng(seed)
    batch, queries, past = pick(rng, 1, 3), rng.integers(1, 6), pick(rng, 0, 3)
    keys = past + queries
    ends_and_starts = rng.integers(0, keys + 1, 2 * batch).astype(np.int32)
    one_column = np.zeros((batch, 1), np.int32)
    padding = pick(rng, *paddings(rng, batch, queries, keys), ends_and_starts, one_column)
    cache = floats(rng, 2, batch, HEADS, past, DEPTH) if past else None
    bias = Fixed(floats(rng, 3 * WIDTH))
    if seed % 2:
        name = "Attention"
        operands = floats(rng, batch, queries, 6), Fixed(floats(rng, 6, 3 * WIDTH)), bias
        operands += padding, cache, None if past else bias_of(rng, batch, queries, keys)
    else:
        name = "QAttention"
        columns = pick(rng, (), (3 * WIDTH,))
        operands = (
            rng.integers(0, 256, (batch, queries, 6), np.uint8),
            Fixed(rng.integers(-64, 64, (6, 3 * WIDTH), np.int8)),
            bias,
            np.float32(0.01),
            Fixed(np.asarray(rng.uniform(0.005, 0.01, columns), np.float32)),
            padding,
            np.uint8(120),
            Fixed(rng.integers(-5, 5, columns, np.int8)),
            cache,
        )
    node = Node(f"com.microsoft:{name}", *operands, outputs=2, **common_attributes(rng))
    node.check(**PENALISED)


def group_query(
    rng,
    lengths,
    queries,
    room=0,
    positions=None,
    bias=None,
    cache=None,
    dtype=np.float32,
    **attributes,
):
    """`lengths` include the queries. The cache has `room` for more, or else only just enough."""
    batch, total = len(lengths), max(*lengths, queries)
    capacity = total + room if room else total - queries
    parts = [
        floats(rng, batch, queries, width).astype(dtype) for width in (2 * WIDTH, WIDTH, WIDTH)
    ]
    angles = floats(rng, max(total, 20), DEPTH // 2).astype(dtype) * 3
    if cache is None:
        cache = floats(rng, 2, batch, HEADS, capacity, DEPTH).astype(dtype)
    return Node(
        "com.microsoft:GroupQueryAttention",
        *pick(rng, parts, [np.concatenate(parts, -1), None, None]),
        *cache,
        np.int32(lengths) - 1,
        Fixed(np.array(total, np.int32)),
        Fixed(np.cos(angles)),
        Fixed(np.sin(angles)),
        positions,
        bias,
        outputs=3,
        num_heads=2 * HEADS,
        kv_num_heads=HEADS,
        **attributes,
    )


def check_within(node, lengths):
    """What lies past the end of a sequence is unspecified."""
    expected = run_peer(node.model, node.feed)
    for backends in ("reference", "cpu,reference"):
        outputs = node.load(backends=backends).run(node.feed).values()
        for actual, wanted in zip(outputs, expected, strict=True):
            assert actual.shape == wanted.shape
            for sequence, length in enumerate(lengths):
                part = np.s_[sequence, ..., :length, :]
                np.testing.assert_allclose(actual[part], wanted[part], atol=2e-5)


@pytest.mark.parametrize("seed", SEEDS)
def test_group_query_attention(seed):
    rng = np.random.default_rng(seed)
    first_prompt, later_prompt, token = ([5, 3, 4], 5), ([7], 3), ([6, 2, 4], 1)
    lengths, queries = pick(rng, first_prompt, later_prompt, token)
    bias_shape = pick(rng, 1, len(lengths)), pick(rng, 1, 2 * HEADS), queries, max(lengths)
    node = group_query(
        rng,
        lengths,
        queries,
        room=pick(rng, 0, 2),
        positions=pick(rng, None, rng.integers(0, 12, (len(lengths), queries))),
        bias=pick(rng, None, floats(rng, *bias_shape)),
        do_rotary=pick(rng, 0, 1, 1),
        rotary_interleaved=pick(rng, 0, 1),
        local_window_size=pick(rng, -1, 0, 1, 3),
        softcap=pick(rng, 0.0, 0.6),
        scale=pick(rng, 0.0, 0.4),
    )
    check_within(node, lengths)


def test_a_first_prompt_counts_up_from_its_first_position():
    positions = np.array([[4, 4, 0, 1], [9, 2, 7, 3]])
    group_query(np.random.default_rng(0), [4, 4], 4, positions=positions, do_rotary=1).check()


@pytest.mark.parametrize("queries", [1, 4])
def test_a_window_of_no_keys_gives_zeros(queries):
    node = group_query(np.random.default_rng(0), [4], queries, local_window_size=0)
    node.check()
    assert not node.run()[0].any()


@pytest.mark.parametrize(("queries", "length", "capacity"), [(2, 5, 5), (5, 5, 5), (1, 5, 8)])
@pytest.mark.parametrize("window", [-1, 3])
def test_a_layer_may_attend_to_the_cache_of_another(queries, length, capacity, window):
    rng = np.random.default_rng(0)
    nothing, angles = floats(rng, 1, 0, WIDTH), floats(rng, 9, DEPTH // 2)
    node = Node(
        "com.microsoft:GroupQueryAttention",
        *(floats(rng, 1, queries, 2 * WIDTH), nothing, nothing),
        *floats(rng, 2, 1, HEADS, capacity, DEPTH),
        *(np.int32([length - 1]), np.array(length, np.int32), np.cos(angles), np.sin(angles)),
        outputs=3,
        num_heads=2 * HEADS,
        kv_num_heads=HEADS,
        do_rotary=1,
        local_window_size=window,
    )
    check_within(node, [length])


@pytest.mark.parametrize(("length", "queries"), [(150, 150), (300, 70), (700, 1), (700, 3)])
@pytest.mark.parametrize("window", [-1, 100])
def test_group_query_attention_over_many_blocks_of_keys(length, queries, window):
    rng = np.random.default_rng(0)
    node = group_query(rng, [length], queries, room=5, do_rotary=1, local_window_size=window)
    check_within(node, [length])


@pytest.mark.parametrize("queries", [1, 20])
def test_group_query_attention_is_one_step_that_ignores_spare_rows(queries):
    node = group_query(np.random.default_rng(0), [140], queries, room=70, do_rotary=1)
    expected = run_peer(node.model, node.feed)[0]
    for name in ("x3", "x4"):
        node.feed[name][:, :, 140 - queries :] = np.nan
    session = node.load(backends="cpu")
    np.testing.assert_allclose(session.run(node.feed)["y0"], expected, atol=2e-5)
    assert [step.op for step in session.report().steps] == ["cached_attention"]


@pytest.mark.parametrize(("length", "queries"), [(20, 20), (90, 1)])
def test_group_query_attention_in_float16(length, queries):
    rng = np.random.default_rng(0)
    group_query(rng, [length], queries, dtype=np.float16, do_rotary=1).check(atol=4e-3)


@pytest.mark.parametrize("slack", [0, 1, 4])
@pytest.mark.parametrize("biased", [False, True])
def test_a_sliding_cache_evicts_as_onnx_runtime_does(slack, biased):
    rng = np.random.default_rng(0)
    window, total = 4, 0
    cache = np.zeros((2, 1, HEADS, window + slack, DEPTH), np.float32)
    for queries in (3, 1, 1, 13, 1, 1, 2, 1, 1, 1):
        total += queries
        bias = floats(rng, 1, 1, queries, total) if biased else None
        attributes = {"local_window_size": window, "sliding_window_cache": 1, "do_rotary": 1}
        node = group_query(rng, [total], queries, cache=cache, bias=bias, **attributes)
        expected, *cache = run_peer(node.model, node.feed)
        evicted = -(-max(total - window - slack, 0) // (slack + 1)) * (slack + 1)
        resident = np.s_[..., : total - evicted, :]
        for backends in ("reference", "cpu"):
            actual, *present = node.load(backends=backends).run(node.feed).values()
            np.testing.assert_allclose(actual, expected, atol=2e-5)
            np.testing.assert_allclose(
                np.stack(present)[resident], np.stack(cache)[resident], atol=2e-5
            )


@pytest.mark.parametrize("backends", ["reference", "cpu"])
@pytest.mark.parametrize("length", [0, -5, 8, 2**31 - 1])
def test_a_length_that_the_cache_cannot_hold_is_an_error(backends, length):
    node = group_query(np.random.default_rng(0), [5], 1, room=2)
    node.feed["x5"] = np.int32([length - 1])
    with pytest.raises(ulna.Error, match=f"length of {length} is out of range"):
        node.load(backends=backends).run(node.feed)


@pytest.mark.parametrize("name", ["Attention", "MultiHeadAttention"])
def test_a_mask_of_lengths_and_offsets(name):
    rng = np.random.default_rng(0)
    operands = floats(rng, 3, 2, 5, WIDTH), None
    if name == "Attention":
        operands = (floats(rng, 2, 5, 6), floats(rng, 6, 3 * WIDTH)), floats(rng, 3 * WIDTH)
    mask = np.int32([4, 2, 0, 5, 10, 0, 5, 10])
    Node(f"com.microsoft:{name}", *operands[0], operands[1], mask, num_heads=HEADS).check()


@pytest.mark.parametrize("backend", ["cpu", "gles", "opencl", "tosa"])
@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("pairs", [3, DEPTH // 2])
def test_rotary_embedding_needs_no_other_back_end(backend, interleaved, pairs):
    rng = np.random.default_rng(0)
    operands = floats(rng, 2, 3, WIDTH), *floats(rng, 2, 2, 3, pairs)
    attributes = {"interleaved": interleaved, "rotary_embedding_dim": 2 * pairs}
    node = Node("RotaryEmbedding", *operands, opset=23, num_heads=HEADS, **attributes)
    (actual,) = node.load(backends=backend).run(node.feed).values()
    np.testing.assert_allclose(actual, run_peer(node.model, node.feed)[0], atol=1e-6)


@pytest.mark.parametrize(("lengths", "position"), [([1], 0), ([5], -1), ([5], 20)])
def test_a_place_outside_the_cache_or_the_angles_is_an_error(lengths, position):
    positions = np.full((1, 2), position)
    node = group_query(np.random.default_rng(0), [5], 2, positions=positions, do_rotary=1)
    node.feed["x5"] = np.int32(lengths) - 1
    with pytest.raises(ulna.Error, match="out of range"):
        node.run()


def test_the_defaults_that_the_optimiser_writes_out_are_accepted():
    defaults = {"k_quant_type": "NONE", "v_quant_type": "NONE", "kv_cache_bit_width": 0}
    defaults |= {"causal": 1, "qk_norm_epsilon": 1e-6, "qk_output": 0, "smooth_softmax": -1}
    group_query(np.random.default_rng(0), [3], 3, sliding_window_cache=0, **defaults).check()
