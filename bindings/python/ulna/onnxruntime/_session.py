"""`InferenceSession`, and what it says about a model."""

import os
import threading
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import ulna
from ulna.onnxruntime._errors import InvalidArgument, of_loading, of_running, refusal
from ulna.onnxruntime._options import RunOptions, SessionOptions
from ulna.onnxruntime._values import IOBinding, OrtValue, type_name, unwrapped

PROVIDER = "CPUExecutionProvider"
_RANDOM = ("Bernoulli", "Multinomial", "Random")
_NO_VERSION = 2**63 - 1
_seeded = threading.Event()

Providers: TypeAlias = Sequence[str | tuple[str, Mapping[str, Any]]]


def set_seed(seed: int) -> None:
    """Ulna's seeds are the nodes' own. After this, a model that draws random numbers is refused."""
    _seeded.set()


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    shape: list[int | str | None]


@dataclass
class ModelMetadata:
    producer_name: str
    graph_name: str
    graph_description: str
    domain: str
    description: str
    version: int
    custom_metadata_map: dict[str, str]


class InferenceSession:
    """Providers other than the CPU's are passed over with a warning."""

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **_tuning: object,
    ) -> None:
        if not isinstance(path_or_bytes, str | bytes | os.PathLike):
            raise TypeError(f"Unable to load from type '{type(path_or_bytes)}'")
        # Packages read these five, although they are private.
        self._model_bytes = path_or_bytes if isinstance(path_or_bytes, bytes) else None
        self._model_path = None if isinstance(path_or_bytes, bytes) else os.fspath(path_or_bytes)
        self._sess_options = options = sess_options or SessionOptions()
        self._providers = [PROVIDER]
        self._provider_options: dict[str, dict[str, str]] = {PROVIDER: {}}
        self.set_providers(providers)

        try:
            self._ulna = ulna.load(path_or_bytes, threads=max(options.intra_op_num_threads, 0))
        except ulna.Error as error:
            raise of_loading(error) from error
        if _seeded.is_set() and any(name.startswith(_RANDOM) for name in self._ulna.operators):
            raise refusal("set_seed")
        self._inputs_meta = [_describe(spec, options._extents) for spec in self._ulna.inputs]
        self._outputs_meta = [_describe(spec, options._extents) for spec in self._ulna.outputs]
        self._required = [spec.name for spec in self._ulna.inputs if not spec.is_optional]
        self._profiled: dict[str, Any] | None = None
        self._start = time.time_ns()
        if options.optimized_model_filepath:
            self._save_copy(Path(options.optimized_model_filepath))

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        if missing := [name for name in self._required if name not in input_feed]:
            raise ValueError(
                f"Required inputs ({missing}) are missing from input feed ({list(input_feed)})."
            )
        feed = {name: unwrapped(value) for name, value in input_feed.items()}
        try:
            results = (run_options._own(self._ulna) if run_options else self._ulna).run(feed)
        except ulna.Error as error:
            raise of_running(error) from error
        if self._sess_options.enable_profiling:
            self._profiled = feed
        if not output_names:
            return list(results.values())
        try:
            return [results[name] for name in output_names]
        except KeyError as error:
            raise InvalidArgument.of(f"Invalid output name: {error.args[0]}") from None

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        return [OrtValue(x) for x in self.run(output_names, input_dict_ort_values, run_options)]

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: object,
        run_options: RunOptions | None = None,
    ) -> None:
        """Another thread calls `callback(results, user_data, error)`, where no error is ""."""
        feed = dict(input_feed)

        def work() -> None:
            try:
                results, error = self.run(output_names, feed, run_options), ""
            except Exception as failure:
                results, error = [], str(failure)
            callback(results, user_data, error)

        threading.Thread(target=work).start()

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        if not iobinding._buffers:
            raise RuntimeError("no output is bound; call bind_output")
        iobinding._deliver(self.run(list(iobinding._buffers), iobinding._inputs, run_options))

    def get_inputs(self) -> list[NodeArg]:
        return self._inputs_meta

    def get_outputs(self) -> list[NodeArg]:
        return self._outputs_meta

    def get_overridable_initializers(self) -> list[NodeArg]:
        """To Ulna, every initializer is a constant."""
        return []

    def get_modelmeta(self) -> ModelMetadata:
        metadata = self._ulna.metadata
        origin = metadata.origin
        return ModelMetadata(
            producer_name=origin.get("producer_name", ""),
            graph_name=origin.get("graph_name", ""),
            graph_description=origin.get("graph_doc_string", ""),
            domain=origin.get("domain", ""),
            description=origin.get("doc_string", ""),
            version=int(origin.get("model_version", _NO_VERSION)),
            custom_metadata_map=metadata.properties,
        )

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_providers(self) -> list[str]:
        return self._providers

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return self._provider_options

    def set_providers(
        self,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        for provider in [providers] if isinstance(providers, str) else providers or ():
            if (name := provider if isinstance(provider, str) else provider[0]) != PROVIDER:
                warnings.warn(
                    f"Specified provider '{name}' is not in available provider names. "
                    f"Available providers: '{PROVIDER}'",
                    stacklevel=2,
                )

    def enable_fallback(self) -> None:
        """There is only one provider."""

    disable_fallback = enable_fallback

    def get_profiling_start_time_ns(self) -> int:
        return self._start

    def end_profiling(self) -> str:
        """Repeats the last run, and gives the name of the file with its trace."""
        if not self._sess_options.enable_profiling:
            return ""
        trace = "[]" if self._profiled is None else self._ulna.measure(self._profiled, 1).trace
        path = f"{self._sess_options.profile_file_prefix}_{time.strftime('%Y-%m-%d_%H-%M-%S')}.json"
        Path(path).write_text(trace, errors="replace")
        return path

    def _save_copy(self, path: Path) -> None:
        """Ulna optimises a model each time that it loads, so the file itself will do."""
        if path.suffix == ".ort":
            raise refusal("an optimized_model_filepath that ends in .ort")
        content = self._model_bytes or Path(str(self._model_path)).read_bytes()
        if not (path.is_file() and path.read_bytes() == content):
            path.write_bytes(content)


def _describe(spec: ulna.TensorSpec, extents: Mapping[str, int]) -> NodeArg:
    kind = f"tensor({type_name(spec.dtype)})"
    if spec.key_dtype is not None:
        kind = f"map({type_name(spec.key_dtype)},{kind})"
    if spec.container in ("sequence", "maps"):
        kind = f"seq({kind})"
    shape = spec.shape if spec.shape and spec.container == "tensor" else ()
    names = spec.axis_names or ("",) * len(shape)
    return NodeArg(
        spec.name,
        f"optional({kind})" if spec.is_optional else kind,
        [
            extent if extent >= 0 else extents.get(name, name or None)
            for extent, name in zip(shape, names, strict=False)
        ],
    )
