"""Loading a model, and the session that runs it."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import numpy.typing as npt

from ulna import _native
from ulna._arguments import (
    MemoryStrategy,
    as_backend_names,
    as_backend_options,
    as_count,
    as_mapping,
    as_memory_strategy,
    as_names,
    as_path,
    as_paths,
    as_shape,
    as_text,
    as_tolerance,
)
from ulna._arrays import as_dense, as_input, as_output, in_order
from ulna._custom import Adapter, CustomOperator
from ulna._errors import FileError, InvalidArgumentError
from ulna._gl import as_operand
from ulna._types import Array, BackendStatus, Comparison, Difference, Profile, TensorSpec

if TYPE_CHECKING:
    from ulna._native import _Inputs

PathLike: TypeAlias = str | os.PathLike[str]


@dataclass(frozen=True)
class Request:
    """The arguments of `load`, in the one form that the native module reads."""

    model: str | bytes
    """The file's path, or its content."""
    keywords: dict[str, Any]
    """The other arguments as plain values, which a pickle holds too."""
    adapters: dict[str, Adapter]
    """For each of the custom operators."""

    @staticmethod
    def of(model: str | bytes, given: Mapping[str, Any]) -> "Request":
        """Checks the keywords of `load` among `given`."""

        def optional(name: str, convert: Callable[..., object], *limits: int) -> object:
            return None if given[name] is None else convert(given[name], name, *limits)

        operators = as_mapping(given["custom_operators"], "custom_operators")
        shapes = as_mapping(given.get("shapes"), "shapes")
        keywords = {
            "signature": as_text(given.get("signature") or "", "signature"),
            "member": as_text(given.get("member") or "", "member"),
            "cache_dir": optional("cache_dir", as_path),
            "cache_limit": optional("cache_limit", as_count, 63),
            "custom_operators": operators,
            "backends": None if given["backends"] is None else as_backend_names(given["backends"]),
            "threads": optional("threads", as_count),
            "exact": bool(given["exact"]),
            "fast_math": bool(given["fast_math"]),
            "isa": as_text(given["isa"] or "", "isa"),
            "prepare": bool(given.get("prepare", True)),
            "shapes": {name: as_shape(name, extents) for name, extents in shapes.items()},
            "free_shapes": bool(given.get("free_shapes")),
            "backend_paths": as_paths(given["backend_paths"]),
            "backend_options": as_backend_options(given["backend_options"]),
            "memory_strategy": as_memory_strategy(given["memory_strategy"]),
            "memory_limit": optional("memory_limit", as_count, 63) or 0,
        }
        adapters = {name: Adapter(name, operator) for name, operator in operators.items()}
        return Request(model, keywords, adapters)


class Session(_native.Runner):
    """Runs a model. Make one with `ulna.load`.

    Several threads may run one session at once, unless the model has state, in which case they
    take turns.
    """

    __module__ = "ulna"

    def __init__(self, source: "Request | Session", signature: str | None = None) -> None:
        if not isinstance(source, Request | Session):
            raise InvalidArgumentError("make a session with ulna.load(model)")
        # For the result of `with_signature`, the session whose state it shares, and the name.
        self._origin: tuple[Session, str] | None = None
        # Those that have been opened on this session's state.
        self._opened: set[str] = set()
        if isinstance(source, Request):
            super().__init__(source)
            # The native session borrows the request's callbacks.
            self._request: Request = source
            path = source.model if isinstance(source.model, str) else "/"
            self._absolute_path: str = os.path.abspath(path)
            return
        self._request, self._absolute_path = source._request, source._absolute_path
        if signature is None:
            super().__init__(source)
            self._opened |= source._opened
        else:
            super().__init__(source, signature)
            self._origin = source, signature
            source._opened.add(signature)

    def clone(self) -> "Session":
        """Another stream over the same weights and plans, starting from this one's state."""
        if self._origin is None:
            return Session(self)
        first, signature = self._origin
        return Session(first.clone(), signature)

    def __copy__(self) -> "Session":
        return self.clone()

    def with_signature(self, name: str) -> "Session":
        """A session for one of `signatures`, which shares this one's weights and state.

        What one writes to a variable the other reads, and `reset` on either resets both.
        """
        return Session(self if self._origin is None else self._origin[0], as_text(name, "name"))

    def set_state(self, state: Iterable[npt.ArrayLike]) -> None:
        """Takes the result of `state`, from any session of the same model and signature."""
        self._set_state([_dense(array, "each array of the state") for array in state])

    def run_gl(self, inputs: object, *, out: object = None) -> dict[str, Array]:
        """Like `run`, where an input may be a `GlBuffer` or a `GlTexture`, and an output a buffer.

        The session must list `gles`, with its option `context` set to `current`. With `out`, the
        results are only there, and the dict is empty.
        """
        given = zip(in_order(inputs, self.inputs, "input"), self.inputs, strict=True)
        sources = [as_operand(value, spec, as_input) for value, spec in given]
        if out is None:
            names = (spec.name for spec in self.outputs)
            return dict(zip(names, self._run_gl(sources, []), strict=True))
        places = zip(in_order(out, self.outputs, "output"), self.outputs, strict=True)
        self._run_gl(sources, [as_operand(value, spec, as_output) for value, spec in places])
        return {}

    def fetch(self, inputs: "_Inputs", names: str | Iterable[str]) -> dict[str, Array]:
        """Runs the model, and returns these of its `tensor_names`."""
        wanted = as_names(names, "names")
        return dict(zip(wanted, self._fetch(inputs, wanted), strict=True))

    def watch(
        self,
        inputs: "_Inputs",
        callback: Callable[[str, Array], object],
        names: str | Iterable[str] = (),
    ) -> dict[str, Array]:
        """Runs the model, and calls `callback(name, array)` as each of `names` is computed.

        Without names, that is every tensor. The callback must not use this session.
        """
        if not callable(callback):
            raise InvalidArgumentError("callback must be a function of a name and an array")
        outputs = self._watch(inputs, callback, as_names(names, "names"))
        return {spec.name: array for spec, array in zip(self.outputs, outputs, strict=True)}

    def measure(self, inputs: "_Inputs", runs: int = 20) -> Profile:
        """Runs once to warm up, and then times each step, node and operator over `runs`."""
        if as_count(runs, "runs") == 0:
            raise InvalidArgumentError("runs must be at least 1")
        return self._measure(inputs, runs)

    def compare(
        self,
        inputs: "_Inputs",
        against: str | Sequence[str] = "reference",
        *,
        tolerance: float | None = None,
        steps: int = 0,
        output: PathLike | None = None,
    ) -> Comparison:
        """Runs the model from its initial state, here and on other back ends, node by node.

        Args:
            inputs: As for `run`.
            against: The back ends to trust.
            tolerance: The relative error to allow. By default 1e-4 for float32.
            steps: How far off an integer may be.
            output: A folder for the node at fault, as `model.ulna`, `input_0.npy` and so on.
        """
        folder = None if output is None else Path(as_path(output, "output"))
        comparison, arrays = self._compare(
            inputs,
            as_backend_names(against),
            as_tolerance(tolerance),
            as_count(steps, "steps"),
            None if folder is None else folder / "model.ulna",
        )
        if folder is not None:
            for place, array in enumerate(arrays):
                np.save(folder / f"input_{place}.npy", array)
        return comparison

    def save(self, path: PathLike) -> None:
        """Writes the model as `.ulna` or `.tosa`. The `shapes` it was loaded with become fixed."""
        self._save(as_path(path, "path"))

    def __reduce__(self) -> tuple[Any, ...]:
        if self._origin is not None:
            # Sessions that are pickled together then still share their state.
            return _restore_signature, self._origin
        # The content goes too, so that another machine needs no copy of the file.
        model = self._content() or self._absolute_path
        others = {name: list(self.with_signature(name).state()) for name in sorted(self._opened)}
        state = list(self.state())
        keywords = self._request.keywords
        if not self.format.startswith("Ulna"):
            # The content is then the member's, and not its bundle's.
            keywords = keywords | {"member": ""}
        return _restore, (model, keywords, state, others, self._digest())

    def __repr__(self) -> str:
        return f"<ulna.Session {self.format}: {_summary(self.inputs)} -> {_summary(self.outputs)}>"


def load(
    model: PathLike | bytes | bytearray | memoryview,
    *,
    backends: str | Sequence[str] | None = None,
    threads: int | None = None,
    exact: bool = False,
    fast_math: bool = False,
    isa: str | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    free_shapes: bool = False,
    signature: str | None = None,
    member: str | None = None,
    cache_dir: PathLike | None = None,
    cache_limit: int | None = None,
    custom_operators: Mapping[str, CustomOperator] | None = None,
    backend_paths: PathLike | Iterable[PathLike] = (),
    backend_options: Mapping[str, Mapping[str, object]] | None = None,
    memory_strategy: MemoryStrategy = "offsets",
    memory_limit: int | None = None,
    prepare: bool = True,
) -> Session:
    """Loads a TFLite, ONNX, TOSA or saved model, and makes it ready to run.

    Args:
        model: The file's path, or its content.
        backends: In order of preference. By default `["cpu", "reference"]`.
        threads: How many one run may use. By default, as many as the process is allowed.
        exact: Round integer results as the model's own framework does, bit for bit.
        fast_math: Allow 16-bit float arithmetic where the processor has it.
        isa: Hold `cpu` to one of `instruction_sets()`.
        shapes: Input shapes to plan for at once. Runs may still bring others. One may replace
            the fixed shape of a TFLite input.
        free_shapes: Let runs bring any shape for a TFLite input, even if the file fixes it.
        signature: The TFLite signature to run. By default, the first subgraph runs.
        member: Which of `bundled_models` to load, if the file is a bundle of several.
        cache_dir: A folder for packed weights, which later sessions map and share.
        cache_limit: The bytes that `cache_dir` may hold. By default 4 GiB.
        custom_operators: By TFLite custom code, or by ONNX `domain:name`.
        backend_paths: Plug-in libraries, or folders of them, besides `ULNA_BACKEND_PATH`.
        backend_options: By back end, then by option name.
        memory_strategy: How tensors whose lifetimes don't overlap share memory.
        memory_limit: The bytes that the session may hold. By default, all that the process can.
        prepare: Plan and pack now what the first run is likely to need, even if shapes are free.
    """
    arguments = locals()
    content = bytes(model) if isinstance(model, bytes | bytearray | memoryview) else None
    return Session(Request.of(as_path(model, "model") if content is None else content, arguments))


# Users' pickles name these two functions, so they keep their places and their arguments for good.


def _restore(
    model: str | bytes,
    keywords: dict[str, Any],
    state: list[Array],
    other_signatures: dict[str, list[Array]] | None = None,
    digest: str | None = None,
) -> Session:
    session = load(model, **keywords)
    if digest not in (None, session._digest()):
        where = model if isinstance(model, str) else "the model in memory"
        raise FileError(
            f"{where}: this is not the model that was pickled; put back the files that it had"
        )
    for name, other in (other_signatures or {}).items():
        session.with_signature(name).set_state(other)
    session.set_state(state)
    return session


def _restore_signature(first: Session, name: str) -> Session:
    return first.with_signature(name)


def difference(
    actual: npt.ArrayLike,
    expected: npt.ArrayLike,
    *,
    tolerance: float | None = None,
    steps: int = 0,
) -> Difference:
    """How far apart two arrays are, by the measure of `Session.compare`."""
    arrays = _dense(actual, "actual"), _dense(expected, "expected")
    return _native.difference(*arrays, as_tolerance(tolerance), as_count(steps, "steps"))


def backends(paths: PathLike | Iterable[PathLike] = ()) -> list[BackendStatus]:
    """The built-in back ends, and the plug-ins in `paths` and `ULNA_BACKEND_PATH`."""
    return list(_native.backends(as_paths(paths)))


def bundled_models(path: PathLike) -> list[str]:
    """The models in a bundle, such as MediaPipe's `.task` files. Empty for any other file."""
    return _native.bundled_models(as_path(path, "path"))


def delegate_path() -> str:
    """The library to give to LiteRT's `load_delegate`."""
    return str(Path(_native.__file__).absolute().parent / "lib" / "libulna_delegate.so")


def instruction_sets() -> list[str]:
    """The names that `load`'s `isa` accepts on this processor, the default first."""
    return _native.instruction_sets()


def _summary(specs: Iterable[TensorSpec]) -> str:
    return ", ".join(
        f"{spec.name!r} {spec.dtype}{'[...]' if spec.shape is None else list(spec.shape)}"
        for spec in specs
    )


def _dense(value: npt.ArrayLike, subject: str) -> Array:
    array = np.asarray(value)
    if array.dtype.kind in "SU":
        array = array.astype(object)
    return as_dense(array, array.dtype.newbyteorder("="), subject)
