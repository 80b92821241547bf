import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

import tiny_models as tiny
import ulna
from fuzz_seeds import Collector

# The same examples on every run, however slow the machine is.
settings.register_profile("ulna", derandomize=True, deadline=None, database=None)
settings.load_profile("ulna")


def pytest_addoption(parser):
    parser.addoption("--seeds", metavar="FOLDER", help="keep the tests' small models there")


@pytest.fixture(scope="session")
def collector(pytestconfig):
    folder = pytestconfig.getoption("seeds")
    return folder and Collector(folder)


@pytest.fixture(autouse=True)
def keep_seeds(collector, request, monkeypatch):
    if collector:
        monkeypatch.setattr(ulna, "load", collector.watching(ulna.load, request.node.nodeid))


@pytest.fixture(scope="session")
def models():
    """The folder of real models, with tflite/, onnx/ and inputs/ in it."""
    folder = os.environ.get("ULNA_MODELS")
    if not folder:
        pytest.skip("ULNA_MODELS is unset, so there are no real models to test")
    if not Path(folder).is_dir():
        pytest.fail(f"ULNA_MODELS is {folder}, which is not a folder")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def build_folder():
    """The CMake build folder that `ulna` was imported from."""
    return Path(ulna.__file__).absolute().parents[2]


@pytest.fixture(scope="session")
def cli_path(build_folder):
    """The `ulna` command that was built with the package under test."""
    path = shutil.which("ulna", path=build_folder / "bin")
    assert path, f"there is no ulna command in {build_folder}/bin; build the target ulna_cli"
    return Path(path)


@pytest.fixture(scope="session")
def cli(cli_path):
    """Runs the `ulna` command, checks its exit status, and returns the finished process."""

    def run(*arguments, status=0, **settings):
        command = [cli_path, *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, errors="replace", **settings)
        assert done.returncode == status, done.stderr
        assert done.stderr or status == 0
        return done

    return run


@pytest.fixture
def feed(cli, tmp_path):
    """Gives `content` to a model that returns its input. Returns that, or else the refusal."""

    def run(content, shape, dtype="float32", *flags, status=0):
        model = tiny.saved(tmp_path, tiny.identity(shape, dtype))
        file = tiny.saved(tmp_path, content, "input")
        done = cli("run", model, file, "--output", tmp_path, *flags, status=status)
        return done.stderr if status else np.load(tmp_path / "y.npy")

    return run
