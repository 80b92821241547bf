"""ONNX Runtime's own operators, against ONNX Runtime."""

import ml_dtypes
import numpy as np
import pytest
from onnx import helper
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

import ulna
from onnx_nodes import CONTRIB, Fixed, Node, floats, run_peer

RNG = np.random.default_rng(0)


def contrib(name, *operands, opset=None, **attributes):
    """Here `opset` is an attribute."""
    node = Node(f"com.microsoft:{name}", *operands, **attributes)
    if opset:
        node.model.graph.node[0].attribute.append(helper.make_attribute("opset", opset))
    return node


def data(*shape):
    return floats(RNG, *shape)


def weights(*shape):
    return Fixed(data(*shape))


def steps(dtype, *shape):
    return RNG.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape).astype(dtype)


def scaling(scale, zero_point):
    return Fixed(np.float32(scale)), Fixed(np.uint8(zero_point))


def quantized(*shape):
    return steps(np.uint8, *shape), *scaling(RNG.uniform(0.01, 0.03), RNG.integers(100, 150))


X = data(2, 3, 8)
IDS = np.int32([[1, 4, 2], [0, 3, 3]])
MASK = np.int32([[1, 1, 1], [1, 1, 0]])
PROJECTION = weights(8, 24), weights(24)
ANGLES = Fixed(np.cos(data(9, 2))), Fixed(np.sin(data(9, 2)))
TABLES = [Fixed(steps(np.uint8, *shape)) for shape in [(5, 8), (4, 8), (2, 8), (8,), (8,)]]
SIGNED = Fixed(steps(np.int8, 8, 24) // 2)
SCALES = Fixed(np.abs(data(24)) / 100)

FLOAT_CASES = [
    contrib("Gelu", X),
    contrib("FastGelu", X),
    contrib("FastGelu", X, weights(8)),
    contrib("BiasGelu", X, weights(8)),
    contrib("QuickGelu", X, alpha=1.5),
    contrib("QuickGelu", X),
    contrib("FusedMatMul", X, X, transB=1, alpha=0.5),
    contrib("FusedMatMul", X[0, 0], X, transA=1, transB=1),
    contrib("FusedMatMul", data(3, 2, 4, 5), data(5, 2, 4, 6), transBatchA=1, transBatchB=1),
    contrib("FusedMatMul", X, X, transA=1, transBatchA=1, transBatchB=1),
    contrib(
        "FusedGemm", X[0], weights(8, 4), weights(4), activation="LeakyRelu", activation_alpha=0.3
    ),
    contrib("FusedConv", X, weights(4, 3, 2), activation="Clip", activation_params=[-0.1, 0.4]),
    contrib(
        "FusedConv", X[None], weights(4, 2, 1, 1), weights(4), data(1, 4, 3, 8), activation="Relu"
    ),
    contrib("SkipLayerNormalization", X, data(2, 3, 8), weights(8), weights(8), weights(8)),
    contrib("SkipSimplifiedLayerNormalization", X, data(3, 8), weights(8), epsilon=0.1),
    contrib("SkipLayerNormalization", X, data(1, 3, 8), weights(8), outputs=4),
    contrib("SkipSimplifiedLayerNormalization", X, X, weights(8), weights(8), outputs=4),
    Node("SimplifiedLayerNormalization", X, weights(8), opset=14, epsilon=0.1),
    Node("LayerNormalization", X, weights(8), weights(8), opset=12),
    contrib(
        "EmbedLayerNormalization",
        IDS,
        MASK,
        weights(5, 8),
        weights(4, 8),
        weights(2, 8),
        weights(8),
        weights(8),
        np.int32([[1, 2, 1], [-1, 1, 0]]),
        outputs=3,
    ),
    contrib(
        "EmbedLayerNormalization",
        IDS,
        None,
        weights(5, 8),
        weights(5, 8),
        None,
        weights(8),
        weights(8),
        None,
        IDS[:1],
        outputs=2,
    ),
    contrib(
        "QEmbedLayerNormalization",
        IDS,
        MASK,
        *TABLES,
        MASK,
        *[Fixed(np.float32(0.01))] * 5,
        *[Fixed(np.uint8(99))] * 5,
        outputs=2,
    ),
    contrib("Attention", X, *PROJECTION, num_heads=2),
    contrib("Attention", X, *PROJECTION, MASK, num_heads=2, scale=0.3),
    contrib("Attention", X, *PROJECTION, np.int32([3, 1]), num_heads=4),
    contrib("Attention", X, *PROJECTION, np.int32([3, 2, 1, 0]), num_heads=4),
    contrib(
        "Attention",
        X,
        *PROJECTION,
        np.tril(np.ones((2, 3, 3), np.int32)),
        None,
        data(1, 2, 3, 3),
        num_heads=2,
    ),
    contrib("Attention", X, *PROJECTION, num_heads=2, qkv_hidden_sizes=[6, 6, 12]),
    contrib(
        "Attention",
        X,
        *PROJECTION,
        np.c_[MASK, MASK],
        data(2, 2, 2, 3, 4),
        outputs=2,
        num_heads=2,
        unidirectional=1,
    ),
    contrib(
        "QAttention",
        steps(np.uint8, 2, 3, 8),
        SIGNED,
        weights(24),
        np.float32(0.01),
        SCALES,
        MASK,
        np.uint8(120),
        num_heads=2,
    ),
    contrib(
        "MultiHeadAttention",
        X,
        data(2, 5, 8),
        data(2, 5, 6),
        weights(22),
        np.int32([5, 2]),
        num_heads=2,
    ),
    contrib("MultiHeadAttention", X, data(2, 2, 5, 4), data(2, 2, 5, 4), num_heads=2),
    contrib(
        "MultiHeadAttention",
        X,
        X,
        X,
        None,
        None,
        data(2, 1, 3, 5),
        data(2, 2, 2, 4),
        data(2, 2, 2, 4),
        outputs=3,
        num_heads=2,
        unidirectional=1,
    ),
    contrib("RotaryEmbedding", X, np.int64([4]), *ANGLES),
    contrib("RotaryEmbedding", X, IDS.astype(np.int64), *ANGLES, interleaved=1),
    contrib(
        "RotaryEmbedding",
        data(2, 2, 3, 6),
        IDS.astype(np.int64),
        *ANGLES,
        rotary_embedding_dim=4,
        num_heads=2,
    ),
    contrib("RotaryEmbedding", data(2, 3, 16), np.int64([2]), *ANGLES, interleaved=1),
    contrib("RotaryEmbedding", data(2, 2, 3, 4), np.int64([2]), *ANGLES),
    contrib("GridSample", X[None], data(1, 4, 5, 2) * 2),
    contrib("GridSample", X[None], data(1, 4, 5, 2) * 2, mode="bicubic", padding_mode="border"),
    contrib("DequantizeLinear", steps(np.int16, 2, 3), np.abs(data(3)), steps(np.int16, 3)),
    contrib("DequantizeLinear", steps(np.uint8, 2, 3), np.abs(data(2)), axis=0),
    contrib("DynamicQuantizeMatMul", X, SIGNED, SCALES, None, weights(24)),
    contrib("DynamicQuantizeMatMul", X, SIGNED, SCALES, Fixed(steps(np.int8, 24) // 8)),
    contrib(
        "MatMulIntegerToFloat",
        steps(np.uint8, 2, 3, 8),
        SIGNED,
        np.abs(data(2, 3, 1)) / 100,
        SCALES,
        np.uint8(7),
        Fixed(steps(np.int8, 24) // 8),
    ),
    contrib(
        "MatMulIntegerToFloat",
        steps(np.uint8, 2, 3, 8),
        SIGNED,
        np.float32([0.01]),
        SCALES,
        np.uint8([7]),
        None,
        weights(24),
    ),
    contrib(
        "QGemm",
        *quantized(3, 8),
        Fixed(steps(np.uint8, 8, 4)),
        *scaling(0.01, 128),
        Fixed(np.int32([9, -900, 0, 4000])),
        alpha=0.5,
    ),
]

RESULT = scaling(0.02, 110)
INTEGER_CASES = [
    contrib("QuantizeLinear", X, Fixed(np.abs(data(3)) / 9), Fixed(steps(np.int16, 3))),
    contrib("QLinearAdd", *quantized(2, 3, 8), *quantized(8), *RESULT),
    contrib("QLinearMul", *quantized(2, 3, 8), *quantized(3, 1), *RESULT),
    contrib("QLinearSigmoid", *quantized(40), *scaling(1 / 256, 0)),
    contrib("QLinearLeakyRelu", *quantized(40), *RESULT, alpha=0.2),
    contrib("QLinearSoftmax", *quantized(2, 3, 4), *scaling(1 / 256, 0), axis=1, opset=13),
    contrib("QLinearConcat", *RESULT, *quantized(2, 3), *quantized(2, 5), axis=1),
    contrib("QLinearWhere", X > 0, *quantized(2, 3, 8), *quantized(8), *RESULT),
    contrib("QLinearGlobalAveragePool", *quantized(2, 3, 4, 5), *RESULT, channels_last=1),
    contrib(
        "QLinearAveragePool", *quantized(2, 3, 4, 5), *RESULT, kernel_shape=[2, 3], pads=[1] * 4
    ),
    contrib(
        "QGemm",
        *quantized(3, 8),
        Fixed(steps(np.uint8, 4, 8)),
        *scaling(0.001, 128),
        Fixed(np.int32([9, -900, 0, 4000])),
        *RESULT,
        transB=1,
    ),
]


def name_of(node):
    return node.model.graph.node[0].op_type


@pytest.mark.parametrize("node", FLOAT_CASES, ids=name_of)
def test_floats_agree(node):
    node.check()


@pytest.mark.parametrize("node", INTEGER_CASES, ids=name_of)
def test_integers_are_within_one_step(node):
    node.check(atol=1, rtol=0)


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(
    "attributes",
    [
        {},
        {"local_window_size": 2},
        {"softcap": 0.5, "scale": 0.9},
        {"do_rotary": 1},
        {"do_rotary": 1, "rotary_interleaved": 1},
    ],
)
def test_group_query_attention_over_a_prompt_and_then_tokens(attributes, packed):
    angles = [Fixed(np.cos(data(9, 8))), Fixed(np.sin(data(9, 8)))]
    cache = [np.zeros((2, 2, 0, 16), np.float32)] * 2
    for count in (3, 1, 1):
        total = cache[0].shape[2] + count
        parts = [data(2, count, width) for width in (64, 32, 32)]
        if packed:
            parts = [np.concatenate(parts, -1), None, None]
        lengths = np.int32([total - 1] * 2), np.array(total, np.int32)
        node = contrib(
            "GroupQueryAttention",
            *parts,
            *cache,
            *lengths,
            *angles,
            outputs=3,
            num_heads=4,
            kv_num_heads=2,
            **attributes,
        )
        node.check()
        cache = node.run()[1:]


def test_group_query_attention_over_sequences_of_different_lengths():
    cache = [data(2, 1, 6, 8) for _ in range(2)]
    lengths = np.int32([4, 2]), np.array(5, np.int32)
    node = contrib(
        "GroupQueryAttention",
        data(2, 1, 16),
        data(2, 1, 8),
        data(2, 1, 8),
        *cache,
        *lengths,
        outputs=3,
        num_heads=2,
        kv_num_heads=1,
    )
    for actual, expected in zip(node.run(), run_peer(node.model, node.feed), strict=True):
        # What lies past a sequence's end is unspecified.
        np.testing.assert_allclose(actual[0, :, :5], expected[0, :, :5], atol=1e-5)
        np.testing.assert_allclose(actual[1, :, :3], expected[1, :, :3], atol=1e-5)


@pytest.mark.parametrize("offsets", [False, True])
@pytest.mark.parametrize("bits", [2, 4, 8])
def test_weights_of_few_bits(bits, offsets):
    packed = Fixed(steps(np.uint8, 5, 3, 2 * bits))
    scales = Fixed(data(5, 3) / 2**bits)
    zero_points = Fixed(steps(np.uint8, 5, (3 * bits + 7) // 8)) if offsets else None
    sizes = {"bits": bits, "block_size": 16}
    contrib(
        "MatMulNBits",
        data(2, 3, 40),
        packed,
        scales,
        zero_points,
        None,
        weights(5),
        K=40,
        N=5,
        **sizes,
    ).check()
    table = Fixed(packed.value.reshape(5, -1))
    contrib("GatherBlockQuantized", table, IDS, scales, zero_points, **sizes).check()


def test_weights_of_few_bits_may_have_fractional_zero_points():
    operands = data(3, 32), Fixed(steps(np.uint8, 5, 2, 8)), weights(5, 2), Fixed(data(5, 2) + 8)
    contrib("MatMulNBits", *operands, K=32, N=5, block_size=16).check()


@pytest.mark.parametrize("offsets", [False, True])
@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4])
@pytest.mark.parametrize(("rows", "blocks"), [(0, 1), (0, -1), (2, 1), (-2, 0)])
def test_gathering_4_bit_integers(rows, blocks, dtype, offsets):
    shape = [20, 19, 18]
    table = Fixed(RNG.integers(0, 16, shape).astype(dtype))
    shape[blocks] = 2
    zero_points = Fixed(RNG.integers(0, 16, shape).astype(dtype)) if offsets else None
    axes = {"gather_axis": rows, "quantize_axis": blocks, "block_size": 16}
    contrib("GatherBlockQuantized", table, IDS - 2, weights(*shape), zero_points, **axes).check()


@pytest.mark.parametrize("columns", [(), (16,)])
def test_an_lstm_with_8_bit_weights(columns):
    """ONNX Runtime rounds the activations too, so it agrees only roughly."""
    matrices = [Fixed(steps(np.int8, 2, depth, 16) // 2) for depth in (8, 4)]
    scales = [Fixed((np.abs(data(2, *columns)) + 1) / 200) for _ in matrices]
    zeros = Fixed(np.zeros((2, *columns), np.int8))
    operands = X, *matrices, weights(2, 32), np.int32([2, 1, 2]), data(2, 3, 4), None, None
    operands += scales[0], zeros, scales[1], zeros
    node = contrib(
        "DynamicQuantizeLSTM", *operands, outputs=3, hidden_size=4, direction="bidirectional"
    )
    node.check(atol=5e-3)


ACTIVATIONS = {"Relu": [], "Sigmoid": [], "Tanh": [], "LeakyRelu": [0.2], "HardSigmoid": [0.3, 0.4]}


@pytest.mark.parametrize(("name", "parameters"), ACTIVATIONS.items())
def test_fused_activations(name, parameters):
    listed = {"activation_params": parameters} if parameters else {}
    contrib("FusedConv", X, weights(4, 3, 2), activation=name, **listed).check()
    named = dict(zip(["activation_alpha", "activation_beta"], parameters, strict=False))
    contrib("FusedGemm", X[0], weights(8, 4), weights(4), activation=name, **named).check()


def test_a_fused_activation_needs_its_parameters():
    with pytest.raises(ulna.Error, match="needs 2 parameters, but has 0"):
        contrib("FusedConv", X, weights(4, 3, 2), activation="HardSigmoid").load()


def test_a_negative_token_is_an_error():
    tables = weights(5, 8), weights(4, 8), None, weights(8), weights(8)
    with pytest.raises(ulna.Error, match="out of range"):
        contrib("EmbedLayerNormalization", IDS - 1, None, *tables, outputs=2).run()


LACKING = {
    "Attention": ["past_sequence_length"],
    "GroupQueryAttention": [
        *("head_sink", "k_scale", "v_scale", "q_norm_weight", "k_norm_weight", "query_seqlens"),
        "output_qk",
    ],
    "MultiHeadAttention": ["past_sequence_length", "cache_indirection", "qk"],
}


@pytest.mark.parametrize(
    ("name", "lacking"), [(name, port) for name, ports in LACKING.items() for port in ports]
)
def test_an_input_or_output_that_is_not_implemented_is_refused_by_name(name, lacking):
    (schema,) = (s for s in get_all_operator_schema() if (s.domain, s.name) == (CONTRIB, name))
    operands = [X if i < 3 or x.name == lacking else None for i, x in enumerate(schema.inputs)]
    outputs = len(schema.outputs) if lacking == schema.outputs[-1].name else 1
    heads = {key: 1 for key, attribute in schema.attributes.items() if attribute.required}
    with pytest.raises(ulna.UnsupportedError, match=f'put "{lacking}"'):
        contrib(name, *operands, outputs=outputs, **heads).load()


@pytest.mark.parametrize(
    ("name", "attribute", "value"),
    [
        ("Attention", "past_present_share_buffer", 1),
        ("FusedGemm", "activation", "Selu"),
        ("GroupQueryAttention", "causal", 0),
        ("GroupQueryAttention", "k_quant_type", "PER_TENSOR"),
        ("GroupQueryAttention", "kv_cache_bit_width", 8),
        ("GroupQueryAttention", "sliding_window_cache", 1),
        ("GroupQueryAttention", "smooth_softmax", 1),
    ],
)
def test_an_attribute_that_is_not_implemented_is_refused_by_name(name, attribute, value):
    with pytest.raises(ulna.UnsupportedError, match=f'{attribute} = "?{value}'):
        contrib(name, X, X, X, num_heads=1, kv_num_heads=1, **{attribute: value}).load()


@pytest.mark.parametrize("kind", [0, 1])
def test_weights_in_the_formats_of_bitsandbytes(kind):
    operands = data(2, 3, 23), Fixed(steps(np.uint8, 58)), weights(8)
    contrib("MatMulBnb4", *operands, K=23, N=5, block_size=16, quant_type=kind).check()


def test_operators_that_onnx_runtime_has_only_for_gpus():
    """Against the standard operators that they were fused from."""

    def gelu(x, **attributes):
        return Node("Gelu", x, **attributes).run()[0]

    bias, matrix = data(8), data(8, 8)
    contrib("BiasAdd", X, bias, -2 * X).check(bias - X)
    contrib("BiasSplitGelu", X, bias).check((X + bias)[..., :4] * gelu((X + bias)[..., 4:]))
    contrib("GemmFastGelu", X, matrix, bias).check(gelu(X @ matrix + bias, approximate="tanh"))

    image, filters, scale = data(2, 3, 4, 8), data(5, 2, 2, 8), data(8)
    planar = image.transpose(0, 3, 1, 2)
    convolved = Node("Conv", planar, filters.transpose(0, 3, 1, 2)).run()[0]
    contrib("NhwcConv", image, filters).check(convolved.transpose(0, 2, 3, 1))
    normal = (
        Node("GroupNormalization", planar, scale, bias, num_groups=2).run()[0].transpose(0, 2, 3, 1)
    )
    contrib("GroupNorm", image, scale, bias, groups=2, activation=1).check(
        normal / (1 + np.exp(-normal))
    )
    skip = data(2, 8)
    operands = image - skip[:, None, None] - bias, scale, bias, skip, bias
    contrib("SkipGroupNorm", *operands, outputs=2, groups=2, activation=0).check(normal, image)
