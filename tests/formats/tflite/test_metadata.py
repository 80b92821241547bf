"""The labels and normalisation that a TFLite file carries."""

import io
import json
import zipfile

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from PIL import Image

import tiny_models as tiny
import ulna
from test_tflite_models import path_of
from tflite_writer import Graph, Node, Tensor, build, serialize

LABELLED = [
    "deeplabv3_257_f32",
    "mobilenet_v2_224_int8",
    "ssd_mobilenet_v1_coco_uint8",
    "yamnet_audio",
]


def run(cli, models, name, image, *flags):
    arguments = [path_of(models, name), models / "inputs" / image, *flags, "--json"]
    return json.loads(cli("run", *arguments).stdout)


@pytest.mark.parametrize("name", LABELLED)
def test_labels_are_those_in_the_archive(models, name):
    archive = zipfile.ZipFile(path_of(models, name))
    (labels,) = [
        out.labels for out in ulna.load(path_of(models, name)).metadata.outputs if out.labels
    ]
    assert list(labels) == archive.read(archive.namelist()[0]).decode().splitlines()


def test_a_classifier_needs_no_flags(cli, models):
    result = run(cli, models, "mobilenet_v2_224_int8", "parrot.jpg")
    assert "macaw" in result["outputs"][0]["top"][0]["label"]


def test_a_segmenter_is_given_its_own_normalisation(cli, models):
    arguments = [cli, models, "deeplabv3_257_f32", "bird_segmentation.bmp"]
    result = run(*arguments)
    assert result["outputs"] == run(*arguments, "--mean", 127.5, "--std", 127.5)["outputs"]
    assert result["outputs"] != run(*arguments, "--std", 255)["outputs"]
    assert [area["label"] for area in result["outputs"][0]["areas"][:2]] == ["background", "bird"]
    assert "mean 127.5, std 127.5" in cli("inspect", path_of(models, "deeplabv3_257_f32")).stdout


def test_a_detector_s_classes_are_named(cli, models):
    result = run(cli, models, "ssd_mobilenet_v1_coco_uint8", "grace_hopper.bmp")
    assert "person" in [entry["label"] for entry in result["outputs"][1]["top"]]


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_an_archive_may_be_made_apart_and_on_any_system(models, ending):
    path = path_of(models, "deeplabv3_257_f32")
    bare = path.read_bytes()[: zipfile.ZipFile(path).infolist()[0].header_offset]
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as writer:
        writer.writestr("other.txt", "x")
        writer.writestr("labelmap.txt", ending.join(["\ufeffa", "", "c", "", ""]))
    assert ulna.load(bare + archive.getvalue()).metadata.outputs[0].labels == ("a", "", "c")


def metadata_buffer():
    """Normalises one input and names the scores of one output, as metadata_schema.fbs has it."""
    builder = flatbuffers.Builder()

    def table(offsets, byte=None):
        builder.StartObject(7)
        for slot, offset in offsets.items():
            builder.PrependUOffsetTRelativeSlot(slot, offset, 0)
        if byte:
            builder.PrependUint8Slot(*byte, 0)
        return builder.EndObject()

    def single(offset):
        builder.StartVector(4, 1, 4)
        builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()

    mean, std = (builder.CreateNumpyVector(np.float32([value])) for value in (10, 2))
    step = table({1: table({0: mean, 1: std})}, byte=(0, 1))
    file = table({0: builder.CreateString("labels.txt")}, byte=(2, 2))
    subgraph = table({2: single(table({4: single(step)})), 3: single(table({6: single(file)}))})
    builder.Finish(table({3: single(subgraph)}), b"M001")
    return bytes(builder.Output())


def classifier():
    """Scores the three channels of one pixel. It has no archive yet."""
    x, y = (Tensor("float32", (1, 1, 1, 3), name=name) for name in "xy")
    model = build(Graph([x], [y], [Node("ABS", [x], [y])]))
    model.metadata = [schema.MetadataT()]
    model.metadata[0].name, model.metadata[0].buffer = "TFLITE_METADATA", len(model.buffers)
    model.buffers.append(schema.BufferT())
    model.buffers[-1].data = np.frombuffer(metadata_buffer(), np.uint8)
    return serialize(model)


def packed(labels=b"red\ngreen\nblue\n", method=zipfile.ZIP_STORED, name="labels.txt", comment=b""):
    with zipfile.ZipFile(stream := io.BytesIO(classifier()), "a", method) as archive:
        archive.writestr(name, labels)
        archive.comment = comment
    return stream.getvalue()


@pytest.fixture
def classify(cli, tmp_path):
    Image.new("RGB", (1, 1), (20, 90, 30)).save(tmp_path / "pixel.png")

    def run(content, *flags, command="run", status=0):
        model = tiny.saved(tmp_path, content, "net.tflite")
        return cli(command, model, "pixel.png", *flags, cwd=tmp_path, status=status)

    return run


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"method": zipfile.ZIP_DEFLATED},
        {"comment": b"packed by hand"},
        {"labels": "red\r\ngreen\r\nblue".encode("utf-16")},
        {"labels": b"1 green\n2 blue\n0 red"},
        {"labels": b"background\nred\ngreen\nblue"},
    ],
)
def test_labels_are_read_however_they_were_packed(classify, settings):
    assert ulna.load(packed(**settings)).metadata.outputs[0].labels == ("red", "green", "blue")
    assert classify(packed(**settings), "--top", 1).stdout.split()[-3:] == ["1", "40.0000", "green"]


DAMAGED_LABELS = {
    "cut short": (packed()[:-30], "cut short"),
    "no archive": (classifier(), "missing"),
    "another name": (packed(name="other.txt"), "doesn't have it"),
    "one letter": (packed().replace(b"green", b"greed"), "checksum"),
    "bzip2": (packed(method=zipfile.ZIP_BZIP2), "other than deflate"),
    "empty": (packed(b""), "empty"),
    "vast": (packed(bytes(2**25 + 1), zipfile.ZIP_DEFLATED), "the limit is"),
}


@pytest.mark.parametrize(("content", "cause"), DAMAGED_LABELS.values(), ids=DAMAGED_LABELS)
def test_damaged_labels_are_an_error_only_where_used(cli, classify, tmp_path, content, cause):
    with pytest.raises(ulna.InvalidModelError, match=f"metadata is damaged.*{cause}"):
        _ = ulna.load(content).metadata
    done = classify(content, status=1)
    assert all(words in done.stderr for words in ("net.tflite", cause, "--labels"))
    assert not done.stdout
    assert cause in cli("inspect", tmp_path / "net.tflite", status=1).stderr
    assert cause in cli("convert", tmp_path / "net.tflite", tmp_path / "net.ulna", status=1).stderr
    assert not (tmp_path / "net.ulna").exists()

    labels = tiny.saved(tmp_path, b"r\ng\nb", "own.txt")
    assert classify(content, "--labels", labels, "--top", 1).stdout.split()[-2:] == ["40.0000", "g"]
    classify(content, "--runs", 1, command="bench")
    classify(content, "--output", "out")
    assert np.load(tmp_path / "out/y.npy").ravel().tolist() == [5, 40, 10]


def test_damaged_normalisation_is_an_error_only_where_used(classify):
    content = packed().replace(b"M001", b"M002")
    with pytest.raises(ulna.InvalidModelError, match="metadata is damaged"):
        _ = ulna.load(content).metadata
    assert "metadata is damaged" in classify(content, "--output", "out", status=1).stderr
    classify(content, "--output", "out", "--pixels", "raw")


def test_packed_labels_for_another_count_of_classes_are_an_error(classify):
    assert "has 2 labels" in classify(packed(b"red\ngreen"), status=1).stderr


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_no_cut_or_changed_byte_of_the_archive_changes_a_label(method):
    whole, refused = packed(method=method), 0
    for at in range(len(classifier()), len(whole)):
        for content in (whole[:at], whole[:at] + bytes([whole[at] ^ 0x11]) + whole[at + 1 :]):
            session = ulna.load(content, threads=1)
            try:
                assert session.metadata.outputs[0].labels == ("red", "green", "blue")
            except ulna.InvalidModelError:
                refused += 1
    assert refused > len(whole) - len(classifier())
