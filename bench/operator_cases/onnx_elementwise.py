"""ONNX's element-wise operators."""

from operator_cases.builders import onnx_case
from operator_cases.operands import floats

CASES = [
    onnx_case("Add", floats(1, 128, 768), floats(768)),
    onnx_case("Add", floats(1, 64, 56, 56), floats(1, 64, 56, 56)),
]
