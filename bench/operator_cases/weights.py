"""Weights that are spread as trained ones are, since that can decide which kernel runs."""

import math
from dataclasses import replace

import numpy as np

from operator_cases.operands import Operand


def weights(*shape: int, type: str = "float32") -> Operand:
    """Constant floats, which keep a product's results about as large as its input."""
    spread = math.sqrt(max(shape) / math.prod(shape))
    return Operand(type, shape, lambda rng: rng.standard_normal(shape, np.float32) * spread, True)


def steps(*shape: int, type: str = "int8", zero: int = 0, bits: int = 8) -> Operand:
    """Constant integers in a bell curve round `zero`, whose tails fill the range of `bits`."""
    half = 2 ** (bits - 1)
    low, high = (1 - half, half - 1) if type == "int8" else (0, 2 * half - 1)

    def draw(rng: np.random.Generator) -> np.typing.ArrayLike:
        return np.clip(np.rint(rng.normal(zero, half / 3.5, shape)), low, high)

    return Operand(type, shape, draw, True, zero=zero)


def channel_steps(*shape: int, axis: int = 0) -> Operand:
    """TFLite's int8 weights, with a scale for each output channel."""
    scale = math.sqrt(shape[axis] / math.prod(shape)) / 36
    return replace(steps(*shape), scale=np.full(shape[axis], scale), axis=axis)
