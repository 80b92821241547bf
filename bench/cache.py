"""Times loading with a warm `cache_dir` beside the peers, and weighs what two processes share."""

import argparse
import multiprocessing
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path

import suite
import ulna
from engines import LITERT, ONNXRUNTIME, OPENVINO, ULNA, Engine, Job
from measure import make_inputs
from text_table import markdown_table

HEADER = [
    "Model",
    "Best peer",
    "Its load ms",
    "Ulna's ms",
    "Share",
    "One process MiB",
    "Two",
    "Added",
]
TRIES = 5


def _serve(pipe: Connection, engine: Engine, job: Job) -> None:
    engine.library()
    start = time.perf_counter()
    run = engine.load(job)
    seconds = time.perf_counter() - start
    run()
    pipe.send(seconds)
    pipe.recv()


@contextmanager
def loaded(engine: Engine, job: Job) -> Iterator[tuple[float, Path]]:
    """A new process that has loaded the model and run it: its load time, and its /proc folder."""
    context = multiprocessing.get_context("spawn")
    pipe, far_end = context.Pipe()
    process = context.Process(target=_serve, args=(far_end, engine, job))
    process.start()
    far_end.close()
    try:
        yield pipe.recv(), Path(f"/proc/{process.pid}")
    finally:
        process.kill()
        process.join()


def load_seconds(engine: Engine, job: Job) -> float:
    times = []
    for _ in range(TRIES):
        with loaded(engine, job) as (seconds, _):
            times.append(seconds)
    return min(times)


def proportional_mebibytes(*processes: Path) -> float:
    lines = [line for p in processes for line in (p / "smaps_rollup").read_text().splitlines()]
    return sum(int(line.split()[1]) for line in lines if line.startswith("Pss:")) / 1024


def measure_model(model: Path, threads: int) -> list[str]:
    job = Job(model, make_inputs(ulna.load(model), {}), threads)
    peers = (LITERT if model.suffix == ".tflite" else ONNXRUNTIME, OPENVINO)
    theirs, peer = min((load_seconds(engine, job), engine.name) for engine in peers)
    with tempfile.TemporaryDirectory() as folder:
        job = replace(job, ulna_options={"cache_dir": folder})
        ours = load_seconds(ULNA, job)
        with loaded(ULNA, job) as (_, first):
            one = proportional_mebibytes(first)
            with loaded(ULNA, job) as (_, second):
                two = proportional_mebibytes(first, second)
    times = [f"{1e3 * theirs:.1f}", f"{1e3 * ours:.1f}", f"{ours / theirs:.1%}"]
    return [model.stem, peer, *times, f"{one:.0f}", f"{two:.0f}", f"{two / one - 1:.0%}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add(
        "models", nargs="*", default=["keras_resnet50_f32", "torch_resnet50"], help="files or names"
    )
    add("--threads", type=int, default=2)
    arguments = parser.parse_args()
    rows = [measure_model(model, arguments.threads) for model in suite.find_all(arguments.models)]
    print(markdown_table(HEADER, rows))


if __name__ == "__main__":
    main()
