"""The processors that QEMU stands in for, and the builds that run on them."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from helpers import ROOT, run


@dataclass(frozen=True)
class Build:
    folder: Path
    debian_name: str
    emulator: tuple[str, ...]


def cross_emulator(qemu: str, triple: str, sysroot: str) -> tuple[str, ...]:
    libraries = ROOT / "build" / sysroot / "usr/lib" / triple
    return (qemu, "-L", f"/usr/{triple}", "-E", f"LD_LIBRARY_PATH={libraries}")


X86 = Build(ROOT / "build/test", "amd64", ("qemu-x86_64",))
AARCH64 = Build(
    ROOT / "build/aarch64", "arm64", cross_emulator("qemu-aarch64", "aarch64-linux-gnu", "sysroot")
)
ARMV7 = Build(
    ROOT / "build/armv7",
    "armhf",
    cross_emulator("qemu-arm", "arm-linux-gnueabihf", "sysroot-armhf"),
)


@dataclass(frozen=True)
class Processor:
    build: Build
    name: str

    def command_line(self, program: str | Path, *arguments: object) -> list[str]:
        words = [*self.build.emulator, "-cpu", self.name, self.build.folder / program, *arguments]
        return [str(word) for word in words]

    def ulna(self, *arguments: object) -> dict:
        """What a command that must succeed gives as JSON."""
        return json.loads(run(*self.command_line("bin/ulna", *arguments, "--json"), timeout=600))

    def outputs(self, model: Path, inputs: list[np.ndarray], folder: Path, *flags: str) -> list:
        """Runs a model once, with its tensors as files in `folder`."""
        files = [folder / f"{index}.npy" for index in range(len(inputs))]
        for file, array in zip(files, inputs, strict=True):
            np.save(file, array)
        result = self.ulna("run", model, *files, "--output", folder / "outputs", *flags)
        return [np.load(output["file"]) for output in result["outputs"]]
