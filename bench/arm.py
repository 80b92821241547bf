"""Estimates the cycles of one run on Arm cores, beside the runtime of each model's own format.

The AArch64 builds run under QEMU, and llvm-mca prices each block of code that they run. Every load
is taken to hit the cache, and every branch to be predicted. docs/arm.md has the method's limits.
"""

import argparse
import json
import os
import statistics
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from arm_emulation import CORES, Core, count_peers, count_ulna, install_peers
from arm_pricing import PricedBlock, price
from suite import find_all
from text_table import markdown_table

MODELS = (
    "mobilenet_v2_224_int8",
    "mlperf_vww_int8",
    "mobilenet_v2_224_uint8",
    "keras_mobilenet_v3_large_int8",
    "keras_resnet50_int8",
    "keras_mobilenet_v2_f32",
    "mobilenet_v1_025_224_f32",
    "deeplabv3_257_f32",
    "blazeface_short_range_f16",
)
# Kernels and blocks with less of a model's cycles than this aren't listed.
LEAST_SHARE = 0.005


def total(blocks: Sequence[PricedBlock]) -> float:
    return sum(block.cycles for block in blocks)


@dataclass(frozen=True)
class Estimate:
    core: Core
    model: Path
    blocks: list[PricedBlock]
    peer_cycles: float | None

    @property
    def ratio(self) -> float | None:
        """The peer's cycles over Ulna's."""
        return self.peer_cycles and self.peer_cycles / total(self.blocks)

    def kernels(self) -> dict[str, list[PricedBlock]]:
        """From the costliest down."""
        kernels = defaultdict(list)
        for block in self.blocks:
            kernels[block.block.function].append(block)
        return dict(sorted(kernels.items(), key=lambda kernel: -total(kernel[1])))


def estimate(
    cores: Sequence[Core], models: Sequence[Path], fast_math: bool, alone: bool
) -> list[Estimate]:
    def peer_cycles(core: Core) -> list[float | None]:
        if alone:
            return [None] * len(models)
        return [total(price(blocks, core)) for blocks in count_peers(core, models)]

    def own_blocks(core: Core, model: Path) -> list[PricedBlock]:
        return price(count_ulna(core, model, fast_math), core)

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        peers = [pool.submit(peer_cycles, core) for core in cores]
        own = [[pool.submit(own_blocks, core, model) for model in models] for core in cores]
        return [
            Estimate(core, model, blocks.result(), cycles)
            for core, jobs, peer in zip(cores, own, peers, strict=True)
            for model, blocks, cycles in zip(models, jobs, peer.result(), strict=True)
        ]


def millions(cycles: float | None) -> str:
    return "" if cycles is None else f"{cycles / 1e6:.2f}"


def describe_kernels(one: Estimate, shows_blocks: bool) -> str:
    whole = total(one.blocks)
    lines = [f"{one.model.stem} on the {one.core.name}, in millions of cycles:"]
    for name, blocks in one.kernels().items():
        if total(blocks) < LEAST_SHARE * whole:
            break
        lines.append(f"{millions(total(blocks)):>8} {total(blocks) / whole:6.1%}  {name:.160}")
        for block in blocks if shows_blocks else ():
            if block.cycles >= LEAST_SHARE * whole:
                lines.append(f"{'':17}{block.block.count} times {block.price:.1f} cycles:")
                lines += (f"{'':19}{line}" for line in block.listing)
    return "\n".join(lines)


def describe_core(estimates: Sequence[Estimate]) -> str:
    def cells(one: Estimate) -> list[str]:
        ratio = f"{one.ratio:.2f}" if one.ratio else ""
        return [one.model.stem, millions(total(one.blocks)), millions(one.peer_cycles), ratio]

    heading = f"Millions of cycles on the {estimates[0].core.name}"
    text = markdown_table([heading, "Ulna", "Peer", "Ratio"], list(map(cells, estimates)))
    if ratios := [one.ratio for one in estimates if one.ratio]:
        mean = statistics.geometric_mean(ratios)
        text += f"\n\nGeometric mean {mean:.2f}, lowest {min(ratios):.2f}."
    return text


def to_json(one: Estimate) -> dict[str, object]:
    return {
        "core": one.core.name,
        "model": one.model.name,
        "cycles": total(one.blocks),
        "peer_cycles": one.peer_cycles,
        "kernels": {name: total(blocks) for name, blocks in one.kernels().items()},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS, help="names or paths")
    parser.add_argument("--core", action="append", choices=CORES, help="by default a76 and a72")
    parser.add_argument("--fast-math", action="store_true", help="for Ulna, and not for the peers")
    parser.add_argument("--alone", action="store_true", help="leave the peers out")
    parser.add_argument("--blocks", action="store_true", help="list the costliest blocks of code")
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()

    cores = [CORES[name] for name in arguments.core or ("a76", "a72")]
    models = [path.resolve() for path in find_all(arguments.models)]
    if not arguments.alone:
        install_peers()
    estimates = estimate(cores, models, arguments.fast_math, arguments.alone)
    if arguments.json:
        print(json.dumps(list(map(to_json, estimates)), indent=2))
        return
    parts = [describe_kernels(one, arguments.blocks) for one in estimates]
    parts += (describe_core([one for one in estimates if one.core == core]) for core in cores)
    print("\n\n".join(parts))


if __name__ == "__main__":
    main()
