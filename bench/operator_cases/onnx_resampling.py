"""ONNX's operators that make an image larger or smaller, or read it between its pixels."""

from typing import Any

import numpy as np

from operator_cases.builders import Case, onnx_case
from operator_cases.operands import Operand, Shape, fixed, floats, values


def scaled(x: Operand, scale: float, **attributes: Any) -> Case:
    scales = [1.0, 1.0] + [float(scale)] * (len(x.shape) - 2)
    return onnx_case("Resize", x, None, scales, **attributes)


def sized(x: Operand, *sizes: int, **attributes: Any) -> Case:
    return onnx_case("Resize", x, None, None, [*x.shape[: -len(sizes)], *sizes], **attributes)


def transposed(
    shape: Shape, filters: int, size: int, stride: int, group: int = 1, **attributes: Any
) -> Case:
    rank = len(shape) - 2
    weights = fixed(floats(shape[1], filters // group, *[size] * rank))
    return onnx_case(
        "ConvTranspose",
        floats(*shape),
        weights,
        fixed(floats(filters)),
        strides=[stride] * rank,
        pads=[(size - stride + 1) // 2] * 2 * rank,
        group=group,
        **attributes,
    )


def flow(*extents: int) -> Operand:
    """A grid that moves each pixel a little, as optical flow does."""
    shape = (1, *extents, len(extents))

    def draw(rng: np.random.Generator) -> Any:
        axes = np.meshgrid(*(np.linspace(-1, 1, extent) for extent in extents), indexing="ij")
        return np.stack(axes[::-1], -1) + rng.uniform(-0.03, 0.03, shape)

    return Operand("float32", shape, draw)


NEAREST = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
CORNERS = {"coordinate_transformation_mode": "align_corners"}
CROP: dict[str, Any] = {"coordinate_transformation_mode": "tf_crop_and_resize"}

CASES = [
    scaled(floats(1, 256, 20, 20), 2, **NEAREST),
    scaled(floats(1, 24, 80, 80), 4, **NEAREST),
    scaled(floats(1, 3, 256, 256), 2, **NEAREST),
    scaled(floats(1, 512, 200), 2, **NEAREST),
    scaled(floats(1, 1, 400), 300, **NEAREST),
    scaled(floats(1, 16, 16, 32, 32), 2, **NEAREST),
    scaled(values("uint8", 1, 128, 40, 40), 2, **NEAREST),
    sized(floats(1, 3, 480, 640), 224, 224),
    scaled(floats(1, 128, 32, 32), 2, mode="linear"),
    scaled(floats(1, 9, 400), 300, mode="linear"),
    scaled(floats(1, 16, 16, 32, 32), 2, mode="linear"),
    sized(floats(1, 21, 65, 65), 513, 513, mode="linear", **CORNERS),
    sized(floats(1, 512, 6, 6), 60, 60, mode="linear"),
    sized(floats(1, 3, 720, 1280), 224, 224, mode="linear"),
    sized(floats(1, 3, 720, 1280), 224, 224, mode="linear", antialias=1),
    sized(values("uint8", 1, 3, 480, 640), 224, 224, mode="linear", tolerance=1),
    sized(values("uint8", 1, 480, 640, 3), 224, 224, 3, mode="linear", tolerance=1),
    sized(values("uint8", 1, 480, 640, 3), 224, 224, 3, mode="linear", antialias=1, tolerance=2),
    sized(floats(1, 384, 37, 37), 16, 24, mode="cubic"),
    sized(floats(1, 3, 480, 640), 224, 224, mode="cubic", antialias=1),
    scaled(floats(1, 3, 128, 128), 4, mode="cubic"),
    onnx_case(
        "Resize",
        floats(1, 3, 480, 640),
        [0, 0, 0.1, 0.2, 1, 1, 0.8, 0.9],
        None,
        [1, 3, 224, 224],
        mode="linear",
        **CROP,
    ),
    *(
        onnx_case("Upsample", floats(*shape), [1.0, 1.0, 2.0, 2.0], opset=9, mode=mode)
        for shape in ((1, 128, 13, 13), (1, 64, 56, 56))
        for mode in ("nearest", "linear")
    ),
    transposed((1, 128, 32, 32), 64, 2, 2),  # U-Net
    transposed((1, 256, 16, 12), 256, 4, 2),  # Pose
    transposed((1, 64, 64, 64), 32, 3, 2, output_padding=[1, 1]),  # Style transfer
    transposed((1, 24, 160, 160), 1, 2, 2),  # Text detection
    transposed((1, 64, 64, 64), 3, 4, 2),
    transposed((1, 21, 32, 32), 21, 16, 8),  # FCN
    transposed((1, 64, 32, 32), 64, 4, 2, group=64),
    transposed((1, 128, 400), 64, 16, 8),  # Vocoders
    transposed((1, 512, 200), 512, 3, 2, group=512, output_padding=[1]),
    transposed((1, 514, 100), 1, 512, 128),  # An inverse STFT
    transposed((1, 32, 8, 16, 16), 16, 2, 2),
    *(
        onnx_case("GridSample", floats(1, c, *extents), flow(*extents), **attributes)
        for c, extents, attributes in (
            (3, (256, 256), {}),
            (64, (64, 64), {"align_corners": 1}),
            (1, (256, 256), {"padding_mode": "border"}),
            (3, (256, 256), {"mode": "nearest"}),
            (3, (128, 128), {"mode": "cubic", "padding_mode": "reflection"}),
            (8, (16, 32, 32), {}),
        )
    ),
    # Deformable attention, and the look-up of correlations in optical flow.
    onnx_case("GridSample", floats(8, 32, 80, 80), floats(8, 300, 4, 2)),
    onnx_case("GridSample", floats(1024, 1, 32, 32), floats(1024, 9, 9, 2)),
    *(
        onnx_case("com.microsoft:GridSample", floats(1, c, side, side), flow(side, side))
        for c, side in ((3, 256), (64, 64))
    ),
    onnx_case("AffineGrid", floats(1, 2, 3), [1, 3, 224, 224]),
    onnx_case("AffineGrid", floats(16, 2, 3), [16, 1, 28, 28]),
    onnx_case("AffineGrid", floats(1, 3, 4), [1, 1, 32, 64, 64]),
    *(
        onnx_case(
            "DeformConv",
            floats(1, c, side, side),
            fixed(floats(c, c, 3, 3)),
            floats(1, 18 * groups, side, side, low=-2, high=2),
            fixed(floats(c)),
            floats(1, 9 * groups, side, side, low=0),
            pads=[1] * 4,
            offset_group=groups,
            opset=22,
        )
        for c, side, groups in ((128, 20, 1), (64, 48, 8))
    ),
    onnx_case("Col2Im", floats(1, 32 * 9, 56 * 56), [56, 56], [3, 3], pads=[1] * 4),
    onnx_case("Col2Im", floats(1, 3 * 256, 196), [224, 224], [16, 16], strides=[16, 16]),
    onnx_case("Col2Im", floats(1, 512, 200), [1, 199 * 128 + 512], [1, 512], strides=[1, 128]),
]
