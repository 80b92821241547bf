"""ONNX's functions of one element and of several, its casts and its quantisers."""

from typing import Any

import numpy as np
from onnx import TensorProto

from operator_cases.builders import Case, onnx_case
from operator_cases.operands import Operand, fixed, flags, floats, integers

FEATURES = (1, 64, 56, 56)
TOKENS = (1, 128, 768)
HIDDEN = (1, 128, 3072)
SCORES = (1, 12, 128, 128)
WAVE = (1, 128, 4000)
MASK = (8, 1, 128, 128)


def function(name: str, low: float = -4, high: float = 4, **settings: Any) -> list[Case]:
    shapes = (TOKENS, WAVE)
    return [onnx_case(name, floats(*shape, low=low, high=high), **settings) for shape in shapes]


def positive(*shape: int, type: str = "float32") -> Operand:
    return floats(*shape, low=0.1, high=4, type=type)


def octets(*shape: int, type: str = "uint8") -> Operand:
    lowest = np.iinfo(np.dtype(type)).min
    return integers(*shape, low=lowest, high=lowest + 256, type=type)


ANY_NUMBER = """Abs Asinh Atan Ceil Celu Cos Cosh Elu Erf Exp Floor Gelu HardSigmoid HardSwish IsInf
    IsNaN LeakyRelu Mish Neg Relu Round Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign Tan Tanh
    ThresholdedRelu com.microsoft:FastGelu com.microsoft:Gelu com.microsoft:QuickGelu"""

FUNCTIONS = [
    *(case for name in ANY_NUMBER.split() for case in function(name)),
    *(case for name in ("Acos", "Asin", "Atanh") for case in function(name, -0.99, 0.99)),
    *(case for name in ("Log", "Reciprocal", "Sqrt") for case in function(name, 0.01)),
    *function("Acosh", 1),
    *function("Gelu", approximate="tanh"),
    *function("Swish", opset=24),
    *function("Affine", opset=7, alpha=2.0, beta=3.0),
    *function("ScaledTanh", opset=7, alpha=2.0, beta=0.5),
    *(onnx_case("Clip", floats(*shape, high=8), 0.0, 6.0) for shape in (FEATURES, TOKENS)),
    onnx_case("Clip", integers(*MASK), np.int64(10), np.int64(50)),
    *(onnx_case(name, integers(*MASK, low=-100)) for name in ("Abs", "Neg", "Sign")),
    *(onnx_case(name, floats(*TOKENS, type="float16")) for name in ("Relu", "Sigmoid", "Tanh")),
    *(onnx_case(name, positive(*TOKENS, type="float64")) for name in ("Exp", "Floor", "Sqrt")),
    *(onnx_case("Not", flags(*shape)) for shape in (MASK, WAVE)),
    *(onnx_case("BitwiseNot", integers(*MASK, type=type)) for type in ("uint8", "int32")),
    *(
        onnx_case(f"com.microsoft:{name}", floats(*shape), fixed(floats(shape[-1])))
        for name in ("BiasGelu", "FastGelu")
        for shape in (TOKENS, HIDDEN)
    ),
]

# Whole tensors, a bias, scales for channels and for rows, a number, and an image's colours.
PAIRS = [
    (FEATURES, FEATURES),
    (TOKENS, (768,)),
    (FEATURES, (64, 1, 1)),
    ((1, 960, 7, 7), (1, 960, 1, 1)),
    (TOKENS, (1, 128, 1)),
    (WAVE, ()),
    ((1, 224, 224, 3), (3,)),
    ((1, 25200, 2), (1, 25200, 1)),
]

ARITHMETIC = [
    *(onnx_case(name, floats(*a), positive(*b)) for name in ("Add", "Mul") for a, b in PAIRS),
    *(
        onnx_case(name, floats(*a), positive(*b))
        for name in ("Sub", "Div", "Max", "Min", "PRelu")
        for a, b in PAIRS[:3]
    ),
    *(
        onnx_case(name, integers(*MASK, type=type), integers(*other, low=1, type=type))
        for name in ("Add", "Sub", "Mul", "Div", "Max", "Min", "Mod")
        for type, other in (("int64", ()), ("int32", MASK))
    ),
    *(
        onnx_case(name, floats(*TOKENS, type=type), positive(*TOKENS, type=type))
        for name in ("Add", "Mul", "Div")
        for type in ("float16", "float64")
    ),
    *(
        onnx_case("ImageScaler", floats(1, 3, side, side), opset=7, scale=0.5, bias=[1.0, 2.0, 3.0])
        for side in (224, 416)
    ),
    *(
        case
        for x in (floats(2, 256, 1280), floats(2, 1024, 640))
        for case in (
            onnx_case("com.microsoft:BiasAdd", x, fixed(floats(x.shape[-1])), x),
            onnx_case("com.microsoft:BiasSplitGelu", x, fixed(floats(x.shape[-1]))),
        )
    ),
    onnx_case("Mod", floats(*WAVE, high=50), 1.0, fmod=1),
    *(onnx_case("Pow", positive(*TOKENS), exponent) for exponent in (2.0, 3.0, 0.5, -1.5)),
    onnx_case("Pow", positive(*TOKENS), floats(*TOKENS)),
    onnx_case("Pow", 10000.0, floats(512, 64)),
    onnx_case("Pow", floats(*TOKENS), np.int64(2)),
    *(
        onnx_case(name, *[floats(*shape)] * count)
        for name in ("Sum", "Mean")
        for shape, count in ((FEATURES, 2), (TOKENS, 4))
    ),
]

LOGIC = [
    *(
        onnx_case(name, a, b)
        for name in ("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual")
        for a, b in (
            (floats(*WAVE), floats()),
            (floats(*FEATURES), floats(*FEATURES)),
            (integers(512, 1), integers(1, 512)),
        )
    ),
    *(
        onnx_case(name, flags(*MASK), flags(*other))
        for name in ("And", "Or", "Xor")
        for other in (MASK, (8, 1, 1, 128))
    ),
    *(
        onnx_case(name, integers(*MASK, type=type), integers(*MASK, type=type))
        for name in ("BitwiseAnd", "BitwiseOr", "BitwiseXor")
        for type in ("uint8", "int32")
    ),
    onnx_case("BitShift", octets(1024, 512), np.uint8(4), direction="RIGHT"),
    onnx_case(
        "BitShift",
        integers(*MASK, type="uint32"),
        integers(*MASK, high=8, type="uint32"),
        direction="LEFT",
    ),
    onnx_case("Where", flags(1, 1, 128, 128), floats(*SCORES), -1e9),
    onnx_case("Where", flags(*FEATURES), floats(*FEATURES), floats(*FEATURES)),
    onnx_case("Where", flags(*MASK), integers(*MASK), integers(*MASK)),
]

CASTS = [
    *(
        onnx_case("Cast", x, to=getattr(TensorProto, to))
        for x, targets in (
            (floats(*TOKENS, low=0, high=100), "FLOAT16 DOUBLE INT64 INT32 UINT8 BOOL"),
            (floats(*TOKENS, type="float16"), "FLOAT"),
            (floats(*TOKENS, type="float64"), "FLOAT"),
            (integers(*MASK), "FLOAT FLOAT16 INT32 BOOL"),
            (integers(*MASK, type="int32"), "FLOAT INT64 UINT8"),
            (integers(1, 480000, type="int16"), "FLOAT"),
            (octets(1, 640, 640, 3), "FLOAT INT32"),
            (flags(*MASK), "FLOAT INT64"),
        )
        for to in targets.split()
    ),
    onnx_case("CastLike", floats(*TOKENS), np.float16(0)),
    onnx_case("CastLike", integers(*MASK), 0.0),
    *(onnx_case("BitCast", floats(*s), opset=26, to=TensorProto.INT32) for s in (TOKENS, WAVE)),
]


def encoding(scale: float, zero: int = 128) -> tuple[Any, Any]:
    return np.float32(scale), np.uint8(zero)


def encoded(shape: tuple[int, ...], scale: float = 0.03, zero: int = 128) -> tuple[Any, ...]:
    return octets(*shape), *encoding(scale, zero)


CHANNEL_SCALES = fixed(floats(64, low=0.01, high=0.03)), np.zeros(64, np.int8)
COLUMN_SCALES = fixed(floats(768, low=0.01, high=0.03)), np.zeros(768, np.int8)

QUANTIZED = [
    *(
        case
        for domain in ("", "com.microsoft:")
        for shape in (FEATURES, (1, 3, 640, 640))
        for case in (
            onnx_case(f"{domain}QuantizeLinear", floats(*shape), *encoding(0.01), tolerance=1),
            onnx_case(f"{domain}DequantizeLinear", *encoded(shape)),
        )
    ),
    *(
        onnx_case("DynamicQuantizeLinear", floats(*shape), outputs=3, tolerance=1)
        for shape in (TOKENS, HIDDEN)
    ),
    onnx_case("QuantizeLinear", floats(*FEATURES), *CHANNEL_SCALES, tolerance=1),
    onnx_case("QuantizeLinear", floats(*TOKENS), *COLUMN_SCALES, axis=2, tolerance=1),
    onnx_case("QuantizeLinear", floats(*FEATURES), 1e-4, np.uint16(32768), tolerance=1),
    onnx_case("QuantizeLinear", floats(*TOKENS), positive(), octets(), tolerance=1),
    onnx_case("DequantizeLinear", octets(*FEATURES, type="int8"), *CHANNEL_SCALES),
    onnx_case("DequantizeLinear", octets(*TOKENS, type="int8"), *COLUMN_SCALES, axis=2),
    onnx_case("DequantizeLinear", integers(*FEATURES, type="uint16"), 1e-4, np.uint16(32768)),
    onnx_case("DequantizeLinear", octets(*TOKENS), positive(), octets()),
    *(
        onnx_case(f"com.microsoft:{name}", *encoded(a), *encoded(b, 0.02), *result, tolerance=1)
        for name, result in (("QLinearAdd", encoding(0.05)), ("QLinearMul", encoding(0.07)))
        for a, b in (PAIRS[0], PAIRS[2], ((1, 256, 56, 56), (1, 256, 56, 56)))
    ),
    *(
        onnx_case(f"com.microsoft:{name}", *encoded(shape), *result, tolerance=1)
        for name, result in (
            ("QLinearLeakyRelu", encoding(0.02, 20)),
            ("QLinearSigmoid", encoding(1 / 256, 0)),
        )
        for shape in (FEATURES, (1, 32, 160, 160))
    ),
    *(
        onnx_case(
            "com.microsoft:QLinearConcat",
            *encoding(0.03),
            *encoded(shape),
            *encoded(shape, 0.02),
            axis=1,
            tolerance=1,
        )
        for shape in ((1, 256, 20, 20), FEATURES)
    ),
    *(
        onnx_case(
            "com.microsoft:QLinearWhere",
            flags(*shape),
            *encoded(shape),
            *encoded(shape, 0.02),
            *encoding(0.03),
            tolerance=1,
        )
        for shape in (TOKENS, SCORES)
    ),
]

CASES = [*FUNCTIONS, *ARITHMETIC, *LOGIC, *CASTS, *QUANTIZED]
