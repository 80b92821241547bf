"""ONNX's matrix products."""

import numpy as np

from operator_cases.builders import Case, onnx_case
from operator_cases.operands import Operand, fixed, floats, given, integers, quantized
from operator_cases.weights import steps, weights

# Without VNNI, ONNX Runtime's products by int8 saturate unless the weights have 7 bits.
LAYERS = [
    (1, steps(1024, 4096, bits=7)),
    (128, steps(768, 768, bits=7)),
    (1, steps(1024, 4096, type="uint8", zero=121)),
    (32, steps(768, 768, type="uint8", zero=121)),
]


def activations(*shape: int) -> Operand:
    return quantized(*shape, type="uint8")


def quantized_products(rows: int, b: Operand) -> list[Case]:
    depth, columns = b.shape
    a, a_zero, b_zero = activations(rows, depth), np.uint8(117), np.asarray(b.zero, b.type)
    found_zero, scale, bias = given(a_zero), 1 / 36 / depth**0.5, weights(columns)
    linear = (a, 0.03, a_zero, b, scale, b_zero)
    result = (0.06, np.uint8(128))
    return [
        onnx_case("MatMulInteger", a, b, found_zero, b_zero),
        onnx_case("QLinearMatMul", *linear, *result, tolerance=1),
        onnx_case(
            "com.microsoft:QGemm",
            *(*linear, fixed(integers(columns, type="int32")), *result),
            tolerance=1,
        ),
        onnx_case(
            "com.microsoft:MatMulIntegerToFloat",
            *(a, b, given(0.03, "float32"), scale, found_zero, b_zero, bias),
        ),
        onnx_case(
            "com.microsoft:DynamicQuantizeMatMul", floats(rows, depth), b, scale, b_zero, bias
        ),
    ]


def n_bits(rows: int, depth: int, columns: int, bits: int, accuracy_level: int) -> Case:
    blocks = depth // 32
    return onnx_case(
        "com.microsoft:MatMulNBits",
        floats(1, rows, depth),
        fixed(activations(columns, blocks, 4 * bits)),
        fixed(floats(columns * blocks, low=0.01, high=0.02)),
        K=depth,
        N=columns,
        bits=bits,
        block_size=32,
        accuracy_level=accuracy_level,
        tolerance=0.02,
    )


def bnb4(rows: int, depth: int, columns: int) -> Case:
    return onnx_case(
        "com.microsoft:MatMulBnb4",
        floats(rows, depth),
        fixed(activations(depth * columns // 2)),
        fixed(floats(depth * columns // 64, low=0.01, high=0.02)),
        K=depth,
        N=columns,
        block_size=64,
        quant_type=1,
    )


def einsum(equation: str, *operands: Operand) -> Case:
    return onnx_case("Einsum", *operands, equation=equation)


CASES = [
    onnx_case("MatMul", floats(1, 128, 768), weights(768, 768)),
    onnx_case("MatMul", floats(1, 1024), weights(1024, 4096)),
    onnx_case("MatMul", floats(4, 768), weights(768, 3072)),
    onnx_case("MatMul", floats(8400, 16), weights(16, 1)),
    onnx_case("MatMul", floats(4096, 512), weights(512)),
    onnx_case("MatMul", floats(1, 12, 128, 64), floats(1, 12, 64, 128)),
    onnx_case("MatMul", floats(1, 12, 1, 64), floats(1, 12, 64, 1024)),
    onnx_case("MatMul", floats(1, 1024), floats(1024, 1024)),
    onnx_case("MatMul", floats(4096, 512), floats(512, 1)),
    onnx_case("MatMul", floats(100, 32), floats(32, 25600)),
    onnx_case("MatMul", floats(4096, 4, 4), floats(4096, 4, 4)),
    onnx_case("MatMul", weights(80, 201), floats(1, 201, 3000)),
    onnx_case("MatMul", floats(8, 16, 256), weights(8, 256, 256)),
    onnx_case("MatMul", floats(128, 256, type="float64"), weights(256, 256, type="float64")),
    onnx_case("MatMul", integers(64, 128), fixed(integers(128, 128))),
    onnx_case("Gemm", floats(1, 2048), weights(1000, 2048), weights(1000), transB=1),
    onnx_case("Gemm", floats(64, 768), weights(768, 2304), weights(2304)),
    onnx_case("Gemm", floats(1, 384), floats(5000, 384), transB=1),
    onnx_case("Gemm", floats(256, 128), floats(256, 512), floats(128, 512), transA=1, alpha=0.5),
    onnx_case("com.microsoft:FusedMatMul", *[floats(1, 12, 128, 64)] * 2, transB=1, alpha=0.125),
    onnx_case("com.microsoft:FusedMatMul", floats(512, 128), weights(512, 512), transA=1),
    onnx_case("com.microsoft:FusedGemm", floats(1, 1024), weights(1024, 1024), activation="Relu"),
    onnx_case("com.microsoft:FusedGemm", floats(64, 512), weights(512, 512), activation="Tanh"),
    onnx_case("com.microsoft:GemmFastGelu", floats(128, 384), weights(384, 1536), weights(1536)),
    onnx_case("com.microsoft:GemmFastGelu", floats(1, 768), weights(768, 3072), weights(3072)),
    einsum("bqhd,bkhd->bhqk", floats(1, 128, 12, 64), floats(1, 128, 12, 64)),
    einsum("bqc,bchw->bqhw", floats(1, 100, 256), floats(1, 256, 64, 64)),
    einsum("bsd,dhk->bshk", floats(1, 64, 512), weights(512, 8, 64)),
    einsum("bhwc,hkc->bhwk", floats(12, 14, 14, 64), weights(14, 14, 64)),
    einsum("bd,bd->b", floats(2048, 384), floats(2048, 384)),
    einsum("i,j->ij", floats(2048), floats(64)),
    onnx_case("Det", floats(4096, 3, 3)),
    onnx_case("Det", floats(128, 128, low=-0.25, high=0.25), tolerance=0.01),
    *(case for rows, b in LAYERS for case in quantized_products(rows, b)),
    onnx_case(
        "MatMulInteger",
        *(activations(12, 128, 64), activations(12, 64, 128)),
        *(given(117, "uint8"), given(131, "uint8")),
    ),
    onnx_case(
        "QLinearMatMul",
        *(activations(12, 128, 64), 0.03, np.uint8(117)),
        *(activations(12, 64, 128), 0.03, np.uint8(131), 0.5, np.uint8(128)),
        tolerance=1,
    ),
    n_bits(1, 2048, 2048, bits=4, accuracy_level=4),
    n_bits(64, 1024, 1024, bits=4, accuracy_level=4),
    n_bits(1, 2048, 2048, bits=4, accuracy_level=0),
    n_bits(64, 1024, 1024, bits=4, accuracy_level=0),
    n_bits(1, 2048, 2048, bits=8, accuracy_level=4),
    bnb4(1, 2048, 2048),
    bnb4(64, 1024, 1024),
]
