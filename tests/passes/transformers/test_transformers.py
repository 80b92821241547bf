"""Each spelling of a composite runs whole, no near miss does, and all give the right answer."""

import math

import numpy as np
import pytest

from onnx_expressions import Pair, op, trace

LOWEST = float(np.finfo(np.float32).min)
ROOT_2 = math.sqrt(2)
TANH_SCALE = math.sqrt(2 / math.pi)


def normal(*shape):
    return np.random.default_rng(shape).normal(0.5, 1.5, shape).astype(np.float32)


def steps_of(function, **feed):
    pair = Pair(trace(function, feed))
    pair.check(**feed)
    return pair.steps()


def cases(table):
    return pytest.mark.parametrize("function", table.values(), ids=table)


# ---- Activations and softmax ----


def cubic(x, coefficient=0.044715):
    return TANH_SCALE * (x + coefficient * x**3)


ACTIVATIONS = {
    "pytorch": lambda x: x * (op.Erf(x / ROOT_2) + 1) * 0.5,
    "bert": lambda x: x * 0.5 * (1 + op.Erf(x / ROOT_2)),
    "dynamo": lambda x: x * (0.5 * (op.Erf(x / ROOT_2) + 1)),
    "tensorflow": lambda x: x * (0.5 + 0.5 * op.Erf(x * (1 / ROOT_2))),
    "erfc": lambda x: 0.5 * x * (1 - op.Erf(-x * (1 / ROOT_2))),
    "gpt2": lambda x: 0.5 * x * (1 + op.Tanh(cubic(x))),
    "jax": lambda x: x * (0.5 * (1 + op.Tanh(TANH_SCALE * (x + x * (x * (0.044715 * x)))))),
    "bloom": lambda x: x * 0.5 * (1 + op.Tanh(0.79788456 * x * (1 + 0.044715 * x * x))),
    "swish": lambda x: op.Sigmoid(x) * x,
}

NOT_ACTIVATIONS = {
    "rough root": lambda x: x * (op.Erf(x / 1.414) + 1) * 0.5,
    "minus": lambda x: x * (1 - op.Erf(x / ROOT_2)) * 0.5,
    "other offset": lambda x: x * (op.Erf(x / ROOT_2) + 2) * 0.5,
    "shifted": lambda x: x * (op.Erf(x / ROOT_2 + 1) + 1) * 0.5,
    "other factor": lambda x: (x + 1) * (op.Erf(x / ROOT_2) + 1) * 0.5,
    "divided": lambda x: x / (op.Erf(x / ROOT_2) + 2) * 0.5,
    "other cubic": lambda x: 0.5 * x * (1 + op.Tanh(cubic(x, 0.0447))),
    "square": lambda x: 0.5 * x * (1 + op.Tanh(TANH_SCALE * (x + 0.044715 * x**2))),
    "softplus": lambda x: 0.5 * x * (1 + op.Tanh(op.Softplus(x))),
    "steeper sigmoid": lambda x: x * op.Sigmoid(1.702 * x),
    "wider constant": lambda x: x * (op.Erf(x / ROOT_2) + np.ones((1, 1, 1, 1), np.float32)) * 0.5,
}


@cases(ACTIVATIONS)
def test_an_activation_is_one_step(function):
    assert steps_of(function, x=normal(2, 5, 19)) in (["gelu"], ["gelu_tanh"], ["swish"])


@cases(NOT_ACTIVATIONS)
def test_what_only_looks_like_an_activation_is_left_alone(function):
    assert {"gelu", "gelu_tanh", "swish"}.isdisjoint(steps_of(function, x=normal(2, 5, 19)))


def test_a_gated_activation_is_fused_up_to_its_gate():
    steps = steps_of(lambda x, y: ACTIVATIONS["gpt2"](x) * y, x=normal(3, 7), y=normal(7))
    assert steps == ["gelu_tanh+multiply"]


def spelled_softmax(x, peak_axis=1, sum_axis=1):
    powers = op.Exp(x - op.ReduceMax(x, axes=[peak_axis]))
    return powers / op.ReduceSum(powers, np.array([sum_axis]))


def test_softmax_is_one_step():
    assert steps_of(spelled_softmax, x=normal(3, 4, 4)) == ["softmax"]
    assert "softmax" not in steps_of(lambda x: spelled_softmax(x, 1, 2), x=normal(3, 4, 4))


# ---- Normalisation ----

GAMMA, BETA = normal(6), normal(1, 6)


def mean(x, axes=(-1,)):
    return op.ReduceMean(x, axes=axes)


def pytorch_norm(x, axes=(-1,), variance_axes=None, power=2):
    deviation = x - mean(x, axes)
    return deviation / op.Sqrt(mean(deviation**power, variance_axes or axes) + 1e-2)


def keras_norm(x, sign=-1):
    centre = mean(x)
    deviation = x - centre
    factor = op.Reciprocal(op.Sqrt(mean(deviation * deviation) + 1e-3)) * GAMMA
    return x * factor + (BETA - centre * factor if sign < 0 else BETA + centre * factor)


def one_pass_norm(x):
    centre = mean(x)
    factor = 1 / op.Sqrt(mean(x * x) - centre * centre + 1e-3) * GAMMA
    return x * factor + (-centre * factor + BETA)


def shifted_norm(x):
    deviation = x - mean(x)
    variance = op.Relu(mean(deviation**2) - mean(deviation) ** 2)
    return deviation * (op.Reciprocal(op.Sqrt(variance + 1e-3)) * GAMMA) + BETA


def flax_norm(x, kept=(6, 1, 6)):
    def average(y):
        return op.ReduceSum(y, np.array([1]), keepdims=0) * (1 / 6)

    centre = average(x)
    variance = op.Max(0, average(x * x) - centre * centre).reshape(*kept)
    factor = op.Reciprocal(op.Sqrt(variance + 1e-6)) * GAMMA[:, None]
    return (x - centre.reshape(*kept)) * factor + BETA.T


NORMS = {
    "pytorch": lambda x: pytorch_norm(x) * GAMMA + BETA,
    "no affine": pytorch_norm,
    "two axes": lambda x: GAMMA * pytorch_norm(x, (1, 2)),
    "convnext": lambda x: BETA.T + GAMMA[:, None] * pytorch_norm(x, (1,)),
    "two deviations": lambda x: (x - (m := mean(x))) / op.Sqrt(mean((x - m) ** 2) + 1e-5),
    "keras": keras_norm,
    "one pass": one_pass_norm,
    "keras 3": shifted_norm,
    "flax": flax_norm,
    "llama": lambda x: GAMMA * (x * (1 / op.Sqrt(mean(x**2) + 1e-2))),
    "rms by division": lambda x: x / op.Sqrt(mean(x * x) + 1e-2) * GAMMA,
    "rms by power": lambda x: x * (mean(x**2) + 1e-2) ** -0.5,
}

NOT_NORMS = {
    "fourth power": lambda x: pytorch_norm(x, power=4),
    "epsilon outside": lambda x: (d := x - mean(x)) / (op.Sqrt(mean(d**2)) + 1e-2),
    "unbiased": lambda x: (d := x - mean(x)) / op.Sqrt(mean(d**2) * 1.2 + 1e-2),
    "not centred on top": lambda x: x / op.Sqrt(mean((x - mean(x)) ** 2) + 1e-2),
    "multiplied": lambda x: x * op.Sqrt(mean(x**2) + 1e-2),
    "mean added": lambda x: keras_norm(x, sign=1),
    "dropped axis": lambda x: x / op.Sqrt(op.ReduceMean(x**2, axes=[-1], keepdims=0) + 1e-2),
    "misplaced axis": lambda x: flax_norm(x, kept=(6, 6, 1)),
}


@cases(NORMS)
def test_a_normalisation_is_one_step(function):
    assert steps_of(function, x=normal(6, 6, 6)) == ["normalize"]


@cases(NOT_NORMS)
def test_what_only_looks_like_a_normalisation_is_left_alone(function):
    assert "normalize" not in steps_of(function, x=normal(6, 6, 6))


def test_a_mean_over_other_axes_is_not_absorbed():
    assert "reduce_mean" in steps_of(lambda x: pytorch_norm(x, (1,), (2,)), x=normal(6, 6, 6))


def test_a_scale_that_widens_the_result_is_not_absorbed():
    assert steps_of(lambda x: pytorch_norm(x) * normal(3, 1, 6), x=normal(2, 6))[-1] == "multiply"


def test_inner_values_survive_as_outputs():
    def function(x):
        deviation = x - mean(x)
        normalised = deviation / op.Sqrt(mean(deviation**2) + 1e-5)
        error = op.Erf(x / ROOT_2)
        return deviation, normalised, normalised * GAMMA, error, x * (error + 1) * 0.5

    assert "normalize" in steps_of(function, x=normal(3, 6))


# ---- Attention, over [batch, length, heads, depth] ----

B, L, S, H, D = 2, 5, 7, 4, 8
PROJECTIONS = {"q": normal(B, L, H, D), "k": normal(B, S, H, D), "v": normal(B, S, H, D)[::-1] / 2}
CAUSAL = np.tril(np.ones((L, S), bool), S - L)
# The second sequence is all padding.
KEPT = np.arange(S).reshape(1, 1, 1, S) < np.array([S - 2, 0]).reshape(B, 1, 1, 1)


def heads(x):
    return x.transpose(0, 2, 1, 3)


def scores_of(q, k):
    return heads(q) @ k.transpose(0, 2, 3, 1)


def attend(scores, v, axis=-1):
    return heads(op.Softmax(scores, axis=axis) @ heads(v))


def sdpa(q, k, v, mask):
    keys = heads(k).reshape(B * H, S, D).transpose(0, 2, 1).reshape(B, H, D, S)
    weights = op.Softmax((heads(q) * D**-0.25) @ (keys * D**-0.25) + mask)
    return heads(op.Where(op.IsNaN(weights), 0, weights) @ heads(v))


def keras_attention(q, k, v, mask):
    scores = heads(k) @ (q.transpose(0, 2, 3, 1) * D**-0.5)
    return attend(scores.transpose(0, 1, 3, 2) + mask, v)


def folded_heads(q, k, v, mask):
    q, k, v = (heads(x).reshape(B * H, -1, D) for x in (q, k, v))
    scores = (q * D**-0.5 @ k.transpose(0, 2, 1)).reshape(B, H, L, S) + mask
    return heads((op.Softmax(scores.reshape(B * H, L, S)) @ v).reshape(B, H, L, D))


ATTENTIONS = {
    "bert": lambda q, k, v, mask: attend(scores_of(q, k) / math.sqrt(D) + mask, v),
    "vit": lambda q, k, v, mask: attend(scores_of(q, k) * D**-0.5, v),
    "t5": lambda q, k, v, mask: attend(normal(1, H, L, S) + scores_of(q, k), v),
    "sdpa": sdpa,
    "keras": keras_attention,
    "folded heads": folded_heads,
}


@cases(ATTENTIONS)
def test_attention_is_one_step_with_its_transposes(function):
    mask = np.where(KEPT, 0, LOWEST).astype(np.float32)
    assert steps_of(function, **PROJECTIONS, mask=mask) == ["attention"]


@pytest.mark.parametrize("function", [sdpa, ATTENTIONS["bert"]], ids=["zero", "NaN"])
def test_a_row_without_keys_gives_what_the_graph_says(function):
    mask = np.where(KEPT, 0, -np.inf).astype(np.float32)
    assert steps_of(function, **PROJECTIONS, mask=mask) == ["attention"]


MASKINGS = {
    "gpt2": lambda scores, kept: op.Where(CAUSAL, scores / 3, LOWEST) + op.Where(kept, 0, -1e4),
    "masked fill": lambda scores, kept: op.Where(op.Not(kept), LOWEST, scores),
    "two masks": lambda scores, kept: scores + normal(H, L, S) + op.Where(kept, 0, LOWEST),
    "scaled mask": lambda scores, kept: (scores + normal(L, S)) * 0.25,
}


@cases(MASKINGS)
def test_masks_are_gathered_into_one(function):
    steps = steps_of(
        lambda q, k, v, kept: attend(function(scores_of(q, k), kept), v),
        **PROJECTIONS,
        kept=KEPT | (np.arange(S) == 0),
    )
    assert steps[-1] == "attention"


def test_repeated_keys_and_values_are_read_in_place():
    def repeated(x):
        return op.Expand(x.reshape(B, 2, 1, S, D), np.array([B, 2, 2, S, D])).reshape(B, H, S, D)

    def function(q, k, v):
        return op.Softmax(heads(q) @ repeated(k).transpose(0, 1, 3, 2) / 4) @ repeated(v)

    feed = {"q": normal(B, L, H, D), "k": normal(B, 2, S, D), "v": -normal(B, 2, S, D)[::-1]}
    assert steps_of(function, **feed) == ["attention"]


@pytest.mark.parametrize(
    ("q", "k", "v", "mask"),
    [
        ((L, D), (D, S), (S, 3), (S,)),
        ((B, L, D), (B, D, S), (B, S, D), (B, 1, S)),
        ((B, H, 1, D), (B, H, D, 1), (B, H, 1, D), (1,)),
        ((B, H, L, D), (B, 1, D, S), (B, 1, S, D), (H, 1, 1)),
        ((B, 3, H, L, D), (B, 3, H, D, S), (B, 3, H, S, D), (3, 1, L, S)),
    ],
)
def test_attention_of_any_rank(q, k, v, mask):
    feed = {"q": normal(*q), "k": normal(*k), "v": normal(*v), "mask": normal(*mask)}
    steps = steps_of(lambda q, k, v, mask: op.Softmax(q @ k / 4 + mask) @ v, **feed)
    assert steps[-1] == "attention"


NOT_ATTENTIONS = {
    "other axis": lambda q, k, v: attend(scores_of(q, k), v, axis=2),
    "logarithm": lambda q, k, v: op.LogSoftmax(scores_of(q, k) / 64) @ heads(v),
    "capped": lambda q, k, v: attend(op.Tanh(scores_of(q, k)), v),
    "rectified": lambda q, k, v: attend(op.Relu(scores_of(q, k)), v),
    "mild fill": lambda q, k, v: attend(op.Where(CAUSAL, scores_of(q, k), -1), v),
    "scale by head": lambda q, k, v: attend(scores_of(q, k) * normal(H, 1, 1), v),
    "weights wanted": lambda q, k, v: ((w := op.Softmax(scores_of(q, k))), w @ heads(v)),
    "weights on the right": lambda q, k, v: q.transpose(0, 2, 3, 1) @ op.Softmax(scores_of(q, k)),
    "rows regrouped": lambda q, k, v: op.Softmax(scores_of(q, k).reshape(B, H, S, L)) @ heads(q),
    "mask widens": lambda q, k, v: op.Softmax(scores_of(q, k) + normal(3, 1, 1, 1, S)) @ heads(v),
}


@cases(NOT_ATTENTIONS)
def test_what_only_looks_like_attention_is_left_alone(function):
    assert "attention" not in steps_of(function, **PROJECTIONS)
