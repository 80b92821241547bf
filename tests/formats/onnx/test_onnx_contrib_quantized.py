"""ONNX Runtime's quantised operators, with seeded attributes and operands, against ONNX Runtime."""

import os

import numpy as np
import pytest
from onnx import TensorProto, helper

import ulna
from onnx_nodes import Fixed, check, floats
from test_onnx_contrib import contrib

SEEDS = int(os.environ.get("ULNA_SEEDS", "24"))


class Draw:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.type = self.pick(np.uint8, np.int8)

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def some(self, **attributes):
        """Each attribute, or else its default."""
        return {name: value for name, value in attributes.items() if self.pick(True, False)}

    def operand(self, array):
        return self.pick(Fixed, Fixed, np.asarray)(array)

    def steps(self, *shape, dtype=None):
        limits = np.iinfo(dtype or self.type)
        return self.rng.integers(limits.min, limits.max, shape, limits.dtype, endpoint=True)

    def weights(self, *shape):
        """Of 7 bits, since ONNX Runtime's products saturate on processors without VNNI."""
        return self.steps(*shape) // 2

    def scale(self, size, *shape):
        return self.operand(np.float32(size * self.rng.uniform(0.5, 2, shape)))

    def scaling(self, size=0.02, optional=False):
        zero_point = self.operand(self.steps() // 2)
        return self.scale(size), self.pick(zero_point, None) if optional else zero_point

    def quantized(self, *shape, optional=False):
        return self.steps(*shape), *self.scaling(optional=optional)


def binary(d):
    shapes = d.pick([(2, 3, 8), (8,)], [(3, 1), (2, 1, 5)], [(), (7,)], [(7,), (1,)])
    operands = [part for shape in shapes for part in d.quantized(*shape)]
    return contrib(d.pick("QLinearAdd", "QLinearMul"), *operands, *d.scaling(0.05))


def activation(d):
    name, attributes = d.pick(("QLinearSigmoid", {}), ("QLinearLeakyRelu", d.some(alpha=-0.3)))
    return contrib(name, *d.quantized(300, optional=True), *d.scaling(0.01, True), **attributes)


def softmax(d):
    result = Fixed(np.float32(1 / 256)), Fixed(d.type(np.iinfo(d.type).min))
    attributes = d.some(axis=d.pick(0, 1, -2, -1)) | {"opset": d.pick(1, 11, 12, 13, 21)}
    return contrib("QLinearSoftmax", *d.quantized(2, 3, 4, optional=True), *result, **attributes)


def concat(d):
    axis = d.pick(0, 1, -1)
    parts = [part for _ in range(d.pick(1, 2, 3)) for part in d.quantized(3, 4)]
    return contrib("QLinearConcat", *d.scaling(), *parts, axis=axis)


def where(d):
    # ONNX Runtime crashes on some of its scalings unless they are constants.
    d.operand = Fixed
    condition = d.steps(3, 1) > d.steps(1, 4)
    return contrib("QLinearWhere", condition, *d.quantized(2, 3, 4), *d.quantized(4), *d.scaling())


def global_pool(d):
    x = d.quantized(2, *[d.pick(3, 4)] * d.pick(1, 2, 3), 5)
    return contrib("QLinearGlobalAveragePool", *x, *d.scaling(0.01), **d.some(channels_last=1))


def pool(d):
    rank = d.pick(1, 2, 3)
    padding = d.pick(
        {},
        {"pads": [d.pick(0, 1) for _ in range(2 * rank)]},
        {"pads": [1] * 2 * rank},
        {"auto_pad": d.pick("SAME_UPPER", "SAME_LOWER", "VALID")},
    )
    attributes = d.some(channels_last=1, ceil_mode=1, count_include_pad=1, strides=[2] * rank)
    x = d.quantized(2, *(d.pick(4, 5, 6) for _ in range(rank + 1)))
    kernel = [d.pick(2, 3) for _ in range(rank)]
    return contrib(
        "QLinearAveragePool", *x, *d.scaling(), kernel_shape=kernel, **padding, **attributes
    )


def gemm(d):
    attributes = d.some(transA=1, transB=1, alpha=0.7)
    a = d.quantized(*[(4, 6), (6, 4)]["transA" in attributes])
    b = d.operand(d.weights(*[(6, 4), (4, 6)]["transB" in attributes]))
    columns = d.pick((), (1,), (4,))
    scaling = d.scale(0.01, *columns), d.operand(d.weights(*columns))
    bias = d.steps(*d.pick((), (1,), (4,), (1, 4), (4, 1), (4, 4)), dtype=np.int16)
    bias = d.pick(d.operand(np.int32(bias)), d.operand(np.int32(bias)), None)
    return contrib("QGemm", *a, b, *scaling, bias, *d.pick((), d.scaling(0.1)), **attributes)


def matrix_product(d):
    batch = d.pick((), (2,))
    columns = d.pick((), (1,), (*batch, 1, 4) if batch else (4,))
    b, scale = d.operand(d.weights(*batch, 6, 4)), d.scale(0.01, *columns)
    zero_point = d.pick(d.operand(d.weights(*columns)), None)
    bias, shape = d.pick(d.operand(floats(d.rng, 4)), None), d.pick((4, 6), (2, 4, 6), (1, 6))
    if d.pick(True, False):
        return contrib("DynamicQuantizeMatMul", floats(d.rng, *shape), b, scale, zero_point, bias)
    a, a_scale, a_zero = d.quantized(*shape, optional=True)
    if bias is None and len(columns) < 2:
        a_scale = d.pick(a_scale, d.scale(0.02, shape[-2], 1), d.scale(0.02, 4))
    return contrib("MatMulIntegerToFloat", a, b, a_scale, scale, a_zero, zero_point, bias)


def conversion(d):
    d.type = d.pick(np.uint8, np.int8, np.uint16, np.int16)
    channels = d.pick((), (3,))
    scaling = d.scale(0.02, *channels), d.pick(d.operand(d.steps(*channels) // 2), None)
    attributes = d.some(axis=d.pick(0, 1, -1))
    if d.pick(True, False):
        return contrib("DequantizeLinear", d.steps(3, 3, 3), *scaling, **attributes)
    return contrib("QuantizeLinear", 4 * floats(d.rng, 3, 3, 3), *scaling, **attributes)


def few_bits(d):
    bits, block, depth = d.pick(2, 4, 8), d.pick(16, 32), d.pick(16, 40, 96)
    blocks = -(-depth // block)
    flat = d.pick(np.ravel, np.asarray)
    weights = Fixed(d.steps(5, blocks, block * bits // 8, dtype=np.uint8))
    packed = Fixed(flat(d.steps(5, -(-blocks * bits // 8), dtype=np.uint8)))
    offsets = d.pick(None, packed, Fixed(flat(floats(d.rng, 5, blocks))) if bits == 4 else None)
    scales, bias = Fixed(flat(floats(d.rng, 5, blocks)) / 2**bits), Fixed(floats(d.rng, 5))
    x = floats(d.rng, *d.pick((), (3,), (2, 3)), depth)
    operands = x, weights, scales, offsets, None, d.pick(bias, None)
    return contrib("MatMulNBits", *operands, K=depth, N=5, bits=bits, block_size=block)


def bitsandbytes(d):
    depth, block = d.pick(16, 33, 64), d.pick(16, 64)
    codes = Fixed(d.steps(-(-5 * depth // 2), dtype=np.uint8))
    scales = Fixed(floats(d.rng, -(-5 * depth // block)))
    sizes = {"K": depth, "N": 5, "block_size": block, "quant_type": d.pick(0, 1)}
    return contrib("MatMulBnb4", floats(d.rng, 2, 3, depth), codes, scales, **sizes)


def gather_bytes(d):
    bits, width = d.pick(2, 4, 8), d.pick(16, 40, 48)
    blocks = -(-width // 16)
    offsets = d.pick(Fixed(d.steps(6, -(-blocks * bits // 8), dtype=np.uint8)), None)
    table = Fixed(d.steps(6, width * bits // 8, dtype=np.uint8))
    operands = table, d.rng.integers(-6, 6, (2, 3)), Fixed(floats(d.rng, 6, blocks)), offsets
    return contrib("GatherBlockQuantized", *operands, bits=bits, block_size=16)


def gather_nibbles(d):
    rows, axis = d.pick((0, 1), (0, 2), (1, 0), (2, 1), (1, -1))
    kind, least = d.pick((TensorProto.INT4, -8), (TensorProto.UINT4, 0))
    shape, blocks = [3, 3, 3], [3, 3, 3]
    shape[axis], blocks[axis] = 37, 3
    operands = Fixed(0), d.rng.integers(-3, 3, (2, 2)), Fixed(floats(d.rng, *blocks))
    attributes = {"gather_axis": rows, "quantize_axis": axis, "block_size": 16}
    node = contrib("GatherBlockQuantized", *operands, d.pick(Fixed(0), None), **attributes)
    for tensor in node.model.graph.initializer:
        if extents := {"x0": shape, "x3": blocks}.get(tensor.name):
            values = d.rng.integers(least, least + 16, extents)
            tensor.CopyFrom(helper.make_tensor(tensor.name, kind, extents, values))
    return node


def embedding(d):
    segments = d.pick(True, False)
    shapes = [(9, 8), (5, 8), (2, 8) if segments else None, (8,), (8,)]
    tables = [shape and Fixed(d.steps(*shape)) for shape in shapes]
    scales = [shape and d.scale(0.01) for shape in shapes]
    zero_points = [shape and d.operand(d.steps()) for shape in shapes]
    ids = [d.rng.integers(0, count, (2, 4), np.int32) for count in (9, 2)]
    mask = d.pick(np.int32([[1, 1, 0, 0], [1, 1, 1, 1]]), None)
    operands = ids[0], ids[1] if segments else None, *tables, mask, *scales, *zero_points
    return contrib("QEmbedLayerNormalization", *operands, outputs=2, **d.some(epsilon=0.1))


CASES = [binary, activation, softmax, concat, where, global_pool, pool, gemm, matrix_product]
CASES += [conversion, few_bits, bitsandbytes, gather_bytes, gather_nibbles, embedding]


@pytest.mark.parametrize("case", CASES)
def test_operator_agrees_with_onnx_runtime(case):
    for seed in range(SEEDS):
        node = case(Draw(seed))
        print(seed, helper.printable_node(node.model.graph.node[0]))
        is_float = node.run()[0].dtype.kind == "f"
        check(node.model, node.feed, **({"atol": 1e-4} if is_float else {"atol": 1, "rtol": 0}))


def test_what_is_not_implemented_is_refused_by_name():
    d = Draw(0)
    x, matrix = d.quantized(2, 2), d.quantized(2, 2)
    for message, node in {
        "y_zero_point": contrib("QGemm", *x, *matrix, None, d.scale(1)),
        "channels_last": contrib("QLinearAdd", *x, *matrix, *d.scaling(), channels_last=1),
        "opset": contrib("QLinearSoftmax", *x, *d.scaling()),
        "the result's scale": contrib("QLinearSigmoid", *x),
    }.items():
        with pytest.raises(ulna.Error, match=message):
            node.load()
