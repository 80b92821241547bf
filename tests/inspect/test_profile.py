"""Profiles as JSON, as a trace, and as a page."""

import json
import sys
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from onnx import helper

import tiny_models as tiny
import ulna
from helpers import ROOT, run, seeded_inputs
from onnx_nodes import Node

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


@pytest.fixture
def many_kinds(tmp_path):
    """Two hundred steps, of twenty operators."""
    kinds = "Abs Neg Sin Cos Tanh Sigmoid Erf Floor Ceil Round Sign Softsign Softplus Elu Selu"
    kinds = [*kinds.split(), "Atan", "Asinh", "HardSwish", "Softmax", "LogSoftmax"]
    nodes = [helper.make_node(op, ["x"], [f"y{i}"]) for i, op in enumerate(kinds)]
    nodes += [helper.make_node("Softmax", [f"y{i}"], [f"y{i + 1}"]) for i in range(19, 199)]
    outputs = [tiny.tensor(f"y{i}", "f4", ["n", 8]) for i in (*range(19), 199)]
    return tiny.saved(tmp_path, tiny.model(nodes, [tiny.tensor("x", "f4", ["n", 8])], outputs))


def test_a_large_model_fits_a_screen_unless_every_step_is_wanted(cli, many_kinds):
    for command, most in ((["profile", "--runs", 1], 24), (["inspect"], 90)):
        assert len(cli(*command, many_kinds).stdout.splitlines()) <= most
        assert len(cli(*command, many_kinds, "--steps").stdout.splitlines()) > 200

    result = json.loads(cli("profile", many_kinds, "--runs", 3, "--json").stdout)
    operators = {group["op"]: group for group in result["operators"]}
    assert operators["Softmax"]["nodes"] == 181
    assert operators["Softmax"]["runs_as"] == ["softmax on cpu"]
    times = [group["median_ms"] for group in result["operators"]]
    assert times == sorted(times, reverse=True)
    assert sum(times) == pytest.approx(result["total_ms"])
    assert result["planning"]["in_load_ms"] > result["planning"]["in_each_run_ms"] == 0


def test_planning_is_told_from_running(many_kinds):
    session = ulna.load(many_kinds, prepare=False)
    planning = session.measure([np.ones((3, 8), np.float32)], runs=2).planning
    assert planning.in_warm_up > planning.in_each_run == 0
    kinds = {event.kind for event in session.profile([np.ones((5, 8), np.float32)])}
    assert kinds == {"resizing", "step"}


def test_a_model_is_measured_at_shapes_other_than_its_default():
    pool = Node("MaxPool", np.ones((1, 1, 9), np.float32), kernel_shape=[3])
    pool.model.graph.input[0].type.tensor_type.shape.dim[2].dim_param = "length"
    assert pool.load().measure(pool.feed, runs=1).operators[0].op == "MaxPool"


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
