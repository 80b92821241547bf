"""ONNX's pools, over windows and over regions."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from operator_cases.builders import Case, onnx_case
from operator_cases.operands import Operand, Shape, floats, integers, values


def window(rank: int, size: int, stride: int, padding: int = 0) -> dict[str, Any]:
    return {"kernel_shape": [size] * rank, "strides": [stride] * rank, "pads": [padding] * 2 * rank}


WINDOWS = [
    ((1, 64, 112, 112), window(2, 3, 2, 1)),  # ResNet's stem
    ((1, 128, 56, 56), window(2, 2, 2)),  # VGG
    ((1, 256, 20, 20), window(2, 5, 1, 2)),  # YOLO's pyramid
    ((1, 17, 128, 128), window(2, 3, 1, 1)),  # Peaks of heat maps
    ((1, 3, 224, 224), window(2, 2, 2)),
    ((1, 60, 4000), window(1, 3, 3)),  # Audio
    ((1, 32, 16, 28, 28), window(3, 2, 2)),  # Video
    ((1, 20, 8, 28, 28), window(3, 3, 1, 1)),
]
MAPS = [(1, 2048, 7, 7), (1, 96, 56, 56), (1, 512, 300)]
BYTE_SCALES = (0.05, np.uint8(128), 0.04, np.uint8(120))


def places_of_maxima(*shape: int) -> Operand:
    """One place in each 2 by 2 block of a tensor that is twice as high and wide."""

    def draw(rng: np.random.Generator) -> Any:
        corners = np.arange(4 * np.prod(shape)).reshape(-1, 2 * shape[3])[::2, ::2].reshape(shape)
        return corners + rng.integers(0, 2, shape) * 2 * shape[3] + rng.integers(0, 2, shape)

    return Operand("int64", shape, draw)


def regions(count: int, side: int, leading: int = 0) -> Operand:
    """Corners within an image, after `leading` columns of zeros."""

    def draw(rng: np.random.Generator) -> Any:
        starts = rng.uniform(0, side * 0.6, (count, 2))
        ends = starts + rng.uniform(side * 0.05, side * 0.4, (count, 2))
        return np.hstack([np.zeros((count, leading)), starts, ends])

    return Operand("float32", (count, leading + 4), draw)


def quantized_pools(shape: Shape, attributes: dict[str, Any]) -> Iterator[Case]:
    last = (shape[0], *shape[2:], shape[1])
    name = "QLinearAveragePool" if attributes else "QLinearGlobalAveragePool"
    for layout, extents in enumerate((shape, last)):
        x = values("uint8", *extents)
        yield onnx_case(
            f"com.microsoft:{name}",
            x,
            *BYTE_SCALES,
            channels_last=layout,
            tolerance=1,
            **attributes,
        )


CASES = [
    *(
        onnx_case(operator, floats(*shape), **attributes)
        for operator in ("MaxPool", "AveragePool")
        for shape, attributes in WINDOWS
    ),
    onnx_case("AveragePool", floats(1, 512, 60, 60), **window(2, 20, 20)),
    *(onnx_case("MaxPool", values("uint8", *shape), **a) for shape, a in WINDOWS[:3]),
    *(onnx_case("MaxPool", floats(*shape), outputs=2, **a) for shape, a in WINDOWS[1::2]),
    *(onnx_case("LpPool", floats(*shape), p=2, **a) for shape, a in WINDOWS[:2]),
    onnx_case("LpPool", floats(1, 64, 28, 28), p=3, **window(2, 2, 2)),
    *(
        onnx_case(operator, floats(*shape))
        for operator in ("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool")
        for shape in MAPS
    ),
    *(case for shape, a in WINDOWS[:3] for case in quantized_pools(shape, a)),
    *(case for shape in MAPS[:2] for case in quantized_pools(shape, {})),
    *(
        onnx_case("MaxUnpool", floats(*shape), places_of_maxima(*shape), **window(2, 2, 2))
        for shape in ((1, 64, 32, 64), (1, 16, 128, 128))
    ),
    *(
        onnx_case(
            "RoiAlign",
            floats(1, channels, side, side),
            regions(count, side),
            integers(count, high=1),
            output_height=bins,
            output_width=bins,
            sampling_ratio=samples,
            mode=mode,
        )
        for channels, side, count, bins, samples, mode in (
            (256, 50, 100, 7, 2, "avg"),
            (256, 100, 4, 14, 0, "avg"),
            (1, 200, 20, 28, 0, "avg"),
            (64, 50, 50, 7, 2, "max"),
        )
    ),
    *(
        onnx_case("MaxRoiPool", floats(1, c, 38, 38), regions(count, 38, 1), pooled_shape=[7, 7])
        for c, count in ((512, 32), (256, 4))
    ),
]
