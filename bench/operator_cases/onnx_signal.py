"""ONNX's Fourier transforms and their windows, and its suppression of overlapping boxes."""

from typing import Any

import numpy as np

from operator_cases.builders import onnx_case
from operator_cases.operands import Operand, fixed, floats


def boxes(*shape: int) -> Operand:
    """Corners in the unit square."""

    def draw(rng: np.random.Generator) -> Any:
        starts = rng.uniform(0, 0.7, (*shape, 2))
        return np.concatenate([starts, starts + rng.uniform(0.05, 0.3, (*shape, 2))], -1)

    return Operand("float32", (*shape, 4), draw)


def scores(*shape: int) -> Operand:
    """Mostly low, as a detector's are."""
    return Operand("float32", shape, lambda rng: rng.random(shape) ** 20)


CASES = [
    onnx_case("DFT", floats(100, 512, 1), onesided=1),
    onnx_case("DFT", floats(100, 400, 1), onesided=1),
    onnx_case("DFT", floats(64, 257, 2), tolerance=1e-3),
    onnx_case("DFT", floats(64, 256, 2), inverse=1),
    onnx_case("DFT", floats(100, 257, 2), 512, inverse=1, onesided=1),
    onnx_case("DFT", floats(1, 16384, 1)),
    onnx_case("DFT", floats(16, 64, 64, 2), None, 1),
    *(
        onnx_case("STFT", floats(1, samples, 1), hop, fixed(floats(length)), length)
        for samples, length, hop in ((48000, 400, 160), (44100, 2048, 512), (24000, 20, 5))
    ),
    *(
        onnx_case(f"{name}Window", size)
        for name in ("Hann", "Hamming", "Blackman")
        for size in (400, 4096)
    ),
    onnx_case("MelWeightMatrix", 80, 400, 16000, 0.0, 8000.0),
    onnx_case("MelWeightMatrix", 128, 2048, 44100, 20.0, 16000.0),
    *(
        onnx_case(
            "NonMaxSuppression", boxes(1, count), scores(1, classes, count), [most], [0.5], [least]
        )
        for count, classes, most, least in (
            (4420, 1, 200, 0.3),
            (8400, 80, 100, 0.9),
            (1917, 90, 10, 0.0),
            (2000, 1, 2**62, 0.0),
        )
    ),
]
