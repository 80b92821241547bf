"""An application's own OpenGL ES objects, as the inputs and outputs of `Session.run_gl`."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass

from ulna._arguments import as_count, as_real
from ulna._errors import InvalidArgumentError
from ulna._types import Array, TensorSpec


@dataclass(frozen=True)
class GlBuffer:
    """A tensor's dense elements, from `offset` bytes into a buffer."""

    name: int
    offset: int = 0


@dataclass(frozen=True)
class GlTexture:
    """A 2-D texture with 8 bits to a channel, as an input that is one picture.

    It is stretched to the input's size, and each channel becomes `(pixel - mean) / deviation`, for
    pixels of 0 to 255. That is quantised if the input is.
    """

    name: int
    _: KW_ONLY
    mean: float | Sequence[float]
    """One for all the channels, or one for each in the input's order."""
    deviation: float | Sequence[float]
    bgr: bool = False
    """Whether the input has blue first."""
    bottom_first: bool = False
    """Whether the texture's first row is the picture's bottom one, as it is after rendering."""


def as_operand(
    value: object, spec: TensorSpec, as_array: Callable[[object, TensorSpec], Array]
) -> object:
    """The form that the native module reads."""
    if isinstance(value, GlBuffer):
        return as_count(value.name, "name", 32), as_count(value.offset, "offset", 63)
    if isinstance(value, GlTexture):
        scaling = _channels(value.mean, "mean"), _channels(value.deviation, "deviation")
        return as_count(value.name, "name", 32), *scaling, bool(value.bgr), bool(value.bottom_first)
    return as_array(value, spec)


def _channels(given: float | Sequence[float], name: str) -> list[float]:
    """Those that are left out are NaN, which is refused if the input has such a channel."""
    values = list(given) if isinstance(given, Iterable) else [given] * 4
    if len(values) > 4:
        raise InvalidArgumentError(f"{name} has {len(values)} numbers; a texture has 4 channels")
    return [as_real(value, name) for value in values] + [float("nan")] * (4 - len(values))
