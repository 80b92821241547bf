"""The operators that the converter leaves to TensorFlow. LiteRT's wheel can't run them."""

from operator_cases.builders import tflite_case
from operator_cases.operands import flags, floats, integers

SHAPE = (256, 256)
REAL, COMPLEX = floats(*SHAPE, low=0.1), floats(*SHAPE, type="complex64")
WHOLE = integers(*SHAPE, low=1, type="int32")
FUNCTIONS = """Acos Asin Asinh Atan Atanh Cosh Erf Exp Expm1 Log Log1p Reciprocal Rint Selu Sinh
Softplus Softsign Sqrt Tan"""
ARITHMETIC = (
    "AddV2 DivNoNan FloorDiv FloorMod Maximum Minimum Mul MulNoNan Pow RealDiv Sub TruncateMod"
)

CASES = [
    *(tflite_case(f"Flex{name}", REAL) for name in FUNCTIONS.split()),
    *(tflite_case(f"Flex{name}", REAL, REAL) for name in ARITHMETIC.split()),
    *(
        tflite_case(f"Flex{name}", WHOLE, WHOLE)
        for name in ("BitwiseAnd", "BitwiseOr", "TruncateDiv")
    ),
    *(tflite_case(f"FlexIs{name}", REAL, outputs=flags()) for name in ("Finite", "Inf", "Nan")),
    *(tflite_case(f"Flex{name}", COMPLEX) for name in ("Conj", "FFT", "IFFT")),
    tflite_case("FlexAcosh", floats(*SHAPE, low=1, high=9)),
    tflite_case("FlexAngle", COMPLEX, outputs=REAL),
    tflite_case("FlexClipByValue", REAL, 0.25, 0.5),
    tflite_case("FlexComplex", REAL, REAL, outputs=COMPLEX),
    tflite_case("FlexIRFFT", COMPLEX, [512], outputs=REAL),
    tflite_case("FlexInvert", WHOLE),
    tflite_case("FlexRFFT", REAL, [256], outputs=COMPLEX),
]
