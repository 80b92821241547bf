from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Final, Protocol, TypeAlias, overload

import numpy.typing as npt

from ulna._session import Request
from ulna._types import (
    Array,
    BackendStatus,
    Comparison,
    Difference,
    Metadata,
    PlanReport,
    Profile,
    ProfileEvent,
    TensorSpec,
)

class _SupportsDLPack(Protocol):
    def __dlpack__(self) -> object: ...

_Input: TypeAlias = npt.ArrayLike | _SupportsDLPack
_Inputs: TypeAlias = Mapping[str, _Input] | Sequence[_Input] | _Input
_Output: TypeAlias = Array | memoryview | _SupportsDLPack
_Outputs: TypeAlias = Mapping[str, _Output] | Sequence[_Output] | _Output

LATEST_ONNX_OPSET: Final[int]
MAX_RANK: Final[int]

class Runner:
    tensor_names: Final[tuple[str, ...]]
    metadata: Final[Metadata]
    inputs: Final[tuple[TensorSpec, ...]]
    outputs: Final[tuple[TensorSpec, ...]]
    format: Final[str]
    operators: Final[dict[str, int]]
    signatures: Final[tuple[str, ...]]
    backends: Final[tuple[str, ...]]
    threads: Final[int]
    isa: Final[str]
    memory_limit: Final[int]
    @overload
    def __init__(self, source: Request | Runner, /) -> None: ...
    @overload
    def __init__(self, source: Runner, signature: str, /) -> None: ...
    def run(self, inputs: _Inputs, *, out: _Outputs | None = None) -> dict[str, Array]: ...
    def __call__(
        self, *inputs: _Input | Mapping[str, _Input], out: _Outputs | None = None
    ) -> Any: ...
    def profile(self, inputs: _Inputs) -> tuple[ProfileEvent, ...]: ...
    def report(self) -> PlanReport: ...
    def cancel(self) -> None: ...
    def reset(self) -> None: ...
    def state(self) -> tuple[Array, ...]: ...
    def _set_state(self, state: list[Array], /) -> None: ...
    def _watch(
        self, inputs: _Inputs, callback: Callable[[str, Array], object], names: list[str], /
    ) -> tuple[Array, ...]: ...
    def _fetch(self, inputs: _Inputs, names: list[str], /) -> tuple[Array, ...]: ...
    def _measure(self, inputs: _Inputs, runs: int, /) -> Profile: ...
    def _compare(
        self,
        inputs: _Inputs,
        against: list[str],
        relative: float | None,
        steps: int,
        path: Path | None,
    ) -> tuple[Comparison, tuple[Array, ...]]: ...
    def _save(self, path: str, /) -> None: ...
    def _content(self) -> bytes: ...
    def _digest(self) -> str: ...

def backends(paths: Sequence[str], /) -> tuple[BackendStatus, ...]: ...
def difference(
    actual: Array, expected: Array, relative: float | None, steps: int
) -> Difference: ...
def instruction_sets() -> list[str]: ...
def is_marked_read_only(capsule: object, /) -> bool: ...
def version() -> str: ...
