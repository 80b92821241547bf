"""Label files. test_metadata.py covers those that are packed in a model."""

import itertools
import json

import pytest

import tiny_models as tiny


@pytest.fixture
def label(cli, tmp_path):
    """The labels of three classes, read from `content`, or else the refusal."""

    def run(content, status=0):
        model = tiny.saved(tmp_path, tiny.identity([1, 3]))
        files = [tiny.saved(tmp_path, *file) for file in ((b"3 2 1", "x"), (content, "labels"))]
        done = cli("run", model, files[0], "--labels", files[1], "--json", status=status)
        if status:
            return done.stderr
        return [entry["label"] for entry in json.loads(done.stdout)["outputs"][0]["top"]]

    return run


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        'cat, "Felis"\né\n7 up',
        'cat, "Felis"\r\né \r\n7 up\r\n\r\n',
        '\rcat, "Felis"\r\ré\r\r7 up\r',
        '0  cat, "Felis"\n1\té\n2: 7 up\n',
    ],
)
def test_labels_as_people_save_them(label, text, encoding):
    assert label(text.encode(encoding)) == ['cat, "Felis"', "é", "7 up"]


@pytest.mark.parametrize("content", [b"cat\n\ndog\n", b"0 cat\n2 dog\n"])
def test_a_class_may_have_no_label(label, content):
    assert label(content) == ["cat", "", "dog"]


def test_labels_that_are_numbers_stay_labels(label):
    assert label(b"0\n1\n2\n") == ["0", "1", "2"]
    assert label(b"1 euro\n2 euro\n5 euro") == ["1 euro", "2 euro", "5 euro"]
    assert label(b"2\n0\n1\n") == ["2", "0", "1"]
    assert label(b"7 up\n50 cent\n3 kings") == ["7 up", "50 cent", "3 kings"]
    assert label(b"0-9\n10-19\n20-29") == ["0-9", "10-19", "20-29"]
    assert label(b"stage 2\nstage 0\nstage 1") == ["stage 2", "stage 0", "stage 1"]
    assert label(b'"1 up"\n"50 cent"\n"3 kings"') == ["1 up", "50 cent", "3 kings"]


def test_a_background_class_that_the_model_lacks_is_left_out(label):
    assert label(b"background\na\nb\nc\n") == ["a", "b", "c"]
    assert label(b"background\na\nb\n") == ["background", "a", "b"]


@pytest.mark.parametrize("content", [b"heading\na\nb\nc\n", b"a\nb\n"])
def test_labels_that_would_be_off_by_one_are_refused(label, content):
    assert "float32[1,3]" in label(content, status=1)


@pytest.mark.parametrize(
    "form",
    [
        "{} {}",
        " {}\t{}",
        "{}:{}",
        "{},{},",
        "{};{}",
        "{}. {}",
        "0{} - {}",
        '"{}","{}"',
        "{1},{0}",
        "{:.1f},{}",
        "{:.0E}\t{}",
    ],
)
def test_numbered_labels_go_by_their_numbers(label, form):
    names = ["ant", "honey bee", "cat"]
    for lines in itertools.permutations(form.format(*entry) for entry in enumerate(names)):
        assert label("\r\n\r\n".join(lines).encode()) == names


def test_comments_and_empty_rows_may_stand_among_numbered_labels(label):
    assert label(b"# id, name\n1,bee\n,\n0,ant\n;;\n2,cat") == ["ant", "bee", "cat"]


def test_a_dictionary_goes_by_its_numbers(label):
    assert label(b"{2: 'cat',\n 0: 'ant',\n 1: \"o'bee\"}") == ["ant", "o'bee", "cat"]
    assert label(json.dumps({"b": 1, "a": 0, "c": 2}, indent=2).encode()) == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"0 ant\n2 cat\n2 bee", "lines 2 and 3 both name class 2"),
        (b"#N/A,ant\n1,bee\n2,cat", 'line 1: "#N/A,ant" has no number'),
        (b"0 ant\nbee\n1 cat", 'line 2: "bee" has no number'),
        (b"id,name\n1,bee\n0,ant", 'line 1: "id,name" has no number'),
        (b"1 ant\n3 cat\n2 bee", "numbered from 1 to 3"),
        (b"0 ant\n7 cat\n1 bee", "numbered from 0 to 7"),
        (b"2 unused\n0 unused\n1 bee", "line 2: 0 may be a class's number"),
        (b"0 ant\n1 bee\n99999999999999999999 cat", "the limit is"),
        (b"a\n" * 1_000_001, "the limit is"),
        ("a\né\nc".encode("latin-1"), "UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_labels_that_could_name_the_wrong_class_are_refused(label, content, message):
    refusal = label(content, status=1)
    assert "labels: " in refusal and message in refusal
