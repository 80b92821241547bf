"""TFLite's normalisations and softmaxes."""

from operator_cases.builders import tflite_case
from operator_cases.operands import floats, quantized, values

SCORES = [(1, 1001), (12, 128, 128), (1, 128, 128, 21), (1, 8400, 2)]
PROBABILITIES = {
    "float32": floats(),
    "int8": quantized(scale=1 / 256, zero=-128),
    "int16": quantized(type="int16", scale=1 / 32768),
}
LOGARITHMS = {"float32": floats(), "int8": quantized(scale=1 / 16, zero=127)}
UNIT_VECTORS = {"float32": floats(), "int8": quantized(scale=1 / 128)}

CASES = [
    *(
        tflite_case("SOFTMAX", values(type, *shape), outputs=result, kind="Softmax", beta=1.0)
        for type, result in PROBABILITIES.items()
        for shape in SCORES
    ),
    *(
        tflite_case("LOG_SOFTMAX", values(type, *shape), outputs=result)
        for type, result in LOGARITHMS.items()
        for shape in SCORES[1:]
    ),
    *(
        tflite_case("L2_NORMALIZATION", values(type, *shape), outputs=result, kind="L2Norm")
        for type, result in UNIT_VECTORS.items()
        for shape in ((64, 512), (1, 38, 38, 512))
    ),
    *(
        tflite_case(
            "LOCAL_RESPONSE_NORMALIZATION",
            floats(*shape),
            kind="LocalResponseNormalization",
            radius=radius,
            bias=1.0,
            alpha=1e-4,
            beta=beta,
        )
        for shape, radius, beta in (((1, 55, 55, 96), 2, 0.75), ((1, 28, 28, 192), 5, 0.5))
    ),
]
