"""Pictures as the command's inputs, against Pillow and the PNG, JPEG and EXIF specifications."""

import io
import json
import struct
import zlib

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps

import tiny_models as tiny
import ulna
from helpers import random_array
from tflite_writer import Graph, Node, Tensor, write

ORIENTATION_TAG = 0x0112


def encoded(image, kind="PNG", **settings):
    stream = io.BytesIO()
    image.save(stream, kind, **settings)
    return stream.getvalue()


def noise(width, height):
    return Image.fromarray(random_array(np.random.default_rng(0), "uint8", (height, width, 3)))


PICTURE = noise(7, 5)
PIXELS = np.asarray(PICTURE).astype(np.float32)


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ([1, 5, 7, 3], PIXELS[None]),
        ([5, 7, 3], PIXELS),
        ([1, 3, 5, 7], PIXELS.transpose(2, 0, 1)[None]),
        ([3, 5, 7], PIXELS.transpose(2, 0, 1)),
        ([None, 3, None, None], PIXELS.transpose(2, 0, 1)[None]),
        ([None, None, None, 3], PIXELS[None]),
        ([None, None, None, None], PIXELS.transpose(2, 0, 1)[None]),
    ],
)
@pytest.mark.parametrize("kind", ["PNG", "BMP"])
def test_an_image_is_laid_out_as_the_input_needs(feed, kind, shape, expected):
    assert_array_equal(feed(encoded(PICTURE, kind), shape, "uint8"), expected)


@pytest.mark.parametrize("shape", [[1, 5, 7, 1], [1, 1, 5, 7], [1, 5, 7], [None, 5, 7], [5, 7]])
def test_one_channel_is_grey(feed, shape):
    grey = feed(encoded(PICTURE), shape, "uint8").reshape(5, 7)
    assert_allclose(grey, np.asarray(PICTURE.convert("L"), float), atol=2)


@pytest.mark.parametrize("mode", ["L", "P", "RGBA", "1"])
def test_any_colour_mode_becomes_rgb(feed, mode):
    image = PICTURE.convert(mode)
    assert_array_equal(feed(encoded(image), [5, 7, 3], "uint8"), image.convert("RGB"))


@pytest.mark.parametrize(
    ("dtype", "flags", "expected"),
    [
        ("int8", [], PIXELS - 128),
        ("int32", [], PIXELS),
        ("float32", ["--pixels", "unit"], PIXELS / 255),
        ("float64", ["--pixels", "Signed"], PIXELS / 127.5 - 1),
        ("float16", ["--pixels", "raw"], PIXELS),
        # As torchvision and Keras state them.
        (
            "float32",
            ["--pixels", "imagenet"],
            (PIXELS / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225],
        ),
        ("float32", ["--pixels", "caffe"], PIXELS[..., ::-1] - [103.939, 116.779, 123.68]),
        ("float32", ["--mean", 127.5, "--std", 127.5], PIXELS / 127.5 - 1),
        ("float32", ["--mean", "-1,2,3", "--std", "4,5,6"], (PIXELS - [-1, 2, 3]) / [4, 5, 6]),
        ("float32", ["--std", 1], PIXELS),
        ("uint8", ["--mean", 100], np.maximum(PIXELS - 100, 0)),
    ],
)
def test_normalisation(feed, dtype, flags, expected):
    assert_allclose(feed(encoded(PICTURE), [5, 7, 3], dtype, *flags), expected, atol=1e-5)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("command", ["run", "bench", "profile", "compare"])
def test_a_float_input_is_never_scaled_by_a_guess(cli, tmp_path, command, dtype):
    model = tiny.saved(tmp_path, tiny.identity([1, 3, 5, 7], dtype))
    done = cli(command, model, tiny.saved(tmp_path, encoded(PICTURE), "photo.png"), status=1)
    choices = [f"--pixels {name}" for name in ("unit", "signed", "raw", "imagenet", "caffe")]
    assert all(words in done.stderr for words in ["photo.png", "--mean", "--std", *choices])
    assert not done.stdout


def test_nor_is_a_quantised_input_of_16_bits(cli, tmp_path):
    x, y = Tensor("int16", (1, 5, 7, 3), scale=2**-14), Tensor("float32", (1, 5, 7, 3), name="y")
    model = tiny.saved(tmp_path, write(Graph([x], [y], [Node("DEQUANTIZE", [x], [y])])))
    arguments = ["run", model, tiny.saved(tmp_path, encoded(PICTURE), "x"), "--output", tmp_path]
    assert "--pixels signed" in cli(*arguments, status=1).stderr
    assert "would lose" in cli(*arguments, "--pixels", "caffe", status=1).stderr
    cli(*arguments, "--pixels", "signed")
    assert_allclose(np.load(tmp_path / "y.npy")[0], PIXELS / 127.5 - 1, atol=2**-14)


@pytest.mark.parametrize(
    ("shape", "dtype", "name", "message"),
    [
        ([5, 7, 1], "float32", "imagenet", "1 channel"),
        ([5, 7, 4], "float32", "caffe", "4 channels"),
        ([5, 7, 3], "uint8", "unit", "would lose"),
        ([5, 7, 3], "int8", "raw", "can't hold"),
    ],
)
def test_a_scaling_that_does_not_suit_the_input_is_refused(feed, shape, dtype, name, message):
    assert message in feed(encoded(PICTURE), shape, dtype, "--pixels", name, status=1)


def test_caffe_scaling_makes_the_parrot_a_macaw(cli, models):
    files = [models / "onnx/squeezenet_f16.onnx", models / "inputs/parrot.jpg"]
    flags = ["--pixels", "caffe", "--labels", models / "inputs/imagenet_labels_1001.txt"]
    assert cli("run", *files, *flags, "--top", 1).stdout.endswith("macaw\n")


def test_mean_and_std_are_quantised_where_needed(cli, models, tmp_path):
    model = models / "tflite/mlperf_vww_int8.tflite"
    session, image = (
        ulna.load(model),
        Image.open(models / "inputs/grace_hopper.bmp").resize((96, 96)),
    )
    quantization = session.inputs[0].quantization
    real = (np.asarray(image)[None] - 40.0) / 300
    stored = np.clip(np.rint(real / quantization.scale) + quantization.zero_point, -128, 127)
    file = tiny.saved(tmp_path, encoded(image), "input.png")
    done = cli("run", model, file, "--mean", 40, "--std", 300, "--output", tmp_path, "--json")
    (output,) = json.loads(done.stdout)["outputs"]
    assert_array_equal(np.load(output["file"]), session(stored.astype(np.int8)))


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_an_image_is_turned_upright(feed, kind, orientation):
    exif = Image.Exif()
    exif[ORIENTATION_TAG] = orientation
    content = encoded(PICTURE, kind, exif=exif, quality=100, subsampling=0)
    upright = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(content))), float)
    assert_allclose(feed(content, [None, None, 3], "uint8"), upright, atol=3)


@pytest.mark.parametrize("size", [(301, 97), (33, 450), (9, 6), (1, 1)])
def test_resizing_is_antialiased(feed, size):
    image = noise(*size)
    expected = np.asarray(image.resize((24, 20), Image.Resampling.BILINEAR), float)
    actual = feed(encoded(image), [20, 24, 3], "uint8")
    # The two differ in how they weigh what lies beyond the edge.
    assert_allclose(actual[1:-1, 1:-1], expected[1:-1, 1:-1], atol=1)


def test_crop_takes_the_centre(feed):
    assert_array_equal(feed(encoded(PICTURE), [5, 5, 3], "uint8", "--crop"), PIXELS[:, 1:6])


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "BMP"])
@pytest.mark.parametrize("kept", [0.01, 0.5, 0.95])
def test_a_truncated_image_is_refused(feed, kind, kept):
    content = encoded(noise(64, 64), kind)
    message = feed(content[: int(kept * len(content))], [5, 7, 3], status=1)
    assert f"input: the {kind} image is truncated" in message


def test_a_vast_image_is_refused_before_it_is_decoded(feed):
    content = encoded(PICTURE)
    header = b"IHDR" + struct.pack(">II", 18000, 18000) + content[24:29]
    vast = content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]
    assert "megapixels" in feed(vast, [5, 7, 3], status=1)


@pytest.mark.parametrize("shape", [[1, 784], [2, 5, 7, 3], [1, 5, 7, 6], [35]])
def test_an_input_that_is_no_image_refuses_one(feed, shape):
    assert "not one image" in feed(encoded(PICTURE), shape, status=1)


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png(samples, before=b"", after=b""):
    """Any count of channels, at the array's own depth, with more chunks either side of the data."""
    height, width, channels = samples.shape
    colour_type = {1: 0, 2: 4, 3: 2, 4: 6}[channels]
    header = struct.pack(">IIBB3x", width, height, 8 * samples.itemsize, colour_type)
    rows = b"".join(
        b"\0" + row.astype(samples.dtype.newbyteorder(">")).tobytes() for row in samples
    )
    data = before + chunk(b"IDAT", zlib.compress(rows)) + after
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + data + chunk(b"IEND", b"")


def samples_of(dtype, channels):
    return random_array(np.random.default_rng(channels), dtype, (5, 7, channels))


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize(
    ("dtype", "flags", "expected"),
    [
        ("uint16", [], lambda x: x),
        ("int32", [], lambda x: x),
        ("uint8", [], lambda x: np.rint(x / 257)),
        ("int8", [], lambda x: np.rint(x / 257) - 128),
        ("float32", ["--pixels", "raw"], lambda x: x),
        ("float32", ["--pixels", "unit"], lambda x: x / 65535),
        ("float32", ["--mean", 127.5, "--std", 127.5], lambda x: x / 32767.5 - 1),
    ],
)
def test_16_bits_keep_their_depth(feed, channels, dtype, flags, expected):
    samples = samples_of("uint16", channels)
    assert_allclose(feed(png(samples), samples.shape, dtype, *flags), expected(samples), atol=1e-6)


def test_16_bits_survive_turning_cropping_and_resizing(feed):
    depths = 1000 + samples_of("uint8", 1).astype(np.uint16).repeat(8, 0).repeat(8, 1)
    actual = feed(png(depths, chunk(b"eXIf", exif_block(6))), [20, 20], "uint16", "--crop")
    centre = Image.fromarray(np.rot90(depths[..., 0], -1)[8:48].astype(np.float32))
    expected = np.asarray(centre.resize((20, 20), Image.Resampling.BILINEAR))
    assert_allclose(actual[1:-1, 1:-1], expected[1:-1, 1:-1], atol=1)


@pytest.mark.parametrize(
    ("highest", "dtype", "flags", "message"),
    [
        (200, "uint8", [], "would be black"),
        (40000, "int16", [], "can't hold"),
        (65535, "float16", ["--pixels", "raw"], "can't hold"),
        (65535, "float32", ["--std", 65535], "divide both by 257"),
    ],
)
def test_16_bits_that_would_be_lost_are_refused(feed, highest, dtype, flags, message):
    content = png(np.full((5, 7, 1), highest, np.uint16))
    assert message in feed(content, [5, 7], dtype, *flags, status=1)


def transparent_pictures():
    """Each way in which a file can be transparent."""
    rgba = samples_of("uint8", 4)
    grey = PICTURE.convert("L")
    # A BMP has alpha only under a version 4 header that gives it a mask.
    masks = struct.pack("<4I", 0xFF, 0xFF00, 0xFF0000, 0xFF000000)
    header = struct.pack("<IiiHHI20x", 108, 7, -5, 1, 32, 3) + masks + bytes(52)
    return {
        "RGBA": png(rgba),
        "LA": png(samples_of("uint8", 2)),
        "palette": encoded(PICTURE.quantize(4), transparency=bytes([0, 100, 255, 7])),
        "colour key": encoded(PICTURE, transparency=PICTURE.getpixel((1, 1))),
        "grey key": encoded(grey, transparency=grey.getpixel((1, 1))),
        "BMP": b"BM" + struct.pack("<I4xI", 122 + rgba.size, 122) + header + rgba.tobytes(),
    }


@pytest.mark.parametrize("content", transparent_pictures().values(), ids=transparent_pictures())
def test_transparency_is_kept_or_laid_on_a_chosen_ground(feed, content):
    image = Image.open(io.BytesIO(content)).convert("RGBA")
    assert_array_equal(feed(content, [5, 7, 4], "uint8"), image)
    for shape in ([5, 7, 3], [5, 7, 1]):
        assert "--background" in feed(content, shape, "uint8", status=1)
    for flag, colour in {"white": "white", "BLACK": "black", "9,200,90": (9, 200, 90)}.items():
        laid = Image.alpha_composite(Image.new("RGBA", image.size, colour), image)
        for shape, mode, error in (([5, 7, 3], "RGB", 1), ([5, 7], "L", 2)):
            actual = feed(content, shape, "uint8", "--background", flag)
            assert_allclose(actual, np.asarray(laid.convert(mode), float), atol=error)


def test_transparency_at_16_bits(feed):
    samples = samples_of("uint16", 4)
    cover = samples[..., 3:] / 65535
    actual = feed(png(samples), [5, 7, 3], "uint16", "--background", "white")
    assert_allclose(actual, cover * samples[..., :3] + (1 - cover) * 65535, atol=0.51)


def test_unseen_colours_do_not_bleed_when_resized(feed):
    stripes = np.tile(np.uint8([[255, 0, 0, 255], [0, 255, 0, 0]]), (10, 7, 1))
    assert not feed(png(stripes), [5, 7, 4], "uint8")[..., 1].any()


def exif_block(orientation, order="<", form="H"):
    """A TIFF header and a directory of one entry: a SHORT, or as some writers have it a LONG."""
    start = (b"II" if order == "<" else b"MM") + struct.pack(order + "HIH", 42, 8, 1)
    entry = struct.pack(
        f"{order}HHI{form}", ORIENTATION_TAG, {"H": 3, "I": 4}[form], 1, orientation
    )
    return start + entry.ljust(12, b"\0") + bytes(4)


def segment(code, data):
    return struct.pack(">BBH", 0xFF, code, len(data) + 2) + data


def app1(*arguments):
    return segment(0xE1, b"Exif\0\0" + exif_block(*arguments))


JPEG = encoded(PICTURE, "JPEG", quality=100, subsampling=0)
THUMBNAIL = JPEG[:2] + app1(3) + JPEG[2:]
SEGMENTS = {
    "big-endian": app1(6, ">"),
    "as a long": app1(6, ">", "I"),
    "after XMP": segment(0xE1, b"http://ns.adobe.com/xap/1.0/\0<x/>") + app1(6),
    "after large profiles": 3 * segment(0xE2, bytes(65000)) + app1(6),
    "after a comment and padding": segment(0xFE, b"Exif\0\0") + b"\xff\xff" + app1(6),
    "after a thumbnail's own": segment(0xED, THUMBNAIL) + app1(6),
}


@pytest.mark.parametrize("next_marker", [b"\xff\xe0", b"\xff\xc0", b"\xff\xda", b"\xff\xd9"])
@pytest.mark.parametrize("segments", SEGMENTS.values(), ids=SEGMENTS)
def test_orientation_is_found_anywhere_in_a_jpeg(feed, segments, next_marker):
    at = JPEG.index(next_marker)
    upright = feed(JPEG[:at] + segments + JPEG[at:], [None, None, 3], "uint8")
    assert_allclose(upright, np.rot90(np.asarray(Image.open(io.BytesIO(JPEG)), float), -1), atol=3)


def test_the_orientation_of_an_appended_picture_is_not_the_first_s(feed):
    assert_array_equal(feed(JPEG + THUMBNAIL, [5, 7, 3], "uint8"), feed(JPEG, [5, 7, 3], "uint8"))


RAW_PROFILE = b"\nexif\n      32\n" + (b"Exif\0\0" + exif_block(6)).hex("\n", 12).encode() + b"\n"
CHUNKS = {
    "eXIf": chunk(b"eXIf", exif_block(6, ">")),
    "eXIf with a heading": chunk(b"eXIf", b"Exif\0\0" + exif_block(6)),
    "tEXt": chunk(b"tEXt", b"Raw profile type exif\0" + RAW_PROFILE),
    "zTXt": chunk(b"zTXt", b"Raw profile type exif\0\0" + zlib.compress(RAW_PROFILE)),
    "iTXt": chunk(b"iTXt", b"Raw profile type exif\0\1\0en\0\0" + zlib.compress(RAW_PROFILE)),
}


@pytest.mark.parametrize("place", ["before", "after"])
@pytest.mark.parametrize("block", CHUNKS.values(), ids=CHUNKS)
def test_orientation_is_found_anywhere_in_a_png(feed, block, place):
    content = png(np.asarray(PICTURE), **{place: chunk(b"tEXt", b"Comment\0eXIf") + block})
    expected = ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
    assert expected.size == (5, 7)
    assert_array_equal(feed(content, [None, None, 3], "uint8"), expected)
