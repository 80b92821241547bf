"""Descriptions of operands. Their elements are drawn only when a case is built."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import numpy.typing as npt

from engines import Array

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Operand:
    type: str
    shape: Shape
    draw: Callable[[np.random.Generator], npt.ArrayLike]
    constant: bool = False
    scale: Any = None
    """In TFLite, one number, or one for each index of `axis`."""
    zero: int = 0
    axis: int = 0
    variable: bool = False

    def array(self, rng: np.random.Generator) -> Array:
        return np.asarray(self.draw(rng), self.type, order="C")

    def __str__(self) -> str:
        return f"{self.type}[{','.join(map(str, self.shape))}]"


def floats(*shape: int, low: float = -1, high: float = 1, type: str = "float32") -> Operand:
    return Operand(type, shape, lambda rng: rng.random(shape, np.float32) * (high - low) + low)


def integers(*shape: int, low: int = 0, high: int = 100, type: str = "int64") -> Operand:
    """From `low` up to, and without, `high`."""
    return Operand(type, shape, lambda rng: rng.integers(low, high, shape))


def flags(*shape: int, share: float = 0.5) -> Operand:
    """Booleans, of which about `share` are true."""
    return Operand("bool", shape, lambda rng: rng.random(shape) < share)


def quantized(
    *shape: int,
    type: str = "int8",
    scale: Any = None,
    zero: int | None = None,
    axis: int = 0,
    low: int | None = None,
    high: int | None = None,
) -> Operand:
    """Steps over the type's whole range. By default they stand for numbers from -4 to 4."""
    limits = np.iinfo(np.dtype(type))
    count = limits.max - limits.min + 1
    low, high = limits.min if low is None else low, limits.max + 1 if high is None else high
    return replace(
        integers(*shape, low=low, high=high, type=type),
        scale=8 / count if scale is None else scale,
        zero=limits.min + count // 2 if zero is None else zero,
        axis=axis,
    )


def values(type: str, *shape: int) -> Operand:
    """Usual values of any type. Integers of 8 and 16 bits are quantised."""
    if type.startswith("float"):
        return floats(*shape, low=-4, high=4, type=type)
    if type in ("int8", "uint8", "int16"):
        return quantized(*shape, type=type)
    return flags(*shape) if type == "bool" else integers(*shape, type=type)


def given(elements: npt.ArrayLike, type: str | None = None) -> Operand:
    """An input with these elements."""
    array = np.asarray(elements, type)
    return Operand(array.dtype.name, array.shape, lambda _: array)


def fixed(operand: Operand) -> Operand:
    """The same as a constant of the model."""
    return replace(operand, constant=True)


def state(operand: Operand) -> Operand:
    """The same as one of TFLite's variable tensors, which start at zero."""
    return replace(operand, variable=True)
