"""Times every operator beside its own runtime, ONNX Runtime or LiteRT, and lists the slowest.

Exits with status 1 if a result is wrong, if a step runs on `reference`, or if a case that takes
over 50 microseconds is more than 1.5 times slower than in the peer.
"""

import argparse
import json
import re
import statistics
import sys
from collections.abc import Sequence
from dataclasses import asdict

from operator_cases import all_cases
from operator_cases.builders import Case
from operator_timing import NEGLIGIBLE_MICROSECONDS, ROUNDS, SLOWEST_RATIO, Outcome, measure
from tables import machine
from text_table import markdown_table

Row = tuple[Case, Outcome]
LABEL_WIDTH = 90


def select(cases: Sequence[Case], patterns: Sequence[str], format: str | None) -> list[Case]:
    def is_named(case: Case) -> bool:
        names = (case.operator, case.operator.rpartition(":")[2])
        return any(re.fullmatch(pattern, name) for pattern in patterns for name in names)

    chosen = (case for case in cases if format in (None, case.format))
    return [case for case in chosen if not patterns or is_named(case)]


def table(rows: Sequence[Row]) -> str:
    def cells(case: Case, outcome: Outcome) -> list[str]:
        figures = (outcome.microseconds, 1), (outcome.peer_microseconds, 1), (outcome.ratio, 2)
        return [
            f"{case!s:.{LABEL_WIDTH}}",
            *("" if value is None else f"{value:.{digits}f}" for value, digits in figures),
            " ".join(outcome.kernels)[:40],
        ]

    header = ["Case", "Ulna, µs", "Peer, µs", "Ratio", "Kernels"]
    return markdown_table(header, [cells(*row) for row in rows])


def to_markdown(rows: Sequence[Row], slowest: int | None) -> str:
    """Lists the `slowest` of the cases that take long enough to matter, or else every case."""
    ratios = [outcome.ratio for _, outcome in rows if outcome.ratio]
    shown = rows
    if slowest is not None:
        ranked = (row for row in rows if row[1].matters and row[1].ratio)
        shown = sorted(ranked, key=lambda row: -(row[1].ratio or 0))[:slowest]
    parts = ["The ratio is Ulna's time over that of the operator's own runtime.", table(shown)]
    notes = {
        "The peer can't run": [
            f"{case}: {o.peer_failure:.160}" for case, o in rows if o.peer_failure
        ],
        "On `reference`": [str(case) for case, o in rows if o.on_reference],
        "Failed": [f"{case}: {o.failure:.300}" for case, o in rows if o.failure],
    }
    parts += ["\n- ".join([f"{title}:", *lines]) for title, lines in notes.items() if lines]
    if ratios:
        parts.append(
            f"{len(ratios)} of {len(rows)} cases were compared, with a geometric mean of "
            f"{statistics.geometric_mean(ratios):.2f}. {sum(o.too_slow for _, o in rows)} take "
            f"over {NEGLIGIBLE_MICROSECONDS} µs with a ratio above {SLOWEST_RATIO}."
        )
    return "\n\n".join(parts)


def to_json(rows: Sequence[Row], threads: int) -> str:
    cases = [
        {"format": c.format, "operator": c.operator, "case": c.label, "ratio": o.ratio, **asdict(o)}
        for c, o in rows
    ]
    peers = ("ai-edge-litert", "onnxruntime")
    return json.dumps({"machine": machine(peers), "threads": threads, "cases": cases}, indent=1)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("operators", nargs="*", help="names or regular expressions; by default all")
    parser.add_argument("--format", choices=("onnx", "tflite"))
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    parser.add_argument(
        "--slowest", type=int, help="how many to list; by default 30, or all of those named"
    )
    parser.add_argument("--json", action="store_true", help="print every figure as JSON")
    arguments = parser.parse_args()

    cases = select(all_cases(), arguments.operators, arguments.format)
    if not cases:
        parser.error("no operator has such a name; docs/operators.md lists them")
    rows: list[Row] = []
    for case in cases:
        if sys.stderr.isatty():
            print(f"\r{len(rows)}/{len(cases)} {case.operator}\033[K", end="", file=sys.stderr)
        rows.append((case, measure(case, arguments.threads, arguments.rounds)))
    if sys.stderr.isatty():
        print("\r\033[K", end="", file=sys.stderr)

    slowest = arguments.slowest or (None if arguments.operators else 30)
    print(to_json(rows, arguments.threads) if arguments.json else to_markdown(rows, slowest))
    return int(any(o.failure or o.on_reference or o.too_slow for _, o in rows))


if __name__ == "__main__":
    sys.exit(main())
