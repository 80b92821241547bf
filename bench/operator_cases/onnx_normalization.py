"""ONNX's normalisations and softmaxes."""

import numpy as np

from operator_cases.builders import Case, onnx_case, onnx_graph_case
from operator_cases.operands import Operand, Shape, fixed, floats, integers, values

IMAGES = [(1, 64, 112, 112), (1, 320, 32, 32), (1, 512, 7, 7)]
TOKENS = [(1, 128, 384), (1, 512, 2048), (1, 3136, 32)]
SCORES = [
    ((1, 12, 128, 128), -1),
    ((1, 40, 18710), -1),
    ((1, 8400, 2), -1),
    ((1, 21, 128, 128), 1),
    ((1, 16, 4, 8400), 1),
]


def weights(count: int, *shape: int) -> list[Operand]:
    return [fixed(floats(*shape, low=0.5, high=1.5))] * count


def byte_table(*shape: int) -> Operand:
    return fixed(values("uint8", *shape))


def byte_softmax(shape: Shape, axis: int) -> Case:
    """As text, because one of its attributes is called `opset`."""
    x = values("uint8", *shape)
    text = f"""
        graph ({x} x) => ({x} y)
        <float sx = {{0.05}}, uint8 zx = {{128}}, float sy = {{0.00390625}}, uint8 zy = {{0}}>
        {{ y = com.microsoft.QLinearSoftmax <axis = {axis}, opset = 13> (x, sx, zx, sy, zy) }}
    """
    return onnx_graph_case("com.microsoft:QLinearSoftmax", f"{x} axis={axis}", text, x, tolerance=1)


CASES = [
    *(onnx_case("BatchNormalization", floats(*s), *weights(4, s[1])) for s in [*IMAGES, (256, 80)]),
    *(
        onnx_case("InstanceNormalization", floats(*s), *weights(2, s[1]))
        for s in [*IMAGES, (1, 128, 8000)]
    ),
    *(
        onnx_case("GroupNormalization", floats(*s), *weights(2, s[1]), num_groups=32)
        for s in IMAGES
    ),
    *(
        onnx_case(
            f"com.microsoft:{name}",
            floats(1, side, side, c),
            *weights(2, c),
            *[floats(1, side, side, c)] * (name == "SkipGroupNorm"),
            groups=32,
            activation=1,
        )
        for name in ("GroupNorm", "SkipGroupNorm")
        for side, c in ((32, 320), (128, 128))
    ),
    *(onnx_case("LayerNormalization", floats(*s), *weights(2, s[-1])) for s in TOKENS),
    onnx_case("LayerNormalization", floats(1, 96, 56, 56), *weights(2, 96, 56, 56), axis=1),
    *(onnx_case("RMSNormalization", floats(*s), *weights(1, s[-1]), opset=23) for s in TOKENS),
    *(onnx_case("SimplifiedLayerNormalization", floats(*s), *weights(1, s[-1])) for s in TOKENS),
    *(
        onnx_case(f"com.microsoft:{name}", floats(*s), floats(*s), *weights(count, s[-1]))
        for name, count in (("SkipLayerNormalization", 3), ("SkipSimplifiedLayerNormalization", 1))
        for s in TOKENS[:2]
    ),
    *(
        onnx_case(
            "com.microsoft:EmbedLayerNormalization",
            integers(1, length, high=8000, type="int32"),
            integers(1, length, high=2, type="int32"),
            *(fixed(floats(rows, width)) for rows in (8000, 512, 2)),
            *weights(2, width),
            outputs=2,
        )
        for length, width in ((128, 384), (384, 768))
    ),
    *(
        onnx_case(
            "com.microsoft:QEmbedLayerNormalization",
            integers(1, length, high=8000, type="int32"),
            integers(1, length, high=2, type="int32"),
            *(byte_table(rows, width) for rows in (8000, 512, 2)),
            *[byte_table(width)] * 2,
            None,
            *[0.02] * 5,
            *[np.uint8(128)] * 5,
            outputs=2,
        )
        for length, width in ((128, 384), (384, 768))
    ),
    *(onnx_case("LpNormalization", floats(64, 512), p=p) for p in (1, 2)),
    onnx_case("LpNormalization", floats(1, 256, 60, 80), axis=1),
    *(onnx_case("LRN", floats(*s), size=5) for s in ((1, 96, 55, 55), (1, 256, 13, 13))),
    *(onnx_case("MeanVarianceNormalization", floats(*s)) for s in (IMAGES[0], (8, 64, 28, 28))),
    *(
        onnx_case(operator, values("float32", *shape), axis=axis)
        for operator in ("Softmax", "LogSoftmax", "Hardmax")
        for shape, axis in SCORES
    ),
    *(byte_softmax(shape, axis) for shape, axis in SCORES[:4]),
]
