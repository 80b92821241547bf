"""Times TFLite models through Ulna's LiteRT delegate, beside Ulna itself. They take turns."""

import argparse
from pathlib import Path

import suite
import ulna
from engines import DELEGATE, ULNA, Job
from measure import FULL, distance, make_inputs
from text_table import markdown_table
from worker import Worker

HEADER = ["Model", "Threads", "Direct ms", "Delegate ms", "Ratio"]


def measure_model(model: Path, threads: int) -> list[str]:
    job = Job(model, make_inputs(ulna.load(model), {}), threads)
    workers = [Worker(engine, job) for engine in (ULNA, DELEGATE)]
    try:
        if distance(*(worker.first_run().outputs for worker in workers)) > 1e-4:
            raise RuntimeError("the delegate's results differ")
        rounds = [[w.round_median(FULL.round_seconds) for w in workers] for _ in range(FULL.rounds)]
    finally:
        for worker in workers:
            worker.close()
    direct, delegated = (1e3 * min(times) for times in zip(*rounds, strict=True))
    return [
        model.stem,
        str(threads),
        f"{direct:.2f}",
        f"{delegated:.2f}",
        f"{delegated / direct:.2f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "models", nargs="*", default=["mobilenet_v2_224_int8"], help="files or names"
    )
    models = suite.find_all(parser.parse_args().models)
    print(markdown_table(HEADER, [measure_model(m, threads) for m in models for threads in (1, 2)]))


if __name__ == "__main__":
    main()
