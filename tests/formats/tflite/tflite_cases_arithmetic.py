"""Cases for the TFLite operators that compute."""

import numpy as np
from flatbuffers import flexbuffers

from tflite_draw import case
from tflite_writer import OPTIMIZED, Tensor, constant, packed

# ---- Products ----


def weights(d, shape, axis, x, forms=("float", "int8", "channels")):
    """Weights and a bias for the input `x`, and the output that suits them."""
    channels, depth = shape[axis], np.prod(shape) // shape[axis]
    y = d.output(2 * np.sqrt(depth))
    form = d.cycle(*forms) if d.values_type == "float32" else d.cycle("channels", "int8")
    if d.type == "int8" and d.seed % 3 == 2:
        form = "int4" if d.operator != "TRANSPOSE_CONV" else form
    if not d.quantized and (form == "float" or d.values_type != "float32"):
        return d.constant(shape, -1, 1), d.constant([channels]), y
    most = 7 if form == "int4" else 127
    stored = d.rng.integers(-most, most + 1, shape)
    scale = d.rng.uniform(0.5, 1.5, channels if form != "int8" and d.type != "uint8" else 1) / most
    fields = {"scale": scale, "axis": axis}
    if d.type == "uint8":
        w = constant(stored + 128, np.uint8, zero=d.integer(110, 140), **fields)
    else:
        w = packed(stored, 4, **fields) if form == "int4" else constant(stored, np.int8, **fields)
    if not d.quantized:
        d.dynamic_range = True
        return w, d.constant([channels]), y
    unit = np.float32(x.scale) * scale.astype(np.float32)
    bias = d.rng.uniform(-1, 1, channels) / unit
    wide = d.type == "int16" and (d.seed < 4 or d.operator == "DEPTHWISE_CONV_2D")
    return w, constant(bias, np.int64 if wide else np.int32, scale=unit), y


def window(d, axes="HW", dilated=True):
    fields = {"padding": d.pick(0, 1), "fusedActivationFunction": d.activation()}
    for axis in axes:
        fields[f"stride{axis}"] = d.pick(1, 1, 2, 5)
        if dilated:
            fields[f"dilation{axis}Factor"] = d.pick(1, 1, 2)
    return fields


def image(d, channels=None):
    return d.input(
        [d.integer(1, 2), d.integer(7, 12), d.integer(7, 12), channels or d.integer(1, 19)]
    )


@case("CONV_2D")
def conv_2d(d):
    groups = d.pick(1, 1, 2) if d.seed % 3 == 0 else 1
    x = image(d, groups * d.integer(1, 9))
    shape = [groups * d.integer(1, 10), d.integer(1, 4), d.integer(1, 4), x.shape[3] // groups]
    w, bias, y = weights(d, shape, 0, x)
    d.node([x, w, bias], y, "Conv2D", **window(d))


@case("DEPTHWISE_CONV_2D")
def depthwise_conv_2d(d):
    x, multiplier = image(d, d.integer(2, 19)), d.pick(1, 1, 3)
    shape = [1, d.integer(1, 4), d.integer(1, 4), x.shape[3] * multiplier]
    w, bias, y = weights(d, shape, 3, x, ("float", "channels"))
    d.node([x, w, bias], y, "DepthwiseConv2D", depthMultiplier=multiplier, **window(d))


@case("CONV_3D")
def conv_3d(d):
    x = d.input([d.integer(1, 2), 5, 6, 7, 3])
    w = d.constant([d.integer(1, 3), d.integer(1, 3), d.integer(1, 3), 3, 4])
    d.node([x, w, d.constant([4])], None, "Conv3D", **window(d, "DHW"))


def transposed_extents(d, extents, sizes, fields, axes):
    """Any of the output extents that a convolution would take to these."""
    for extent, size, axis in zip(extents, sizes, axes, strict=True):
        stride = fields[f"stride{axis}"]
        reach = (size - 1) * fields.get(f"dilation{axis}Factor", 1) + 1
        yield (extent - 1) * stride + (reach if fields["padding"] else 1) + d.integer(0, stride - 1)


@case("TRANSPOSE_CONV")
def transpose_conv(d):
    x, fields = d.input([d.integer(1, 2), 3, 4, d.integer(1, 9)]), window(d, dilated=False)
    shape = [d.integer(2, 9), d.integer(1, 4), d.integer(1, 4), x.shape[3]]
    w, bias, y = weights(d, shape, 0, x, ("float", "channels"))
    size = [x.shape[0], *transposed_extents(d, x.shape[1:3], shape[1:3], fields, "HW"), shape[0]]
    d.node([d.integers(size), w, x, bias][: d.pick(3, 4)], y, "TransposeConv", **fields)


@case("CONV_3D_TRANSPOSE")
def conv_3d_transpose(d):
    x, fields = d.input([2, 2, 3, 4, 3]), window(d, "DHW")
    sizes = [d.integer(1, 3) for _ in range(3)]
    size = [2, *transposed_extents(d, x.shape[1:4], sizes, fields, "DHW"), 5]
    inputs = [d.integers(size), d.constant([*sizes, 5, 3]), x, d.constant([5])]
    d.node(inputs, None, "Conv3D", **fields)


@case("FULLY_CONNECTED")
def fully_connected(d):
    x = d.input([*d.shape(1, 2), 2 * d.integer(1, 35)])
    forms = ("float", "int8", "channels", "int4")
    w, bias, y = weights(d, [d.integer(2, 40), x.shape[-1]], 0, x, forms)
    fields = {"keepNumDims": d.flag(), "asymmetricQuantizeInputs": d.flag()}
    fields["fusedActivationFunction"] = d.activation()
    d.node([x, w, d.pick(bias, bias, None)], y, "FullyConnected", **fields)


@case("BATCH_MATMUL")
def batch_matmul(d):
    rows, depth, columns = d.integer(1, 9), d.integer(1, 20), d.integer(1, 20)
    left, right = d.pick(([], []), ([2], []), ([2, 1], [3]), ([3], [2, 3]))
    adjoint_x, adjoint_y = d.flag(), d.flag()
    x = d.input(left + [rows, depth][:: -1 if adjoint_x else 1])
    y = d.operand(right + [depth, columns][:: -1 if adjoint_y else 1], encoding=d.encoding(4))
    d.node([x, y], d.output(10 * depth**0.5), "BatchMatMul", adjX=adjoint_x, adjY=adjoint_y)


# ---- Images ----


@case("AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D")
def pool_2d(d):
    size = {"filterHeight": d.integer(1, 5), "filterWidth": d.integer(1, 5)}
    d.node([image(d)], None, "Pool2D", **size, **window(d, dilated=False))


@case("AveragePool3D", "MaxPool3D")
def pool_3d(d):
    size, stride, same = d.shape(3, 3), [d.integer(1, 3) for _ in range(3)], d.flag()
    fields = {"ksize": [1, *size, 1], "strides": [1, *stride, 1], "data_format": "NDHWC"}
    table = flexbuffers.Dumps({**fields, "padding": "SAME" if same else "VALID"})
    d.node([d.input([2, 5, 6, 7, 3])], None, table)

    def expected(x):
        totals = np.maximum((-np.array(x.shape[1:4]) % stride) + size - stride, 0) * same
        margins = [(0, 0), *((total // 2, total - total // 2) for total in totals), (0, 0)]
        padded = np.pad(x, margins, constant_values=np.nan)
        views = np.lib.stride_tricks.sliding_window_view(padded, size, (1, 2, 3))
        reduce = np.nanmax if d.operator == "MaxPool3D" else np.nanmean
        return [reduce(views[:, :: stride[0], :: stride[1], :: stride[2]], axis=(5, 6, 7))]

    d.expected = expected


@case("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")
def resize(d):
    corners, half = d.cycle((False, False), (True, False), (False, True))
    kind = "ResizeBilinear" if "BILINEAR" in d.operator else "ResizeNearestNeighbor"
    size = d.integers([d.integer(1, 30), d.integer(1, 30)])
    d.node([image(d), size], None, kind, alignCorners=corners, halfPixelCenters=half)


# ---- One operand ----


@case("ABS", "CEIL", "COS", "ELU", "FLOOR", "HARD_SWISH", "LOGICAL_NOT", "NEG", "ROUND", "SIGN")
@case("RELU", "RELU6", "RELU_0_TO_1", "RELU_N1_TO_1", "SIN", "SQUARE", "EXP")
def unary(d):
    reach = d.pick(None, 3, 6) if d.operator != "EXP" else 60
    d.node([d.input([*d.shape(0, 2), 131])], d.output(reach))


@case("LOG", "RSQRT", "SQRT")
def unary_of_positive(d):
    d.node([d.input([3, 171], 0.05, 4)], d.output(4))


def unit_output(d, lowest):
    """The quantisation that the format prescribes for results from `lowest`, 0 or -1, to 1."""
    if d.type == "int16":
        return Tensor("int16", scale=2.0**-15)
    if not d.quantized:
        return d.output()
    return Tensor(d.type, scale=(1 - lowest) / 256, zero=np.iinfo(d.type).min - 128 * lowest)


@case("LOGISTIC", "TANH")
def squashing(d):
    encoding = d.encoding(8)
    if d.type == "int16" and d.seed % 2:
        encoding["scale"] = d.pick(2.0**-12, 2.0**-11)
    d.node([d.input([5, 211], -12, 12, encoding)], unit_output(d, -(d.operator == "TANH")))


@case("GELU")
def gelu(d):
    d.node([d.input([3, 171])], d.output(4), "Gelu", approximate=d.cycle(False, True))


@case("LEAKY_RELU")
def leaky_relu(d):
    d.node([d.input([3, 171])], d.output(4), "LeakyRelu", alpha=d.cycle(0.2, 1.7, -0.4))


@case("SOFTMAX")
def softmax(d):
    y = unit_output(d, 0)
    if d.type == "int8" and d.seed % 3 == 0:
        y = Tensor("int16", scale=2.0**-16, zero=-32768)
    d.node([d.input([*d.shape(0, 3), d.integer(1, 70)])], y, "Softmax", beta=d.pick(1.0, 0.4))


@case("LOG_SOFTMAX")
def log_softmax(d):
    y = Tensor(d.type, scale=1 / 16, zero=np.iinfo(d.type).max) if d.quantized else None
    d.node([d.input([*d.shape(0, 3), d.integer(2, 70)])], y)


@case("L2_NORMALIZATION")
def l2_normalization(d):
    d.node([d.input([*d.shape(0, 3), d.integer(1, 40)])], unit_output(d, -1), "L2Norm")


@case("LOCAL_RESPONSE_NORMALIZATION")
def local_response_normalization(d):
    fields = {"radius": d.integer(0, 5), "bias": 1.5, "alpha": 0.3, "beta": d.pick(0.5, 0.75)}
    # The reference kernel's window is one short, unlike TensorFlow's.
    d.kernels = OPTIMIZED
    d.node([image(d)], None, "LocalResponseNormalization", **fields)


# ---- Two operands ----


def broadcasting_shapes(d):
    shape = [*d.shape(0, 3), d.pick(1, 7, 67)]
    other = [d.pick(1, extent, extent) for extent in shape[d.integer(0, len(shape)) :]]
    return d.pick((shape, shape), (shape, other), (other, shape))


def pair(d, low=None, high=None, same_encoding=False):
    first, second = broadcasting_shapes(d)
    encoding = None if same_encoding else d.encoding(4)
    return [d.input(first), d.operand(second, low, high, encoding)]


@case("ADD", "SUB", "MUL", "DIV")
def arithmetic(d):
    bounds = d.pick((1, 4), (-4, -1)) if d.operator == "DIV" else ()
    activation = d.activation() if d.values_type != "uint32" else 0
    y = d.output(12 if d.operator == "MUL" else 6)
    inputs = pair(d, *bounds)
    if d.operator == "DIV" and d.quantized:
        # LiteRT shifts by more than 31 bits if the dividend is near zero.
        d.sources[0] = lambda: d.values(inputs[0].shape, d.shared, *d.pick((0.5, 4), (-4, -0.5)))
    elif d.operator != "MUL" and d.type == "int16" and d.seed % 2:
        inputs = [d.input([3, 67]), d.input([3, 67])]
        inputs[0].scale, inputs[1].scale, y.scale = 2.0 ** -d.integer(12, 15), 2.0**-12, 2.0**-12
    d.node(inputs, y, d.operator.title(), fusedActivationFunction=activation)


@case("SQUARED_DIFFERENCE")
def squared_difference(d):
    d.node(pair(d), d.output(40))


@case("MAXIMUM", "MINIMUM", "LOGICAL_AND", "LOGICAL_OR")
def extremum(d):
    d.node(pair(d, same_encoding=True))


@case("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL")
def comparison(d):
    d.node(pair(d, same_encoding=d.flag() or d.type == "int16"), Tensor("bool"))


@case("FLOOR_DIV", "FLOOR_MOD", "BITWISE_XOR", "RIGHT_SHIFT")
def on_plain_values(d):
    first, second = broadcasting_shapes(d)
    bounds = d.pick((1, 7), (-7, -1)) if "FLOOR" in d.operator else (0, 40)
    d.node([d.input(first, None, 100, {}), d.operand(second, *bounds, {})], Tensor(d.type))


@case("POW")
def power(d):
    first, second = broadcasting_shapes(d)
    d.node([d.input(first, 0.5, 4), d.operand(second, 0, 3)])


@case("ATAN2", "ADD_N")
def same_shapes(d):
    shape = d.shape()
    d.node([d.input(shape) for _ in range(2 if d.operator == "ATAN2" else d.integer(2, 4))])


@case("PRELU")
def prelu(d):
    x, encoding = image(d), d.encoding(1)
    slopes = d.constant(d.pick([1, 1, x.shape[3]], x.shape[1:]), -1, 1, encoding)
    if d.type == "int16":
        slopes = constant(d.rng.integers(-127, 128, slopes.shape), np.int8, scale=0.007)
    d.node([x, slopes], d.output(4))


@case("SELECT", "SELECT_V2")
def select(d):
    shape = d.shape()
    shapes = [d.pick(shape, shape[:1], []), shape, shape]
    if d.operator == "SELECT_V2":
        shapes = [[d.pick(1, extent) for extent in shape[d.integer(0, 1) :]] for _ in range(3)]
    d.node([d.indices(shapes[0], 2, "bool"), d.input(shapes[1]), d.operand(shapes[2])])
    d.graph.outputs[0].shape = np.broadcast_shapes(*shapes[d.operator == "SELECT" :])


# ---- Along axes ----


@case("MEAN", "SUM", "REDUCE_PROD", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_ALL", "REDUCE_ANY")
def reduce(d):
    shape = d.shape() if d.seed % 3 else [2, 2 if "PROD" in d.operator else 7, 5, 19]
    axes = [d.axis(len(shape)) for _ in range(d.integer(1, 3))] if d.seed % 3 else [1, 2]
    x, y = d.input(shape), d.output({"MEAN": d.pick(None, 2), "SUM": 20}.get(d.operator))
    if d.operator == "REDUCE_PROD":
        d.sources[0] = lambda: d.values(shape, d.shared, 0.6, 1.45)
    d.node([x, d.integers(axes)], y, "Reducer", keepDims=d.flag())


@case("ARG_MAX", "ARG_MIN")
def arg_extremum(d):
    shape, (name, code) = d.shape(), d.pick(("int32", 2), ("int64", 4))
    inputs = [d.input(shape), d.integers([d.axis(len(shape))])]
    d.node(inputs, Tensor(name), d.operator.title().replace("_", ""), outputType=code)


@case("TOPK_V2")
def top_k(d):
    d.node(
        [d.input([*d.shape(0, 2), 37]), d.integers(d.integer(1, 9))], [d.output(), Tensor("int32")]
    )


@case("CUMSUM")
def cumsum(d):
    shape = d.shape()
    inputs = [d.input(shape), d.integers(d.axis(len(shape)))]
    d.node(inputs, None, "Cumsum", exclusive=d.flag(), reverse=d.flag())


# ---- Conversions ----


@case("CAST")
def cast(d):
    target = d.cycle("float32", "int32", "bool", "int64", "uint8", "int16")
    d.node([d.input(d.shape(), 0, 100, {})], Tensor(target))


@case("BITCAST")
def bitcast(d):
    target = np.dtype(d.cycle("uint8", "int16", "uint32", "int64"))
    parts = target.itemsize // np.dtype(d.type).itemsize
    d.node([d.input(d.shape(1, 2) + [parts] * (parts > 1), encoding={})], Tensor(target.name))


@case("QUANTIZE")
def quantize(d):
    targets = {"int16": ("int8", "int16", "int32"), "int32": ("int8", "int16")}
    target = d.cycle(*targets.get(d.type, ("int8", "uint8", "int16")[: 3 - (d.type == "int8")]))
    y = Tensor(target, scale=d.rng.uniform(2, 5) / 32768)
    if target in ("int8", "uint8"):
        y.scale, y.zero = y.scale * 256, d.integer(-9, 9) + 128 * (target == "uint8")
    x = d.input([7, 4, 33], encoding={"scale": 3e-4, "zero": 0} if d.type == "int32" else None)
    if d.type == "float32" and d.seed >= 3:
        y.scale, y.axis, y.shape = y.scale * d.rng.uniform(0.5, 2, 4), 1, x.shape
    d.node([x], y)


@case("DEQUANTIZE")
def dequantize(d):
    x = d.operand([7, 4, 33])
    if d.type in ("int8", "uint8") and d.flag():
        x.scale, x.axis = d.rng.uniform(0.5, 2, 4), 1
    d.node([x], Tensor("float32"))


@case("FAKE_QUANT")
def fake_quant(d):
    fields = {"min": d.rng.uniform(-3, 0), "max": d.rng.uniform(0.5, 3), "numBits": d.pick(4, 8)}
    d.node([d.input([5, 31])], None, "FakeQuant", **fields)


@case("RFFT2D", "REAL", "IMAG", "COMPLEX_ABS")
def spectrum(d):
    d.type = d.values_type = "float32"
    length, z = [d.pick(1, 4, 8), d.pick(4, 16)], Tensor("complex64")
    d.node([d.input([2, 5, 11]), constant(length)], z, operator="RFFT2D")
    d.node([z], operator=d.cycle("REAL", "IMAG") if d.operator == "RFFT2D" else None)


@case("AudioSpectrogram")
def spectrogram(d):
    size, stride = d.cycle(2, 30, 64, 100), d.integer(1, 40)
    fields = {"window_size": size, "stride": stride, "magnitude_squared": d.flag()}
    d.node(
        [d.input([d.integer(100, 300), d.integer(1, 2)])], None, bytes(flexbuffers.Dumps(fields))
    )


@case("Mfcc")
def mfcc(d):
    fields = {
        "lower_frequency_limit": d.pick(0, 20, 300),
        "upper_frequency_limit": d.pick(4000, 7600, 8000),
        "filterbank_channel_count": d.pick(13, 40),
        "dct_coefficient_count": d.pick(1, 13),
    }
    powers = d.input([d.integer(1, 2), 3, d.pick(129, 257)], 0.01, 9)
    d.node([powers, d.integers([16000])], None, bytes(flexbuffers.Dumps(fields)))
