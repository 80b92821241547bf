"""Runs trained neural networks from TFLite, ONNX and TOSA files.

>>> session = ulna.load("net.tflite", threads=2)
>>> scores = session(image)
"""

from ulna import _native
from ulna._custom import CustomOperator
from ulna._errors import (
    BackendError,
    CancelledError,
    Error,
    FileError,
    InternalError,
    InvalidArgumentError,
    InvalidModelError,
    OutOfMemoryError,
    UnsupportedError,
)
from ulna._generator import Generator
from ulna._gl import GlBuffer, GlTexture
from ulna._session import (
    Session,
    backends,
    bundled_models,
    delegate_path,
    difference,
    instruction_sets,
    load,
)
from ulna._types import (
    BackendStatus,
    ComparedTensor,
    Comparison,
    CustomAttributes,
    Difference,
    Metadata,
    NodeTime,
    OperatorTime,
    PlanBlock,
    PlanEdge,
    PlanMemory,
    PlanningTime,
    PlanReport,
    PlanStep,
    PlanTensor,
    Profile,
    ProfileEvent,
    Quantization,
    Refusal,
    SourceNode,
    StepTime,
    TensorInfo,
    TensorMetadata,
    TensorSpec,
)

__version__: str = _native.version()

__all__ = [
    "BackendError",
    "BackendStatus",
    "CancelledError",
    "ComparedTensor",
    "Comparison",
    "CustomAttributes",
    "CustomOperator",
    "Difference",
    "Error",
    "FileError",
    "Generator",
    "GlBuffer",
    "GlTexture",
    "InternalError",
    "InvalidArgumentError",
    "InvalidModelError",
    "Metadata",
    "NodeTime",
    "OperatorTime",
    "OutOfMemoryError",
    "PlanBlock",
    "PlanEdge",
    "PlanMemory",
    "PlanReport",
    "PlanStep",
    "PlanTensor",
    "PlanningTime",
    "Profile",
    "ProfileEvent",
    "Quantization",
    "Refusal",
    "Session",
    "SourceNode",
    "StepTime",
    "TensorInfo",
    "TensorMetadata",
    "TensorSpec",
    "UnsupportedError",
    "backends",
    "bundled_models",
    "delegate_path",
    "difference",
    "instruction_sets",
    "load",
]
