"""Back ends, `Optimize` and the runtime."""

import itertools
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import ulna
from ulna._types import Array
from ulna.pyarmnn._parsers import INetwork, as_runtime_errors
from ulna.pyarmnn._tensors import DTYPES, Binding, ConstTensor, Tensor, TensorInfo

_BACKENDS = {"CpuAcc": "cpu", "CpuRef": "reference", "GpuAcc": "opencl", "TosaRef": "tosa"}
_NAMES = {own: name for name, own in _BACKENDS.items()}


@dataclass(frozen=True)
class BackendId:
    id: str

    def Get(self) -> str:
        return self.id

    def IsCpuRef(self) -> bool:
        return self.id == "CpuRef"

    def __str__(self) -> str:
        return self.id


@dataclass(frozen=True)
class IDeviceSpec:
    plugins: tuple[str, ...] = ()

    def GetSupportedBackends(self) -> tuple[BackendId, ...]:
        usable = (each.id for each in ulna.backends(self.plugins) if not each.unavailable_because)
        return tuple(BackendId(_NAMES.get(name, name)) for name in usable)

    def __str__(self) -> str:
        names = ", ".join(map(str, self.GetSupportedBackends()))
        return f"IDeviceSpec {{ supportedBackends: [{names}]}}"


@dataclass
class CreationOptions:
    m_DynamicBackendsPath: str = ""
    m_EnableGpuProfiling: bool = False


@dataclass
class BackendOption:
    name: str
    value: Any


@dataclass
class BackendOptions:
    backend: BackendId
    options: list[BackendOption] = field(default_factory=list)

    def AddOption(self, option: BackendOption) -> None:
        self.options.append(option)


@dataclass
class OptimizerOptions:
    m_ReduceFp32ToFp16: bool = False
    m_Debug: bool = False
    m_ReduceFp32ToBf16: bool = False
    m_ShapeInferenceMethod: int = 0
    m_ImportEnabled: bool = False
    m_ModelOptions: Sequence[BackendOptions] = ()


class INetworkProperties:
    """Ulna uses the caller's arrays in place whenever it can."""

    def __init__(self, *properties: object) -> None:
        self.properties = properties


@dataclass
class IOptimizedNetwork:
    network: INetwork
    session: ulna.Session

    def SerializeToDot(self, fileName: str) -> None:
        with open(fileName, "w", encoding="utf-8") as file:
            file.write(self.session.report().dot)


def Optimize(
    network: INetwork,
    backendPreferences: Sequence[BackendId],
    deviceSpec: IDeviceSpec,
    options: OptimizerOptions | None = None,
) -> tuple[IOptimizedNetwork, tuple[str, ...]]:
    """Also gives a warning for each back end that the machine lacks."""
    options = options or OptimizerOptions()
    given = {each.name: each.value for group in options.m_ModelOptions for each in group.options}
    reduces = options.m_ReduceFp32ToFp16 or options.m_ReduceFp32ToBf16
    fast_math, threads = given.pop("FastMathEnabled", False), given.pop("NumberOfThreads", None)
    if lacking := [name for name, value in (given | {"m_Debug": options.m_Debug}).items() if value]:
        raise RuntimeError(f"the option {lacking[0]} is not supported; leave it out")

    names = list(dict.fromkeys(map(str, backendPreferences)))
    # Listing back ends starts the GPU's driver, and these two are always there.
    present = {"CpuAcc", "CpuRef"}
    if not present.issuperset(names):
        present = set(map(str, deviceSpec.GetSupportedBackends()))
    warnings = tuple(f"back end {name} is unavailable" for name in names if name not in present)
    if len(warnings) == len(names):
        raise RuntimeError("; ".join((*warnings, "list CpuAcc and CpuRef")))
    with as_runtime_errors():
        session = ulna.load(
            network.path,
            backends=[_BACKENDS.get(name, name) for name in names if name in present],
            backend_paths=deviceSpec.plugins,
            shapes=network.shapes,
            fast_math=reduces or fast_math,
            threads=threads,
        )
    return IOptimizedNetwork(network, session), warnings


class ProfilerData(NamedTuple):
    inference_data: dict[str, Any]
    per_workload_execution_data: dict[str, dict[str, Any]]


class IProfiler:
    """While it is on, each workload runs twice: once to be timed."""

    def __init__(self) -> None:
        self._is_on = False
        self.runs: list[float] = []
        self.steps: dict[tuple[str, str], list[float]] = defaultdict(list)

    def EnableProfiling(self, enableProfiling: bool) -> None:
        self._is_on = enableProfiling

    def IsProfilingEnabled(self) -> bool:
        return self._is_on

    def event_log(self) -> str:
        rows = self.steps.items()
        return "".join(f"{min(times):10.1f} us  {step} on {on}\n" for (step, on), times in rows)

    def measure(self, session: ulna.Session, inputs: Sequence[Array]) -> None:
        start = time.perf_counter()
        events = session.clone().profile(inputs)
        self.runs.append(1e6 * (time.perf_counter() - start))
        for place, event in enumerate(event for event in events if event.kind == "step"):
            backend = _NAMES.get(event.backend, event.backend)
            self.steps[f"{event.name}_#{place}", backend].append(1e6 * event.duration)


def get_profiling_data(profiler: IProfiler) -> ProfilerData:
    steps = {
        step: {"time_unit": "us", "execution_time": list(times), "backend": backend}
        for (step, backend), times in profiler.steps.items()
    }
    return ProfilerData({"time_unit": "us", "execution_time": list(profiler.runs)}, steps)


class IRuntime:
    def __init__(self, options: CreationOptions) -> None:
        plugins = options.m_DynamicBackendsPath
        self._device = IDeviceSpec((plugins,) if plugins else ())
        self._loaded: dict[int, tuple[IOptimizedNetwork, IProfiler]] = {}
        self._ids = itertools.count()

    def GetDeviceSpec(self) -> IDeviceSpec:
        return self._device

    def LoadNetwork(
        self, network: IOptimizedNetwork, networkProperties: INetworkProperties | None = None
    ) -> tuple[int, str]:
        self._loaded[number := next(self._ids)] = network, IProfiler()
        return number, ""

    def UnloadNetwork(self, networkId: int) -> None:
        self._find(networkId)
        del self._loaded[networkId]

    def GetProfiler(self, networkId: int) -> IProfiler:
        return self._find(networkId)[1]

    def GetInputTensorInfo(self, networkId: int, layerId: int) -> TensorInfo:
        return _info_of(self._find(networkId)[0].network.inputs, layerId)

    def GetOutputTensorInfo(self, networkId: int, layerId: int) -> TensorInfo:
        return _info_of(self._find(networkId)[0].network.outputs, layerId)

    def EnqueueWorkload(
        self,
        networkId: int,
        inputTensors: Sequence[tuple[int, ConstTensor]],
        outputTensors: Sequence[tuple[int, Tensor]],
    ) -> None:
        optimized, profiler = self._find(networkId)
        network, session = optimized.network, optimized.session
        given = dict(inputTensors)
        if sorted(number for number, _ in inputTensors) != sorted(dict(network.inputs.values())):
            raise RuntimeError(f"give one tensor for each of {', '.join(network.inputs)}")
        inputs = [
            _memory_of(given[number], info).reshape(network.shapes[name])
            for name, (number, info) in network.inputs.items()
        ]
        rooms = [_memory_of(room, _info_of(network.outputs, each)) for each, room in outputTensors]
        with as_runtime_errors():
            if profiler.IsProfilingEnabled():
                profiler.measure(session, inputs)
            results = {network.outputs[name][0]: y for name, y in session.run(inputs).items()}
        for room, (number, _) in zip(rooms, outputTensors, strict=True):
            if room.size != results[number].size:
                raise RuntimeError(f"the size of output {number} depends on values; use ulna.load")
            room[:] = results[number].ravel()

    def _find(self, number: int) -> tuple[IOptimizedNetwork, IProfiler]:
        if number not in self._loaded:
            raise RuntimeError(f"there is no network {number}; it may have been unloaded")
        return self._loaded[number]


def _info_of(bindings: Mapping[str, Binding], number: int) -> TensorInfo:
    infos = dict(bindings.values())
    if number not in infos:
        raise RuntimeError(f"there is no binding id {number}; ask the parser for it")
    return TensorInfo(infos[number])


def _memory_of(tensor: Tensor | ConstTensor, info: TensorInfo) -> Array:
    array = tensor.get_memory_area()
    if (array.dtype, array.size) != (DTYPES[info.GetDataType()], info.GetNumElements()):
        raise RuntimeError(f"{tensor} doesn't suit {info}; use its binding's TensorInfo")
    return array
