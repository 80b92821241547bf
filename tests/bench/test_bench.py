"""The benchmark's own logic: a wrong answer must never be timed, and ratios must be fair."""

import json
from xml.etree import ElementTree

import numpy as np
import pytest

import measure
import tables
import tiny_models as tiny
import ulna
from engines import ONNXRUNTIME, Job
from measure import Result
from report import Chart

MODEL = tiny.DEMO / "digits.onnx"


@pytest.fixture(scope="module")
def job():
    return Job(MODEL, measure.make_inputs(ulna.load(MODEL), {}), threads=1)


def test_every_engine_is_checked_and_timed(job):
    results = measure.measure(job, ulna.load(MODEL), measure.Schedule(2, 0.001))
    assert set(results) == {"Ulna", "ONNX Runtime", "OpenVINO"}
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
