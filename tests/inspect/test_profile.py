"""Profiles as JSON, as a trace, and as a page."""

import json
import sys
from html.parser import HTMLParser
from pathlib import Path

import pytest
from onnx import helper

import tiny_models as tiny
import ulna
from helpers import ROOT, run, seeded_inputs

HOSTILE = '<script>"&'


@pytest.fixture
def hostile(tmp_path):
    nodes = [
        helper.make_node("Softmax", ["x"], [HOSTILE], name=HOSTILE),
        helper.make_node("MatMul", [HOSTILE, HOSTILE], ["z"], name="product"),
        helper.make_node("Transpose", ["z"], ["y"]),
    ]
    ends = ([tiny.tensor(name, "f4", [64, 64])] for name in "xy")
    return tiny.saved(tmp_path, tiny.model(nodes, *ends), "<b>.onnx")


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.texts = [], set(), []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.texts.append(data)


def test_names_stay_text(cli, hostile, tmp_path):
    cli(
        "profile",
        hostile,
        "--trace",
        tmp_path / "t.json",
        "--html",
        tmp_path / "p.html",
        "--runs",
        2,
    )
    page = Page((tmp_path / "p.html").read_text())
    assert (page.tags.count("script"), page.tags.count("svg"), page.tags.count("b")) == (1, 2, 0)
    assert not page.attributes & {"src", "href"}
    assert f"Softmax {HOSTILE}" in page.texts

    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    (softmax,) = [event for event in events if event["name"] == "softmax"]
    assert (softmax["args"]["tensor"], softmax["args"]["bytes"]) == (HOSTILE, 2 * 4 * 64 * 64)
    assert r"<script>\"&amp;" in cli("inspect", hostile, "--dot").stdout


def test_nodes_account_for_all_of_the_time(cli, models):
    path = models / "onnx/mnist_8.onnx"
    result = json.loads(cli("profile", path, "--runs", 3, "--json").stdout)
    assert sum(node["median_ms"] for node in result["nodes"]) == pytest.approx(result["total_ms"])
    first = next(node for node in result["nodes"] if node["op"] == "Conv")
    assert (first["name"], first["multiply_adds"]) == ("Convolution28", 28 * 28 * 8 * 25)
    assert {"op": "Relu", "name": "ReLU32"} in first["fused"]
    assert 'Conv "Convolution28"' in cli("profile", path, "--runs", 1, "--nodes").stdout


def test_a_trace_shows_copies_and_waits(hostile):
    session = ulna.load(hostile, backends="opencl", memory_strategy="no_reuse")
    profile = session.measure(seeded_inputs(session), runs=2)
    spans = [event for event in json.loads(profile.trace)["traceEvents"] if event["ph"] == "X"]
    assert {span["cat"] for span in spans} == {"step", "copy", "buffer_sync", "backend"}
    assert all(span["ts"] >= 0 and span["dur"] >= 0 for span in spans)
    assert profile.html.count("<tr>") == len(profile.steps) + 1


def test_nothing_is_written_unless_everything_can_be(cli, hostile, tmp_path):
    files = ["--trace", tmp_path / "t.json", "--html", hostile / "p.html"]
    assert "can't write" in cli("profile", hostile, *files, "--runs", 1, status=1).stderr
    assert list(tmp_path.iterdir()) == [hostile]


@pytest.mark.slow
def test_a_browser_sorts_the_table(cli, hostile, tmp_path):
    cli("profile", hostile, "--html", tmp_path / "p.html", "--runs", 2)
    python = Path(sys.prefix) / "heavy/bin/python"
    clicks = ["Moved", "Moved", "Operator", "#"]
    seen = json.loads(run(python, ROOT / "tests/inspect/browse.py", tmp_path / "p.html", *clicks))
    first, largest, smallest, by_name, backwards = seen["tables"]
    assert largest[0]["Operator"] == smallest[-1]["Operator"] == "mat_mul"
    assert by_name == sorted(first, key=lambda row: row["Operator"]) != first
    assert backwards == first[::-1]
    assert first[0]["From"] == f"Softmax {HOSTILE}"
    assert seen["log"] == seen["requests"] == []
