"""TFLite's reductions, running sums, segments and searches."""

import numpy as np

from operator_cases.builders import tflite_case
from operator_cases.operands import flags, floats, given, integers, quantized, values

# An image's pixels, a row of features, a sequence, channels, and two axes that lie apart.
LAYOUTS = [
    ((1, 56, 56, 96), [1, 2]),
    ((1, 7, 7, 1280), [1, 2]),
    ((1, 384, 768), [2]),
    ((8, 128, 384), [1]),
    ((1, 112, 112, 32), [3]),
    ((1, 3136, 32, 4), [1, 3]),
]
# A vocabulary, and the classes of pixels and of boxes.
CHOICES = [(1, 50257), (1, 257, 257, 21), (1, 1917, 91)]
INDEX = integers(type="int32")

CASES = [
    *(
        tflite_case(name, values(type, *shape), axes, kind="Reducer", keepDims=True)
        for name, layouts in (
            ("MEAN", LAYOUTS),
            ("REDUCE_MAX", LAYOUTS),
            ("REDUCE_MIN", LAYOUTS[::2]),
            ("SUM", LAYOUTS[::2]),
        )
        for type in ("float32", "int8")
        for shape, axes in layouts
    ),
    tflite_case("MEAN", values("int16", 1, 56, 56, 96), [1, 2], kind="Reducer"),
    tflite_case("SUM", values("int32", 64, 2048), [1], kind="Reducer"),
    *(
        tflite_case("REDUCE_PROD", floats(*shape, low=0.9, high=1.1), axes, kind="Reducer")
        for shape, axes in LAYOUTS[2:4]
    ),
    *(
        tflite_case(name, flags(512, 512, share=share), [axis], kind="Reducer")
        for name, share in (("REDUCE_ALL", 0.999), ("REDUCE_ANY", 0.001))
        for axis in (0, 1)
    ),
    *(
        tflite_case(name, values(type, *shape), -1, outputs=INDEX, kind=kind, outputType=2)
        for name, kind in (("ARG_MAX", "ArgMax"), ("ARG_MIN", "ArgMin"))
        for type in ("float32", "int8")
        for shape in CHOICES
    ),
    *(
        tflite_case("TOPK_V2", x, count, outputs=[x, INDEX])
        for x, count in (
            (floats(1, 1001), 5),
            (floats(1, 76725), 100),
            (floats(512, 64), 8),
            (quantized(1, 76725), 100),
        )
    ),
    tflite_case("CUMSUM", values("int32", 8, 512), 1, kind="Cumsum"),
    tflite_case("CUMSUM", floats(64, 4000), 1, kind="Cumsum"),
    tflite_case("CUMSUM", floats(1, 128, 768), 1, kind="Cumsum", exclusive=True, reverse=True),
    *(
        case
        for rows, width, count in ((4096, 64, 512), (50000, 1, 1000))
        for case in (
            tflite_case(
                "SEGMENT_SUM", floats(rows, width), given(np.arange(rows) * count // rows, "int32")
            ),
            *(
                tflite_case(
                    f"UNSORTED_SEGMENT_{kind}",
                    floats(rows, width, low=0.5, high=1.5),
                    integers(rows, high=count, type="int32"),
                    count,
                )
                for kind in ("MAX", "MIN", "PROD", "SUM")
            ),
        )
    ),
    *(
        tflite_case(
            "BUCKETIZE",
            floats(256, 128),
            outputs=INDEX,
            kind="Bucketize",
            boundaries=np.linspace(-1, 1, count, dtype=np.float32),
        )
        for count in (10, 255)
    ),
    *(
        tflite_case(
            "UNIQUE",
            integers(count, high=count // 4, type="int32"),
            outputs=[INDEX, INDEX],
            kind="Unique",
        )
        for count in (1000, 20000)
    ),
]
