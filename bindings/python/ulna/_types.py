"""Plain descriptions of tensors, plans and back ends.

Their fields are keyword-only, so that a release can add one.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from operator import index
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np
import numpy.typing as npt

from ulna._errors import InvalidArgumentError

Array: TypeAlias = npt.NDArray[Any]


@dataclass(frozen=True)
class Quantization:
    """How stored integers stand for real numbers: `real = scale * (stored - zero_point)`."""

    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    axis: int | None = None
    """The axis that has a scale for each index, or None if one scale serves the whole tensor."""

    @property
    def scale(self) -> float:
        self._require_per_tensor()
        return self.scales[0]

    @property
    def zero_point(self) -> int:
        self._require_per_tensor()
        return self.zero_points[0]

    def _require_per_tensor(self) -> None:
        if self.axis is not None:
            raise InvalidArgumentError(
                f"the tensor is quantised along axis {self.axis}; use scales and zero_points"
            )


@dataclass(frozen=True, init=False)
class TensorInfo:
    """What a tensor holds."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    quantization: Quantization | None

    def __init__(
        self, dtype: npt.DTypeLike, shape: Iterable[int], quantization: Quantization | None = None
    ) -> None:
        object.__setattr__(self, "dtype", np.dtype(dtype))
        object.__setattr__(self, "shape", tuple(map(index, shape)))
        object.__setattr__(self, "quantization", quantization)


@dataclass(frozen=True, kw_only=True)
class TensorSpec:
    """One input or output of a model, as its file declares it."""

    name: str
    shape: tuple[int, ...] | None
    """-1 where each run may choose. None if the file doesn't say how many axes there are."""
    dtype: np.dtype[Any]
    quantization: Quantization | None
    aliases: tuple[str, ...]
    """Other names that select it, such as those of a TFLite signature."""
    default_shape: tuple[int, ...]
    """The file's own shape, else 1 where free."""
    axis_names: tuple[str, ...] = ()
    """What an ONNX file calls each extent, where "" is no name."""
    index: int | None = None
    """Its place in a TFLite session's `tensors`."""
    container: Literal["tensor", "sequence", "map", "maps"] = "tensor"
    """A sequence is a list of arrays, a map is a dict, and maps are a list of dicts.

    The other fields describe each array, or a dict's values.
    """
    is_optional: bool = False
    """Whether it may be None."""
    key_dtype: np.dtype[Any] | None = None


class CustomAttributes(dict[str, Array | str]):
    """A custom node's attributes by name. `raw` is TFLite's custom options as stored."""

    def __init__(self, values: Mapping[str, Array | str], raw: bytes = b"") -> None:
        super().__init__(values)
        self.raw = raw


@dataclass(frozen=True, kw_only=True)
class SourceNode:
    """A node of the model's file."""

    op: str
    name: str


@dataclass(frozen=True, kw_only=True)
class Refusal:
    """Why a preferred back end did not take a step."""

    backend: str
    reason: str


@dataclass(frozen=True, kw_only=True)
class PlanStep:
    """One step of a run. `inputs` and `outputs` index the report's `tensors`."""

    op: str
    backend: str
    kernel: str
    sources: tuple[SourceNode, ...]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    refusals: tuple[Refusal, ...]
    multiply_adds: int


@dataclass(frozen=True, kw_only=True)
class PlanTensor:
    name: str
    info: TensorInfo


@dataclass(frozen=True, kw_only=True)
class PlanEdge:
    """A tensor that passes from the back end `source` to the back end `target`."""

    tensor: int
    source: str
    target: str
    transfer: Literal["direct", "export_import", "copy"]


@dataclass(frozen=True, kw_only=True)
class PlanBlock:
    """Planned memory, live from step `first` to step `last`. Aliases share one block."""

    name: str
    memory: str
    offset: int
    bytes: int
    first: int
    last: int


@dataclass(frozen=True, kw_only=True)
class PlanMemory:
    arena_bytes: int
    lower_bound_bytes: int
    """The peak of live bytes, which no plan can beat."""
    unshared_bytes: int
    """What the blocks would take if none shared."""
    blocks: tuple[PlanBlock, ...]


@dataclass(frozen=True, kw_only=True)
class PlanReport:
    """How a session runs its model for one set of input shapes."""

    tensors: tuple[PlanTensor, ...]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    steps: tuple[PlanStep, ...]
    edges: tuple[PlanEdge, ...]
    memory: PlanMemory
    complete: bool
    """False if the model goes on past these steps, in a way that depends on a run's values."""
    dot: str = field(repr=False)
    """The same as a Graphviz graph."""


@dataclass(frozen=True, kw_only=True)
class ProfileEvent:
    """A span of a profiled run, in seconds since it began."""

    kind: Literal["step", "copy", "buffer_sync", "backend", "planning", "resizing"]
    name: str
    step: int
    start: float
    duration: float
    backend: str
    """This field and those below describe a `step` or a `copy`, whose `name` is its operator's."""
    kernel: str
    origin: str
    """The node of the model's file."""
    shape: tuple[int, ...]
    """Of its first output."""
    multiply_adds: int
    tensor: str
    """The name of its first output."""
    bytes: int
    """The size of its operands and results, with weights."""
    sources: tuple[SourceNode, ...]
    inputs: tuple[TensorInfo, ...]
    """Its operands, without constants."""


@dataclass(frozen=True, kw_only=True)
class StepTime:
    event: ProfileEvent
    time: float
    """The median for one run, in seconds. For a step that only queues kernels, it is theirs."""
    device_time: float
    passes: int
    """How often a run does the step, which is more than once in a loop."""


@dataclass(frozen=True, kw_only=True)
class NodeTime:
    """The steps that one node of the model's file leads."""

    source: SourceNode
    fused: tuple[SourceNode, ...]
    """Nodes whose work those steps also do, and which can't be timed apart."""
    steps: tuple[int, ...]
    time: float
    multiply_adds: int
    bytes: int


@dataclass(frozen=True, kw_only=True)
class OperatorTime:
    """The steps that the nodes of one operator of the file lead."""

    op: str
    nodes: int
    steps: tuple[int, ...]
    runs_as: tuple[str, ...]
    """What those steps are, such as "conv+add on cpu". The slowest kind comes first."""
    time: float
    multiply_adds: int
    bytes: int


@dataclass(frozen=True, kw_only=True)
class PlanningTime:
    """The seconds that went on plans and packed weights. They are in no step's time."""

    in_load: float
    in_warm_up: float
    in_each_run: float
    fixed_by: tuple[str, ...]
    """The nodes that kept free extents from moving."""


@dataclass(frozen=True, kw_only=True)
class Profile:
    """Where the time goes, over several runs."""

    steps: tuple[StepTime, ...]
    nodes: tuple[NodeTime, ...]
    operators: tuple[OperatorTime, ...]
    """The slowest comes first."""
    planning: PlanningTime
    trace: str = field(repr=False)
    """The last run as Chrome's trace JSON, which Perfetto opens."""
    html: str = field(repr=False)
    """A page that needs no other file and no network."""


@dataclass(frozen=True, kw_only=True)
class Difference:
    relative: float
    """The norm of the difference over that of the expected values."""
    largest: float
    """The greatest difference between stored values."""
    agrees: bool


@dataclass(frozen=True, kw_only=True)
class ComparedTensor:
    """The result of one core operator, or of several that a back end has fused."""

    tensor: str
    op: str
    backend: str
    sources: tuple[SourceNode, ...]
    overall: Difference
    """With the error that it inherits."""
    own: Difference
    """When it is given the expected inputs."""


@dataclass(frozen=True, kw_only=True)
class Comparison:
    agrees: bool
    culprit: ComparedTensor | None
    """The first that goes wrong by itself."""
    outputs: tuple[Difference, ...]
    tensors: tuple[ComparedTensor, ...] = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class TensorMetadata:
    """What a model's file says of one input or output. Whatever it doesn't say is empty."""

    mean: tuple[float, ...]
    std: tuple[float, ...]
    """The model expects `(x - mean) / std`. Each has one number, or one for each channel."""
    labels: tuple[str, ...] = field(repr=False)
    """A name for each index of the last axis, or else for each value that the tensor holds."""
    labels_name_values: bool
    sample_rate: int = 0
    """For sound, in hertz."""


@dataclass(frozen=True, kw_only=True)
class Metadata:
    inputs: tuple[TensorMetadata, ...]
    outputs: tuple[TensorMetadata, ...]
    properties: dict[str, str] = field(default_factory=dict)
    """What the model's author has added: ONNX's `metadata_props`."""
    origin: dict[str, str] = field(default_factory=dict)
    """An ONNX file's `producer_name`, `doc_string`, `graph_name` and so on."""


@dataclass(frozen=True, kw_only=True)
class BackendStatus:
    id: str
    """Empty for a plug-in that could not be loaded."""
    description: str
    unavailable_because: str
    """Empty if the back end can be used."""
    library: Path | None
    """The plug-in's file, or None for a built-in back end."""

    @property
    def available(self) -> bool:
        return not self.unavailable_because


def make_record(name: str, *values: object) -> object:
    """For the native module, which gives the fields in order."""
    kind = globals()[name]
    return kind(**dict(zip(kind.__dataclass_fields__, values, strict=False)))
