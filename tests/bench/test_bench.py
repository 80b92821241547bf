"""The benchmark's own logic: a wrong answer must never be timed, and ratios must be fair."""

import json
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest

import measure
import tables
import tiny_models as tiny
import ulna
from engines import ONNXRUNTIME, Job
from helpers import ROOT, run
from measure import Result
from report import Chart

MODEL = tiny.DEMO / "digits.onnx"


@pytest.fixture(scope="module")
def job():
    return Job(MODEL, measure.make_inputs(ulna.load(MODEL), {}), threads=1)


def test_every_engine_is_checked_and_timed(job, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    results = measure.measure(job, ulna.load(MODEL), measure.Schedule(2, 0.001, loads=2))
    assert set(results) == {"Ulna", "ONNX Runtime", "OpenVINO", "MNN", "ncnn"}
    for result in results.values():
        assert not result.failure
        assert result.relative_error < measure.FLOAT_TOLERANCE
        assert len(result.round_medians) == 2


def test_a_wrong_answer_is_past_the_limit(job):
    (right,) = ONNXRUNTIME.load(job)()
    judge = measure.Judge(job, ONNXRUNTIME, [right], measure.FLOAT_TOLERANCE)
    for wrong in (right * 1.001, right * np.nan, right[0]):
        error, limit = judge.error_and_limit([wrong])
        assert not error <= limit


def row(model, own, *peers):
    results = dict(zip(("Ulna", "LiteRT", "OpenVINO"), (own, *peers), strict=True))
    return tables.Row(model, 1, results)


ROWS = [
    row("<a> & |b|", Result([3, 1]), Result([9]), Result([8])),
    row("c", Result([2]), Result([1]), Result(failure="refused")),
    row("d", Result(failure="wrong outputs"), Result([1]), Result([1])),
]


def test_the_ratio_is_against_the_fastest_peer_that_works():
    assert [row.ratio for row in ROWS] == [8, 0.5, None]
    assert tables.summary(ROWS) == pytest.approx(
        {"geometric_mean": 2, "capped_geometric_mean": 1, "lowest": 0.5}
    )


def test_saved_results_give_the_same_table_and_a_chart():
    rows = tables.from_json(json.loads(json.dumps(tables.to_json(ROWS, {}, {}))))
    assert rows == ROWS
    assert "Ulna on d, 1 threads: wrong outputs" in tables.to_markdown(rows, {})
    texts = set(ElementTree.fromstring(Chart(rows).to_svg()).itertext())
    assert {"<a> & |b|", "8.00", "0.50"} <= texts


def test_a_run_resumes_after_the_models_that_it_has_saved(tmp_path):
    saved = tmp_path / "results.json"
    options = {"isa": None, "exact": False, "fast_math": False}
    options |= {"threads": [1, 2], "quick": False, "shapes": {}}
    rows = [row(MODEL.stem, Result([1]), Result([7]), Result([9]))]
    saved.write_text(json.dumps(tables.to_json(rows, tables.machine(), options)))
    command = (sys.executable, ROOT / "bench/compare.py", MODEL, "--json", saved, "--resume")
    assert "Geometric mean 7.00" in run(*command)
    other = subprocess.run([*command, "--quick"], capture_output=True, text=True, check=False)
    assert "name a new file" in other.stderr
