"""The AArch64 build, and the x86 one on older processors, under QEMU."""

import json

import numpy as np
import pytest

import ulna
from helpers import ROOT, run, seeded_inputs
from test_tflite_models import INTEGER

pytestmark = pytest.mark.emulated

NATIVE = ROOT / "build/test"
ARM = ROOT / "build/aarch64"
DEMO = ROOT / "examples/demo"
ARM_SETS = {
    "cortex-a53": ["neon", "portable"],
    "cortex-a76": ["dotprod", "neon", "portable"],
    "max": ["i8mm", "dotprod", "neon", "portable"],
}
X86_SETS = {"qemu64": ["portable"], "Haswell": ["avx2", "portable"]}


def emulate(processor, program, *arguments):
    if processor in X86_SETS:
        return run("qemu-x86_64", "-cpu", processor, NATIVE / program, *arguments)
    libraries = f"LD_LIBRARY_PATH={ROOT}/build/sysroot/usr/lib/aarch64-linux-gnu"
    emulator = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-E", libraries]
    return run(*emulator, "-cpu", processor, ARM / program, *arguments)


def command(processor, *arguments):
    return json.loads(emulate(processor, "bin/ulna", *arguments, "--json"))


@pytest.mark.parametrize(("processor", "sets"), (ARM_SETS | X86_SETS).items())
def test_each_processor_gets_its_kernels(processor, sets):
    assert command(processor, "backends")["instruction_sets"] == sets


@pytest.mark.parametrize("processor", ARM_SETS)
def test_the_parrot_is_a_macaw(models, processor):
    model, inputs = models / "tflite/mobilenet_v2_224_int8.tflite", models / "inputs"
    labels = ["--labels", inputs / "imagenet_labels_1001.txt"]
    result = command(processor, "run", model, inputs / "parrot.jpg", *labels)
    assert result["outputs"][0]["top"][0]["label"] == "macaw"


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("name", INTEGER)
def test_integer_models_give_the_same_bits_as_on_x86(models, name, exact, tmp_path):
    model = models / "tflite" / f"{name}.tflite"
    session = ulna.load(model, exact=exact)
    arrays = list(seeded_inputs(session).values())
    files = [tmp_path / f"{index}.npy" for index in range(len(arrays))]
    for file, array in zip(files, arrays, strict=True):
        np.save(file, array)
    expected = session.run(arrays).values()
    for processor in ARM_SETS:
        flags = ["--output", tmp_path / processor, *["--exact"] * exact]
        outputs = command(processor, "run", model, *files, *flags)["outputs"]
        for output, wanted in zip(outputs, expected, strict=True):
            actual = np.load(output["file"])
            np.testing.assert_array_equal(actual, wanted, strict=True, err_msg=processor)


@pytest.mark.parametrize("generator", ["DEB", "TGZ"])
@pytest.mark.parametrize(("build", "processor"), [(ARM, "cortex-a53"), (NATIVE, "qemu64")])
def test_a_package_runs_a_model(build, processor, generator, tmp_path):
    run("cpack", "--config", build / "CPackConfig.cmake", "-G", generator, "-B", tmp_path)
    if generator == "DEB":
        (package,) = tmp_path.glob(f"ulna_*_{'arm64' if build == ARM else 'amd64'}.deb")
        run("dpkg-deb", "--extract", package, tmp_path / "unpacked")
    else:
        (package,) = tmp_path.glob("ulna-*.tar.gz")
        run("tar", "-xf", package, "-C", tmp_path, "--one-top-level=unpacked")
    (program,) = tmp_path.glob("unpacked/*/bin/ulna")
    arguments = [DEMO / "digits.onnx", DEMO / "digit.png", "--pixels=unit"]
    arguments += ["--labels", DEMO / "labels.txt"]
    assert emulate(processor, program, "run", *arguments, "--top", 1).endswith("seven\n")
