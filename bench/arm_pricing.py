"""Prices counted blocks of AArch64 code in cycles, with llvm-mca."""

import re
import subprocess
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from arm_emulation import Block, Core

# The coldest blocks, up to this share of the instructions, are priced at a cycle an instruction.
COLD_SHARE = 0.005
# Each block is simulated as a loop of so many turns, which spreads the wait for its first results.
TURNS = 20
# llvm-mca would charge a call 100 cycles.
CALL = re.compile(r"(bl|blr|br|ret)\b.*")


@dataclass(frozen=True)
class PricedBlock:
    block: Block
    price: float
    listing: Sequence[str] = ()

    @property
    def cycles(self) -> float:
        return self.block.count * self.price


def price(blocks: Sequence[Block], core: Core) -> list[PricedBlock]:
    codes = _hot_codes(blocks)
    listings = dict(zip(codes, _disassemble(codes), strict=True))
    prices = dict(zip(codes, _simulate(list(listings.values()), core), strict=True))
    return [
        PricedBlock(
            block, prices.get(block.code, len(block.code) / 4), listings.get(block.code, ())
        )
        for block in blocks
    ]


def _hot_codes(blocks: Sequence[Block]) -> list[bytes]:
    weights: Counter[bytes] = Counter()
    for block in blocks:
        weights[block.code] += block.count * len(block.code)
    left = weights.total()
    cold = COLD_SHARE * left
    codes = []
    for code, weight in weights.most_common():
        if left < cold:
            break
        codes.append(code)
        left -= weight
    return codes


def _disassemble(codes: Sequence[bytes]) -> list[list[str]]:
    command = ["llvm-mc-19", "--disassemble", "-triple=aarch64", "-mattr=+v8.4a,+dotprod,+fullfp16"]
    text = subprocess.check_output(command, input=" ".join(map(hex, b"".join(codes))), text=True)
    lines = (line.strip() for line in text.splitlines() if line.strip() != ".text")
    return [[next(lines) for _ in range(len(code) // 4)] for code in codes]


def _simulate(listings: Sequence[Sequence[str]], core: Core) -> list[float]:
    source = []
    for listing in listings:
        body = ("nop" if CALL.fullmatch(line) else line for line in listing)
        source += ["# LLVM-MCA-BEGIN", *body, "# LLVM-MCA-END"]
    command = ["llvm-mca-19", "-mtriple=aarch64", f"-mcpu={core.priced_as}", f"-iterations={TURNS}"]
    command += ["-all-views=0", "-summary-view", "-skip-unsupported-instructions=lack-sched"]
    report = subprocess.run(
        command, input="\n".join(source), capture_output=True, text=True, check=True
    ).stdout
    return [int(total) / TURNS for total in re.findall(r"Total Cycles:\s+(\d+)", report)]
