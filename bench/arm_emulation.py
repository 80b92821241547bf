"""Counts the blocks of AArch64 code in one warm run of a model, under QEMU."""

import hashlib
import os
import re
import subprocess
import sys
import tempfile
from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from suite import CACHE

ROOT = Path(__file__).resolve().parents[1]
COUNTER = ROOT / "build/test/bench/libulna_arm_counter.so"
RUNNER = ROOT / "build/aarch64/bin/ulna_arm_run"
FOLDER = CACHE / "arm"
SYSTEM = FOLDER / "system"
PEER_PACKAGES = ("ai-edge-litert", "numpy", "onnxruntime")

ARMV8 = "fp asimd evtstrm crc32 cpuid"
ARMV8_2 = f"{ARMV8} atomics fphp asimdhp asimdrdm lrcpc dcpop asimddp"


@dataclass(frozen=True)
class Core:
    name: str
    part: int
    features: str
    emulated_as: str
    priced_as: str


# QEMU 7.2 has no A55. LLVM has no model of the A76 itself, but the Neoverse N1 is its twin.
CORES = {
    core.name: core
    for core in (
        Core("a76", 0xD0B, ARMV8_2, "cortex-a76", "neoverse-n1"),
        Core("a72", 0xD08, ARMV8, "cortex-a72", "cortex-a72"),
        Core("a55", 0xD05, ARMV8_2, "cortex-a76,midr=0x411fd050", "cortex-a55"),
        Core("a53", 0xD03, ARMV8, "cortex-a53", "cortex-a53"),
    )
}


@dataclass(frozen=True)
class Block:
    """Instructions that run from first to last, with a jump only at the end."""

    count: int
    code: bytes
    function: str


def count_ulna(core: Core, model: Path, fast_math: bool) -> list[Block]:
    flags = ["--fast-math"] if fast_math else []
    (counts,) = _emulate(core, Path("/usr/aarch64-linux-gnu"), [RUNNER, *flags, model], {})
    return _parse(counts, names_functions=True)


def count_peers(core: Core, models: Sequence[Path]) -> list[list[Block]]:
    """The counts are kept, because only a new version of a peer changes them."""

    def file_of(model: Path) -> Path:
        key = hashlib.sha256(model.read_bytes() + repr((core, _pinned_peers())).encode())
        return FOLDER / f"{key.hexdigest()}.txt"

    if missing := [model for model in models if not file_of(model).exists()]:
        with tempfile.TemporaryDirectory() as view:
            _imitate_board(core, Path(view))
            command = [SYSTEM / "usr/bin/python3.11", Path(__file__).with_name("arm_peer.py")]
            environment = {
                "PYTHONHOME": str(SYSTEM / "usr"),
                "PYTHONPATH": str(FOLDER / "packages"),
                "OPENBLAS_NUM_THREADS": "1",
            }
            counted = _emulate(core, Path(view), [*command, *missing], environment)
        for model, counts in zip(missing, counted, strict=True):
            file_of(model).write_text(counts)
    return [_parse(file_of(model).read_text(), names_functions=False) for model in models]


def install_peers() -> None:
    packages = ROOT / "requirements/debian-arm-python.txt"
    subprocess.run([ROOT / "scripts/sysroot.sh", "arm64", SYSTEM, packages], check=True)
    installed = FOLDER / "packages/installed.txt"
    if installed.exists() and installed.read_text().split() == _pinned_peers():
        return
    command = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--upgrade"]
    command += [f"--target={installed.parent}", "--only-binary=:all:", "--python-version=3.11"]
    command += [f"--platform=manylinux_2_{minor}_aarch64" for minor in (27, 28)]
    subprocess.run([*command, *_pinned_peers()], check=True)
    installed.write_text("\n".join(_pinned_peers()))


def _pinned_peers() -> list[str]:
    lines = (ROOT / "requirements/dev.txt").read_text().splitlines()
    return [line for line in lines if line.partition("==")[0] in PEER_PACKAGES]


def _imitate_board(core: Core, view: Path) -> None:
    """The peers choose their kernels by /proc/cpuinfo, and QEMU would show them the host's."""
    for folder in ("lib", "usr"):
        (view / folder).symlink_to(SYSTEM / folder)
    facts = f"Features\t: {core.features}\nCPU implementer\t: 0x41\nCPU architecture: 8\n"
    facts += f"CPU variant\t: 0x1\nCPU part\t: {core.part:#x}\nCPU revision\t: 1\n"
    (view / "proc").mkdir()
    (view / "proc/cpuinfo").write_text(
        "".join(f"processor\t: {number}\n{facts}\n" for number in range(os.cpu_count() or 1))
    )


def _emulate(
    core: Core, system: Path, command: Sequence[str | Path], environment: dict[str, str]
) -> list[str]:
    """What the plug-in wrote for each model."""
    with tempfile.NamedTemporaryFile("r") as counts:
        emulator = ["qemu-aarch64", "-cpu", core.emulated_as, "-L", str(system)]
        result = subprocess.run(
            [*emulator, "-plugin", COUNTER, *command],
            env={"PATH": os.environ["PATH"], "ULNA_COUNTS": counts.name, **environment},
            capture_output=True,
            text=True,
        )
        if result.returncode != 0:
            sys.exit(f"{Path(command[0]).name} failed on the {core.name}:\n{result.stderr}")
        return counts.read().split("\n\n")[:-1]


def _parse(counts: str, names_functions: bool) -> list[Block]:
    mappings = re.findall(r"^(\w+)-(\w+) \S+ (\w+) \S+ \d+ +(/.*)$", counts, re.MULTILINE)

    def function_at(address: int) -> str:
        for start, end, offset, file in mappings:
            if int(start, 16) <= address < int(end, 16):
                addresses, names = _functions(file)
                index = bisect(addresses, address - int(start, 16) + int(offset, 16))
                return names[index - 1] if index > 0 else Path(file).name
        return "unknown"

    return [
        Block(
            int(count, 16),
            bytes.fromhex(code),
            function_at(int(address, 16)) if names_functions else "",
        )
        for count, address, code in re.findall(r"^(\w+) (\w+) (\w+)$", counts, re.MULTILINE)
    ]


@cache
def _functions(file: str) -> tuple[list[int], list[str]]:
    """In the order of their addresses, and named without their namespaces and parameters."""
    command = ["llvm-nm-19", "--numeric-sort", "--demangle", "--defined-only", file]
    listing = subprocess.run(command, capture_output=True, text=True).stdout
    listing = re.sub(r"ulna::(kernels::\w+::|cpu::)?|\(anonymous namespace\)::", "", listing)
    symbols = re.findall(
        r"^(\w+) [tTwW] (?:void )?([^$].*?)(?:\([^<>\n]*\)[^<>\n]*)?$", listing, re.M
    )
    return [int(address, 16) for address, _ in symbols], [name for _, name in symbols]
