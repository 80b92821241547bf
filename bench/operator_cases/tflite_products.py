"""TFLite's convolutions, other than the transposed, and its matrix products."""

from dataclasses import replace
from typing import Any

import numpy as np

from operator_cases.builders import Case, tflite_case
from operator_cases.operands import Operand, Shape, fixed, floats, integers, values
from operator_cases.weights import channel_steps, steps, weights

# "hybrid" is float32 input by int8 weights, and uint8 weights have a zero point.
TYPES = ("float32", "hybrid", "int8", "uint8", "int16")


def operands(type: str, input: Shape, filters: Shape, axis: int = 0) -> list[Operand]:
    """The input, the weights and the bias."""
    count = filters[axis]
    if type == "float32":
        return [floats(*input), weights(*filters), weights(count)]
    w = channel_steps(*filters, axis=axis)
    if type == "hybrid":
        return [floats(*input), w, weights(count)]
    if type == "uint8":
        w = replace(steps(*filters, type=type, zero=121), scale=w.scale[0])
    x = values(type, *input)
    bias = fixed(integers(count, type="int64" if type == "int16" else "int32"))
    return [x, w, replace(bias, scale=np.multiply(w.scale, x.scale))]


def product(operator: str, kind: str, type: str, inputs: list[Operand], **options: Any) -> Case:
    # LiteRT rounds a hybrid convolution's input to 8 bits.
    tolerance = 0.03 if type == "hybrid" else None
    return tflite_case(operator, *inputs, kind=kind, tolerance=tolerance, **options)


def conv(type: str, image: Shape, filters: Shape, stride: int = 1, dilation: int = 1) -> Case:
    window = {"strideH": stride, "strideW": stride}
    if dilation > 1:
        window |= {"dilationHFactor": dilation, "dilationWFactor": dilation}
    return product("CONV_2D", "Conv2D", type, operands(type, image, filters), **window)


def depthwise(type: str, image: Shape, size: int, stride: int = 1, multiplier: int = 1) -> Case:
    inputs = operands(type, image, (1, size, size, image[3] * multiplier), axis=3)
    window = {"strideH": stride, "strideW": stride, "depthMultiplier": multiplier}
    return product("DEPTHWISE_CONV_2D", "DepthwiseConv2D", type, inputs, **window)


def conv_3d(volume: Shape, filters: Shape) -> Case:
    inputs = operands("float32", volume, filters, axis=4)
    return product("CONV_3D", "Conv3D", "float32", inputs, strideD=1, strideH=1, strideW=1)


def fully_connected(type: str, rows: int, depth: int, columns: int) -> Case:
    inputs = operands(type, (rows, depth), (columns, depth))
    return product("FULLY_CONNECTED", "FullyConnected", type, inputs)


def batch_matmul(type: str, a: Shape, b: Shape, **options: bool) -> Case:
    x = values(type, *a)
    result = replace(x, scale=x.scale and x.scale * 16)
    return tflite_case(
        "BATCH_MATMUL", x, values(type, *b), outputs=result, kind="BatchMatMul", **options
    )


CASES = [
    *(conv(type, (1, 224, 224, 3), (32, 3, 3, 3), stride=2) for type in TYPES),
    *(conv(type, (1, 28, 28, 128), (128, 3, 3, 128)) for type in TYPES),
    *(conv(type, (1, 14, 14, 96), (576, 1, 1, 96)) for type in TYPES),
    *(conv(type, (1, 33, 33, 64), (64, 3, 3, 64), dilation=6) for type in ("float32", "int8")),
    *(conv(type, (1, 1, 1, 1280), (1001, 1, 1, 1280)) for type in ("float32", "hybrid", "int8")),
    *(conv(type, (1, 28, 28, 128), (128, 3, 3, 16)) for type in ("float32", "int8")),
    *(depthwise(type, (1, 56, 56, 144), 3) for type in TYPES),
    *(depthwise(type, (1, 28, 28, 240), 5, stride=2) for type in ("float32", "int8")),
    *(depthwise(type, (1, 96, 96, 3), 3, multiplier=8) for type in ("float32", "int8")),
    conv_3d((1, 8, 28, 28, 32), (3, 3, 3, 32, 32)),
    conv_3d((1, 8, 56, 56, 24), (3, 1, 1, 24, 40)),
    *(fully_connected(type, 1, 2048, 2048) for type in TYPES),
    *(fully_connected(type, 128, 512, 512) for type in TYPES),
    *(
        batch_matmul(type, (4, 128, 64), (4, 128, 64), adjY=True)
        for type in ("float32", "int8", "int16")
    ),
    *(batch_matmul(type, (8, 1, 512), (8, 512, 64)) for type in ("float32", "int8")),
]
