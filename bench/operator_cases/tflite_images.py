"""TFLite's pools, resizes and transposed convolutions, and MediaPipe's own operators."""

import math
import struct
from typing import Any

import numpy as np
from flatbuffers import flexbuffers

from operator_cases.builders import Built, Case, tflite_case, tflite_model
from operator_cases.operands import Operand, Shape, fixed, floats, quantized, values
from tflite_writer import Graph, Node, Tensor

SAME, VALID = 0, 1
TYPES = ("float32", "int8", "int16")
WINDOWS = [
    ((1, 112, 112, 64), 3, 2, SAME),
    ((1, 64, 64, 16), 2, 2, VALID),
    ((1, 35, 35, 192), 3, 1, SAME),
    ((1, 7, 7, 1024), 7, 1, VALID),
    ((1, 256, 256, 3), 2, 2, VALID),
]
RESIZES = [
    ((1, 32, 32, 64), [64, 64]),
    ((1, 33, 33, 21), [257, 257]),
    ((1, 480, 640, 3), [224, 224]),
    ((1, 128, 128, 1), [512, 512]),
]


def pool(operator: str, x: Operand, size: int, stride: int, padding: int) -> Case:
    window: dict[str, Any] = {"filterHeight": size, "filterWidth": size}
    window |= {"strideH": stride, "strideW": stride}
    return tflite_case(operator, x, kind="Pool2D", padding=padding, **window)


def pool_3d(operator: str, shape: Shape, size: int) -> Case:
    fields = {"ksize": [1, size, size, size, 1], "strides": [1, 2, 2, 2, 1], "padding": "SAME"}
    table = flexbuffers.Dumps({**fields, "data_format": "NDHWC"})
    return tflite_case(operator, floats(*shape), kind=bytes(table))


def resize(operator: str, x: Operand, size: list[int]) -> Case:
    kind = operator.title().replace("_", "")
    # Ulna samples where LiteRT's reference kernel does, which for int8 is not where XNNPACK does.
    tolerance = math.inf if (operator, x.type) == ("RESIZE_BILINEAR", "int8") else None
    return tflite_case(operator, x, size, kind=kind, halfPixelCenters=True, tolerance=tolerance)


def transposed(type: str, shape: Shape, filters: int, size: int) -> Case:
    kernel = (filters, size, size, shape[3])
    weights = floats(*kernel) if type == "float32" else quantized(*kernel, scale=1e-3, low=-127)
    extents = [1, 2 * shape[1], 2 * shape[2], filters]
    x = values(type, *shape)
    options: dict[str, Any] = {"strideH": 2, "strideW": 2, "padding": SAME}
    return tflite_case(
        "TRANSPOSE_CONV", extents, fixed(weights), x, outputs=x, kind="TransposeConv", **options
    )


def mediapipe_window(operator: str, *operands: Operand, outputs: int = 1) -> Case:
    table = struct.pack("10i", 2, 2, 2, 2, 2, 0, 0, 0, 0, 0)
    # XNNPACK has these operators, but gives the places of maxima a meaning of its own.
    results = [operands[0]] * outputs
    return tflite_case(operator, *operands, outputs=results, kind=table, tolerance=math.inf)


def transform_image(shape: Shape) -> Case:
    """Its file must state the size of its output."""
    operands = [floats(*shape), floats(1, 4, 4, low=0)]

    def build(rng: np.random.Generator) -> Built:
        inputs = [Tensor(x.type, x.shape) for x in operands]
        outputs = [Tensor("float32", (1, 16, 16, shape[3]))]
        node = Node("TransformTensorBilinear", inputs, outputs, version=2)
        return tflite_model([Graph(inputs, outputs, [node])], [x.array(rng) for x in operands])

    return Case("tflite", "TransformTensorBilinear", str(operands[0]), build)


def landmarks_to_matrix(count: int) -> Case:
    fields = {"subset_idxs": list(range(0, count, 3)), "left_rotation_idx": 3}
    sizes = {"scale_x": 1.5, "scale_y": 1.5, "output_width": 16, "output_height": 16}
    turn = {"right_rotation_idx": 7, "target_rotation_radians": 0.0}
    table = bytes(flexbuffers.Dumps({**fields, **sizes, **turn}))
    return tflite_case("Landmarks2TransformMatrix", floats(1, count, 3), kind=table, version=2)


CASES = [
    *(
        pool(operator, values(type, *shape), *window)
        for operator in ("MAX_POOL_2D", "AVERAGE_POOL_2D")
        for type in TYPES
        for shape, *window in WINDOWS
    ),
    *(pool("L2_POOL_2D", floats(*shape), *window) for shape, *window in WINDOWS[:3]),
    *(
        pool_3d(operator, shape, size)
        for operator in ("MaxPool3D", "AveragePool3D")
        for shape, size in (((1, 16, 28, 28, 32), 2), ((1, 8, 56, 56, 64), 3))
    ),
    *(
        resize(operator, values(type, *shape), size)
        for operator in ("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")
        for type in TYPES
        for shape, size in RESIZES
    ),
    *(
        transposed(type, *layer)
        for type in ("float32", "int8")
        for layer in (
            ((1, 32, 32, 128), 64, 2),
            ((1, 32, 32, 64), 32, 3),
            ((1, 128, 128, 16), 2, 4),
        )
    ),
    transposed("int16", (1, 16, 16, 64), 32, 3),
    *(
        tflite_case(
            "CONV_3D_TRANSPOSE",
            [1, 16, 32, 32, filters],
            fixed(floats(size, size, size, filters, 32)),
            floats(1, 8, 16, 16, 32),
            outputs=floats(),
            kind="Conv3D",
            **{f"stride{axis}": 2 for axis in "DHW"},
        )
        for filters, size in ((16, 2), (8, 3))
    ),
    *(
        tflite_case(
            "Convolution2DTransposeBias",
            floats(1, side, side, channels),
            fixed(floats(filters, 2, 2, channels)),
            fixed(floats(filters)),
            kind=struct.pack("3i", 1, 2, 2),
        )
        for side, channels, filters in ((128, 16, 1), (32, 64, 32))
    ),
    *(
        case
        for shape in ((1, 128, 128, 16), (1, 32, 32, 64))
        for case in (
            mediapipe_window("MaxPoolingWithArgmax2D", floats(*shape), outputs=2),
            mediapipe_window("MaxUnpooling2D", floats(*shape), floats(*shape, low=0, high=4)),
            tflite_case("Resampler", floats(*shape), floats(*shape[:3], 2, low=0, high=shape[1])),
            transform_image(shape),
        )
    ),
    *(
        tflite_case("TransformLandmarks", floats(1, count, 2), floats(1, 4, 4), version=2)
        for count in (80, 468)
    ),
    *(landmarks_to_matrix(count) for count in (80, 468)),
]
