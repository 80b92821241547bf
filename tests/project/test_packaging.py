"""Ulna as others get it: installed under a prefix, as a wheel, and straight from git."""

import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

import helpers
import tiny_models as tiny
import ulna
from helpers import ROOT

MODEL = tiny.DEMO / "digits.onnx"
EXAMPLE = ROOT / "examples/run"
# Nothing of the checkout or its build may be found by accident.
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}


def run(*command, **variables):
    return helpers.run(*command, cwd="/", env=ENVIRONMENT | variables)


def check_command(command, *options):
    flags = ["--pixels=unit", "--labels", tiny.DEMO / "labels.txt", "--top", "1", *options]
    printed = run(command, "run", MODEL, tiny.DEMO / "digit.png", *flags)
    assert printed.endswith("seven\n")
    assert all(plugin in run(command, "backends") for plugin in ("gles.so", "opencl.so"))


@pytest.fixture(scope="module")
def prefix(build_folder, tmp_path_factory):
    """An installation that has since been moved."""
    folder = tmp_path_factory.mktemp("prefix")
    run("cmake", "--install", build_folder, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


def test_the_installed_command_runs(prefix):
    check_command(prefix / "bin/ulna")


def test_the_library_needs_only_the_language_runtimes(prefix):
    lines = run("readelf", "--dynamic", prefix / "lib/libulna.so").splitlines()
    needed = {line.split("[")[1].split(".")[0] for line in lines if "(NEEDED)" in line}
    runtimes = {"libc", "libm", "libgcc_s", "libstdc++"}
    assert {name for name in needed if not name.startswith("ld-linux")} <= runtimes


def test_the_stripped_library_is_small(prefix, tmp_path):
    run("strip", "-o", tmp_path / "stripped.so", prefix / "lib/libulna.so")
    assert (tmp_path / "stripped.so").stat().st_size <= 6_000_000


def test_the_library_exports_only_what_its_headers_declare(prefix):
    headers = "".join(path.read_text() for path in (prefix / "include/ulna").rglob("*.h*"))
    declared = set(re.findall(r"\w+", headers))
    symbols = run("nm", "-DC", "--defined-only", "--format=just-symbols", prefix / "lib/libulna.so")
    for symbol in symbols.splitlines():
        name = re.split(r"[(\[]", symbol)[0].split()[-1]
        assert name.startswith("ulna"), symbol
        assert set(re.findall(r"\w+", name)) <= declared, symbol


def test_the_example_builds_with_cmake(prefix, tmp_path):
    run("cmake", "-S", EXAMPLE, "-B", tmp_path, "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", tmp_path)
    assert "scores: float32[1,10]" in run(tmp_path / "run_model", MODEL)


def test_the_example_builds_with_pkg_config(prefix, tmp_path):
    search = str(prefix / "lib/pkgconfig")
    flags = run("pkg-config", "--cflags", "--libs", "ulna", PKG_CONFIG_PATH=search).split()
    run("c++", "-std=c++20", EXAMPLE / "run_model.cpp", *flags, "-o", tmp_path / "run_model")
    assert "scores: float32[1,10]" in run(tmp_path / "run_model", MODEL)


def test_the_c_example_builds_as_c99(prefix, tmp_path):
    flags = [
        f"-DCMAKE_PREFIX_PATH={prefix}",
        "-DCMAKE_C_FLAGS=-std=c99 -Wall -Wextra -Wpedantic -Werror",
    ]
    run("cmake", "-S", ROOT / "examples/c", "-B", tmp_path, "-GNinja", *flags)
    run("cmake", "--build", tmp_path)
    first = ulna.load(MODEL)(np.zeros((1, 1, 8, 8), np.float32))[0, 0]
    assert run(tmp_path / "run_model", MODEL) == f"scores: 40 bytes, starting with {first:g}\n"


def test_the_gles_example_runs_on_its_own_buffers(prefix, tmp_path):
    source = ROOT / "examples/gles"
    run("cmake", "-S", source, "-B", tmp_path, "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", tmp_path)
    assert run(tmp_path / "own_buffers", MODEL) == "The buffer shows a 7.\nThe texture shows a 7.\n"


def test_the_python_example_runs():
    printed = helpers.run(sys.executable, ROOT / "examples/python/look_inside.py", MODEL)
    assert "agrees with the reference back end" in printed


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["gles", "opencl"])
def test_a_gpu_plugin_builds_against_the_installation_alone(backend, prefix, tmp_path):
    for folder in ("gpu", backend):
        shutil.copytree(ROOT / "backends" / folder, tmp_path / folder)
    build = tmp_path / "build"
    run("cmake", tmp_path / backend, "-B", build, "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", build, "--parallel", "2")

    plugin = build / f"lib/ulna/{backend}.so"
    assert str(plugin) in run(prefix / "bin/ulna", "backends", "--backend-path", plugin)
    check_command(prefix / "bin/ulna", "--backend-path", plugin, "--backends", backend)


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git", "sdist"])
def test_pip_installs_the_package_and_the_command(source, tmp_path):
    if source == "wheel":
        build = ["wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", tmp_path, ROOT]
        run(sys.executable, "-m", "pip", *build)
    if source == "sdist":
        hook = "import sys, scikit_build_core.build as hooks; hooks.build_sdist(sys.argv[1])"
        helpers.run(sys.executable, "-c", hook, tmp_path, cwd=ROOT)
    requirement = f"git+{ROOT.as_uri()}" if source == "git" else next(tmp_path.glob("ulna-*"))
    tools = tmp_path / "environment/bin"
    run(sys.executable, "-m", "venv", tools.parent)
    run(tools / "pip", "install", requirement)

    check_command(tools / "ulna")
    script = "import sys, ulna; print(ulna.load(sys.argv[1])([[[[0.0] * 8] * 8]]).shape)"
    assert run(tools / "python", "-c", script, MODEL) == "(1, 10)\n"


def manylinux_wheel(processor, version, tag):
    if not shutil.which("micromamba"):
        pytest.skip("the wheels' compilers are fetched by micromamba")
    run(ROOT / "scripts/wheels.sh", processor, version)
    return ROOT / f"dist/ulna-{ulna.__version__}-{tag}-manylinux_2_28_{processor}.whl"


@pytest.mark.emulated
def test_the_aarch64_wheel_runs_and_its_command_needs_only_glibc_2_28(tmp_path):
    wheel = manylinux_wheel("aarch64", "3.11", "cp311-cp311")
    system, packages = ROOT / "build/manylinux/debian-arm64", tmp_path / "packages"
    run(ROOT / "scripts/sysroot.sh", "arm64", system, ROOT / "requirements/debian-arm-python.txt")
    target = ["--platform=manylinux_2_28_aarch64", "--python-version=3.11", "--only-binary=:all:"]
    run(sys.executable, "-m", "pip", "install", *target, "--target", packages, wheel)

    script = "import sys, ulna; print(ulna.load(sys.argv[1])([[[[0.0] * 8] * 8]])[0, 0])"
    python = ["qemu-aarch64", "-L", system, system / "usr/bin/python3.11"]
    first = run(*python, "-c", script, MODEL, PYTHONHOME=system / "usr", PYTHONPATH=packages)
    expected = ulna.load(MODEL)(np.zeros((1, 1, 8, 8), np.float32))[0, 0]
    assert float(first) == pytest.approx(expected, rel=1e-4)

    compilers, triple = ROOT / "build/manylinux/compilers", "aarch64-conda-linux-gnu"
    (libgcc,) = compilers.glob(f"lib/gcc/{triple}/*/libgcc_s.so.1")
    old = ["qemu-aarch64", "-L", compilers / triple / "sysroot", "-E", f"LD_PRELOAD={libgcc}"]
    run(*old, packages / "ulna/bin/ulna", "compare", MODEL)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("version", "tag"), [("3.10", "cp310-cp310"), ("3.11", "cp311-cp311"), ("3.12", "cp312-abi3")]
)
def test_a_manylinux_wheel_installs_and_runs(version, tag, tmp_path):
    wheel = manylinux_wheel("x86_64", version, tag)
    run(ROOT / f"build/manylinux/python{version}/bin/python", "-m", "venv", tmp_path)
    run(tmp_path / "bin/pip", "install", wheel)

    check_command(tmp_path / "bin/ulna")
    notices = {path.name for path in tmp_path.glob("lib/*/site-packages/ulna/share/doc/ulna/*/*")}
    assert {"libexif-dev", "LGPL-2.1", "nanobind"} <= notices
    # Errors cross from one copy of the C++ library to another.
    script = "import ulna\ntry: ulna.load('absent.onnx')\nexcept ulna.Error as error: print(error)"
    assert "absent.onnx" in run(tmp_path / "bin/python", "-c", script)


@pytest.mark.slow
def test_a_build_that_leaves_formats_out_is_smaller_and_says_so(prefix, tmp_path):
    parts = ["ARMNN", "COMPAT", "GLES", "ONNX", "OPENCL", "TOSA"]
    run("cmake", ROOT, "-B", tmp_path, "-GNinja", *(f"-DULNA_BUILD_{part}=OFF" for part in parts))
    run("cmake", "--build", tmp_path, "--parallel", "2")

    sizes = [(folder / "lib/libulna.so").stat().st_size for folder in (tmp_path, prefix)]
    assert sizes[0] < 0.9 * sizes[1]
    assert "tosa" not in run(tmp_path / "bin/ulna", "backends")
    command = [tmp_path / "bin/ulna", "inspect", MODEL]
    refusal = subprocess.run(command, capture_output=True, text=True)
    assert refusal.returncode == 1
    assert "-DULNA_BUILD_ONNX=ON" in refusal.stderr


def test_a_build_without_its_libraries_stops_at_once_with_the_command_to_install_them(tmp_path):
    nowhere = [f"-DCMAKE_FIND_ROOT_PATH={tmp_path}", "-DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY"]
    command = ["cmake", ROOT, "-B", tmp_path, "-GNinja", *nowhere]
    refusal = subprocess.run(command, capture_output=True, text=True)
    assert refusal.returncode == 1
    (line,) = [line for line in refusal.stderr.splitlines() if "sudo apt-get install" in line]
    assert {"libfmt-dev", "zlib1g-dev"} <= set(line.split())


def test_a_debs_dependencies_are_those_of_its_binaries(build_folder, prefix, tmp_path):
    run("cpack", "--config", build_folder / "CPackConfig.cmake", "-G", "DEB", "-B", tmp_path)
    (package,) = tmp_path.glob("ulna_*.deb")
    symbols = run("objdump", "-T", prefix / "bin/ulna", *prefix.glob("lib/**/*.so"))
    newest = max(map(int, re.findall(r"GLIBC_2\.(\d+)", symbols)))
    needs = run("dpkg-deb", "--field", package, "Depends").strip().split(", ")
    assert {f"libc6 (>= 2.{newest})", "libexif12"} <= set(needs)
    assert "libegl1" not in needs
    contents = run("dpkg-deb", "--contents", package)
    assert "share/man/man1/ulna.1" in contents
    assert "share/doc/ulna/third-party/libfmt-dev" in contents
