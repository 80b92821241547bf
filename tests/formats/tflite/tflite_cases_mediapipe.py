"""Cases for MediaPipe's custom operators, which LiteRT lacks. NumPy gives their results."""

import struct

import numpy as np
from flatbuffers import flexbuffers

from tflite_draw import case
from tflite_writer import Tensor, constant


@case("Convolution2DTransposeBias")
def transposed_convolution(d):
    size, stride, same = d.integer(2, 4), d.integer(1, 2), d.flag()
    w, bias = d.values([5, size, size, 3], {}), d.values([5], {})
    table = struct.pack("3i", 1 if same else 2, stride, stride)
    d.node([d.input([1, 4, 6, 3]), constant(w), constant(bias)], None, table)

    def expected(x):
        y = np.zeros((1, 3 * stride + size, 5 * stride + size, 5), np.float32) + bias
        for row, column in np.ndindex(size, size):
            y[:, row::stride, column::stride][:, :4, :6] += x @ w[:, row, column].T
        crop = (size - stride) // 2
        return [y[:, crop : crop + 4 * stride, crop : crop + 6 * stride] if same else y]

    d.expected = expected


@case("MaxPoolingWithArgmax2D", "MaxUnpooling2D")
def pooling_with_positions(d):
    height, width = d.integer(1, 3), d.integer(2, 3)
    table = struct.pack("10i", d.pick(1, 2), width, height, width, height, 0, 0, 0, 0, 0)
    x, pooled = d.input([2, 3 * height, 4 * width, 5]), [d.output(), d.output()]
    d.node([x], pooled, table, "MaxPoolingWithArgmax2D")
    if d.operator == "MaxUnpooling2D":
        d.node(pooled, None, table)

    def expected(x):
        windows = x.reshape(2, 3, height, 4, width, 5)
        if d.operator == "MaxUnpooling2D":
            return [(windows * (windows == windows.max((2, 4), keepdims=True))).reshape(x.shape)]
        taps = windows.transpose(0, 1, 3, 5, 2, 4).reshape(2, 3, 4, 5, -1)
        return [taps.max(-1), (taps.argmax(-1) + 0.1).astype(np.float32)]

    d.expected = expected


def bilinear(image, points):
    """Samples of one image [H, W, C] at (x, y) points, as a sum over every pixel."""
    across, down = (
        np.maximum(1 - abs(points[..., axis, None] - np.arange(image.shape[1 - axis])), 0)
        for axis in (0, 1)
    )
    return np.einsum("...h,...w,hwc->...c", down, across, image).astype(np.float32)


@case("Resampler")
def resampler(d):
    d.node([d.input([2, 5, 6, 3]), d.input([2, 5, 6, 2], -2, 7)])
    d.expected = lambda images, points: [np.stack(list(map(bilinear, images, points)))]


def transformed(points, matrix):
    return points @ matrix[0, :2, :2].T + matrix[0, :2, 3]


@case("TransformTensorBilinear")
def transform_image(d):
    inputs = [d.input([1, 7, 8, 3]), d.input([1, 4, 4], -0.3, 1.2)]
    d.node(inputs, Tensor("float32", (1, 5, 6, 3))).version = 2

    def expected(image, matrix):
        points = transformed(np.stack(np.meshgrid(range(6), range(5)), -1) + 0.5, matrix) - 0.5
        inside = ((points >= 0) & (points <= (7, 6))).all(-1, keepdims=True)
        return [(bilinear(image[0], points) * inside)[None]]

    d.expected = expected


@case("TransformLandmarks")
def transform_landmarks(d):
    d.node([d.input([1, 9, d.cycle(2, 3)]), d.input([1, 4, 4])]).version = 2
    d.expected = lambda x, matrix: [np.dstack([transformed(x[..., :2], matrix), x[..., 2:]])]


def affine(angle=0.0, scale=(1, 1), shift=(0, 0)):
    matrix = np.eye(4)
    matrix[:2, :2] = (
        np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * scale
    )
    matrix[:2, 3] = shift
    return matrix


@case("Landmarks2TransformMatrix")
def landmarks_to_matrix(d):
    subset, target, growth, size = [0, 3, 4, 8], d.pick(0.0, 0.5), (1.5, 2.25), np.array([16, 12])
    fields = {"subset_idxs": subset, "left_rotation_idx": 3, "right_rotation_idx": 7}
    fields |= {"target_rotation_radians": target, "scale_x": growth[0], "scale_y": growth[1]}
    table = flexbuffers.Dumps({**fields, "output_width": 16, "output_height": 12})
    d.node([d.input([1, 9, 3])], None, table).version = 2

    def expected(x):
        angle = target - np.arctan2(*(x[0, 7] - x[0, 3])[1::-1])
        upright = transformed(x[0, subset, :2], affine(angle)[None])
        centre = affine(shift=(upright.min(0) + upright.max(0)) / 2)
        scale = affine(scale=np.ptp(upright, axis=0) * growth / size)
        return [
            (affine(-angle) @ centre @ scale @ affine(shift=-size / 2))[None].astype(np.float32)
        ]

    d.expected = expected
