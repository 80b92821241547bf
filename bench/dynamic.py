"""Times what changing shapes, loops and branches cost, beside ONNX Runtime.

Each engine loads a model in a new process, and then serves requests of which most have a new shape.
Exits with status 1 if a figure misses its limit.
"""

import argparse
import itertools
import statistics
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

import dynamic_models as models
from dynamic_races import RACES, Race
from dynamic_worker import LOADERS, Outcome, Trial, in_new_process, load_ulna, mebibytes, timed

NEW_LENGTH_MILLISECONDS = 0.5
GROWTH_MEBIBYTES = 16
MEMORY_RATIO = 1.0


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    limit: float
    detail: str

    @property
    def is_met(self) -> bool:
        return self.value <= self.limit

    def __str__(self) -> str:
        verdict = "" if self.is_met else ", MISSED"
        return f"{self.name}: {self.value:.3g} (limit {self.limit}{verdict}); {self.detail}"


@dataclass(frozen=True)
class Settings:
    threads: int
    rounds: int
    requests: int | None


def run_race(make: Callable[[], Race], settings: Settings) -> Iterator[Figure]:
    """The engines take turns, and each one's best round counts."""
    race = make()
    feeds = race.feeds[: settings.requests]
    rounds: dict[str, list[Outcome]] = {engine: [] for engine in LOADERS}
    for _, engine in itertools.product(range(settings.rounds), rounds):
        trial = Trial(engine, race.model, settings.threads, feeds, race.carried)
        rounds[engine].append(in_new_process(trial))

    def spent(outcome: Outcome) -> float:
        return statistics.mean(outcome.requests) + (outcome.load if race.counts_load else 0)

    own, peer = (min(outcomes, key=spent) for outcomes in rounds.values())
    yield Figure(
        f"{race.name}, time over ONNX Runtime's",
        spent(own) / spent(peer),
        race.limit,
        f"{spent(own):.3f} ms against {spent(peer):.3f}, over {len(feeds)} requests;"
        f" loading takes {own.load:.0f} ms against {peer.load:.0f}",
    )
    yield Figure(
        f"{race.name}, peak memory over ONNX Runtime's",
        own.peak_mebibytes / peer.peak_mebibytes,
        MEMORY_RATIO,
        f"{own.peak_mebibytes:.0f} MiB against {peer.peak_mebibytes:.0f}",
    )
    if race.first_request_limit is not None:
        first = min(outcome.requests[0] for outcome in rounds["ulna"])
        second = min(outcome.repeat for outcome in rounds["ulna"])
        yield Figure(
            f"{race.name}, first request over the second",
            first / second,
            race.first_request_limit,
            f"{first:.3f} ms, then {second:.3f}",
        )
    pairs = zip(itertools.chain(*own.outputs), itertools.chain(*peer.outputs), strict=True)
    yield Figure(
        f"{race.name}, difference from ONNX Runtime's results",
        float(np.max([race.difference(*pair) for pair in pairs])),
        race.tolerance,
        f"the worst of {len(own.outputs)} requests",
    )


def new_lengths(settings: Settings) -> Iterator[Figure]:
    for quantized in (False, True):
        run = load_ulna(models.minilm(quantized), settings.threads)
        run(models.minilm_feed(1, 128))
        extras = []
        for length in np.random.default_rng(0).permutation(range(4, 128, 2))[: settings.requests]:
            feed = models.minilm_feed(1, length)
            first, *repeats = (timed(run, feed)[1] for _ in range(4))
            extras.append(first - statistics.median(repeats))
        name = f"MiniLM {'int8' if quantized else 'float'}, ms added by a new length"
        detail = f"median of {len(extras)}, 90th percentile {np.percentile(extras, 90):.2f}"
        yield Figure(name, statistics.median(extras), NEW_LENGTH_MILLISECONDS, detail)


def many_shapes(settings: Settings) -> Iterator[Figure]:
    run = load_ulna(models.minilm(quantized=True), settings.threads)
    pairs = itertools.product(range(1, 200), repeat=2)
    shapes = sorted(pairs, key=lambda shape: shape[0] * shape[1])[:1000]
    sizes = []
    # The largest comes first, so that the arena is no part of the growth.
    for shape in reversed(shapes):
        run(models.minilm_feed(*shape))
        sizes.append(mebibytes("VmRSS"))
    detail = f"{sizes[99]:.0f} MiB resident after 100 shapes, {sizes[-1]:.0f} after {len(sizes)}"
    yield Figure(
        "MiniLM int8, MiB of growth", max(sizes[99:]) - sizes[99], GROWTH_MEBIBYTES, detail
    )


CASES: dict[str, Callable[[Settings], Iterator[Figure]]] = {
    **{name: partial(run_race, make) for name, make in RACES.items()},
    "new_lengths": new_lengths,
    "many_shapes": many_shapes,
}


def positive(word: str) -> int:
    if (number := int(word)) < 1:
        raise argparse.ArgumentTypeError("it must be at least 1")
    return number


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--cases", nargs="+", choices=CASES, default=list(CASES))
    add("--threads", type=int, default=1)
    add("--rounds", type=positive, default=3, help="how many processes each engine gets")
    add("--requests", type=positive, help="make only the first few requests of each case")
    arguments = parser.parse_args()
    settings = Settings(arguments.threads, arguments.rounds, arguments.requests)

    passed = True
    for name in arguments.cases:
        try:
            for figure in CASES[name](settings):
                print(figure, flush=True)
                passed &= figure.is_met
        except (LookupError, OSError) as error:
            print(f"{name} can't run: {error}", file=sys.stderr)
            passed = False
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
