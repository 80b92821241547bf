"""Loads one model on one engine and serves its requests, in a process that holds nothing else.

It reads a pickled `Trial` from standard input, and writes a pickled `Outcome`.
"""

import pickle
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path

from engines import Array

Feed = dict[str, Array]
Run = Callable[[Feed], Sequence[Array]]

# The outputs of later requests would only add to the peak of memory.
CHECKED_REQUESTS = 3


def load_ulna(model: Path | bytes, threads: int) -> Run:
    session = import_module("ulna").load(model, threads=threads)
    return lambda feed: list(session.run(feed).values())


def load_peer(model: Path | bytes, threads: int) -> Run:
    onnxruntime = import_module("onnxruntime")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    return partial(onnxruntime.InferenceSession(model, options).run, None)


LOADERS = {"ulna": load_ulna, "onnxruntime": load_peer}


@dataclass(frozen=True)
class Trial:
    engine: str
    model: Path | bytes
    threads: int
    feeds: Sequence[Feed]
    carried: Sequence[str] = ()
    """The inputs that take the last outputs of the request before."""


@dataclass(frozen=True)
class Outcome:
    """Times are in milliseconds."""

    load: float
    requests: list[float]
    repeat: float
    """Of the first request, made again straight after it."""
    peak_mebibytes: float
    outputs: list[Sequence[Array]]


def timed(run: Run, feed: Feed) -> tuple[Sequence[Array], float]:
    start = time.perf_counter()
    outputs = run(feed)
    return outputs, 1e3 * (time.perf_counter() - start)


def mebibytes(field: str) -> float:
    """A line of this process's status, such as VmRSS."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{field}:")) / 1024


def serve(trial: Trial) -> Outcome:
    import_module(trial.engine)
    start = time.perf_counter()
    run = LOADERS[trial.engine](trial.model, trial.threads)
    load = 1e3 * (time.perf_counter() - start)

    requests: list[float] = []
    checked: list[Sequence[Array]] = []
    state: Feed = {}
    repeat = 0.0
    for feed in trial.feeds:
        outputs, milliseconds = timed(run, feed | state)
        if not requests:
            repeat = timed(run, feed)[1]
        requests.append(milliseconds)
        own = len(outputs) - len(trial.carried)
        state = dict(zip(trial.carried, outputs[own:], strict=True))
        if len(checked) < CHECKED_REQUESTS:
            checked.append(outputs[:own])
        del outputs
    return Outcome(load, requests, repeat, mebibytes("VmHWM"), checked)


def in_new_process(trial: Trial) -> Outcome:
    done = subprocess.run(
        [sys.executable, __file__], input=pickle.dumps(vars(trial)), capture_output=True
    )
    if done.returncode:
        raise OSError(f"{trial.engine} failed:\n{done.stderr.decode(errors='replace')[-2000:]}")
    return Outcome(**pickle.loads(done.stdout))


if __name__ == "__main__":
    pickle.dump(vars(serve(Trial(**pickle.load(sys.stdin.buffer)))), sys.stdout.buffer)
