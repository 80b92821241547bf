"""SmolLM2's speed and memory in Ulna, ONNX Runtime GenAI and llama.cpp."""

import time
from argparse import Namespace
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from itertools import product
from pathlib import Path

import numpy as np
import onnx

import language_models as models
from language_engines import GenAi, LlamaCpp, Ulna
from language_table import TARGET_RATIO, Cell, Table, announce
from remote import EngineError, Remote

OWN, GENAI, LLAMA = "Ulna", "ONNX Runtime GenAI", "llama.cpp"
Figures = dict[str, float]
"""By engine."""


def speed(arguments: Namespace) -> Table:
    prompt, count = _prompt(arguments.prompt_tokens), arguments.decode_tokens
    table = Table(
        f"Tokens a second for a prompt of {len(prompt)} and then {count} decoded, peak MiB, and "
        "the weights that decoding reads as a percentage of the measured memory bandwidth. The "
        "ratio is Ulna's speed over the faster peer's, or its memory over ONNX Runtime GenAI's."
    )
    bandwidths = {threads: read_bandwidth(threads) for threads in arguments.threads}
    for size, threads in product(arguments.sizes, arguments.threads):
        with _engines(table, size, threads, len(prompt) + count + 2) as engines:
            reading, decoding = dict.fromkeys(engines, 0.0), dict.fromkeys(engines, 0.0)
            for round_number, (name, engine) in product(
                range(arguments.rounds + 1), engines.items()
            ):
                speeds = engine.call("read", prompt), engine.call("decode", count)
                # A process's first generation also plans and packs.
                if round_number:
                    reading[name] = max(reading[name], speeds[0])
                    decoding[name] = max(decoding[name], speeds[1])
            peaks = {name: engine.call("peak_mebibytes") for name, engine in engines.items()}

        for figure, best in (("prompt", reading), ("decode", decoding)):
            ratio = _lead(best)
            table.rows.append(_row(size, threads, figure, best) | {"Ratio": ratio})
            table.require(ratio >= TARGET_RATIO, f"{size} {figure}, {threads} threads")
        ratio = peaks[OWN] / peaks[GENAI]
        table.rows.append(_row(size, threads, "peak MiB", peaks) | {"Ratio": ratio})
        table.require(ratio <= 1, f"{size} peak memory, {threads} threads")

        files = _weight_bytes(size)
        shares = {
            name: 100 * decoding[name] * files[name] / bandwidths[threads] for name in decoding
        }
        table.rows.append(_row(size, threads, f"% of {bandwidths[threads] / 1e9:.1f} GB/s", shares))
    return table


def context(arguments: Namespace) -> Table:
    """Only the last of the thread counts, since each engine must first read the whole context."""
    prompt, threads = _prompt(arguments.context_tokens), arguments.threads[-1]
    count = max(arguments.decode_tokens // arguments.rounds, 1)
    table = Table(f"Tokens a second that are decoded after a context of {len(prompt)}.")
    for size in arguments.sizes:
        capacity = len(prompt) + count * (arguments.rounds + 1) + 2
        with _engines(table, size, threads, capacity) as engines:
            for engine in engines.values():
                engine.call("read", prompt)
                engine.call("decode", count)
            best = dict.fromkeys(engines, 0.0)
            for _, (name, engine) in product(range(arguments.rounds), engines.items()):
                best[name] = max(best[name], engine.call("decode", count))
        table.rows.append(_row(size, threads, "decode", best) | {"Ratio": _lead(best)})
    return table


def read_bandwidth(threads: int) -> float:
    """Bytes a second, in the best of several passes over an array that no cache holds.

    A core reads faster from several places at once, as BLAS does in a matrix-vector product.
    """
    width = 4096
    parts = np.array_split(np.ones((2**27 // width, width), np.float32), threads)
    vector = np.ones(width, np.float32)
    times = []
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(10):
            start = time.perf_counter()
            list(pool.map(lambda part: part @ vector, parts))
            times.append(time.perf_counter() - start)
    return sum(part.nbytes for part in parts) / min(times)


@contextmanager
def _engines(table: Table, size: str, threads: int, capacity: int) -> Iterator[dict[str, Remote]]:
    """llama.cpp is left out, as a miss, if its build doesn't work on this processor."""
    folder, gguf = models.smollm2(size), models.smollm2_gguf(size)
    announce(f"SmolLM2-{size}, {threads} threads")
    with ExitStack() as stack:
        engines = {
            name: stack.enter_context(closing(Remote(kind, model, threads, capacity)))
            for name, kind, model in (
                (OWN, Ulna, folder),
                (GENAI, GenAi, folder),
                (LLAMA, LlamaCpp, gguf),
            )
        }
        try:
            engines[LLAMA].call("read", _prompt(2))
        except EngineError as error:
            table.require(False, f"{LLAMA} on {size}: {error}")
            del engines[LLAMA]
        yield engines


def _prompt(length: int) -> list[int]:
    return [int(token) for token in np.random.default_rng(0).integers(100, 40000, length)]


def _lead(speeds: Figures) -> float:
    return speeds[OWN] / max(speed for name, speed in speeds.items() if name != OWN)


def _row(size: str, threads: int, figure: str, figures: Figures) -> dict[str, Cell]:
    return {"Model": f"SmolLM2-{size}", "Threads": threads, "Figure": figure, **figures}


def _weight_bytes(size: str) -> dict[str, int]:
    """What the matrix products of one token read, as each engine's file stores it."""
    builder_bytes = _product_bytes(models.smollm2(size) / "model.onnx")
    return {
        OWN: builder_bytes,
        GENAI: builder_bytes,
        LLAMA: models.smollm2_gguf(size).stat().st_size,
    }


def _product_bytes(path: Path) -> int:
    graph = onnx.load(path, load_external_data=False).graph
    read = {name for node in graph.node if node.op_type == "MatMulNBits" for name in node.input}
    places = (
        onnx.external_data_helper.ExternalDataInfo(tensor)
        for tensor in graph.initializer
        if tensor.name in read
    )
    return sum(place.length or 0 for place in places)
