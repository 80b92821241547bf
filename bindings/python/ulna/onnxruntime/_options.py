"""Options for sessions and runs. Most tune what Ulna decides for itself, and so change nothing."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import NoReturn
from weakref import WeakKeyDictionary

import ulna
from ulna.onnxruntime._errors import refusal


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


class OrtAllocatorType(IntEnum):
    INVALID = -1
    ORT_DEVICE_ALLOCATOR = 0
    ORT_ARENA_ALLOCATOR = 1


class OrtMemType(IntEnum):
    CPU_INPUT = -2
    CPU_OUTPUT = -1
    CPU = -1
    DEFAULT = 0


class OrtArenaCfg:
    def __init__(self, *settings: object) -> None:
        self.settings = settings


@dataclass(frozen=True)
class OrtMemoryInfo:
    name: str
    allocator_type: OrtAllocatorType
    device_id: int
    mem_type: OrtMemType


def _entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise RuntimeError(f"there is no configuration with the key {key}")
    return entries[key]


# With slots, an option that isn't known here is an error, and not a new attribute.
@dataclass(eq=False, slots=True)
class SessionOptions:
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    inter_op_num_threads: int = 0
    intra_op_num_threads: int = 0
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    optimized_model_filepath: str = ""
    profile_file_prefix: str = "onnxruntime_profile_"
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    _entries: dict[str, str] = field(default_factory=dict)
    _extents: dict[str, int] = field(default_factory=dict)

    def add_session_config_entry(self, key: str, value: str) -> None:
        if key.endswith("_model_format") and value == "ORT":
            raise refusal(f"{key}={value}")
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)

    def add_free_dimension_override_by_name(self, name: str, extent: int) -> None:
        self._extents[name] = extent

    def add_free_dimension_override_by_denotation(self, denotation: str, extent: int) -> None:
        """It is a promise about the inputs, which Ulna doesn't need."""

    def add_provider(self, name: str, options: dict[str, str]) -> None:
        """Like any provider that isn't there, it is passed over."""

    def has_providers(self) -> bool:
        return False

    def add_initializer(self, *_arguments: object) -> NoReturn:
        raise refusal("add_initializer")

    def add_external_initializers(self, *_arguments: object) -> NoReturn:
        raise refusal("add_external_initializers")

    def add_external_initializers_from_files_in_memory(self, *_arguments: object) -> NoReturn:
        raise refusal("add_external_initializers_from_files_in_memory")

    def register_custom_ops_library(self, *_arguments: object) -> NoReturn:
        raise refusal("register_custom_ops_library")


class RunOptions:
    def __init__(self) -> None:
        self.log_severity_level = -1
        self.log_verbosity_level = 0
        self.logid = ""
        self.only_execute_path_to_fetches = False
        self._entries: dict[str, str] = {}
        self._terminate = False
        self._clones: WeakKeyDictionary[ulna.Session, ulna.Session] = WeakKeyDictionary()

    @property
    def terminate(self) -> bool:
        """Setting it ends the runs that have these options, and refuses later ones."""
        return self._terminate

    @terminate.setter
    def terminate(self, value: bool) -> None:
        self._terminate = bool(value)
        for clone in list(self._clones.values()) if value else ():
            clone.cancel()

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)

    def add_active_adapter(self, *_arguments: object) -> NoReturn:
        raise refusal("add_active_adapter")

    def _own(self, session: ulna.Session) -> ulna.Session:
        """A clone, so that cancelling it leaves other runs alone."""
        clone = self._clones.get(session) or self._clones.setdefault(session, session.clone())
        if self._terminate:
            raise ulna.CancelledError("Exiting due to terminate flag being set to true")
        return clone
