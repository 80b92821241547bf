"""Other people's packages, unchanged, in an environment that has no engine but Ulna."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnx
import pytest

from helpers import relative_l2, run
from onnx_nodes import check

pytestmark = pytest.mark.slow

PROGRAMS = Path(__file__).with_name("applications")
PYTHON = Path(sys.prefix) / "applications/bin/python"


@pytest.fixture(scope="module")
def with_engines(tmp_path_factory):
    """An environment in which the same Python finds the engines that the packages ask for."""
    folder = tmp_path_factory.mktemp("engines")
    for name in ("onnxruntime", "ai_edge_litert"):
        (folder / name).symlink_to(Path(find_spec(name).origin).parent)
    (folder / "tflite_runtime").mkdir()
    (folder / "tflite_runtime/interpreter.py").write_text(
        "from ai_edge_litert.interpreter import *"
    )
    return os.environ | {"PYTHONPATH": str(folder)}


@pytest.mark.parametrize(
    "engine", ["onnxruntime", "ai_edge_litert", "tflite_runtime", "tensorflow"]
)
def test_no_engine_is_installed(engine):
    done = subprocess.run([PYTHON, "-c", f"import {engine}"], capture_output=True, text=True)
    assert "No module named" in done.stderr


@pytest.mark.parametrize("program", ["speak", "read_print", "embed", "hear_birds"])
def test_a_package_gives_its_usual_results(program, with_engines, tmp_path):
    script = PROGRAMS / f"{program}.py"
    run(PYTHON, script, "usual.npz", cwd=tmp_path, env=with_engines)
    run(PYTHON, "-m", "ulna.dropin", script, "ours.npz", cwd=tmp_path)
    usual, ours = np.load(tmp_path / "usual.npz"), np.load(tmp_path / "ours.npz")
    for name, expected in usual.items():
        if expected.dtype.kind == "f":
            assert relative_l2(ours[name], expected) < 1e-3, name
        else:
            np.testing.assert_array_equal(ours[name], expected)


def test_classical_models_from_their_own_converters(tmp_path, subtests):
    run(PYTHON, PROGRAMS / "convert_classical.py", cwd=tmp_path)
    files = sorted(tmp_path.glob("*.onnx"))
    assert len(files) > 40
    for file in files:
        with subtests.test(file.stem):
            model, rows = onnx.load(file), np.load(file.with_suffix(".npy"))
            rows = rows.astype(object) if rows.dtype.kind == "U" else rows
            check(model, {model.graph.input[0].name: rows})
