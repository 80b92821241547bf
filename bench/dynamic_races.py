"""What bench/dynamic.py asks of both engines, and the limit that Ulna is held to in each case."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

import dynamic_models as models
import suite
from dynamic_worker import Feed, load_peer
from engines import Array

# A first request also touches the arena's pages, and finds the caches cold.
FIRST_REQUEST_RATIO = 1.5


def relative_difference(actual: Array, expected: Array) -> float:
    if actual.shape != expected.shape:
        return math.inf
    wide = expected.astype(np.float64)
    return float(np.linalg.norm(actual - wide) / max(float(np.linalg.norm(wide)), 1e-30))


def spectral_difference(actual: Array, expected: Array) -> float:
    """Compares the lengths and the timbre of speech, which is all that two engines can share.

    One rounding of the pitch changes the phase of all that follows.
    """

    def log_spectrum(samples: Array) -> Array:
        frames = samples.ravel()[: samples.size // 256 * 256].reshape(-1, 256)
        magnitudes = np.abs(np.fft.rfft(frames * np.hanning(256)))
        spectrum: Array = np.log(np.median(magnitudes, axis=0) + 1e-6)
        return spectrum

    timbre = float(np.abs(log_spectrum(actual) - log_spectrum(expected)).mean())
    return max(timbre, 5 * abs(actual.size / expected.size - 1))


@dataclass(frozen=True)
class Race:
    name: str
    model: Path | bytes
    feeds: Sequence[Feed]
    limit: float = 0.9
    """Of Ulna's time over ONNX Runtime's. First requests count."""
    counts_load: bool = False
    first_request_limit: float | None = FIRST_REQUEST_RATIO
    carried: Sequence[str] = ()
    difference: Callable[[Array, Array], float] = relative_difference
    tolerance: float = 1e-3


def lengths(least: int, most: int, count: int) -> list[int]:
    """Spread evenly, and then shuffled. No two are the same."""
    spread = np.linspace(least, most, count).round()
    return [int(length) for length in np.random.default_rng(0).permutation(spread)]


def diacritiser() -> Race:
    feeds = [models.diacritiser_feed(length) for length in lengths(20, 400, 30)]
    return Race("Piper's diacritiser", models.diacritiser(), feeds)


def recurrent(operator: str) -> Race:
    feeds = [models.recurrent_feed(steps) for steps in lengths(9500, 10500, 8)]
    return Race(f"{operator} of 10,000 steps", models.recurrent_layer(operator), feeds)


def minilm() -> Race:
    feeds = [models.minilm_feed(1, length) for length in lengths(6, 65, 60)]
    return Race("MiniLM int8", models.minilm(quantized=True), feeds, tolerance=0.15)


def minilm_load() -> Race:
    return Race(
        "Loading MiniLM int8, with its first request",
        models.minilm(quantized=True),
        [models.minilm_feed(1, 32)],
        limit=1.0,
        counts_load=True,
        tolerance=0.15,
    )


def kokoro() -> Race:
    feeds = [models.kokoro_feed(length) for length in lengths(12, 42, 4)]
    # ONNX Runtime differs from itself by up to 0.17 when the style changes by half a percent.
    return Race(
        "Kokoro int8", models.kokoro(), feeds, difference=spectral_difference, tolerance=0.3
    )


def inserts_in_a_loop() -> Race:
    item = np.arange(256, dtype=np.float32)
    feeds = [{"count": np.array(count), "x": item} for count in lengths(4900, 5100, 5)]
    model = models.inserting_loop()
    return Race("5,000 SequenceInserts in a Loop", model, feeds, first_request_limit=None)


def inserts_as_nodes() -> Race:
    feeds = [{"x": np.arange(width, dtype=np.float32)} for width in lengths(250, 262, 5)]
    model = models.inserting_nodes(5000)
    return Race("5,000 SequenceInsert nodes", model, feeds, first_request_limit=None)


def voice() -> Race:
    feeds = [models.voice_feed(length) for length in lengths(20, 160, 10)]
    return Race("Piper's voice", models.voice(), feeds)


def recogniser() -> Race:
    feeds = [models.recogniser_feed(width) for width in lengths(100, 900, 20)]
    return Race("RapidOCR's text recogniser", models.recogniser(), feeds)


def gpt2() -> Race:
    if not models.GPT2.is_file():
        raise LookupError(f"there is no {models.GPT2}; run `make bench-models`")
    tokens = itertools.islice(models.greedy_tokens(load_peer(models.GPT2, 1)), 64)
    start = len(models.GPT2_PROMPT)
    feeds = [models.gpt2_feed(models.GPT2_PROMPT, 0) | models.gpt2_empty_cache()]
    feeds += [models.gpt2_feed([token], past) for past, token in enumerate(tokens, start)]
    return Race("DistilGPT-2", models.GPT2, feeds, limit=1.0, carried=models.GPT2_CACHE)


def nms() -> Race:
    (ultraface,) = suite.find("ultraface_rfb_320")
    with Image.open(ultraface.parents[1] / "inputs/grace_hopper.bmp") as photograph:
        portrait = np.asarray(photograph.convert("RGB").resize((40, 48)))
    feeds = list(models.crowds(portrait, 100))
    return Race("UltraFace with NMS", models.detector_with_nms(ultraface), feeds, limit=1.0)


def branches() -> Race:
    (model,) = suite.find("silero_vad")
    feed: Feed = {
        "input": np.random.default_rng(0).uniform(-1, 1, (1, 576)).astype(np.float32),
        "state": np.zeros((2, 1, 128), np.float32),
        "sr": np.array(16000, np.int64),
    }
    name = "Silero VAD with its branches"
    return Race(name, model, [feed] * 2000, limit=1.0, first_request_limit=None)


RACES: dict[str, Callable[[], Race]] = {
    "diacritiser": diacritiser,
    **{operator.lower(): partial(recurrent, operator) for operator in models.GATES},
    "minilm": minilm,
    "kokoro": kokoro,
    "inserts_in_a_loop": inserts_in_a_loop,
    "inserts_as_nodes": inserts_as_nodes,
    "voice": voice,
    "recogniser": recogniser,
    "gpt2": gpt2,
    "nms": nms,
    "minilm_load": minilm_load,
    "branches": branches,
}
