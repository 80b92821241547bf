"""The operator benchmark covers every operator, and never times a wrong answer."""

import math
import re
import sys

import numpy as np
import pytest

import operators
from helpers import ROOT
from operator_cases import all_cases
from operator_cases.builders import onnx_case, tflite_case
from operator_cases.operands import floats
from operator_timing import Outcome, disagreement, measure


def test_every_operator_has_a_case():
    tflite, onnx = (ROOT / "docs/operators.md").read_text().split("## ONNX")
    documented = {
        (format, name)
        for format, table in (("tflite", tflite), ("onnx", onnx))
        for name in re.findall(r"^\| `(\S+)` \|", table, re.MULTILINE)
    }
    # The benchmark binds arrays, and a map is none.
    on_maps = {("onnx", f"ai.onnx.ml:{name}") for name in ("CastMap", "DictVectorizer", "ZipMap")}
    assert {(case.format, case.operator) for case in all_cases()} == documented - on_maps


def test_no_script_hides_a_module_of_python_s_own():
    assert sys.stdlib_module_names.isdisjoint(path.stem for path in (ROOT / "bench").iterdir())


@pytest.mark.parametrize("case", [onnx_case("Exp", floats(9)), tflite_case("EXP", floats(9))])
def test_a_case_is_checked_and_timed_beside_its_peer(case):
    outcome = measure(case, rounds=1)
    assert outcome.ratio and outcome.kernels == ["map"]
    assert not (outcome.failure or outcome.peer_failure or outcome.on_reference)


def test_an_operator_that_the_peer_lacks_is_named():
    case = onnx_case("Atan", floats(9, type="float64"))
    outcome = measure(case, rounds=1)
    assert outcome.microseconds and not outcome.ratio
    assert "The peer can't run:\n- Atan float64[9]" in operators.to_markdown([(case, outcome)], 5)


def test_wrong_results_disagree():
    right = np.array([1, 2, -np.inf], np.float32)
    assert not disagreement(right * np.float32(1.00001), right, None)
    for wrong in (right * np.float32(1.01), right * np.nan, right[:2], right.astype(np.float64)):
        assert disagreement(wrong, right, None)
    steps = np.array([1, 2], np.int8)
    assert disagreement(steps + 1, steps, None) and not disagreement(steps + 1, steps, 1)
    assert not disagreement(-right, right, math.inf)


def test_only_a_case_that_is_both_long_and_behind_is_too_slow():
    times = [(40, 10), (60, 50), (60, 30), (60, None)]
    assert [Outcome(*pair).too_slow for pair in times] == [False, False, True, False]
