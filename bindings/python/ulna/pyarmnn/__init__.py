"""Arm NN's Python interface, on Ulna.

>>> import ulna.pyarmnn as ann
>>> network = ann.ITfLiteParser().CreateNetworkFromBinaryFile("model.tflite")
"""

from ulna.pyarmnn._parsers import (
    IDeserializer,
    INetwork,
    IOnnxParser,
    ITfLiteParser,
    TfLiteParserOptions,
)
from ulna.pyarmnn._runtime import (
    BackendId,
    BackendOption,
    BackendOptions,
    CreationOptions,
    IDeviceSpec,
    INetworkProperties,
    IOptimizedNetwork,
    IProfiler,
    IRuntime,
    Optimize,
    OptimizerOptions,
    ProfilerData,
    get_profiling_data,
)
from ulna.pyarmnn._tensors import (
    ConstTensor,
    DataLayout_NCHW,
    DataLayout_NHWC,
    DataType_Boolean,
    DataType_Float16,
    DataType_Float32,
    DataType_QAsymmS8,
    DataType_QAsymmU8,
    DataType_QSymmS8,
    DataType_QSymmS16,
    DataType_Signed32,
    DataType_Signed64,
    Tensor,
    TensorInfo,
    TensorShape,
    dequantize,
    make_input_tensors,
    make_output_tensors,
    quantize,
    workload_tensors_to_ndarray,
)

__version__ = ARMNN_VERSION = "33.1.0"
"""The release whose interface this follows."""

ShapeInferenceMethod_ValidateOnly, ShapeInferenceMethod_InferAndValidate = range(2)


def GetVersion() -> str:
    return __version__


def GetMajorVersion() -> str:
    return __version__.split(".")[0]


def GetMinorVersion() -> str:
    return __version__.split(".")[1]


__all__ = [
    "ARMNN_VERSION",
    "BackendId",
    "BackendOption",
    "BackendOptions",
    "ConstTensor",
    "CreationOptions",
    "DataLayout_NCHW",
    "DataLayout_NHWC",
    "DataType_Boolean",
    "DataType_Float16",
    "DataType_Float32",
    "DataType_QAsymmS8",
    "DataType_QAsymmU8",
    "DataType_QSymmS8",
    "DataType_QSymmS16",
    "DataType_Signed32",
    "DataType_Signed64",
    "GetMajorVersion",
    "GetMinorVersion",
    "GetVersion",
    "IDeserializer",
    "IDeviceSpec",
    "INetwork",
    "INetworkProperties",
    "IOnnxParser",
    "IOptimizedNetwork",
    "IProfiler",
    "IRuntime",
    "ITfLiteParser",
    "Optimize",
    "OptimizerOptions",
    "ProfilerData",
    "ShapeInferenceMethod_InferAndValidate",
    "ShapeInferenceMethod_ValidateOnly",
    "Tensor",
    "TensorInfo",
    "TensorShape",
    "TfLiteParserOptions",
    "dequantize",
    "get_profiling_data",
    "make_input_tensors",
    "make_output_tensors",
    "quantize",
    "workload_tensors_to_ndarray",
]
