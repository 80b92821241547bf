"""ONNX's convolutions, other than the deformable ones, and the transposed ones by constants."""

from typing import Any

import numpy as np

from operator_cases.builders import Case, onnx_case
from operator_cases.operands import Operand, Shape, fixed, floats, given, integers, quantized
from operator_cases.weights import steps, weights


def same(filters: Shape, dilation: int = 1) -> list[int]:
    return [size // 2 * dilation for size in filters[2:]] * 2


def conv(image: Shape, filters: Shape, operator: str = "Conv", **attributes: Any) -> Case:
    attributes.setdefault("pads", same(filters, attributes.get("dilations", [1])[0]))
    return onnx_case(operator, floats(*image), weights(*filters), weights(filters[0]), **attributes)


def computed_conv(image: Shape, filters: Shape, **attributes: Any) -> Case:
    """Its weights and bias are inputs."""
    return onnx_case("Conv", floats(*image), floats(*filters), floats(filters[0]), **attributes)


def conv_integer(image: Shape, filters: Shape, **attributes: Any) -> Case:
    """As dynamic quantisation writes it, with a zero point that the run finds."""
    return onnx_case(
        "ConvInteger",
        quantized(*image, type="uint8"),
        steps(*filters, type="uint8", zero=121),
        given(117, "uint8"),
        np.uint8(121),
        pads=same(filters),
        **attributes,
    )


def q_linear_conv(image: Shape, filters: Operand, **attributes: Any) -> Case:
    count = filters.shape[0]
    scale = np.float32(np.sqrt(count / np.prod(filters.shape)) / 36)
    zero = np.asarray(filters.zero, filters.type)
    return onnx_case(
        "QLinearConv",
        *(quantized(*image, type="uint8"), 0.03, np.uint8(128)),
        *(filters, scale, zero),
        *(0.06, np.uint8(128), fixed(integers(count, type="int32"))),
        pads=same(filters.shape),
        tolerance=1,
        **attributes,
    )


CASES = [
    conv((1, 3, 224, 224), (64, 3, 7, 7), strides=[2, 2]),
    conv((1, 3, 224, 224), (192, 3, 16, 16), strides=[16, 16], pads=[0] * 4),
    conv((1, 64, 56, 56), (64, 64, 3, 3)),
    conv((1, 256, 14, 14), (1024, 256, 1, 1)),
    conv((1, 16, 112, 112), (96, 16, 1, 1)),
    conv((1, 512, 7, 7), (512, 512, 3, 3)),
    conv((1, 64, 128, 128), (3, 64, 3, 3)),
    conv((1, 32, 160, 160), (1, 32, 1, 1)),
    conv((1, 1, 256, 256), (1, 1, 5, 5)),
    conv((1, 128, 33, 33), (128, 128, 3, 3), dilations=[12, 12]),
    conv((1, 128, 56, 56), (128, 4, 3, 3), group=32),
    conv((1, 144, 56, 56), (144, 1, 3, 3), group=144),
    conv((1, 96, 112, 112), (96, 1, 3, 3), group=96, strides=[2, 2]),
    conv((1, 384, 14, 14), (384, 1, 7, 7), group=384),
    conv((1, 3, 256, 256), (3, 1, 11, 11), group=3),
    conv((1, 32, 56, 56), (64, 1, 3, 3), group=32),
    conv((1, 80, 500), (384, 80, 3)),
    conv((1, 1, 16000), (512, 1, 10), strides=[5], pads=[0, 0]),
    conv((1, 1, 16000), (258, 1, 256), strides=[128], pads=[0, 0]),
    conv((1, 128, 1000), (128, 128, 7), dilations=[3]),
    conv((1, 32, 16000), (1, 32, 7)),
    conv((1, 256, 200), (256, 1, 31), group=256),
    conv((1, 768, 50), (768, 48, 128), group=16),
    conv((1, 32, 16, 28, 28), (32, 32, 3, 3, 3)),
    conv((1, 3, 8, 112, 112), (45, 3, 1, 7, 7), strides=[1, 2, 2]),
    conv((1, 1, 48, 48, 48), (16, 1, 3, 3, 3)),
    conv((1, 54, 13, 40, 40), (54, 1, 3, 3, 3), group=54),
    computed_conv((1, 128, 32, 32), (128, 128, 3, 3), pads=[1] * 4),
    computed_conv((1, 256, 29, 29), (256, 1, 5, 5), group=256),
    computed_conv((1, 256, 22, 22), (1, 256, 6, 6)),
    computed_conv((1, 256, 7, 7), (512, 256, 1, 1)),
    onnx_case("ConvTranspose", floats(1, 128, 32, 32), floats(128, 64, 3, 3), strides=[2, 2]),
    conv((1, 64, 56, 56), (64, 64, 3, 3), "com.microsoft:FusedConv", activation="Relu"),
    conv((1, 96, 28, 28), (240, 96, 1, 1), "com.microsoft:FusedConv", activation="Sigmoid"),
    conv_integer((1, 64, 56, 56), (64, 64, 3, 3)),
    conv_integer((1, 128, 1000), (128, 128, 7)),
    conv_integer((1, 96, 14, 14), (576, 96, 1, 1)),
    conv_integer((1, 144, 56, 56), (144, 1, 3, 3), group=144),
    q_linear_conv((1, 3, 224, 224), steps(32, 3, 3, 3, bits=7), strides=[2, 2]),
    q_linear_conv((1, 64, 56, 56), steps(64, 64, 3, 3, bits=7)),
    q_linear_conv((1, 256, 14, 14), steps(1024, 256, 1, 1, type="uint8", zero=131)),
    q_linear_conv((1, 144, 56, 56), steps(144, 1, 3, 3), group=144),
    onnx_case(
        "CausalConvWithState", floats(1, 1536, 128), weights(1536, 1, 4), opset=27, outputs=2
    ),
    onnx_case(
        "CausalConvWithState",
        *(floats(1, 6144, 1), weights(6144, 1, 4), weights(6144), floats(1, 6144, 3)),
        activation="silu",
        opset=27,
        outputs=2,
    ),
    onnx_case("com.microsoft:NhwcConv", floats(1, 32, 32, 128), weights(128, 3, 3, 128)),
    onnx_case("com.microsoft:NhwcConv", floats(1, 64, 64, 64), weights(128, 1, 1, 64)),
]
