"""What tests of every format share."""

import shutil
import subprocess
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]


def relative_l2(actual, expected):
    """The norm of the difference, over the norm of `expected` unless that is zero."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape
    expected = expected.astype(np.float64)
    error = np.linalg.norm((actual.astype(np.float64) - expected).ravel())
    return float(error / (np.linalg.norm(expected.ravel()) or 1.0))


def dequantized(array, quantization):
    """The real values of an output, given its per-tensor `TensorSpec.quantization` or None."""
    if quantization is None:
        return array
    return (array.astype(np.float64) - quantization.zero_point) * quantization.scale


def random_array(rng, dtype, shape):
    """Floats in [-1, 1), 8- and 16-bit integers over their range, and wider ones 0 or 1.

    Wide integer inputs are nearly always indices, which must stay in range.
    """
    dtype = np.dtype(dtype)
    if dtype.kind in "iu" and dtype.itemsize <= 2:
        values = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, endpoint=True)
    elif dtype.kind in "iub":
        values = rng.integers(0, 2, shape)
    else:
        values = rng.uniform(-1, 1, shape)
    return np.asarray(values).astype(dtype)


def seeded_inputs(session, seed=0, shapes=None):
    """An array for each input of a session, by name, in `shapes` or else its default shape."""
    rng = np.random.default_rng(seed)
    shapes = shapes or {}
    return {
        spec.name: random_array(rng, spec.dtype, shapes.get(spec.name, spec.default_shape))
        for spec in session.inputs
    }


def run(*command, **settings):
    """Requires a command to succeed, and gives what it printed."""
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, **settings)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def build_plugin(build_folder, folder, edit=lambda workloads: workloads):
    """Builds the example outside the tree, against an installation, after an edit to its text."""
    source = shutil.copytree(ROOT / "examples/plugin", folder / "source")
    (source / "workloads.hpp").write_text(edit((source / "workloads.hpp").read_text()))
    run("cmake", "--install", build_folder, "--prefix", folder / "prefix")
    run("cmake", source, "-B", folder / "build", "-GNinja", f"-DCMAKE_PREFIX_PATH={folder}/prefix")
    run("cmake", "--build", folder / "build")
    return folder / "build/libulna_padded.so"
