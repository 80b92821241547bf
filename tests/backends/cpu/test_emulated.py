"""The Arm builds, and the x86 one on older processors, under QEMU."""

import numpy as np
import pytest

import ulna
from emulation import AARCH64, ARMV7, X86, Processor
from helpers import ROOT, run, seeded_inputs
from test_tflite_models import INTEGER

pytestmark = pytest.mark.emulated

DEMO = ROOT / "examples/demo"
A7 = Processor(ARMV7, "cortex-a7")
A9 = Processor(ARMV7, "cortex-a9")
A9_WITHOUT_NEON = Processor(ARMV7, "cortex-a9,neon=off")
A53 = Processor(AARCH64, "cortex-a53")
A76 = Processor(AARCH64, "cortex-a76")
A55 = Processor(AARCH64, "cortex-a76,midr=0x411fd050")
NEWEST_ARM = Processor(AARCH64, "max")
OLDEST_X86 = Processor(X86, "qemu64")
SETS = {
    A7: ["neon", "portable"],
    A9: ["neon", "portable"],
    A9_WITHOUT_NEON: ["portable"],
    A53: ["neon", "portable"],
    A76: ["dotprod", "neon", "portable"],
    NEWEST_ARM: ["i8mm", "dotprod", "neon", "portable"],
    OLDEST_X86: ["portable"],
    Processor(X86, "Haswell"): ["avx2", "portable"],
}
ONE_FOR_EACH_ARM_SET = (A9, A9_WITHOUT_NEON, A53, A55, A76, NEWEST_ARM)


def on(*processors):
    def case(processor):
        marks = [pytest.mark.armv7] if processor.build == ARMV7 else []
        return pytest.param(processor, id=processor.name, marks=marks)

    return pytest.mark.parametrize("processor", [case(processor) for processor in processors])


@on(*SETS)
def test_each_processor_gets_its_kernels(processor):
    assert processor.ulna("backends")["instruction_sets"] == SETS[processor]


@on(A7, *ONE_FOR_EACH_ARM_SET)
def test_the_parrot_is_a_macaw(models, processor):
    model, inputs = models / "tflite/mobilenet_v2_224_int8.tflite", models / "inputs"
    labels = ["--labels", inputs / "imagenet_labels_1001.txt"]
    result = processor.ulna("run", model, inputs / "parrot.jpg", *labels)
    assert result["outputs"][0]["top"][0]["label"] == "macaw"


@on(*ONE_FOR_EACH_ARM_SET)
@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("name", INTEGER)
def test_integer_models_give_the_same_bits_as_on_x86(models, name, exact, processor, tmp_path):
    model = models / "tflite" / f"{name}.tflite"
    session = ulna.load(model, exact=exact)
    arrays = list(seeded_inputs(session).values())
    outputs = processor.outputs(model, arrays, tmp_path, *["--exact"] * exact)
    for actual, wanted in zip(outputs, session.run(arrays).values(), strict=True):
        np.testing.assert_array_equal(actual, wanted, strict=True)


@pytest.mark.parametrize("photo", ["parrot.jpg", "cat.bmp", "grace_hopper.bmp", "hot_dog.jpg"])
@pytest.mark.parametrize(
    ("name", "pixels"),
    [
        ("tflite/mobilenet_v1_025_224_f32.tflite", "signed"),
        ("onnx/squeezenet_f16.onnx", "imagenet"),
    ],
)
def test_float16_keeps_a_photo_s_class(models, name, pixels, photo):
    def best(processor, *flags):
        files = [models / name, models / "inputs" / photo]
        result = processor.ulna("run", *files, "--pixels", pixels, "--top", 5, *flags)
        return result["outputs"][0]["top"]

    plain, fast = best(A76), best(A76, "--fast-math")
    assert fast[0]["index"] == plain[0]["index"]
    assert fast != plain


@on(A7, A53, OLDEST_X86)
@pytest.mark.parametrize("generator", ["DEB", "TGZ"])
def test_a_package_runs_a_model(processor, generator, tmp_path):
    build = processor.build
    run("cpack", "--config", build.folder / "CPackConfig.cmake", "-G", generator, "-B", tmp_path)
    if generator == "DEB":
        (package,) = tmp_path.glob(f"ulna_*_{build.debian_name}.deb")
        run("dpkg-deb", "--extract", package, tmp_path / "unpacked")
    else:
        (package,) = tmp_path.glob("ulna-*.tar.gz")
        run("tar", "-xf", package, "-C", tmp_path, "--one-top-level=unpacked")
    (program,) = tmp_path.glob("unpacked/*/bin/ulna")
    arguments = [DEMO / "digits.onnx", DEMO / "digit.png", "--pixels=unit"]
    arguments += ["--labels", DEMO / "labels.txt"]
    assert run(*processor.command_line(program, "run", *arguments, "--top", 1)).endswith("seven\n")
