"""Turns whatever callers pass into the dense arrays that the native module takes, or refuses it."""

from collections.abc import Iterable, Mapping, Sequence
from importlib import import_module
from typing import Any

import numpy as np

from ulna import _native
from ulna._errors import InvalidArgumentError, UnsupportedError
from ulna._types import Array, TensorSpec


def dtype_named(name: str) -> np.dtype[Any]:
    if name == "string":
        return np.dtype(object)
    if name == "bfloat16" or "_" in name or name.endswith(("int2", "int4")):
        try:
            scalar: type[np.generic] = getattr(import_module("ml_dtypes"), name)
            return np.dtype(scalar)
        except (ImportError, AttributeError):
            raise UnsupportedError(
                f"NumPy has no {name} of its own; add it with `pip install -U ml_dtypes`"
            ) from None
    return np.dtype(name)


def of_strings(items: Sequence[str], shape: tuple[int, ...]) -> Array:
    return np.array(items, object).reshape(shape)


def in_order(values: object, specs: Sequence[TensorSpec], role: str) -> list[object]:
    """One value for each of `specs`, from a mapping, a list or tuple, or a lone array."""
    if isinstance(values, Mapping):
        return _from_mapping(values, specs, role)
    items = list(values) if isinstance(values, list | tuple) else [values]
    if len(items) != len(specs):
        plural = "" if len(specs) == 1 else "s"
        raise InvalidArgumentError(
            f"the model has {len(specs)} {role}{plural} ({_names(specs)}) but got {len(items)}"
        )
    return items


def as_input(value: object, spec: TensorSpec) -> Array:
    return as_dense(value, spec.dtype, f'input "{spec.name}"')


def as_dense(value: object, dtype: np.dtype[Any], subject: str) -> Array:
    """`value` as a dense array of `dtype`. Arrays keep their type; Python numbers take `dtype`."""
    if dtype.kind == "O":
        return _as_strings(value, subject)
    array = _view(value, subject)
    if _is_untyped(value):
        array = _from_python_numbers(array, dtype, subject)
    _require_tensor(array, dtype, subject)
    return np.require(array, dtype, ["C_CONTIGUOUS", "ALIGNED"])


def as_output(value: object, spec: TensorSpec) -> Array:
    """A view of the caller's own memory. A copy would hide the result from them."""
    subject = f'the buffer for output "{spec.name}"'
    if not isinstance(value, np.ndarray | memoryview) and not hasattr(value, "__dlpack__"):
        raise InvalidArgumentError(f"{subject} must be an array, but got {type(value).__name__}")
    array = _view(value, subject)
    _require_tensor(array, spec.dtype, subject)
    if _is_dlpack(value) and not array.flags.writeable and _exports_as_writable(value):
        array = np.asarray(_Writable(array))
    needs = {
        "writable": array.flags.writeable,
        "C-contiguous": array.flags.c_contiguous,
        "aligned": array.flags.aligned,
        "in native byte order": array.dtype.isnative,
    }
    if missing := [need for need, met in needs.items() if not met]:
        raise InvalidArgumentError(
            f"{subject} must be {' and '.join(missing)}; make it with numpy.empty"
        )
    return array


class _Exporter:
    """NumPy 1 looks for `__dlpack__` on the type alone, and a proxy has it on the object."""

    def __init__(self, tensor: Any) -> None:
        self._tensor = tensor

    def __dlpack__(self, **options: Any) -> Any:
        return self._tensor.__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self._tensor.__dlpack_device__()


class _Writable:
    """NumPy makes a DLPack tensor read-only if either side is too old to say whether it is."""

    def __init__(self, array: Array) -> None:
        self._array = array
        address, _ = array.__array_interface__["data"]
        self.__array_interface__ = array.__array_interface__ | {"data": (address, False)}


def _is_dlpack(value: object) -> bool:
    return hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray)


def _exports_as_writable(tensor: Any) -> bool:
    try:
        capsule = tensor.__dlpack__(max_version=(1, 0))
    except TypeError:
        # DLPack's older form has no flag. A library refuses it for data that is read-only.
        return True
    return not _native.is_marked_read_only(capsule)


def _as_strings(value: object, subject: str) -> Array:
    array = np.array(value, object, order="C")
    for item in array.flat:
        if not isinstance(item, str | bytes):
            raise InvalidArgumentError(f"{subject} needs strings but got {item!r:.80}")
        try:
            if isinstance(item, str):
                item.encode(errors="surrogateescape")
        except UnicodeEncodeError as error:
            raise InvalidArgumentError(f"{subject} isn't text: {error}") from None
    _require_tensor(array, array.dtype, subject)
    return array


def _names(specs: Iterable[TensorSpec]) -> str:
    return ", ".join(f'"{spec.name}"' for spec in specs)


def _from_mapping(
    values: Mapping[Any, object], specs: Sequence[TensorSpec], role: str
) -> list[object]:
    # Names come last, so that one wins over another tensor's alias.
    places = {alias: place for place, spec in enumerate(specs) for alias in spec.aliases}
    places |= {spec.name: place for place, spec in enumerate(specs)}
    found: dict[int, object] = {}
    for name, value in values.items():
        if name not in places:
            raise InvalidArgumentError(
                f'the model has no {role} named "{name}"; its {role}s are {_names(specs)}'
            )
        if places[name] in found:
            raise InvalidArgumentError(
                f'{role} "{specs[places[name]].name}" is given twice, under two of its names'
            )
        found[places[name]] = value
    if missing := [
        spec
        for place, spec in enumerate(specs)
        if place not in found and not (spec.is_optional and role == "input")
    ]:
        raise InvalidArgumentError(f"missing {role} {_names(missing)}")
    return [found.get(place) for place in range(len(specs))]


def _is_untyped(value: object) -> bool:
    while isinstance(value, list | tuple):
        if not value:
            return True
        value = value[0]
    return type(value) in (bool, int, float)


def _view(value: Any, subject: str) -> Array:
    try:
        if _is_dlpack(value):
            return np.from_dlpack(_Exporter(value))
        return np.asarray(value)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise InvalidArgumentError(f"{subject} can't be read as an array: {error}") from error


def _from_python_numbers(numbers: Array, dtype: np.dtype[Any], subject: str) -> Array:
    if numbers.dtype.kind not in "biuf":
        raise InvalidArgumentError(f"{subject} needs {dtype} but got values that don't fit it")
    with np.errstate(all="ignore"):
        converted = numbers.astype(dtype)
    # Rounding a Python float is what its author meant. Any other change is a mistake.
    if dtype.kind in "biu":
        changed = converted != numbers
    else:
        changed = np.isinf(converted) != np.isinf(numbers)
    if changed.any():
        raise InvalidArgumentError(
            f"{subject} needs {dtype}, which can't hold {numbers[changed][0]}"
        )
    return converted


def _require_tensor(array: Array, dtype: np.dtype[Any], subject: str) -> None:
    if array.dtype != dtype and array.dtype.newbyteorder() != dtype:
        raise InvalidArgumentError(
            f"{subject} needs type {dtype} but got {array.dtype.name}; "
            f'convert it, for instance with .astype("{dtype}")'
        )
    if array.ndim > _native.MAX_RANK:
        raise InvalidArgumentError(
            f"{subject} has {array.ndim} axes; the limit is {_native.MAX_RANK}"
        )
