"""ONNX Runtime's Python interface, on Ulna.

>>> import ulna.onnxruntime as ort
>>> session = ort.InferenceSession("model.onnx")
"""

import ulna
from ulna.onnxruntime import capi
from ulna.onnxruntime._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    OrtAllocatorType,
    OrtArenaCfg,
    OrtMemoryInfo,
    OrtMemType,
    RunOptions,
    SessionOptions,
)
from ulna.onnxruntime._session import (
    PROVIDER,
    InferenceSession,
    ModelMetadata,
    NodeArg,
    set_seed,
)
from ulna.onnxruntime._values import IOBinding, OrtDevice, OrtValue

__version__ = "1.32.0"
"""The release whose interface this is. Packages compare it."""


def get_version_string() -> str:
    return __version__


def get_build_info() -> str:
    return f"Ulna {ulna.__version__}"


def get_device() -> str:
    return "CPU"


def get_available_providers() -> list[str]:
    return [PROVIDER]


def _accept(*_arguments: object, **_keywords: object) -> None:
    """Ulna has no log or telemetry, and manages its own memory and threads."""


get_all_providers = get_available_providers
create_and_register_allocator = _accept
disable_telemetry_events = _accept
enable_telemetry_events = _accept
preload_dlls = _accept
set_default_logger_severity = _accept
set_default_logger_verbosity = _accept
set_global_thread_pool_sizes = _accept

__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtAllocatorType",
    "OrtArenaCfg",
    "OrtDevice",
    "OrtMemType",
    "OrtMemoryInfo",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "capi",
    "create_and_register_allocator",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "get_version_string",
    "preload_dlls",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_global_thread_pool_sizes",
    "set_seed",
]
