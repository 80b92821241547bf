"""An engine that runs one job in a process of its own, and the time and memory that it takes."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from engines import Array, Engine, Job
from remote import Remote

LEAST_RUNS = 3


@dataclass(frozen=True)
class FirstRun:
    outputs: list[Array]
    seconds: float
    """To load the model and run it once, with the library already imported."""
    added_bytes: int
    """How far that raised the peak of resident memory."""


class Worker(Remote):
    def __init__(self, engine: Engine, job: Job) -> None:
        super().__init__(_Loaded, engine, job)

    def first_run(self) -> FirstRun:
        result: FirstRun = self.call("first_run")
        return result

    def round_median(self, seconds: float) -> float:
        return float(self.call("round_median", seconds))


class _Loaded:
    def __init__(self, engine: Engine, job: Job) -> None:
        job = engine.converted(job)
        engine.library()
        before = reset_peak()
        start = time.perf_counter()
        self._run = engine.load(job)
        outputs = self._run()
        seconds = time.perf_counter() - start
        added_bytes = peak_bytes() - before
        self._first = FirstRun([np.array(output) for output in outputs], seconds, added_bytes)

    def first_run(self) -> FirstRun:
        return self._first

    def round_median(self, seconds: float) -> float:
        return median_seconds(self._run, seconds)


def reset_peak() -> int:
    """Lowers this process's peak memory to what is resident now, and returns it."""
    Path("/proc/self/clear_refs").write_text("5")
    return peak_bytes()


def peak_bytes() -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return 1024 * next(int(line.split()[1]) for line in lines if line.startswith("VmHWM:"))


def median_seconds(run: Callable[[], object], seconds: float) -> float:
    """Runs for about `seconds`, and returns the median time of a run."""
    run()  # Refills the caches, and wakes the engine's threads.
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(times) < LEAST_RUNS or time.perf_counter() < deadline:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times)
