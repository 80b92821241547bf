"""Times models as TOSA: beside Ulna on the original file, and beside Arm's reference model.

Each is exported with `ulna convert`. Ulna's two sides take turns in rounds.
"""

import argparse
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import suite
import ulna
from measure import FULL, QUICK, Schedule, distance, make_inputs
from text_table import markdown_table
from worker import median_seconds

HEADER = ["Model", "Threads", "Original ms", "TOSA ms", "Ratio", "Arm's model ms", "Speed-up"]
COMMAND = Path(ulna.__file__).absolute().parents[2] / "bin" / "ulna"
ARM_PYTHON = Path(sys.prefix) / "tosa" / "bin" / "python"
# Arm's model has no separate load, so its time is that of a whole call: the best of three.
ARM_SCRIPT = """
import pathlib, sys, time
import numpy as np
from tosa_tools import tosa_reference_model as model

folder = pathlib.Path(sys.argv[1])
content = (folder / "model.tosa").read_bytes()
inputs = list(np.load(folder / "inputs.npz").values())
times = []
for _ in range(3):
    start = time.perf_counter()
    outputs, status = model.run(content, inputs)
    times.append(time.perf_counter() - start)
assert status == model.GraphStatus.TOSA_VALID
np.savez(folder / "outputs.npz", min(times), *outputs)
"""


def arm_seconds(folder: Path, session: ulna.Session, threads: int) -> float:
    """Fails unless Arm's model gives the results that `session` does."""
    inputs = make_inputs(session, {})
    np.savez(
        folder / "inputs.npz", *(x.view("i1") if x.dtype == "u1" else x for x in inputs.values())
    )
    subprocess.run(
        [ARM_PYTHON, "-I", "-c", ARM_SCRIPT, folder],
        env={"OMP_NUM_THREADS": str(threads)},
        check=True,
        capture_output=True,
    )
    seconds, *expected = np.load(folder / "outputs.npz").values()
    for ours, theirs in zip(session.run(inputs).values(), expected, strict=True):
        if distance([ours], [theirs.view(ours.dtype)]) > (1e-4 if ours.dtype.kind == "f" else 0):
            raise RuntimeError("Ulna and Arm's reference model disagree")
    return float(seconds)


def measure_model(model: Path, threads: int, schedule: Schedule) -> list[str]:
    with tempfile.TemporaryDirectory() as name:
        export = Path(name) / "model.tosa"
        subprocess.run([COMMAND, "convert", model, export], check=True, stdout=subprocess.DEVNULL)
        sessions = [ulna.load(path, threads=threads) for path in (model, export)]
        arm = arm_seconds(Path(name), sessions[1], threads)
        runs = [partial(session.run, make_inputs(session, {})) for session in sessions]
        rounds = [
            [median_seconds(run, schedule.round_seconds) for run in runs]
            for _ in range(schedule.rounds)
        ]
    original, tosa = (min(times) for times in zip(*rounds, strict=True))
    return [
        model.stem,
        str(threads),
        f"{1e3 * original:.3f}",
        f"{1e3 * tosa:.3f}",
        f"{tosa / original:.2f}",
        f"{1e3 * arm:.0f}",
        f"{arm / tosa:.0f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("models", nargs="*", default=["mobilenet_v2_224_int8"], help="files or names")
    add("--threads", type=int, nargs="+", default=[1, 2])
    add("--quick", action="store_true", help="time Ulna for about a second a row")
    arguments = parser.parse_args()
    schedule = QUICK if arguments.quick else FULL
    rows = [
        measure_model(model, threads, schedule)
        for model in suite.find_all(arguments.models)
        for threads in arguments.threads
    ]
    print(markdown_table(HEADER, rows))


if __name__ == "__main__":
    main()
