"""Times Ulna against itself: what `exact` costs, what `fast_math` gains, and how batches scale.

Each model is tried with whichever of the three apply to it. The two sides take turns in rounds.
"""

import argparse
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import suite
import ulna
from measure import FULL, QUICK, Schedule, distance, is_quantized, make_inputs
from text_table import markdown_table
from worker import median_seconds

BATCH = 10
SETTINGS = ("exact", "fast_math", "batch")
HEADER = ["Model", "Setting", "Default ms", "ms", "Time ratio", "Arena ratio", "Relative L2"]


def variants(session: ulna.Session) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each setting that applies, with its arguments for `ulna.load`."""
    name = "exact" if is_quantized(session) else "fast_math"
    yield name, {name: True}
    if all(spec.shape and spec.shape[0] == -1 for spec in session.inputs):
        shapes = {spec.name: (BATCH, *spec.default_shape[1:]) for spec in session.inputs}
        yield "batch", {"shapes": shapes}


def compare(
    default: ulna.Session, other: ulna.Session, shapes: dict[str, Any], schedule: Schedule
) -> list[str]:
    runs = [
        partial(default.run, make_inputs(default, {})),
        partial(other.run, make_inputs(other, shapes)),
    ]
    rounds = [
        [median_seconds(run, schedule.round_seconds) for run in runs]
        for _ in range(schedule.rounds)
    ]
    before, after = (min(times) for times in zip(*rounds, strict=True))
    arenas = [session.report().memory.arena_bytes for session in (default, other)]
    expected, outputs = (list(run().values()) for run in runs)
    return [
        f"{1e3 * before:.3f}",
        f"{1e3 * after:.3f}",
        f"{after / before:.2f}",
        f"{arenas[1] / arenas[0]:.2f}" if arenas[0] else "",
        "" if shapes else f"{distance(outputs, expected):.1e}",
    ]


def measure_model(model: Path, arguments: argparse.Namespace) -> Iterator[list[str]]:
    load = partial(ulna.load, model, threads=arguments.threads, isa=arguments.isa)
    default = load()
    schedule = QUICK if arguments.quick else FULL
    for name, options in variants(default):
        if arguments.only in (None, name):
            figures = compare(default, load(**options), options.get("shapes", {}), schedule)
            yield [model.stem, f"batch {BATCH}" if name == "batch" else name, *figures]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("models", nargs="*", default=["published"], help="files, names, published or generated")
    add("--only", choices=SETTINGS)
    add("--threads", type=int, default=1)
    add("--isa", help="hold Ulna to one instruction set")
    add("--quick", action="store_true", help="take about a second a row")
    arguments = parser.parse_args()
    models = suite.find_all(arguments.models)
    print(markdown_table(HEADER, [row for m in models for row in measure_model(m, arguments)]))


if __name__ == "__main__":
    main()
