"""TFLite's element-wise operators."""

from operator_cases.builders import tflite_case
from operator_cases.operands import values

CASES = [
    tflite_case("ADD", values(type, *shape), values(type, *shape), kind="Add")
    for type in ("float32", "int8")
    for shape in ((1, 14, 14, 96), (1, 56, 56, 64))
]
