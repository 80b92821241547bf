"""TFLite's functions of one element and of several, its casts and its quantisers."""

from typing import Any

from operator_cases.builders import Case, tflite_case
from operator_cases.operands import Operand, fixed, flags, floats, integers, quantized, values

FEATURES = (1, 56, 56, 64)
TOKENS = (1, 128, 768)
LARGE = (1, 112, 112, 48)
MASK = (8, 128, 128)
SHAPES = (TOKENS, LARGE)


def positive(type: str, *shape: int) -> Operand:
    if type == "float32":
        return floats(*shape, low=0.1, high=4)
    return integers(*shape, low=1, type=type) if type == "int32" else quantized(*shape, low=4)


def function(name: str, types: str = "", **settings: Any) -> list[Case]:
    """In float32 at two sizes, and in each of the other types at one."""
    inputs = [values("float32", *shape) for shape in SHAPES]
    inputs += [values(type, *FEATURES) for type in types.split()]
    return [tflite_case(name, x, **settings) for x in inputs]


FUNCTIONS = [
    *(
        case
        for name in ("CEIL", "COS", "FLOOR", "ROUND", "SIGN", "SIN", "SQUARE")
        for case in function(name)
    ),
    *(
        case
        for name in ("ELU", "EXP", "HARD_SWISH", "RELU_0_TO_1", "RELU_N1_TO_1")
        for case in function(name, "int8")
    ),
    *(case for name in ("ABS", "RELU", "RELU6") for case in function(name, "int8 int16")),
    *function("NEG", "int32"),
    *function("GELU", "int8", kind="Gelu"),
    *function("GELU", kind="Gelu", approximate=True),
    *function("LEAKY_RELU", "int8 int16", kind="LeakyRelu", alpha=0.1),
    *function("LOGISTIC"),
    *function("TANH"),
    *(
        tflite_case(name, values(type, *FEATURES), outputs=result, tolerance=steps)
        for name, type, result, steps in (
            ("LOGISTIC", "int8", quantized(scale=1 / 256, zero=-128), 1),
            ("LOGISTIC", "int16", quantized(type="int16", scale=2**-15), 4),
            ("TANH", "int8", quantized(scale=1 / 128), 1),
            ("TANH", "int16", quantized(type="int16", scale=2**-15), 4),
        )
    ),
    *(
        tflite_case(name, positive(type, *shape))
        for name in ("LOG", "RSQRT", "SQRT")
        for type, shape in (("float32", TOKENS), ("float32", LARGE), ("int8", FEATURES))
    ),
    *(tflite_case("LOGICAL_NOT", flags(*shape)) for shape in (MASK, LARGE)),
    *(
        tflite_case("FAKE_QUANT", floats(*shape), kind="FakeQuant", min=-1, max=1, numBits=8)
        for shape in SHAPES
    ),
]

# Whole tensors, a gate for each channel, a value for each row, and an image's colours.
PAIRS = [
    (FEATURES, FEATURES),
    (LARGE, LARGE),
    ((1, 28, 28, 240), (1, 1, 1, 240)),
    (TOKENS, (1, 128, 1)),
    ((1, 224, 224, 3), (3,)),
]

ARITHMETIC = [
    *(
        tflite_case(name, values(type, *a), values(type, *b), kind=name.title())
        for name in ("ADD", "MUL", "SUB")
        for type, pairs in (
            ("float32", PAIRS),
            ("int8", PAIRS),
            ("int16", PAIRS[:1]),
            ("int32", PAIRS[:1]),
        )
        for a, b in pairs
    ),
    *(
        tflite_case(name, values(type, *a), positive(type, *b), kind=kind)
        for name, kind, types in (
            ("DIV", "Div", "float32 int32 int8"),
            ("FLOOR_DIV", None, "float32 int32"),
            ("FLOOR_MOD", None, "float32 int32"),
            ("MAXIMUM", None, "float32 int8"),
            ("MINIMUM", None, "float32 int8"),
            ("SQUARED_DIFFERENCE", None, "float32 int8"),
        )
        for type in types.split()
        for a, b in (PAIRS[0], PAIRS[3])
    ),
    *(
        tflite_case("PRELU", values(type, *shape), fixed(values(type, 1, 1, shape[-1])))
        for type in ("float32", "int8")
        for shape in (FEATURES, (1, 96, 96, 16))
    ),
    *(tflite_case("ADD_N", *[floats(*shape)] * n) for shape, n in ((FEATURES, 3), (TOKENS, 6))),
    *(tflite_case("ATAN2", floats(*shape), floats(*shape)) for shape in ((100, 257), FEATURES)),
    *(tflite_case("POW", positive("float32", *TOKENS), y) for y in (3.0, 0.3, floats(*TOKENS))),
]

LOGIC = [
    *(
        tflite_case(name, values(type, *a), values(type, *b), outputs=flags())
        for name in ("EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL", "NOT_EQUAL")
        for type, a, b in (
            ("float32", FEATURES, ()),
            ("int32", MASK, MASK),
            ("int8", FEATURES, FEATURES),
        )
    ),
    *(
        tflite_case(name, flags(*MASK), flags(*other))
        for name in ("LOGICAL_AND", "LOGICAL_OR")
        for other in (MASK, (8, 1, 128))
    ),
    *(
        tflite_case(name, integers(*MASK, type=type), integers(*MASK, high=8, type=type))
        for name in ("BITWISE_XOR", "RIGHT_SHIFT")
        for type in ("uint8", "int32")
    ),
    *(
        tflite_case(name, flags(*mask), x, values(x.type, *other), outputs=x)
        for x in (values("float32", *MASK), values("int8", *MASK))
        for name, mask, other in (("SELECT", MASK, MASK), ("SELECT_V2", (1, 128, 128), ()))
    ),
]


def plain(type: str) -> Operand:
    return integers(*FEATURES, type=type)


CONVERSIONS = [
    *(
        tflite_case("CAST", plain(source), outputs=plain(target))
        for source, targets in (
            ("float32", "int32 uint8 bool float16"),
            ("uint8", "float32"),
            ("int32", "float32 int64"),
            ("int64", "int32"),
            ("bool", "float32 int32"),
        )
        for target in targets.split()
    ),
    *(tflite_case("BITCAST", plain("float32"), outputs=plain(to)) for to in ("int32", "uint8")),
    *(
        tflite_case("QUANTIZE", values(source, *shape), outputs=result)
        for source, shape, result in (
            ("float32", FEATURES, quantized()),
            ("float32", (1, 640, 640, 3), quantized()),
            ("float32", FEATURES, quantized(type="int16")),
            ("uint8", (1, 640, 640, 3), quantized()),
            ("int8", FEATURES, quantized(scale=0.05, zero=3)),
            ("int8", FEATURES, quantized(type="int16")),
            ("int16", FEATURES, quantized()),
        )
    ),
    *(
        tflite_case("DEQUANTIZE", values(type, *shape), outputs=floats())
        for type, shape in (
            ("int8", FEATURES),
            ("uint8", LARGE),
            ("int16", FEATURES),
            ("float16", FEATURES),
        )
    ),
]

CASES = [*FUNCTIONS, *ARITHMETIC, *LOGIC, *CONVERSIONS]
