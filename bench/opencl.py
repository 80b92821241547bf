"""Times models on the `opencl` back end, and a first result from an empty and a filled cache."""

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path

import suite
from text_table import markdown_table
from tosa import COMMAND

HEADER = ["Model", "Cold start s", "Cached start s", "Share", "Run ms"]


def start_and_run(model: Path, cache: str) -> tuple[float, float]:
    """Seconds until a new process has its first result, and milliseconds for a later one."""
    options = ["--backends=opencl", f"--backend-option=opencl.cache={cache}", "--json"]
    output = subprocess.check_output(
        [COMMAND, "bench", model, *options], env=os.environ | {"POCL_KERNEL_CACHE": "0"}
    )
    times = json.loads(output)
    return (times["load_ms"] + times["first_run_ms"]) / 1e3, times["median_ms"]


def measure_model(model: Path) -> list[str]:
    with tempfile.TemporaryDirectory() as cache:
        cold, _ = start_and_run(model, cache)
        cached, run = start_and_run(model, cache)
    return [model.stem, f"{cold:.2f}", f"{cached:.2f}", f"{cached / cold:.0%}", f"{run:.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "models", nargs="*", default=["mobilenet_v2_224_int8"], help="files or names"
    )
    models = suite.find_all(parser.parse_args().models)
    print(markdown_table(HEADER, [measure_model(model) for model in models]))


if __name__ == "__main__":
    main()
