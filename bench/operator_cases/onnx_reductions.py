"""ONNX's reductions, running sums, searches and losses."""

from operator_cases.builders import onnx_case
from operator_cases.operands import flags, floats, integers

# A row of features, an image's pixels, a sequence, channels, and two axes that lie apart.
LAYOUTS = [
    ((1, 128, 768), [2]),
    ((1, 256, 28, 28), [2, 3]),
    ((8, 128, 384), [1]),
    ((1, 64, 56, 56), [1]),
    ((8, 64, 28, 28), [0, 2, 3]),
    ((1, 25200, 4), [2]),
]
COMPOSED = ("ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceSumSquare")

# A vocabulary, the classes of pixels and of boxes, and the steps of a text recogniser.
CHOICES = [((1, 50257), 1), ((1, 21, 128, 128), 1), ((1, 8400, 80), 2), ((1, 40, 6625), 2)]

CASES = [
    *(
        onnx_case(name, floats(*shape), axes)
        for name in ("ReduceMax", "ReduceMean", "ReduceMin", "ReduceSum")
        for shape, axes in LAYOUTS
    ),
    *(
        onnx_case(name, floats(*shape, low=0), axes)
        for name in COMPOSED
        for shape, axes in LAYOUTS[:3]
    ),
    *(onnx_case("ReduceProd", floats(*s, low=0.9, high=1.1), axes) for s, axes in LAYOUTS[::2]),
    *(
        onnx_case(name, integers(64, 2048, type=type), [axis])
        for name in ("ReduceMax", "ReduceSum")
        for type, axis in (("int64", 1), ("int32", 0))
    ),
    onnx_case("ReduceMax", flags(512, 512, share=0.001), [1]),
    onnx_case("ReduceMin", integers(1, 64, 56, 56, type="uint8"), [2, 3]),
    *(onnx_case("ReduceMean", floats(1, 128, 768, type=t), [2]) for t in ("float16", "float64")),
    *(
        onnx_case(name, floats(*shape), axis=axis)
        for name in ("ArgMax", "ArgMin", "Hardmax")
        for shape, axis in CHOICES
    ),
    onnx_case("ArgMax", floats(1, 8400, 80), axis=2, select_last_index=1),
    onnx_case("ArgMax", integers(64, 2048, type="int32"), axis=1),
    *(
        onnx_case("TopK", floats(*shape), [count], axis=axis, outputs=2)
        for shape, count, axis in (
            ((1, 1000), 5, 1),
            ((1, 151936), 50, 1),
            ((1, 24000), 300, 1),
            ((1, 20000), 6000, 1),
            ((512, 64), 8, 1),
            ((1, 80, 8400), 3, 1),
        )
    ),
    onnx_case("TopK", integers(64, 2048), [16], outputs=2),
    onnx_case("CumSum", integers(8, 512), 1),
    onnx_case("CumSum", floats(1, 80000, 9), 1),
    onnx_case("CumSum", floats(64, 4000), 1),
    onnx_case("CumSum", floats(1, 128, 768), 1, exclusive=1, reverse=1),
    *(onnx_case("CumProd", floats(4096, 64, low=0.9), axis, opset=26) for axis in (0, 1)),
    *(
        onnx_case(name, floats(*scores), integers(scores[0], *scores[2:], high=scores[1]))
        for name in ("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss")
        for scores in ((256, 1000), (1, 21, 128, 128))
    ),
]
