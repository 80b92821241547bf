"""Times models on the GPU back ends, and a first result from an empty and a filled cache."""

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path

import suite
from text_table import markdown_table
from tosa import COMMAND

HEADER = ["Model", "Back end", "Cold start s", "Cached start s", "Run ms", "Tuned ms"]
NO_DRIVER_CACHES = {
    "POCL_KERNEL_CACHE": "0",
    "CUDA_CACHE_DISABLE": "1",
    "__GL_SHADER_DISK_CACHE": "0",
}


def start_and_run(model: Path, backend: str, *options: str) -> tuple[float, float]:
    """Seconds until a new process has its first result, and milliseconds for a later one."""
    flags = [f"--backend-option={backend}.{option}" for option in options]
    output = subprocess.check_output(
        [COMMAND, "bench", model, f"--backends={backend}", "--json", *flags],
        env=os.environ | NO_DRIVER_CACHES,
    )
    times = json.loads(output)
    return (times["load_ms"] + times["first_run_ms"]) / 1e3, times["median_ms"]


def measure_model(model: Path, backend: str) -> list[str]:
    with tempfile.TemporaryDirectory() as cache:
        cold, _ = start_and_run(model, backend, f"cache={cache}")
        cached, run = start_and_run(model, backend, f"cache={cache}")
        _, tuned = start_and_run(model, backend, f"cache={cache}", "tune=on")
    return [model.stem, backend, *(f"{figure:.2f}" for figure in (cold, cached, run, tuned))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "models", nargs="*", default=["mobilenet_v2_224_int8"], help="files or names"
    )
    parser.add_argument("--backends", nargs="+", choices=["gles", "opencl"], default=["opencl"])
    arguments = parser.parse_args()
    models = suite.find_all(arguments.models)
    rows = [measure_model(model, backend) for model in models for backend in arguments.backends]
    print(markdown_table(HEADER, rows))


if __name__ == "__main__":
    main()
