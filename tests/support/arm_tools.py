"""Arm's TOSA tools, which live in an environment of their own: see requirements/tosa.txt."""

import json
import pickle
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np

ENVIRONMENT = Path(sys.prefix) / "tosa"


@cache
def package_file(name):
    found = list(ENVIRONMENT.glob(f"lib/*/site-packages/tosa_tools/{name}"))
    assert found, f"Arm's TOSA tools are not in {ENVIRONMENT}; run `make deps`"
    return found[0]


def run_tool(name, *arguments, **settings):
    command = [ENVIRONMENT / "bin" / name, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, **settings)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()
    return done.stdout


def run_described(description):
    """The reference model's outputs for a test's desc.json, which must be valid at level 8K."""
    command = [package_file("bin/tosa_reference_model"), f"--test_desc={description}"]
    done = subprocess.run([*command, "--tosa_level=EIGHTK"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    files = json.loads(description.read_text())["ofm_file"]
    return [np.load(description.parent / name) for name in files]


def signed(array):
    """TOSA's tools hold unsigned integers as the signed ones with the same bits."""
    return array.view(f"i{array.itemsize}") if array.dtype.kind == "u" else array


def run_reference_model(content, session, arrays):
    """The reference model's outputs for a file, of whose names `session` tells."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "model.tosa").write_bytes(content)
        for index, array in enumerate(arrays):
            np.save(folder / f"in{index}.npy", signed(np.asarray(array, order="C")))
        description = {
            "tosa_file": "model.tosa",
            "ifm_name": [spec.name for spec in session.inputs],
            "ifm_file": [f"in{index}.npy" for index in range(len(arrays))],
            "ofm_name": [spec.name for spec in session.outputs],
            "ofm_file": [f"out{index}.npy" for index in range(len(session.outputs))],
        }
        (folder / "desc.json").write_text(json.dumps(description))
        return run_described(folder / "desc.json")


def assert_agrees(actual, expected):
    """Integers bit for bit. Floats within a share of their own size, or of the largest's."""
    actual, expected = signed(actual), signed(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if actual.dtype.kind != "f":
        np.testing.assert_array_equal(actual, expected)
        return
    tolerance = 4e-3 if actual.dtype == np.float16 else 1e-4
    # TOSA lets subnormal numbers be flushed to zero.
    floor = float(np.finfo(actual.dtype).smallest_normal)
    largest = float(np.abs(expected[np.isfinite(expected)]).max(initial=0))
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    np.testing.assert_allclose(actual, expected, tolerance, tolerance * largest + floor)


@dataclass
class Graph:
    """A graph for Arm's serialiser to write. Types and operators have the serialiser's names."""

    version: tuple = (1, 0, 0)
    tensors: list = field(default_factory=list)
    operators: list = field(default_factory=list)
    inputs: list = field(default_factory=list)
    outputs: list = field(default_factory=list)

    def tensor(self, dtype, shape, values=None):
        name = f"t{len(self.tensors)}"
        self.tensors.append((name, dtype, [int(extent) for extent in shape], values))
        return name

    def input(self, dtype, shape):
        self.inputs.append(self.tensor(dtype, shape))
        return self.inputs[-1]

    def constant(self, dtype, values):
        return self.tensor(dtype, np.shape(values), np.ravel(values).tolist())

    def add(self, operator, inputs, dtype, shape, *attributes):
        """An attribute that is an enumerator is given as in "DType.INT32"."""
        result = self.tensor(dtype, shape)
        self.operators.append((operator, list(inputs), [result], attributes))
        self.outputs = [result]
        return result


def serialise(graphs):
    """The content of a file for each graph."""
    script = Path(__file__).with_name("tosa_serialise.py")
    request = pickle.dumps([vars(graph) for graph in graphs])
    return pickle.loads(run_tool("python", "-I", script, input=request))


def working_steps(session):
    """Those that compute, as opposed to renaming memory or passing it between back ends."""
    steps = session.report().steps
    return [step for step in steps if step.op != "import" and step.kernel != "alias"]
