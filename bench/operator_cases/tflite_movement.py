"""TFLite's operators that move, pick, scatter or make elements, or that only change a shape."""

import numpy as np

from operator_cases.builders import Built, Case, tflite_case
from operator_cases.operands import Operand, fixed, flags, floats, given, integers, values
from tflite_writer import Graph, Node, Tensor, constant, schema, write

FEATURES = (1, 56, 56, 64)
TOKENS = (1, 128, 768)
PICTURE = (1, 512, 512, 3)
BORDER = [[0, 0], [1, 1], [1, 1], [0, 0]]
INDEX = integers(type="int32")


def indices(*shape: int, high: int) -> Operand:
    return integers(*shape, high=high, type="int32")


def densify(rng: np.random.Generator) -> Built:
    """A matrix that stores one element in each row."""
    rows, columns = schema.DimensionMetadataT(), schema.DimensionMetadataT()
    rows.denseSize = 256
    columns.format = schema.DimensionType.SPARSE_CSR
    columns.arraySegmentsType = columns.arrayIndicesType = schema.SparseIndexVector.Int32Vector
    columns.arraySegments, columns.arrayIndices = schema.Int32VectorT(), schema.Int32VectorT()
    columns.arraySegments.values = np.arange(257, dtype=np.int32)
    columns.arrayIndices.values = rng.integers(0, 256, 256, np.int32)
    sparse = constant(rng.random(256, np.float32), sparsity=schema.SparsityParametersT())
    sparse.sparsity.traversalOrder, sparse.sparsity.dimMetadata = [0, 1], [rows, columns]
    sparse.shape = (256, 256)
    dense = Tensor("float32", sparse.shape)
    return write(Graph([], [dense], [Node("DENSIFY", [sparse], [dense])])), []


SHAPES = [
    *(
        case
        for shape in (TOKENS, FEATURES)
        for case in (
            tflite_case("EXPAND_DIMS", floats(*shape), 1),
            tflite_case("FILL", list(shape), floats(), outputs=floats()),
            tflite_case("RESHAPE", floats(*shape), [-1, 64]),
            tflite_case("SQUEEZE", floats(*shape), kind="Squeeze", squeezeDims=[0]),
            tflite_case("ZEROS_LIKE", floats(*shape)),
        )
    ),
    tflite_case("BROADCAST_ARGS", given([1, 128, 1], "int32"), given([768], "int32")),
    tflite_case("RANK", floats(*TOKENS), outputs=INDEX),
    tflite_case("SHAPE", floats(*TOKENS), outputs=INDEX, kind="Shape", outType=2),
    *(tflite_case("RANGE", 0, given(count, "int32"), 1) for count in (512, 100000)),
    Case("tflite", "DENSIFY", "float32[256,256]", densify),
]


def moves(type: str) -> list[Case]:
    """The operators that are as usual in int8 as in float32."""

    def x(*shape: int) -> Operand:
        return values(type, *shape)

    def joined(name: str, parts: list[Operand], axis: int) -> Case:
        count = {"valuesCount": len(parts)} if name == "PACK" else {}
        return tflite_case(name, *parts, kind=name.title(), axis=axis, **count)  # type: ignore[arg-type]

    return [
        *(
            tflite_case("TRANSPOSE", x(*shape), order)
            for shape, order in (
                (FEATURES, [0, 3, 1, 2]),
                ((1, 3, 512, 512), [0, 2, 3, 1]),
                ((1, 384, 12, 64), [0, 2, 1, 3]),
                ((1, 384, 12, 64), [0, 2, 3, 1]),
                ((1, 28, 28, 2, 58), [0, 1, 2, 4, 3]),
            )
        ),
        joined("CONCATENATION", [x(*FEATURES), x(*FEATURES)], 3),
        joined("CONCATENATION", [x(1, 1083, 91), x(1, 600, 91), x(1, 150, 91)], 1),
        joined("PACK", [x(*TOKENS)] * 3, 0),
        joined("PACK", [x(1, 19206)] * 4, 2),
        tflite_case("UNPACK", x(3, 128, 768), outputs=[x()] * 3, kind="Unpack", num=3),
        tflite_case("UNPACK", x(19206, 4), outputs=[x()] * 4, kind="Unpack", num=4, axis=1),
        tflite_case("SPLIT", 3, x(*FEATURES), outputs=[x()] * 2, kind="Split", numSplits=2),
        tflite_case("SPLIT", 2, x(1, 128, 2304), outputs=[x()] * 3, kind="Split", numSplits=3),
        *(
            tflite_case(
                "SPLIT_V", x(*shape), sizes, -1, outputs=[x()] * 2, kind="SplitV", numSplits=2
            )
            for shape, sizes in (((1, 8400, 84), [4, 80]), (FEATURES, [16, 48]))
        ),
        tflite_case("SLICE", x(*FEATURES), [0, 0, 0, 32], [1, 56, 56, 32]),
        tflite_case("SLICE", x(*PICTURE), [0, 32, 32, 0], [1, 448, 448, 3]),
        *(
            tflite_case("STRIDED_SLICE", x(*s), [0] * len(s), end, steps, kind="StridedSlice")
            for s, end, steps in (
                (PICTURE, list(PICTURE), [1, 2, 2, 1]),
                ((1, 25200, 85), [1, 25200, 4], [1, 1, 1]),
            )
        ),
        *(
            case
            for shape in (FEATURES, PICTURE)
            for case in (
                tflite_case("PAD", x(*shape), BORDER),
                tflite_case("PADV2", x(*shape), BORDER, fixed(x())),
                tflite_case("MIRROR_PAD", x(*shape), BORDER, kind="MirrorPad"),
                tflite_case("SPACE_TO_DEPTH", x(*shape), kind="SpaceToDepth", blockSize=2),
            )
        ),
        tflite_case("PAD", x(1, 64, 64, 24), [[0, 0], [0, 0], [0, 0], [0, 24]]),
        tflite_case("DEPTH_TO_SPACE", x(*FEATURES), kind="DepthToSpace", blockSize=2),
        tflite_case("DEPTH_TO_SPACE", x(1, 180, 320, 27), kind="DepthToSpace", blockSize=3),
        tflite_case("SPACE_TO_BATCH_ND", x(1, 65, 65, 96), [2, 2], [[2, 3], [2, 3]]),
        tflite_case("BATCH_TO_SPACE_ND", x(4, 33, 33, 96), [2, 2], [[0, 1], [0, 1]]),
        tflite_case("REVERSE_V2", x(*PICTURE), [3]),
        tflite_case("REVERSE_V2", x(*TOKENS), [1]),
        tflite_case("TILE", x(1, 1, 1, 64), [1, 56, 56, 1]),
        tflite_case("TILE", x(1, 256, 256, 1), [1, 1, 1, 3]),
        tflite_case("BROADCAST_TO", x(1, 128, 1), list(TOKENS), version=3),
        tflite_case("BROADCAST_TO", x(1, 8, 1, 512, 64), [1, 8, 4, 512, 64], version=3),
        tflite_case("GATHER", fixed(x(8000, 384)), indices(1, 128, high=8000), kind="Gather"),
        tflite_case("GATHER", x(512, 200), indices(600, high=200), kind="Gather", axis=1),
        tflite_case("GATHER_ND", x(128, 128, 64), indices(2000, 2, high=128)),
        tflite_case("GATHER_ND", x(64, 64, 64), indices(20000, 3, high=64)),
    ]


OTHERS = [
    *(tflite_case("DILATE", floats(*s), [1, 2, 2, 1], 0.0) for s in (FEATURES, (1, 128, 128, 3))),
    *(
        tflite_case(
            "STABLEHLO_PAD",
            floats(*FEATURES),
            0.0,
            kind="StablehloPad",
            edgePaddingLow=[0, 1, 1, 0],
            edgePaddingHigh=[0, 1, 1, 0],
            interiorPadding=[0, gap, gap, 0],
        )
        for gap in (0, 1)
    ),
    *(
        tflite_case(
            "REVERSE_SEQUENCE",
            floats(batch, steps, 256),
            indices(batch, high=steps),
            kind="ReverseSequence",
            seqDim=1,
        )
        for batch, steps in ((8, 100), (1, 1000))
    ),
    *(
        tflite_case("EMBEDDING_LOOKUP", indices(n, high=8000), fixed(table), outputs=floats())
        for n, table in ((128, floats(8000, 384)), (512, values("int8", 8000, 384)))
    ),
    *(
        tflite_case(
            "DYNAMIC_UPDATE_SLICE",
            floats(1, 1024, 8, 64),
            floats(1, new, 8, 64),
            given([0, 300, 0, 0], "int32"),
        )
        for new in (1, 128)
    ),
    tflite_case(
        "SCATTER_ND", indices(2000, 1, high=4096), floats(2000, 64), [4096, 64], outputs=floats()
    ),
    tflite_case(
        "SCATTER_ND", indices(20000, 3, high=64), floats(20000), [64] * 3, outputs=floats()
    ),
    *(
        tflite_case(
            "SPARSE_TO_DENSE",
            indices(count, 2, high=size),
            [size, size],
            floats(count),
            0.0,
            outputs=floats(),
            kind="SparseToDense",
        )
        for count, size in ((500, 128), (10000, 512))
    ),
    *(
        case
        for batch, size in ((64, 32), (1, 512))
        for case in (
            tflite_case("MATRIX_DIAG", floats(batch, size)),
            tflite_case("MATRIX_SET_DIAG", floats(batch, size, size), floats(batch, size)),
        )
    ),
    *(
        tflite_case(
            "ONE_HOT",
            indices(*shape, high=n),
            n,
            1.0,
            0.0,
            outputs=floats(),
            kind="OneHot",
            axis=-1,
        )
        for shape, n in (((1, 512), 256), ((1, 128, 128), 21))
    ),
    *(
        tflite_case("WHERE", x, outputs=integers())
        for x in (flags(19206, share=0.01), flags(1917, 91, share=0.002), flags(1, 256, 256))
    ),
]

CASES = [*SHAPES, *moves("float32"), *moves("int8"), *OTHERS]
