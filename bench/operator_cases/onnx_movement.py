"""ONNX's operators that move, pick, scatter or make elements, or that only change a shape."""

import math

import numpy as np
from onnx import numpy_helper

from operator_cases.builders import onnx_case
from operator_cases.operands import fixed, flags, floats, given, integers

FEATURES = (1, 64, 56, 56)
TOKENS = (1, 128, 768)
PICTURE = (1, 3, 640, 640)
END = 2**62

SHAPES = [
    *(
        case
        for shape in (TOKENS, FEATURES)
        for case in (
            onnx_case("Dropout", floats(*shape)),
            onnx_case("Flatten", floats(*shape)),
            onnx_case("Identity", floats(*shape)),
            onnx_case("Reshape", floats(*shape), [-1, 64]),
            onnx_case("Squeeze", floats(*shape), [0]),
            onnx_case("Unsqueeze", floats(*shape), [1]),
        )
    ),
    *(
        onnx_case(name, floats(*TOKENS))
        for name in ("OptionalGetElement", "OptionalHasElement", "Shape", "Size")
    ),
    onnx_case("Constant", value=numpy_helper.from_array(np.ones((128, 128), np.float32))),
    *(onnx_case("ConstantOfShape", given(shape)) for shape in (TOKENS, (1, 12, 512, 512))),
    *(onnx_case("EyeLike", floats(size, size)) for size in (64, 512)),
    *(onnx_case("Range", given(0), given(count), given(1)) for count in (512, 100000)),
    *(
        case
        for shape in ((1, 192, 400), (1, 4, 64, 64))
        for case in (
            onnx_case("RandomNormal", shape=shape, tolerance=math.inf),
            onnx_case("RandomNormalLike", floats(*shape), tolerance=math.inf),
            onnx_case("RandomUniform", shape=shape, tolerance=math.inf),
        )
    ),
]

MOVES = [
    *(
        onnx_case("Transpose", floats(*shape, type=type), perm=order)
        for type, shape, order in (
            ("float32", FEATURES, (0, 2, 3, 1)),
            ("float32", (1, 640, 640, 3), (0, 3, 1, 2)),
            ("float32", (1, 128, 12, 64), (0, 2, 1, 3)),
            ("float32", (1, 128, 12, 64), (0, 2, 3, 1)),
            ("float32", (1024, 1024), (1, 0)),
            ("float32", (1, 2, 58, 28, 28), (0, 2, 1, 3, 4)),
            ("float32", (1, 3, 85, 40, 40), (0, 1, 3, 4, 2)),
            ("float16", TOKENS, (0, 2, 1)),
            ("float64", TOKENS, (0, 2, 1)),
            ("uint8", FEATURES, (0, 2, 3, 1)),
            ("uint8", (1, 640, 640, 3), (0, 3, 1, 2)),
        )
    ),
    onnx_case("Concat", floats(*FEATURES), floats(*FEATURES), axis=1),
    onnx_case("Concat", floats(1, 12, 511, 64), floats(1, 12, 1, 64), axis=2),
    onnx_case("Concat", floats(1, 25200, 2), floats(1, 25200, 2), floats(1, 25200, 81), axis=2),
    onnx_case("Concat", floats(1, 128, 384, 1), floats(1, 128, 384, 1), axis=3),
    onnx_case("Split", floats(1, 128, 2304), axis=2, num_outputs=3, outputs=3),
    onnx_case("Split", floats(*FEATURES), axis=1, num_outputs=2, outputs=2),
    onnx_case("Split", floats(1, 25200, 85), [2, 2, 81], axis=2, outputs=3),
    onnx_case("Slice", floats(1, 32, 128, 128), [64], [END], [3]),
    onnx_case("Slice", floats(*PICTURE), [0, 1], [END, END], [2, 3], [2, 2]),
    onnx_case("Slice", floats(1, 192, 400), [-1], [-END], [1], [-1]),
    onnx_case("Slice", floats(1, 192, 400), [-1], [-END], [2], [-1]),
    onnx_case("Slice", floats(1, 80, 3000), given([100]), given([1600]), [2]),
    onnx_case("Expand", floats(1, 8, 1, 512, 64), [1, 8, 4, 512, 64]),
    onnx_case("Expand", floats(1, 64, 1, 1), list(FEATURES)),
    onnx_case("Expand", integers(8, 1, 1, 128), [8, 1, 128, 128]),
    onnx_case("Expand", floats(1, 8400, 1), [1, 8400, 4]),
    onnx_case("Tile", floats(1, 300, 256), [4, 1, 1]),
    onnx_case("Tile", floats(1, 64, 28, 28), [1, 1, 2, 2]),
    onnx_case("Tile", integers(1, 300, 1), [1, 1, 80]),
    *(
        onnx_case("Pad", floats(*shape), pads, mode=mode)
        for mode in ("constant", "reflect", "edge")
        for shape, pads in ((FEATURES, [0, 0, 1, 1] * 2), ((1, 1, 480000), [0, 0, 200] * 2))
    ),
    *(onnx_case("CenterCropPad", floats(*PICTURE), [n, n], axes=[2, 3]) for n in (224, 672)),
    *(onnx_case("Crop", floats(*s), opset=7, border=[4, 4, 4, 4]) for s in (FEATURES, PICTURE)),
    *(
        onnx_case("DepthToSpace", floats(*shape), blocksize=size, mode=mode)
        for mode in ("DCR", "CRD")
        for shape, size in ((FEATURES, 2), ((1, 48, 128, 128), 4))
    ),
    *(onnx_case("SpaceToDepth", floats(*shape), blocksize=2) for shape in (FEATURES, PICTURE)),
    *(
        onnx_case("ReverseSequence", floats(steps, batch, 256), integers(batch, low=1, high=steps))
        for steps, batch in ((100, 8), (1000, 1))
    ),
    *(onnx_case("Trilu", floats(*shape), upper=0) for shape in ((512, 512), (12, 128, 128))),
]

INDEXING = [
    onnx_case("Gather", fixed(floats(8000, 384)), integers(1, 128, high=8000)),
    *(
        onnx_case(
            "com.microsoft:GatherBlockQuantized",
            fixed(integers(8000, 384, high=256, type="uint8")),
            integers(1, count, high=8000),
            fixed(floats(8000, 24)),
            bits=4,
            block_size=32,
        )
        for count in (1, 128)
    ),
    onnx_case("Gather", floats(1, 8400, 84), integers(300, high=8400), axis=1),
    onnx_case("Gather", floats(1, 512, 200), integers(600, high=200), axis=2),
    onnx_case("Gather", floats(32, 8), integers(128, 128, high=32)),
    onnx_case("Gather", floats(1, 25200, 85), 4, axis=2),
    onnx_case("GatherElements", floats(12, 128, 512), integers(12, 128, 128, high=512), axis=2),
    onnx_case("GatherElements", floats(1, 8400, 80), integers(1, 300, 80, high=8400), axis=1),
    onnx_case("GatherND", floats(128, 128, 64), integers(2000, 2, high=128)),
    onnx_case("GatherND", floats(64, 64, 64), integers(20000, 3, high=64)),
    onnx_case("GatherND", floats(8, 512, 256), integers(8, 64, 1, high=512), batch_dims=1),
    *(
        onnx_case(name, floats(*data), integers(*part, high=data[1]), floats(*part), **settings)
        for name, settings in (
            ("Scatter", {"axis": 1, "opset": 10}),
            ("ScatterElements", {"axis": 1}),
            ("ScatterElements", {"axis": 1, "reduction": "add"}),
        )
        for data, part in (((4, 50257), (4, 128)), ((1, 2000, 64), (1, 1000, 64)))
    ),
    *(
        onnx_case("ScatterND", floats(*data), indices, floats(*part), reduction=reduction)
        for reduction in ("none", "add")
        for data, indices, part in (
            ((4096, 64), integers(2000, 1, high=4096), (2000, 64)),
            ((64, 64, 64), integers(20000, 3, high=64), (20000,)),
        )
    ),
    *(
        onnx_case(
            "TensorScatter", floats(1, 8, 1024, 64), floats(1, 8, new, 64), given([300]), opset=24
        )
        for new in (1, 128)
    ),
    onnx_case("OneHot", integers(1, 512, high=256), 256, [0.0, 1.0]),
    onnx_case("OneHot", integers(1, 128, 128, high=21), 21, [0.0, 1.0], axis=1),
    onnx_case("NonZero", flags(25200, share=0.01)),
    onnx_case("NonZero", flags(8400, 80, share=0.002)),
    onnx_case("NonZero", flags(1, 256, 256)),
    onnx_case("Compress", floats(8400, 84), flags(8400, share=0.02), axis=0),
    onnx_case("Compress", floats(256, 256), flags(65536)),
    *(onnx_case("Unique", integers(n, high=n // 4), outputs=4) for n in (1000, 20000)),
    onnx_case("Unique", integers(2000, 3, high=10), axis=0, outputs=4),
]

CASES = [*SHAPES, *MOVES, *INDEXING]
