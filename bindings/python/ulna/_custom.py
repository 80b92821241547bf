"""Operators that the user writes in Python."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy.typing as npt

from ulna._arrays import as_dense
from ulna._errors import BackendError, Error, InvalidArgumentError
from ulna._types import Array, CustomAttributes, TensorInfo


def _like_first_input(inputs: Sequence[TensorInfo], _: CustomAttributes) -> Sequence[TensorInfo]:
    return inputs[:1]


@dataclass(frozen=True)
class CustomOperator:
    """An operator that the user supplies. Several threads may call it at once."""

    run: Callable[[Sequence[Array], CustomAttributes], npt.ArrayLike | Sequence[npt.ArrayLike]]
    """Returns the output, or a list or tuple with an array for each."""
    describe: Callable[
        [Sequence[TensorInfo], CustomAttributes], TensorInfo | Sequence[TensorInfo]
    ] = _like_first_input
    """Returns the type and shape of each output. By default, one output like the first input."""


class Adapter:
    """What the native module calls. It trusts the results, so they are checked here."""

    def __init__(self, name: str, operator: CustomOperator) -> None:
        self._subject = f'custom operator "{name}"'
        if not isinstance(operator, CustomOperator):
            raise InvalidArgumentError(f"{self._subject} must be a ulna.CustomOperator")
        self.operator = operator

    def describe(
        self, inputs: Sequence[TensorInfo], attributes: CustomAttributes
    ) -> list[TensorInfo]:
        outputs = self._call(self.operator.describe, inputs, attributes)
        if not all(isinstance(output, TensorInfo) for output in outputs):
            raise InvalidArgumentError(
                f"{self._subject} must describe each output with a ulna.TensorInfo"
            )
        return outputs

    def run(
        self, inputs: Sequence[Array], expected: Sequence[TensorInfo], attributes: CustomAttributes
    ) -> list[Array]:
        outputs = self._call(self.operator.run, inputs, attributes)
        if len(outputs) != len(expected):
            raise InvalidArgumentError(
                f"{self._subject} described {len(expected)} outputs but returned {len(outputs)}"
            )
        arrays = []
        for place, (output, info) in enumerate(zip(outputs, expected, strict=True)):
            subject = f"output {place} of {self._subject}"
            array = as_dense(output, info.dtype, subject)
            if array.shape != info.shape:
                raise InvalidArgumentError(
                    f"{subject} needs shape {info.shape} but got {array.shape}"
                )
            arrays.append(array)
        return arrays

    def _call(self, function: Callable[..., Any], *arguments: object) -> list[Any]:
        try:
            result = function(*arguments)
        except Error:
            raise
        except Exception as error:
            raise BackendError(f"{self._subject} raised {error!r}") from error
        return list(result) if isinstance(result, list | tuple) else [result]
