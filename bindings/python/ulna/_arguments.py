"""Checks of callers' arguments. Each gives the one form that the native module reads."""

import os
import sys
from collections.abc import Iterable, Mapping, Set
from numbers import Real
from operator import index
from typing import Any, Literal, get_args

import numpy as np

from ulna._errors import InvalidArgumentError

MemoryStrategy = Literal["offsets", "blobs", "no_reuse"]


def _wrong(name: str, expected: str, value: object) -> InvalidArgumentError:
    return InvalidArgumentError(f"{name} must be {expected}, but got {value!r:.80}")


def as_text(value: object, name: str) -> str:
    if not isinstance(value, str):
        raise _wrong(name, "a string", value)
    return value


def as_count(value: Any, name: str, bits: int = 31) -> int:
    if not hasattr(value, "__index__") or not 0 <= index(value) < 2**bits:
        raise _wrong(name, f"a whole number from 0 to {2**bits - 1}", value)
    return index(value)


def as_mapping(value: Mapping[str, Any] | None, name: str) -> dict[str, Any]:
    if not isinstance(value, Mapping | None):
        raise _wrong(name, "a dict", value)
    return {as_text(key, f"each key of {name}"): item for key, item in (value or {}).items()}


def as_path(value: object, name: str) -> str:
    if not isinstance(value, str | os.PathLike) or b"\0" in os.fsencode(value):
        raise _wrong(name, "a path", value)
    return os.fsdecode(value)


def as_paths(values: object) -> list[str]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        return [as_path(values, "a back-end path")]
    return [as_path(value, "a back-end path") for value in values]


def as_names(names: object, name: str) -> list[str]:
    if isinstance(names, str):
        return [names]
    if not isinstance(names, Iterable):
        raise _wrong(name, "a list of names", names)
    return [as_text(each, f"each of {name}") for each in names]


def as_backend_names(names: object) -> list[str]:
    if isinstance(names, str):
        return [name.strip() for name in names.split(",")]
    return as_names(names, "backends")


def as_shape(name: str, extents: object) -> list[int]:
    if not isinstance(extents, Iterable):
        raise _wrong(f'the shape of "{name}"', "a sequence of whole numbers", extents)
    return [as_count(extent, f'each extent of "{name}"') for extent in extents]


def as_backend_options(options: Mapping[str, Any] | None) -> dict[str, dict[str, str]]:
    return {
        backend: {
            name: str(value).lower() if isinstance(value, bool) else str(value)
            for name, value in as_mapping(values, f'backend_options["{backend}"]').items()
        }
        for backend, values in as_mapping(options, "backend_options").items()
    }


def as_memory_strategy(name: str) -> str:
    strategies = get_args(MemoryStrategy)
    if as_text(name, "memory_strategy") not in strategies:
        raise _wrong("memory_strategy", f"one of {', '.join(strategies)}", name)
    return name


def as_tolerance(value: object) -> float | None:
    if value is None:
        return None
    if not isinstance(value, Real) or not float(value) >= 0:
        raise _wrong("tolerance", "a number that isn't negative", value)
    return float(value)


def as_real(value: object, name: str) -> float:
    if not isinstance(value, Real) or (isinstance(value, int) and abs(value) > sys.float_info.max):
        raise _wrong(name, "a number", value)
    return float(value)


def as_tokens(values: object, name: str) -> list[int]:
    if isinstance(values, str | bytes | bytearray):
        raise _wrong(name, "tokens, which the model's tokenizer makes from text", values)
    items = values.tolist() if hasattr(values, "tolist") else values
    if not isinstance(items, Iterable) or isinstance(items, Set | Mapping):
        raise _wrong(name, "a list of tokens", values)
    tokens = list(items)
    # Tokenizers give their arrays as a batch of one.
    if len(tokens) == 1 and isinstance(tokens[0], list):
        tokens = tokens[0]
    return [as_count(token, f"each of {name}") for token in tokens]


def as_token_set(values: object, name: str) -> list[int]:
    """For tokens whose order doesn't matter, or one alone."""
    if isinstance(values, int | np.integer):
        return [as_count(values, name)]
    return as_tokens(list(values) if isinstance(values, Set) else values, name)
