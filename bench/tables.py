"""The results as Markdown and as JSON."""

import platform
import statistics
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, fields
from importlib.metadata import version
from pathlib import Path
from typing import Any

import ulna
from engines import ENGINES, ULNA
from measure import Result
from text_table import markdown_table

RATIO_CAP = 2
PEER_PACKAGES = ("ai-edge-litert", "onnxruntime", "openvino", "MNN", "ncnn")


@dataclass(frozen=True)
class Row:
    model: str
    threads: int
    results: dict[str, Result]

    @property
    def ratio(self) -> float | None:
        """The fastest peer's time over Ulna's."""
        times = {name: result.seconds for name, result in self.results.items() if result.seconds}
        own = times.pop(ULNA.name, None)
        return min(times.values()) / own if own and times else None


def machine(peers: Sequence[str] = PEER_PACKAGES) -> dict[str, str]:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return {
        "processor": next(names, platform.machine()),
        "ulna": ulna.__version__,
        **{package: version(package) for package in peers},
    }


def summary(rows: Sequence[Row]) -> dict[str, float]:
    ratios = [row.ratio for row in rows if row.ratio]
    if not ratios:
        return {}
    return {
        "geometric_mean": statistics.geometric_mean(ratios),
        "capped_geometric_mean": statistics.geometric_mean(min(r, RATIO_CAP) for r in ratios),
        "lowest": min(ratios),
    }


def to_json(
    rows: Sequence[Row], hardware: dict[str, str], options: dict[str, Any]
) -> dict[str, Any]:
    def entry(row: Row) -> dict[str, Any]:
        engines = {name: {"seconds": r.seconds, **asdict(r)} for name, r in row.results.items()}
        return {"model": row.model, "threads": row.threads, "ratio": row.ratio, "engines": engines}

    return {
        "machine": hardware,
        "options": options,
        "rows": [entry(row) for row in rows],
        "ratios": summary(rows),
    }


def from_json(results: dict[str, Any]) -> list[Row]:
    def result(figures: dict[str, Any]) -> Result:
        return Result(**{field.name: figures[field.name] for field in fields(Result)})

    return [
        Row(row["model"], row["threads"], {name: result(r) for name, r in row["engines"].items()})
        for row in results["rows"]
    ]


def to_markdown(rows: Sequence[Row], hardware: dict[str, str]) -> str:
    names = [engine.name for engine in ENGINES]
    speed = [
        [*_cells(row, _run_time), "" if row.ratio is None else f"{row.ratio:.2f}"] for row in rows
    ]
    failures = [
        f"- {name} on {row.model}, {row.threads} threads: {result.failure:.300}"
        for row in rows
        for name, result in row.results.items()
        if result.failure
    ]
    parts = [
        ", ".join(f"{name} {value}" for name, value in hardware.items()),
        "Milliseconds for one run. The ratio is the fastest peer's time over Ulna's.",
        markdown_table(["Model", "Threads", *names, "Ratio"], speed),
        _summary_line(summary(rows)),
        "Milliseconds to load and run once, and the MiB that this adds to peak memory.",
        markdown_table(["Model", "Threads", *names], [_cells(row, _load_cost) for row in rows]),
        "\n".join(failures),
    ]
    return "\n\n".join(part for part in parts if part)


def _summary_line(ratios: dict[str, float]) -> str:
    if not ratios:
        return ""
    return (
        f"Geometric mean {ratios['geometric_mean']:.2f} "
        f"({ratios['capped_geometric_mean']:.2f} with each ratio capped at {RATIO_CAP}), "
        f"lowest {ratios['lowest']:.2f}."
    )


def _run_time(result: Result) -> str:
    return f"{1e3 * (result.seconds or 0):.3f}"


def _load_cost(result: Result) -> str:
    return f"{1e3 * (result.load_seconds or 0):.1f} / {(result.added_bytes or 0) / 2**20:.1f}"


def _cells(row: Row, describe: Callable[[Result], str]) -> list[str]:
    def cell(result: Result | None) -> str:
        if result is None:
            return ""
        return "failed" if result.failure else describe(result)

    results = [row.results.get(engine.name) for engine in ENGINES]
    return [row.model.replace("|", r"\|"), str(row.threads), *map(cell, results)]
