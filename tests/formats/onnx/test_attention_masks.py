"""A masked key has no effect, whatever it or its value holds. A row without keys gives zeros."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import ulna
from onnx_expressions import op, trace
from onnx_nodes import Fixed, Node, floats, run_peer

LOWEST = float(np.finfo(np.float32).min)
B, H, L, S, D = 2, 4, 5, 7, 8
RNG = np.random.default_rng(0)
Q, K, V = floats(RNG, B, H, L, D), floats(RNG, B, H, S, D), floats(RNG, B, H, S, D)
LENGTHS = np.array([6, 3])
KEPT = np.arange(S) < LENGTHS.reshape(B, 1, 1, 1)
CAUSAL = np.tri(L, S, dtype=bool)

every_filling = pytest.mark.parametrize("filling", [np.nan, np.inf, -np.inf, 3e38])


@pytest.fixture(params=["reference", "cpu", "gles", "opencl", "tosa"])
def run(request):
    """Runs a model with its attention on one back end."""

    def run(model, feed):
        source = model if isinstance(model, bytes) else model.SerializeToString()
        backends = ",".join(dict.fromkeys([request.param, "reference"]))
        session = ulna.load(source, backends=backends)
        outputs = list(session.run(feed).values())
        attentions = [step for step in session.report().steps if step.op == "attention"]
        assert [step.refusals for step in attentions if step.backend != request.param] == []
        return outputs

    return run


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=2e-5, strict=True)


def filled(x, kept, filling):
    """`x` [B, heads, S, D], with `filling` at each key that no query may see."""
    seen = np.broadcast_to(kept, (B, 1, L, S)).any(2)[..., None]
    return np.where(seen, x, np.float32(filling))


def interleaved(x):
    return x.swapaxes(1, 2).reshape(B, x.shape[2], -1)


def additive(kept, fill=-np.inf):
    return np.where(kept, 0, fill).astype(np.float32)


def attention(*operands, **attributes):
    return Node("Attention", *operands, opset=25, **attributes)


def specified(node):
    return ReferenceEvaluator(node.model).run(None, node.feed)


# The keys that each query may see, and a node that says so.
OPERATORS = {
    "booleans": (KEPT, lambda k, v: attention(Q, k, v, KEPT)),
    "constant": (KEPT, lambda k, v: attention(Q, k, v, Fixed(KEPT))),
    "minus infinity": (KEPT, lambda k, v: attention(Q, k, v, additive(KEPT))),
    "lowest float": (KEPT, lambda k, v: attention(Q, k, v, additive(KEPT, LOWEST))),
    "short mask": (np.arange(S) < 4, lambda k, v: attention(Q, k, v, np.ones((L, 4), bool))),
    "causal": (CAUSAL, lambda k, v: attention(Q, k, v, is_causal=1)),
    "window": (np.arange(S) <= L, lambda k, v: attention(Q, k, v, right_window_size=1)),
    "lengths": (KEPT, lambda k, v: attention(Q, k, v, None, None, None, LENGTHS)),
    "shared heads": (KEPT, lambda k, v: attention(Q, k[:, :2], v[:, :2], KEPT)),
    "capped": (KEPT, lambda k, v: attention(Q, k, v, KEPT, softcap=0.5)),
    "interleaved": (
        KEPT,
        lambda k, v: attention(*map(interleaved, (Q, k, v)), KEPT, q_num_heads=H, kv_num_heads=H),
    ),
}


@every_filling
@pytest.mark.parametrize(("kept", "make"), OPERATORS.values(), ids=OPERATORS)
def test_the_operator_ignores_masked_keys(run, kept, make, filling):
    node = make(filled(K, kept, filling), filled(V, kept, filling))
    assert_close(run(node.model, node.feed)[0], specified(make(K, V))[0])


@pytest.mark.parametrize("filling", [np.nan, np.inf])
def test_a_value_reaches_only_the_queries_that_see_it(run, filling):
    values = V.copy()
    values[:, :, 3, 2] = filling
    (expected,) = specified(attention(Q, K, V, is_causal=1))
    expected[:, :, 3:, 2] = filling
    node = attention(Q, K, values, is_causal=1)
    assert_close(run(node.model, node.feed)[0], expected)


def test_a_key_spoils_only_the_queries_that_see_it(run):
    keys = K.copy()
    keys[:, :, 3, 2] = np.nan
    (expected,) = specified(attention(Q, K, V, is_causal=1))
    expected[:, :, 3:] = np.nan
    node = attention(Q, keys, V, is_causal=1)
    assert_close(run(node.model, node.feed)[0], expected)


LEFT_PADDED = np.broadcast_to(np.arange(S) >= 2, (L, S))
EMPTY_ROWS = {
    "booleans": attention(Q, K, V, LEFT_PADDED & CAUSAL),
    "numbers": attention(Q, K, V, additive(LEFT_PADDED & CAUSAL)),
    "causal": attention(Q, K, V, LEFT_PADDED, is_causal=1),
    "capped": attention(Q, K, V, LEFT_PADDED, is_causal=1, softcap=2.0),
    "weights": attention(Q, K, V, LEFT_PADDED, is_causal=1, outputs=4, qk_matmul_output_mode=3),
    "short cache": attention(Q, K, V, None, None, None, np.array([3, 3]), is_causal=1),
}


@pytest.mark.parametrize("node", EMPTY_ROWS.values(), ids=EMPTY_ROWS)
def test_a_query_without_keys_gives_zeros(run, node):
    outputs = run(node.model, node.feed)
    assert not outputs[0][:, :, :2].any()
    for compared in zip(outputs, specified(node), strict=True):
        assert_close(*compared)


@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_other_floats_are_masked_alike(dtype):
    kept = LEFT_PADDED & CAUSAL
    spoilt = (filled(x, kept, np.nan).astype(dtype) for x in (K, V))
    (expected,) = specified(attention(Q, K, V, kept))
    attention(Q.astype(dtype), *spoilt, kept).check(expected.astype(dtype), atol=2e-3)


def multi_head(k, v, padding=None, bias=None):
    operands = *map(interleaved, (Q, k, v)), None, padding, bias
    return Node("com.microsoft:MultiHeadAttention", *operands, num_heads=H)


def packed(k, v):
    """The one new token follows a cache that has padding."""
    rng = np.random.default_rng(0)
    projection = Fixed(floats(rng, 6, 3 * H * D)), Fixed(floats(rng, 3 * H * D))
    padding = np.c_[KEPT[:, 0, 0], [1, 1]].astype(np.int32)
    operands = floats(rng, B, 1, 6), *projection, padding, np.stack([k, v])
    return Node("com.microsoft:Attention", *operands, outputs=2, num_heads=H)


def group_query(k, v):
    """The one new token goes into a cache that has room to spare."""
    token = [interleaved(x[:, :, :1]) for x in (Q, K, V)]
    operands = *token, k, v, LENGTHS.astype(np.int32) - 1, np.array(LENGTHS.max(), np.int32)
    return Node(
        "com.microsoft:GroupQueryAttention", *operands, outputs=3, num_heads=H, kv_num_heads=H
    )


CONTRIB_OPERATORS = {
    "padding": lambda k, v: multi_head(k, v, KEPT[:, 0, 0].astype(np.int32)),
    "lengths": lambda k, v: multi_head(k, v, LENGTHS.astype(np.int32)),
    "bias": lambda k, v: multi_head(k, v, None, additive(KEPT.repeat(L, 2))),
    "packed": packed,
    "group query": group_query,
}


@every_filling
@pytest.mark.parametrize("make", CONTRIB_OPERATORS.values(), ids=CONTRIB_OPERATORS)
def test_onnx_runtimes_operators_ignore_masked_keys(run, make, filling):
    clean, node = make(K, V), make(filled(K, KEPT, filling), filled(V, KEPT, filling))
    assert_close(run(node.model, node.feed)[0], run_peer(clean.model, clean.feed)[0])


@pytest.mark.parametrize("backend", ["cpu", "gles", "opencl"])
def test_a_padding_mask_needs_no_other_back_end(backend):
    node = CONTRIB_OPERATORS["padding"](K, V)
    (actual,) = node.load(backends=backend).run(node.feed).values()
    assert_close(actual, run_peer(node.model, node.feed)[0])


def guarded(weights):
    return op.Where(op.IsNaN(weights), 0, weights)


BIAS = floats(RNG, H, L, S)
SPELLINGS = {
    "chosen": lambda s, kept: op.Softmax(op.Where(kept, s, -np.inf)),
    "guarded": lambda s, kept: guarded(op.Softmax(op.Where(kept, s, -np.inf))),
    "masked fill": lambda s, kept: op.Softmax(op.Where(op.Not(kept), LOWEST, s / 3)),
    "scaled and biased": lambda s, kept: op.Softmax(op.Where(kept, s, -1e30) * 0.25 + BIAS),
    "mild fill": lambda s, kept: op.Softmax(op.Where(kept, s, -1e25)),
    "added": lambda s, kept: guarded(op.Softmax(s + op.Where(kept, 0, -np.inf))),
    "lowest added": lambda s, kept: op.Softmax(s + op.Where(kept, 0, LOWEST)),
}


def spelled_out(weigh, feed):
    return trace(lambda q, k, v, kept: weigh(q @ k.transpose(0, 1, 3, 2), kept) @ v, feed)


@every_filling
@pytest.mark.parametrize("weigh", SPELLINGS.values(), ids=SPELLINGS)
def test_attention_from_its_parts_ignores_masked_keys(run, weigh, filling):
    clean = {"q": Q, "k": K, "v": V, "kept": KEPT}
    model = spelled_out(weigh, clean)
    feed = clean | {"k": filled(K, KEPT, filling), "v": filled(V, KEPT, filling)}
    assert_close(run(model, feed)[0], run_peer(model, clean)[0])


@pytest.mark.parametrize("weigh", SPELLINGS.values(), ids=SPELLINGS)
def test_attention_from_its_parts_treats_a_row_without_keys_as_they_do(run, weigh):
    feed = {"q": Q, "k": K, "v": V, "kept": LEFT_PADDED & CAUSAL}
    model = spelled_out(weigh, feed)
    assert_close(run(model, feed)[0], run_peer(model, feed)[0])


def test_a_saved_model_keeps_its_masking(tmp_path):
    kept = LEFT_PADDED & CAUSAL
    node = attention(Q, filled(K, kept, np.nan), filled(V, kept, np.nan), kept)
    node.load().save(tmp_path / "attention.ulna")
    (actual,) = ulna.load(tmp_path / "attention.ulna").run(node.feed).values()
    assert_close(actual, specified(attention(Q, K, V, kept))[0])


@pytest.mark.parametrize("seed", range(60))
def test_the_operator_follows_the_specification(seed):
    rng = np.random.default_rng(seed)
    queries, keys, past = rng.integers(1, 6, 3)
    cache = rng.choice(["none", "inside", "outside"])
    total = keys + past * (cache == "inside")
    groups = rng.choice([1, 2, 4])
    mask_shape = [B, H, queries, total][rng.integers(0, 3) :]
    masks = None, rng.random(mask_shape) < 0.7, floats(rng, *mask_shape)
    operands = [floats(rng, B, H, queries, D)]
    operands += [floats(rng, B, groups, keys, depth) for depth in (D, 3)]
    operands.append(masks[rng.integers(3)])
    if cache == "inside":
        operands += [floats(rng, B, groups, past, depth) for depth in (D, 3)]
    if cache == "outside":
        operands += [None, None, rng.integers(0, keys + 1, B)]
    attention(
        *operands,
        outputs=int(rng.choice([1, 4])),
        is_causal=int(rng.integers(2)),
        left_window_size=int(rng.choice([-1, -1, 0, 2])),
        right_window_size=int(rng.choice([-1, -1, 0, 1])),
        softcap=float(rng.choice([0, 0.7])),
        qk_matmul_output_mode=int(rng.integers(1, 4)),
    ).check_reference()
