"""LiteRT's Python interpreter, on Ulna.

>>> from ulna.litert import Interpreter
>>> interpreter = Interpreter("model.tflite")
"""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from operator import index as as_index
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

import ulna
from ulna._types import Array

__all__ = ["Delegate", "Interpreter", "OpResolverType", "SignatureRunner", "load_delegate"]

Details: TypeAlias = dict[str, Any]

_MOST_FETCHED = 8
"""Each inner tensor that a run gives splits its plan."""


class OpResolverType(Enum):
    AUTO = 0
    BUILTIN = 1
    BUILTIN_REF = 2
    """This one runs with `exact`."""
    BUILTIN_WITHOUT_DEFAULT_DELEGATES = 3


@dataclass(frozen=True)
class Delegate:
    library: str


def load_delegate(library: str, options: Mapping[str, str] | None = None) -> Delegate:
    """Fails as if the device were missing, so that programs fall back. Ulna's own is let by."""
    if Path(library).name != Path(ulna.delegate_path()).name:
        raise ValueError(
            f"Failed to load delegate from {library}\nUlna runs the whole model itself"
        )
    return Delegate(library)


class _Subgraph:
    """The tensors of one signature, by the file's indices."""

    def __init__(self, session: ulna.Session, preserves: bool) -> None:
        self.session = session
        self.specs = session.tensors
        self.inputs = [spec.index or 0 for spec in session.inputs]
        self.outputs = [spec.index or 0 for spec in session.outputs]
        self._given = {index: self._zeros(index) for index in self.inputs}
        self._computed: dict[int, Array] = {}
        self._is_resized = False
        # Inner tensors that have been asked for, and that runs now give too.
        self._fetched: list[int] = []
        # The session as it was before the last run, if that is known, and that run's inputs.
        self._last: tuple[ulna.Session | None, list[Array]] | None = None
        self._has_state = bool(session.state())
        self._preserves = preserves

    def spec(self, index: int) -> ulna.TensorSpec:
        if not 0 <= as_index(index) < len(self.specs):
            raise ValueError(
                f"Invalid tensor index {index} exceeds max tensor index {len(self.specs)}"
            )
        return self.specs[index]

    def resize(self, index: int, shape: Iterable[int], strict: bool) -> None:
        declared = self.spec(index).shape or ()
        extents = tuple(int(extent) for extent in shape)
        if index not in self._given:
            raise ValueError(f"Cannot resize tensor {index}, which is no input")
        if strict and not (
            len(extents) == len(declared)
            and all(own in (-1, new) for own, new in zip(declared, extents, strict=True))
        ):
            raise RuntimeError(
                f"ResizeInputTensorStrict only allows mutating dimensions identified by -1, "
                f"and tensor {index} has {list(declared)}"
            )
        if extents != self._given[index].shape:
            self._given[index] = np.zeros(extents, self.specs[index].dtype)
            self._computed, self._last, self._is_resized = {}, None, True

    def set(self, index: int, value: npt.ArrayLike) -> None:
        spec = self.spec(index)
        if index not in self._given:
            raise ValueError(
                f"Cannot set tensor {index}, {spec.name!r}: Ulna lets only inputs be set"
            )
        array, buffer = np.asarray(value), self._given[index]
        if array.dtype != buffer.dtype:
            raise ValueError(
                f"Cannot set tensor: Got value of type {array.dtype.name.upper()} but expected "
                f"type {buffer.dtype.name.upper()} for input {index}, name: {spec.name}"
            )
        if array.shape != buffer.shape:
            raise ValueError(
                f"Cannot set tensor: Dimension mismatch. Got {list(array.shape)} but expected "
                f"{list(buffer.shape)} for input {index}."
            )
        # A new array, so that the last run can still be repeated.
        self._given[index] = array.copy()

    def invoke(self) -> None:
        inputs = [self._given[index] for index in self.inputs]
        before = None if self._has_state else self.session
        if self._has_state and self._preserves:
            before = self.session.clone()
        self._computed = self._run(self.session, inputs, self._fetched)
        self._last = before, inputs

    def get(self, index: int) -> Array:
        self.spec(index)
        if index in self._given:
            return self._given[index]
        if index not in self._computed:
            self._computed[index] = (
                self._blank(index) if index in self.outputs else self._inner(index)
            )
        return self._computed[index]

    def lend(self, index: int) -> Array:
        """The caller may write to it, which must leave the last run's inputs alone."""
        if self._last and any(self._given.get(index) is array for array in self._last[1]):
            self._given[index] = self._given[index].copy()
        return self.get(index)

    def details(self, index: int) -> Details:
        spec = self.spec(index)
        is_port = index in self._given or index in self.outputs
        shape = self.get(index).shape if is_port else spec.default_shape
        quantization = spec.quantization or ulna.Quantization((), ())
        is_simple = len(quantization.scales) == 1
        return {
            "name": spec.name,
            "index": index,
            "shape": np.array(shape, np.int32),
            "shape_signature": np.array(
                spec.shape if -1 in (spec.shape or ()) else shape, np.int32
            ),
            "dtype": spec.dtype.type,
            "quantization": (quantization.scale, quantization.zero_point)
            if is_simple
            else (0.0, 0),
            "quantization_parameters": {
                "scales": np.array(quantization.scales, np.float32),
                "zero_points": np.array(quantization.zero_points, np.int32),
                "quantized_dimension": quantization.axis or 0,
                "block_size": 0,
            },
            "sparsity_parameters": {},
        }

    def _zeros(self, index: int) -> Array:
        return np.zeros(self.specs[index].default_shape, self.specs[index].dtype)

    def _run(
        self, session: ulna.Session, inputs: list[Array], inner: Sequence[int]
    ) -> dict[int, Array]:
        try:
            if not inner:
                return dict(zip(self.outputs, session.run(inputs).values(), strict=True))
            fetched = session.fetch(inputs, [f"#{index}" for index in (*self.outputs, *inner)])
        except ulna.Error as error:
            raise RuntimeError(str(error)) from error
        return {int(name[1:]): array for name, array in fetched.items()}

    def _blank(self, index: int) -> Array:
        """An output before any run. After a resize, only a trial run shows its shape."""
        if not self._is_resized and self.specs[index].shape is not None:
            return self._zeros(index)
        try:
            trial = self._run(self.session.clone(), list(self._given.values()), ())
        except RuntimeError:
            return self._zeros(index)
        self._computed |= {output: np.zeros_like(array) for output, array in trial.items()}
        return self._computed[index]

    def _inner(self, index: int) -> Array:
        """Repeats the last run to see it. What is stored can be seen without one."""
        before, inputs = self._last or (None, list(self._given.values()))
        seen: list[Array] = []
        try:
            (before or self.session).clone().watch(
                inputs, lambda _, array: seen.append(array), f"#{index}"
            )
        except ulna.Error as error:
            raise ValueError(f"Tensor data is null: {error}") from error
        if (
            self._last
            and not before
            and not any(np.array_equal(seen[0], x) for x in self.session.state())
        ):
            raise ValueError(
                f"Tensor {index} of a model with state is gone after invoke; keep it with "
                "experimental_preserve_all_tensors=True"
            )
        if self._last and len(self._fetched) < _MOST_FETCHED:
            self._fetched.append(index)
        return seen[-1] if before else seen[0]


class SignatureRunner:
    """Runs one signature, on the variables that all of the interpreter's share."""

    def __init__(self, subgraph: _Subgraph) -> None:
        self._subgraph = subgraph
        self._inputs = _by_alias(subgraph.session.inputs)
        self._outputs = _by_alias(subgraph.session.outputs)

    def __call__(self, **inputs: npt.ArrayLike) -> dict[str, Array]:
        if inputs.keys() != self._inputs.keys():
            raise ValueError(
                f"Invalid inputs {list(inputs)} for a SignatureDef with {list(self._inputs)}"
            )
        for name, value in inputs.items():
            self._subgraph.resize(self._inputs[name], np.shape(value), strict=False)
            self._subgraph.set(self._inputs[name], value)
        self._subgraph.invoke()
        return {name: self._subgraph.get(index).copy() for name, index in self._outputs.items()}

    def get_input_details(self) -> dict[str, Details]:
        return {name: self._subgraph.details(index) for name, index in self._inputs.items()}

    def get_output_details(self) -> dict[str, Details]:
        return {name: self._subgraph.details(index) for name, index in self._outputs.items()}


class Interpreter:
    """Like LiteRT's, it uses one thread by default, and -1 is as many as it may."""

    def __init__(
        self,
        model_path: str | os.PathLike[str] | None = None,
        model_content: bytes | None = None,
        experimental_delegates: Sequence[Delegate] | None = None,
        num_threads: int | None = None,
        experimental_op_resolver_type: OpResolverType = OpResolverType.AUTO,
        experimental_preserve_all_tensors: bool = False,
        **tuning: object,
    ) -> None:
        if unknown := [name for name in tuning if not name.startswith("experimental_")]:
            raise TypeError(f"Interpreter got an unexpected keyword argument {unknown[0]!r}")
        model = model_path or model_content
        if not model or (model_path and model_content):
            raise ValueError("Either `model_path` or `model_content` must be specified.")
        try:
            session = ulna.load(
                model,
                threads=1 if num_threads is None else 0 if num_threads < 0 else max(num_threads, 1),
                exact=experimental_op_resolver_type.name == "BUILTIN_REF",
                free_shapes=True,
            )
        except ulna.UnsupportedError as error:
            raise RuntimeError(str(error)) from error
        except ulna.Error as error:
            raise ValueError(str(error)) from error
        if "TFLite" not in session.format:
            raise ValueError(f"The model is {session.format}, and not TFLite; use ulna.load")
        self._preserves = experimental_preserve_all_tensors
        self._main = _Subgraph(session, self._preserves)
        self._runners: dict[str, SignatureRunner] = {}

    def allocate_tensors(self) -> None:
        """Ulna plans when it loads a model, and again when it meets new shapes."""

    def get_input_details(self) -> list[Details]:
        return [self._main.details(index) for index in self._main.inputs]

    def get_output_details(self) -> list[Details]:
        return [self._main.details(index) for index in self._main.outputs]

    def get_tensor_details(self, subgraph_index: int = 0) -> list[Details]:
        _require_first(subgraph_index)
        return [self._main.details(index) for index in range(len(self._main.specs))]

    def resize_tensor_input(
        self, input_index: int, tensor_size: Iterable[int], strict: bool = False
    ) -> None:
        self._main.resize(input_index, tensor_size, strict)

    def set_tensor(self, tensor_index: int, value: npt.ArrayLike) -> None:
        self._main.set(tensor_index, value)

    def get_tensor(self, tensor_index: int, subgraph_index: int = 0) -> Array:
        _require_first(subgraph_index)
        return self._main.get(tensor_index).copy()

    def tensor(self, tensor_index: int) -> Callable[[], Array]:
        """A function that gives the tensor without a copy. Call it again after each `invoke`."""
        return lambda: self._main.lend(tensor_index)

    def invoke(self) -> None:
        self._main.invoke()

    def reset_all_variables(self) -> None:
        self._main.session.reset()

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        runners = {
            name: self.get_signature_runner(name) for name in sorted(self._main.session.signatures)
        }
        return {
            name: {"inputs": list(runner._inputs), "outputs": list(runner._outputs)}
            for name, runner in runners.items()
        }

    def get_signature_runner(self, signature_key: str | None = None) -> SignatureRunner:
        names = self._main.session.signatures
        if signature_key is None and len(names) == 1:
            signature_key = names[0]
        if signature_key is None or signature_key not in names:
            raise ValueError(
                f"Invalid signature_key {signature_key!r}: the model has {list(names)}"
            )
        if signature_key not in self._runners:
            try:
                session = self._main.session.with_signature(signature_key)
            except ulna.Error as error:
                raise RuntimeError(str(error)) from error
            self._runners[signature_key] = SignatureRunner(_Subgraph(session, self._preserves))
        return self._runners[signature_key]


def _by_alias(specs: Iterable[ulna.TensorSpec]) -> dict[str, int]:
    return dict(sorted((alias, spec.index or 0) for spec in specs for alias in spec.aliases))


def _require_first(subgraph_index: int) -> None:
    if subgraph_index != 0:
        raise ValueError("Ulna reaches other subgraphs only through get_signature_runner")
