#!/usr/bin/env python3
"""Checks the inner loops of the compiled matrix and depthwise kernels in some build folders.

None may keep a vector on the stack. For AArch64, llvm-mca also estimates how near each kernel's
main tile comes to the rate at which a core can issue its multiplies, with all data in the cache.
"""

import argparse
import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

LEAST_SHARE = 0.85
# Cores with each set's instructions. The first is out of order, and must reach the share.
CORES = {
    "neon": ["neoverse-n1", "cortex-a72", "neoverse-v1"],
    "dotprod": ["neoverse-n1", "neoverse-n2", "neoverse-v1"],
    "fp16": ["neoverse-n1", "neoverse-n2", "neoverse-v1"],
    "i8mm": ["neoverse-n2", "neoverse-v1"],
    "bf16": ["neoverse-n2", "neoverse-v1"],
}
# The tiles that are scheduled for in-order cores must reach the share on this one.
IN_ORDER_CORE = "cortex-a55"
FUNCTION = re.compile(r"^[0-9a-f]+ <.*?(gemm_tiles|depthwise_line|depthwise_tiles)<(.*)>\(.*>:$")
INSTRUCTION = re.compile(r"^ *([0-9a-f]+):\s+([^<#/]*?(?:#-?\w+[^<#/]*?)*?)\s*(?:<.*|# .*|//.*)?$")
BRANCH = re.compile(r"^(?:j\w+|b(?:\.\w+)?|[ct]bn?z)\s.*?0x([0-9a-f]+)$")
MULTIPLY = re.compile(
    r"fmla|smull|smlal|sdot|smmla|bfmmla|vfmadd|vpmaddwd|(\{vex\}\s+)?vpdp|vdpbf16"
)
VECTOR = re.compile(r"%[xyz]mm\d|\b[qdsv]\d")


@dataclass(frozen=True)
class Kernel:
    isa: str
    name: str
    code: list[tuple[int, str]]

    def inner_loops(self) -> Iterator[list[str]]:
        """The loops that multiply, and have no loop inside."""
        spans = [
            (int(target[1], 16), address)
            for address, text in self.code
            if (target := BRANCH.match(text)) and int(target[1], 16) <= address
        ]
        for first, last in spans:
            body = [text for address, text in self.code if first <= address <= last]
            # A jump back from a block that was moved out of line is no loop.
            is_straight = not any(map(BRANCH.match, body[:-1])) and "ret" not in body
            if is_straight and multiplies(body):
                yield body

    def unrolled_windows(self) -> Iterator[list[str]]:
        """A depthwise loop branches round its padding, so these are its straight stretches."""
        targets = {int(target[1], 16) for _, text in self.code if (target := BRANCH.match(text))}
        stretch: list[str] = []
        for address, text in self.code:
            if address in targets or BRANCH.match(text):
                # An activation also multiplies, but then clamps.
                if multiplies(stretch) and not any("max" in line for line in stretch):
                    yield stretch
                stretch = []
            stretch.append(text)

    def spills(self, loop: list[str]) -> list[str]:
        has_frame = any(re.search(r"%rsp, %rbp", text) for _, text in self.code)
        stack = re.compile(r"\[(sp|x29)\b|\(%rsp" + (r"|\(%rbp" if has_frame else ""))
        return [text for text in loop if stack.search(text) and VECTOR.search(text)]


def multiplies(loop: list[str]) -> list[str]:
    return [text for text in loop if MULTIPLY.match(text)]


def read_kernels(file: Path) -> list[Kernel]:
    isa = next(part for part in file.parts if part.startswith("ulna_kernels_"))
    isa = isa.removeprefix("ulna_kernels_").removesuffix(".dir")
    command = ["llvm-objdump-19", "--disassemble", "--demangle", "--no-show-raw-insn", str(file)]
    kernels = []
    for block in subprocess.check_output(command, text=True).split("\n\n"):
        heading, *lines = block.splitlines() or [""]
        if function := FUNCTION.match(heading):
            arguments = re.sub(r"(\w+::|\(anonymous namespace\)::)+", "", function[2])
            found = (INSTRUCTION.match(line) for line in lines)
            code = [(int(match[1], 16), match[2]) for match in found if match]
            kernels.append(Kernel(isa, f"{function[1]}<{arguments}>", code))
    return kernels


def simulate(code: list[str], core: str, figure: str) -> float:
    command = ["llvm-mca-19", "-mtriple=aarch64", f"-mcpu={core}", "-iterations=200"]
    report = subprocess.check_output(command, input="\n".join(code), text=True)
    return float(re.findall(rf"{figure}:\s+([\d.]+)", report)[0])


def share_of_issue_rate(loop: list[str], core: str) -> float:
    closed = ["top:", *loop[:-1], re.sub(r"0x[0-9a-f]+$", "top", loop[-1])]
    cycles = simulate(closed, core, "Total Cycles") / 200
    if core == IN_ORDER_CORE:
        # It issues one whole vector's multiplies in a cycle. For floats, LLVM's model allows two.
        return min(len(multiplies(loop)) / cycles, 1)
    return simulate(multiplies(loop), core, "Block RThroughput") / cycles


def check_speed(tiles: list[Kernel], cores: list[str]) -> bool:
    """For the widest and tallest tile, which does nearly all of a large product."""
    kernel = max(tiles, key=lambda tile: re.findall(r"\d+", tile.name)[::-1])
    loop = max(kernel.inner_loops(), key=lambda loop: len(multiplies(loop)))
    shares = {core: share_of_issue_rate(loop, core) for core in cores}
    estimates = ", ".join(f"{share:.0%} on {core}" for core, share in shares.items())
    print(f"{kernel.isa} {kernel.name}: {estimates}")
    return shares[cores[0]] >= LEAST_SHARE


def check_speeds(kernels: list[Kernel]) -> Iterator[bool]:
    tiles = [kernel for kernel in kernels if kernel.name.startswith("gemm")]
    yield check_speed(tiles, CORES[kernels[0].isa])
    if in_order := [tile for tile in tiles if "InOrder" in tile.name]:
        yield check_speed(in_order, [IN_ORDER_CORE])


def check_spills(kernel: Kernel) -> bool:
    is_gemm = kernel.name.startswith("gemm")
    loops = list(kernel.inner_loops() if is_gemm else kernel.unrolled_windows())
    spills = [text for loop in loops for text in kernel.spills(loop)]
    if spills or not loops:
        print(f"{kernel.isa} {kernel.name}:", f"spills: {spills}" if loops else "no loop found")
    return bool(loops) and not spills


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("builds", nargs="+", type=Path, help="built folders")
    results: list[bool] = []
    for build in parser.parse_args().builds:
        files = sorted(build.glob("backends/cpu/kernels/**/*_dots.cpp.o"))
        if not files:
            sys.exit(f"{build} has no compiled kernels; build it first")
        for file in files:
            kernels = read_kernels(file)
            # The folders for x86 alone have loops of other kinds, which may use memory by design.
            if file.parent.name in ("x86", "amx") or kernels[0].isa == "portable":
                continue
            results += map(check_spills, kernels)
            if kernels[0].isa in CORES:
                results += check_speeds(kernels)
    print(f"{sum(results)} of {len(results)} checks passed")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
