"""Optimum's exports of Whisper, GPT-2 and T5 in a plain loop, beside ONNX Runtime."""

import json
import os
from argparse import Namespace
from collections.abc import Sequence
from contextlib import closing
from itertools import product
from pathlib import Path

import numpy as np
import soundfile

import language_models as models
from language_table import TARGET_RATIO, Cell, Table, announce
from plain_loop import OWN, PEER, Greedy, Task, Timing
from remote import Remote
from ulna._text.features import SAMPLE_RATE, WINDOW_SAMPLES, log_mel

FIRST, ENCODER, DECODER, STEP = "load and first result", "encoder", "whole decoder", "each token"
CAPTION = (
    "Milliseconds in a plain `session.run` loop. The ratio is ONNX Runtime's time over Ulna's."
)
TEXT = "The history of the steam engine begins long before anyone put one on a pair of rails."


def whisper(arguments: Namespace) -> Table:
    task = _whisper_task(arguments.recording)
    table = Table(CAPTION)
    targets = {FIRST: 1, ENCODER: TARGET_RATIO, DECODER: TARGET_RATIO, STEP: TARGET_RATIO}
    for threads in arguments.threads:
        tokens, ratios = _race(table, task, threads, arguments.rounds, list(targets))
        for figure, target in targets.items():
            table.require(ratios[figure] >= target, f"Whisper, {figure}, {threads} threads")
    transcript = models.tokenizer(task.folder).decode(tokens, skip_special_tokens=True)
    table.caption += f' Ulna\'s transcript is "{transcript.strip()}"'
    return table


def loops(arguments: Namespace) -> Table:
    gpt2, t5 = models.exported("distilgpt2"), models.exported("t5-small")
    source = np.array(
        [models.tokenizer(t5).encode(f"translate English to German: {TEXT}")], np.int64
    )
    feed = {"input_ids": source, "attention_mask": np.ones_like(source)}
    start = json.loads((t5 / "config.json").read_text())["decoder_start_token_id"]
    tasks = (
        Task(gpt2, {}, models.tokenizer(gpt2).encode(TEXT), arguments.decode_tokens),
        Task(t5, feed, [start], arguments.decode_tokens),
    )
    table = Table(CAPTION)
    for task, threads in product(tasks, arguments.threads):
        _race(table, task, threads, arguments.rounds, [FIRST, STEP])
    return table


def _race(
    table: Table, task: Task, threads: int, rounds: int, figures: Sequence[str]
) -> tuple[list[int], dict[str, float]]:
    """Adds a row for each figure. Returns Ulna's tokens, and each figure's ratio."""
    announce(f"{task.folder.name}, {threads} threads")
    seconds: dict[str, list[dict[str, float]]] = {OWN: [], PEER: []}
    tokens = {}
    # Each round has new processes, so that its first result is a first one.
    for _, engine in product(range(rounds), seconds):
        with closing(Remote(Greedy, engine, task, threads)) as remote:
            load = remote.call("load_seconds")
            first, second = remote.call("run"), remote.call("run")
        seconds[engine].append(_figures(load, first, second))
        tokens[engine] = second.tokens
    table.require(tokens[OWN] == tokens[PEER], f"{task.folder.name}: the same tokens as {PEER}")

    ratios = {}
    for figure in figures:
        best = {name: 1e3 * min(each[figure] for each in times) for name, times in seconds.items()}
        ratios[figure] = best[PEER] / best[OWN]
        row: dict[str, Cell] = {"Model": task.folder.name, "Threads": threads, "Figure": figure}
        table.rows.append({**row, **best, "Ratio": ratios[figure]})
    return tokens[OWN], ratios


def _figures(load_seconds: float, first: Timing, second: Timing) -> dict[str, float]:
    return {
        FIRST: load_seconds + first.encoder + first.prompt + first.decode,
        ENCODER: second.encoder,
        DECODER: second.prompt + second.decode,
        STEP: second.decode / max(len(second.tokens) - 1, 1),
    }


def _whisper_task(recording: Path | None) -> Task:
    recording = recording or Path(os.environ.get("ULNA_MODELS", ""), "inputs/speech_16k.wav")
    if not recording.is_file():
        raise LookupError(f"there is no {recording}; set ULNA_MODELS, or give --recording")
    samples, rate = soundfile.read(recording, WINDOW_SAMPLES, dtype="float32")
    if rate != SAMPLE_RATE or samples.ndim != 1:
        raise LookupError(f"{recording} must have one channel, at {SAMPLE_RATE} Hz")

    folder = models.exported("whisper-tiny")
    settings = json.loads((folder / "generation_config.json").read_text())
    prompt = [
        settings["decoder_start_token_id"],
        settings["lang_to_id"]["<|en|>"],
        settings["task_to_id"]["transcribe"],
        settings["no_timestamps_token_id"],
    ]
    source = {"input_features": log_mel(samples, 80)[None]}
    return Task(folder, source, prompt, settings["max_length"] // 2, settings["eos_token_id"])
