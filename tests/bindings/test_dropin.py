"""`python -m ulna.dropin`, and `ulna compare --engine`."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import ulna
from helpers import run
from onnx_nodes import Node, parse

IMPORTS = """
import importlib.metadata, importlib.util
assert importlib.util.find_spec("onnxruntime") and importlib.util.find_spec("tflite_runtime")
import onnxruntime, tflite_runtime.interpreter, tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
from tensorflow.lite.python.interpreter import Interpreter as Inner
from tensorflow import lite
assert importlib.metadata.version("onnxruntime") == onnxruntime.__version__
assert InvalidArgument is onnxruntime.capi.onnxruntime_pybind11_state.InvalidArgument
for kind in (onnxruntime.InferenceSession, Interpreter, Inner, lite.Interpreter,
             tf.lite.Interpreter,
             tflite_runtime.interpreter.Interpreter):
    assert kind.__module__.startswith("ulna."), kind
"""


def python(*arguments, status=0, **settings):
    done = subprocess.run(
        [sys.executable, *map(str, arguments)], capture_output=True, text=True, **settings
    )
    assert done.returncode == status, done.stderr
    return done


@pytest.fixture
def bare_environment(tmp_path):
    """With `-S`, Python then finds Ulna and NumPy, and no engine."""
    site = tmp_path / "site"
    site.mkdir()
    for package in Path(np.__file__).parents[1].glob("numpy*"):
        (site / package.name).symlink_to(package)
    return os.environ | {"PYTHONPATH": f"{Path(ulna.__file__).absolute().parents[1]}:{site}"}


def test_a_script_runs_as_it_would_by_itself(tmp_path, bare_environment):
    (tmp_path / "beside.py").write_text(IMPORTS)
    (tmp_path / "app.py").write_text(
        "import beside, sys\nprint(__name__, sys.argv[1:])\nsys.exit(3)"
    )
    for flags, environment in ((["-S"], bare_environment), ([], None)):
        done = python(
            *flags, "-m", "ulna.dropin", tmp_path / "app.py", "-m", "a b", status=3, env=environment
        )
        assert done.stdout == "__main__ ['-m', 'a b']\n"


def test_a_package_runs_as_a_module(tmp_path):
    (tmp_path / "app").mkdir()
    (tmp_path / "app/__main__.py").write_text(IMPORTS + "import sys\nprint(sys.argv[1:])")
    assert python("-m", "ulna.dropin", "-m", "app", "--x", cwd=tmp_path).stdout == "['--x']\n"


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_workers_run_on_ulna_too(tmp_path, method):
    (tmp_path / "app.py").write_text(f"""
import multiprocessing, onnxruntime
def engine(): return onnxruntime.InferenceSession.__module__
if __name__ == "__main__":
    with multiprocessing.get_context("{method}").Pool(1) as pool: print(pool.apply(engine))
""")
    assert python("-m", "ulna.dropin", tmp_path / "app.py").stdout.startswith("ulna.")


def test_an_installed_tensorflow_keeps_all_else(tmp_path):
    (tmp_path / "tensorflow").mkdir()
    (tmp_path / "tensorflow/__init__.py").write_text(
        "from types import SimpleNamespace as N\n"
        "lite = N(Interpreter=1, experimental=N(), Converter=2)"
    )
    program = (
        "import onnxruntime, ulna.dropin; ulna.dropin.install(); ulna.dropin.install()\n"
        "import onnxruntime, tensorflow as tf, ai_edge_litert.schema_py_generated\n"
        "print(tf.lite.Interpreter.__module__, tf.lite.Converter, onnxruntime.__name__)"
    )
    assert python("-c", program, cwd=tmp_path).stdout == "ulna.litert 2 ulna.onnxruntime\n"


@pytest.mark.parametrize("arguments", [[], ["-m"], ["absent.py"], ["-m", "absent"], ["--fast"]])
def test_wrong_usage(arguments):
    assert python("-m", "ulna.dropin", *arguments, status=2).stderr.startswith("ulna.dropin: ")


def compare(*arguments, status=0):
    return python("-m", "ulna", "compare", *arguments, status=status)


@pytest.mark.parametrize(
    ("engine", "model"),
    [("onnxruntime", "onnx/mnist_8.onnx"), ("litert", "tflite/mlperf_kws_int8.tflite")],
)
def test_real_models_agree_with_their_engines(models, engine, model):
    report = json.loads(
        run(sys.executable, "-m", "ulna", "compare", models / model, f"--engine={engine}", "--json")
    )
    assert report["agrees"] and report["agreeing_tensors"] > 10


def test_the_first_node_that_parts_is_named(tmp_path):
    model = parse(
        "g (float[9] x) => (float[9] y) { a = Relu(x)  b = RandomNormalLike(a)  y = Add(a, b) }"
    )
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    np.save(tmp_path / "x.npy", np.ones(9, "f4"))
    done = compare(tmp_path / "m.onnx", "--engine", "onnxruntime", f"x={tmp_path}/x.npy", status=1)
    assert 'at RandomNormalLike "b"' in done.stderr and "even on the same operands" in done.stderr


def test_a_model_of_the_other_format_is_refused(tmp_path, cli):
    (tmp_path / "m.onnx").write_bytes(Node("Relu", np.float32([1])).model.SerializeToString())
    assert (
        "litert doesn't run" in compare(tmp_path / "m.onnx", "--engine", "litert", status=1).stderr
    )
    assert (
        "python -m ulna"
        in cli("compare", tmp_path / "m.onnx", "--engine", "litert", status=2).stderr
    )
