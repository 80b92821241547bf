"""Inputs and outputs that are sequences, maps or absent, for the native module."""

from collections.abc import Mapping, Sequence
from typing import Any

from ulna._arrays import as_dense, as_input, in_order
from ulna._errors import InvalidArgumentError
from ulna._types import Array, TensorSpec


def as_data(values: object, specs: Sequence[TensorSpec]) -> list[object]:
    """For each input: None, an array, a list of them, or a map's keys and values."""
    return [_as_datum(*pair) for pair in zip(in_order(values, specs, "input"), specs, strict=True)]


def of_map(keys: Array, values: Array) -> dict[Any, Any] | list[dict[Any, Any]]:
    labels = keys.tolist()
    if values.ndim == 1:
        return dict(zip(labels, values.tolist(), strict=True))
    return [dict(zip(labels, row, strict=True)) for row in values.tolist()]


def _as_datum(value: object, spec: TensorSpec) -> object:
    if value is None and spec.is_optional:
        return None
    if spec.container == "tensor":
        return as_input(value, spec)
    subject = f'input "{spec.name}"'
    if spec.key_dtype is None:
        if not isinstance(value, list | tuple):
            raise InvalidArgumentError(f"{subject} needs a list of arrays")
        return [as_input(item, spec) for item in value]
    if not isinstance(value, Mapping):
        raise InvalidArgumentError(f"{subject} needs a dict")
    keys, items = ([_plain(each) for each in side] for side in (value.keys(), value.values()))
    return as_dense(keys, spec.key_dtype, f"each key of {subject}"), as_input(items, spec)


def _plain(value: Any) -> Any:
    return value.item() if hasattr(value, "item") else value
