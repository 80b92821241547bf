"""Cases for the TFLite operators that move, index and select elements."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

from tflite_draw import case
from tflite_writer import Tensor, constant, packed

# ---- Shapes ----


@case("RESHAPE")
def reshape(d):
    shape = d.shape()
    target = d.pick([-1], [*shape[:0:-1], -1], [1, *shape])
    if d.flag():
        d.node([d.input(shape), d.integers(target)])
    else:
        d.node([d.input(shape)], None, "Reshape", newShape=target)


@case("SQUEEZE")
def squeeze(d):
    d.node([d.input([1, 3, 1, 2, 1])], None, "Squeeze", squeezeDims=d.cycle([], [0], [-1, 2]))


@case("EXPAND_DIMS")
def expand_dims(d):
    shape = d.shape(0)
    d.node([d.input(shape), d.integers(d.axis(len(shape) + 1))])


@case("SHAPE")
def shape_of(d):
    name, code = d.pick(("int32", 2), ("int64", 4))
    d.node([d.input(d.shape())], Tensor(name), "Shape", outType=code)


@case("RANK")
def rank(d):
    d.node([d.input(d.shape(0))], Tensor("int32"))


@case("ZEROS_LIKE")
def zeros_like(d):
    d.node([d.input(d.shape(0))])


@case("FILL")
def fill(d):
    d.node([d.integers(d.shape(), d.pick("int32", "int64")), d.operand([])])


@case("RANGE")
def arange(d):
    sign = d.pick(1, -1)
    bounds = [sorted((sign * low, sign * high)) for low, high in ((-5, 2), (3, 20), (1, 3))]
    d.node([d.operand([], *limits) for limits in bounds])


@case("BROADCAST_TO")
def broadcast_to(d):
    shape = d.shape(1, 7)
    x = d.input([d.pick(1, extent) for extent in shape[d.integer(0, 1) :]])
    d.node([x, d.integers(shape)]).version = 2


@case("BROADCAST_ARGS")
def broadcast_args(d):
    shape = d.shape(2)
    d.node([d.integers([d.pick(1, n) for n in shape[first:]], d.type) for first in (0, 1)])


# ---- Joining and splitting ----


@case("CONCATENATION")
def concatenation(d):
    shape = d.shape()
    axis, parts = d.axis(len(shape)), []
    for _ in range(d.integer(1, 4)):
        shape[axis] = d.integer(1, 9)
        other = d.encoding(4)
        parts.append(d.operand(shape.copy(), encoding=other if d.type == "uint8" else None))
    d.node(parts, None, "Concatenation", axis=axis)


@case("PACK")
def pack(d):
    shape, count = d.shape(0, 3), d.integer(1, 3)
    parts = [d.input(shape) for _ in range(count)]
    d.node(parts, None, "Pack", valuesCount=count, axis=d.axis(len(shape) + 1))


@case("UNPACK")
def unpack(d):
    shape = d.shape()
    axis = d.axis(len(shape))
    outputs = [d.output() for _ in range(shape[axis])]
    d.node([d.input(shape)], outputs, "Unpack", num=shape[axis], axis=axis)


@case("SPLIT", "SPLIT_V")
def split(d):
    shape, count = d.shape(), d.integer(1, 3)
    axis = d.axis(len(shape))
    sizes = [shape[axis]] * count if d.operator == "SPLIT" else d.shape(count, count)
    shape[axis] = sum(sizes)
    sizes[-1] = d.pick(-1, sizes[-1])
    x, outputs = d.input(shape), [d.output() for _ in sizes]
    if d.operator == "SPLIT":
        d.node([d.integers(axis), x], outputs, "Split", numSplits=count)
    else:
        d.node([x, d.integers(sizes), d.integers(axis)], outputs, "SplitV", numSplits=count)


@case("SLICE")
def plain_slice(d):
    shape, dtype = d.shape(1, 5), d.pick("int32", "int64")
    starts = [d.integer(0, extent - 1) for extent in shape]
    sizes = [d.pick(-1, *[d.integer(1, n - s)] * 5) for n, s in zip(shape, starts, strict=True)]
    d.node([d.input(shape), d.integers(starts, dtype), d.integers(sizes, dtype)])


def strided_subscript(d, shape):
    """Random subscripts of every kind, as STRIDED_SLICE's operands and as NumPy's index."""
    kinds = [d.pick("range", "range", "shrinkAxis") for _ in range(d.integer(1, len(shape)))]
    extents = shape[: len(kinds)]
    if d.flag():
        place = d.integer(0, len(kinds))
        extents = [*shape[:place], 1, *shape[len(shape) - len(kinds) + place :]]
        kinds.insert(place, "ellipsis")
    if d.flag():
        place = d.integer(0, len(kinds))
        kinds.insert(place, "newAxis")
        extents.insert(place, 1)
    masks = {f"{name}Mask": 0 for name in ("begin", "end", "ellipsis", "newAxis", "shrinkAxis")}
    rows, index = [], []
    for place, (kind, extent) in enumerate(zip(kinds, extents, strict=True)):
        begin = d.axis(extent)
        if kind == "range":
            rows.append([d.axis(extent + 1), d.axis(extent + 2), d.pick(1, 1, 2, -1, -3)])
            open_ends = [d.flag(), d.flag(), False]
            masks["beginMask"] |= open_ends[0] << place
            masks["endMask"] |= open_ends[1] << place
            index.append(
                slice(*(None if o else n for n, o in zip(rows[-1], open_ends, strict=True)))
            )
        else:
            rows.append([begin, begin + 1, 1])
            masks[f"{kind}Mask"] |= 1 << place
            index.append({"shrinkAxis": begin, "ellipsis": ..., "newAxis": None}[kind])
    return [d.integers(column) for column in np.transpose(rows)], masks, tuple(index)


@case("STRIDED_SLICE")
def strided_slice(d):
    x = d.input(d.shape())
    operands, masks, index = strided_subscript(d, list(x.shape))
    d.node([x, *operands], None, "StridedSlice", **masks)
    if masks["ellipsisMask"] or masks["newAxisMask"]:
        # LiteRT misplaces axes in some of these. TensorFlow defines them as NumPy's indexing.
        d.expected = lambda array, *_: [array[index]]


# ---- Padding and reordering ----


@case("PAD", "PADV2")
def pad(d):
    shape = d.shape()
    margins = d.integers(d.rng.integers(0, 4, (len(shape), 2)), d.pick("int32", "int64"))
    d.node([d.input(shape), margins] + [d.operand([])] * (d.operator == "PADV2"))


@case("MIRROR_PAD")
def mirror_pad(d):
    shape, mode = d.shape(), d.cycle(0, 1)
    margins = [[d.integer(0, extent - 1 + mode) for _ in range(2)] for extent in shape]
    d.node([d.input(shape), d.integers(margins)], None, "MirrorPad", mode=mode)


@case("DILATE")
def dilate(d):
    shape = d.shape()
    dilations = list(d.rng.integers(1, 4, len(shape)))
    if d.cycle(False, True):
        shape, dilations = [*shape, 17], [*dilations, 1]
    d.node([d.input(shape), d.integers(dilations, fixed=True), d.operand([])])


@case("STABLEHLO_PAD")
def stablehlo_pad(d):
    shape = [extent + 2 for extent in d.shape(1, 3)]
    low, high, gaps = ([d.integer(least, 2) for _ in shape] for least in (-1, -1, 0))
    if d.cycle(False, True):
        shape, low, high, gaps = [*shape, 17], [*low, 0], [*high, 0], [*gaps, 0]
    fields = {"edgePaddingLow": low, "edgePaddingHigh": high, "interiorPadding": gaps}
    d.node([d.input(shape), d.input([])], None, "StablehloPad", **fields)


@case("TRANSPOSE")
def transpose(d):
    shape = d.shape(1, 6)
    d.node([d.input(shape), d.integers(d.rng.permutation(len(shape)) - d.pick(0, len(shape)))])


@case("REVERSE_V2")
def reverse(d):
    shape = d.shape(2)
    first = d.integer(0, len(shape) - 2)
    d.node([d.input(shape), d.integers(d.pick([first], [first, first + 1]), fixed=True)])


@case("REVERSE_SEQUENCE")
def reverse_sequence(d):
    shape = d.shape(2)
    time, batch = map(int, d.rng.permutation(len(shape))[:2])
    inputs = [d.input(shape), d.indices([shape[batch]], shape[time] + 1)]
    d.node(inputs, None, "ReverseSequence", seqDim=time, batchDim=batch)


@case("TILE")
def tile(d):
    shape = d.shape()
    d.node([d.input(shape), d.integers(d.rng.integers(1, 4, len(shape)))])


@case("DEPTH_TO_SPACE", "SPACE_TO_DEPTH")
def blocks(d):
    size, kind = d.pick(2, 3), d.operator.title().replace("_", "")
    d.node(
        [d.input([2, size, 2 * size, size * size * d.integer(1, 3)])], None, kind, blockSize=size
    )


@case("SPACE_TO_BATCH_ND")
def space_to_batch(d):
    block = d.rng.integers(1, 4, d.pick(1, 2))
    margins = d.rng.integers(0, 2, (len(block), 2))
    x = d.input([2, *(3 * block - margins.sum(axis=1)), d.cycle(3, 17)])
    d.node([x, d.integers(block), d.integers(margins)])


@case("BATCH_TO_SPACE_ND")
def batch_to_space(d):
    block = d.rng.integers(1, 4, d.pick(1, 2))
    x = d.input([2 * block.prod(), *[3] * len(block), d.cycle(3, 17)])
    d.node([x, d.integers(block), d.integers(d.rng.integers(0, 2, (len(block), 2)))])


# ---- Indexing ----


@case("GATHER")
def gather(d):
    shape = d.shape()
    axis = d.integer(0, len(shape) - 1)
    batch = d.integer(0, axis)
    indices = d.indices(
        shape[:batch] + d.shape(0, 2), shape[axis], d.pick("int16", "int32", "int64")
    )
    axis -= d.pick(0, len(shape))
    d.node([d.operand(shape), indices], None, "Gather", axis=axis, batchDims=batch)


@case("GATHER_ND")
def gather_nd(d):
    shape = d.shape()
    depth = d.integer(1, len(shape))
    d.node([d.input(shape), d.indices([*d.shape(0, 2), depth], shape[:depth])])


@case("SCATTER_ND")
def scatter_nd(d):
    shape, outer = d.shape(), d.shape(1, 2)
    depth = d.integer(1, len(shape))
    updates = d.input(outer + shape[depth:], None, 3, {})
    d.node([d.indices([*outer, depth], shape[:depth]), updates, d.integers(shape)], Tensor(d.type))


@case("EMBEDDING_LOOKUP")
def embedding_lookup(d):
    table, y = d.constant([9, 6]), d.output()
    if d.type == "int8" and d.seed:
        stored, scale = d.rng.integers(-7, 8, (9, 6)), d.rng.uniform(0.1, 1, d.cycle(1, 9))
        table = d.pick(constant(stored, np.int8, scale=scale), packed(stored, 4, scale=scale))
        y = Tensor("float32")
    d.node([d.indices([5], 9), table], y)


@case("SPARSE_TO_DENSE")
def sparse_to_dense(d):
    shape = [extent + 2 for extent in d.shape(1, 3)]
    places = np.transpose(np.unravel_index(d.rng.permutation(np.prod(shape))[:3], shape))
    values = [d.input(d.pick([], [3])), d.input([])]
    d.node([d.integers(places), d.integers(shape), *values], None, "SparseToDense")


@case("ONE_HOT")
def one_hot(d):
    shape = d.shape(0, 3)
    inputs = [d.indices(shape, 6), d.integers(5), d.operand([]), d.operand([])]
    d.node(inputs, None, "OneHot", axis=d.integer(-1, len(shape)))


@case("WHERE")
def where(d):
    d.node([d.input(d.shape(), -1, 1, {})], Tensor("int64"))


@case("UNIQUE")
def unique(d):
    x = d.source(Tensor(d.type, (23,)), lambda: d.rng.integers(0, 12, 23))
    d.node([x], [Tensor(d.type), Tensor("int32")], "Unique")


@case("BUCKETIZE")
def bucketize(d):
    boundaries = np.sort(d.rng.uniform(-9, 9, d.cycle(5, 1, 8, 40)).round().astype(np.float32))
    d.node([d.input(d.shape())], Tensor("int32"), "Bucketize", boundaries=boundaries)


@case("SEGMENT_SUM")
def segment_sum(d):
    numbers = np.cumsum([0, *d.rng.integers(0, 2, 6)])
    d.node([d.input([7, *d.shape(0, 2)]), d.integers(numbers)])


@case(*(f"UNSORTED_SEGMENT_{kind}" for kind in ("MAX", "MIN", "PROD", "SUM")))
def unsorted_segments(d):
    numbers = d.integers(d.rng.integers(-1, 4, 7))
    d.node([d.input([7, *d.shape(0, 2)], -4, 4), numbers, d.integers(5)])


@case("DYNAMIC_UPDATE_SLICE")
def dynamic_update_slice(d):
    shape = d.shape()
    update = d.input([d.pick(extent, d.integer(1, extent)) for extent in shape])
    starts = d.source(Tensor("int32", (len(shape),)), lambda: d.rng.integers(-1, 5, len(shape)))
    d.node([d.input(shape), update, starts])


@case("MATRIX_DIAG")
def matrix_diag(d):
    d.node([d.input(d.shape())])


@case("MATRIX_SET_DIAG")
def matrix_set_diag(d):
    shape = d.shape(2)
    d.node([d.input(shape), d.input([*shape[:-2], min(shape[-2:])])])


def sparse_level(extent=None, segments=None, indices=None):
    level = schema.DimensionMetadataT()
    if extent:
        level.denseSize = extent
        return level
    level.format = schema.DimensionType.SPARSE_CSR
    level.arraySegmentsType, level.arraySegments = 1, schema.Int32VectorT()
    level.arrayIndicesType, level.arrayIndices = 3, schema.Uint8VectorT()
    level.arraySegments.values, level.arrayIndices.values = segments.tolist(), indices.tolist()
    return level


@case("DENSIFY")
def densify(d):
    block = d.cycle([], [1, 4], [2, 3])
    present = d.rng.random((3, 5)) < 0.5
    present[0, 0] = True
    x = d.constant([present.sum(), *block])
    x.shape, x.sparsity = np.multiply((3, 5), block or 1), schema.SparsityParametersT()
    x.sparsity.traversalOrder, x.sparsity.blockMap = (
        list(range(2 + len(block))),
        [0, 1][: len(block)],
    )
    rows = sparse_level(None, np.cumsum([0, *present.sum(axis=1)]), present.nonzero()[1])
    x.sparsity.dimMetadata = [sparse_level(3), rows, *map(sparse_level, block)]
    d.node([x])


# ---- Detection ----


@case("NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5")
def non_max_suppression(d):
    soft = d.operator.endswith("5")
    limits = [constant(d.rng.uniform(0.2, 0.6)), constant(d.rng.uniform(0, 0.5))]
    inputs = [d.input([40, 4]), d.input([40], 0, 1), d.integers(d.pick(3, 50)), *limits]
    outputs = [Tensor("int32"), *[Tensor("float32")] * soft, Tensor("int32")]
    d.node(inputs + [constant(d.cycle(0.0, 0.3))] * soft, outputs)


@case("TFLite_Detection_PostProcess")
def detection_post_process(d):
    by_class = d.cycle(False, True)
    fields = {"max_detections": 7, "max_classes_per_detection": 1 if by_class else d.pick(1, 2)}
    fields |= {"use_regular_nms": by_class, "detections_per_class": 3, "num_classes": 4}
    fields |= {"nms_score_threshold": 0.25, "nms_iou_threshold": 0.375}
    fields |= {"y_scale": 10.0, "x_scale": 9.0, "h_scale": 5.0, "w_scale": 4.0}
    # LiteRT orders a box's equal scores arbitrarily, so each has scores that differ.
    scores = Tensor(d.type, (1, 60, d.pick(4, 5)), scale=1 / 64 if d.quantized else None)
    rows = np.tile(np.arange(64) / (1 if d.quantized else 64), (1, 60, 1))
    offsets = d.input([1, 60, d.pick(4, 6)])
    d.source(scores, lambda: d.rng.permuted(rows, axis=2)[..., : scores.shape[2]])
    inputs = [offsets, scores, d.constant([60, 4], 0.5, 1.5)]
    d.node(inputs, [Tensor("float32") for _ in range(4)], flexbuffers.Dumps(fields))
