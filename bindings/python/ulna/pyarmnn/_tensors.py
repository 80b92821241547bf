"""Tensors, their descriptions, and the helpers for them."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from ulna._types import Array

DataType_Float16, DataType_Float32, DataType_QAsymmU8, DataType_Signed32 = range(4)
DataType_Boolean, DataType_QSymmS16, DataType_QSymmS8, DataType_QAsymmS8 = 4, 5, 7, 8
DataType_Signed64 = 10
DataLayout_NCHW, DataLayout_NHWC = 1, 2

DTYPES: dict[int, np.dtype[Any]] = {
    DataType_Float16: np.dtype("float16"),
    DataType_Float32: np.dtype("float32"),
    DataType_QAsymmU8: np.dtype("uint8"),
    DataType_QAsymmS8: np.dtype("int8"),
    DataType_QSymmS8: np.dtype("int8"),
    DataType_QSymmS16: np.dtype("int16"),
    DataType_Signed32: np.dtype("int32"),
    DataType_Signed64: np.dtype("int64"),
    DataType_Boolean: np.dtype("bool"),
}


class TensorShape:
    def __init__(self, extents: Iterable[int] = ()) -> None:
        self._extents = [int(extent) for extent in extents]

    def GetNumDimensions(self) -> int:
        return len(self._extents)

    def GetNumElements(self) -> int:
        return math.prod(self._extents) if self._extents else 0

    def __len__(self) -> int:
        return len(self._extents)

    def __iter__(self) -> Iterator[int]:
        return iter(self._extents)

    def __getitem__(self, axis: int) -> int:
        return self._extents[axis]

    def __setitem__(self, axis: int, extent: int) -> None:
        self._extents[axis] = extent

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TensorShape) and self._extents == other._extents

    def __str__(self) -> str:
        sizes = f"NumDimensions: {len(self)}, NumElements: {self.GetNumElements()}"
        return f"TensorShape{{Shape({', '.join(map(str, self))}), {sizes}}}"


class TensorInfo:
    def __init__(
        self,
        shape: "TensorShape | TensorInfo | None" = None,
        dataType: int = DataType_Float32,
        quantizationScale: float = 0.0,
        quantizationOffset: int = 0,
        isConstant: bool = False,
    ) -> None:
        self._shape = TensorShape(
            shape.GetShape() if isinstance(shape, TensorInfo) else shape or ()
        )
        self._type, self._offset, self._is_constant = dataType, quantizationOffset, isConstant
        self.SetQuantizationScale(quantizationScale)
        if isinstance(shape, TensorInfo):
            vars(self).update(vars(shape), _shape=self._shape)

    def GetShape(self) -> TensorShape:
        return self._shape

    def SetShape(self, shape: TensorShape) -> None:
        self._shape = TensorShape(shape)

    def GetDataType(self) -> int:
        return self._type

    def SetDataType(self, dataType: int) -> None:
        self._type = dataType

    def GetQuantizationScale(self) -> float:
        return self._scale

    def SetQuantizationScale(self, scale: float) -> None:
        self._scale = float(np.float32(scale))

    def GetQuantizationOffset(self) -> int:
        return self._offset

    def SetQuantizationOffset(self, offset: int) -> None:
        self._offset = offset

    def IsConstant(self) -> bool:
        return self._is_constant

    def SetConstant(self, isConstant: bool = True) -> None:
        self._is_constant = isConstant

    def GetNumDimensions(self) -> int:
        return len(self._shape)

    def GetNumElements(self) -> int:
        return self._shape.GetNumElements()

    def GetNumBytes(self) -> int:
        return self.GetNumElements() * DTYPES[self._type].itemsize

    def IsQuantized(self) -> bool:
        return DTYPES[self._type].kind in "iu" and DTYPES[self._type].itemsize <= 2

    def IsTypeSpaceMatch(self, other: "TensorInfo") -> bool:
        same_steps = (self._scale, self._offset) == (other._scale, other._offset)
        return self._type == other._type and (same_steps or not self.IsQuantized())

    def __str__(self) -> str:
        return (
            f"TensorInfo{{DataType: {self._type}, IsQuantized: {self.IsQuantized():d}, "
            f"QuantizationScale: {self._scale:f}, QuantizationOffset: {self._offset}, "
            f"NumDimensions: {len(self._shape)}, NumElements: {self.GetNumElements()}}}"
        )


class _Memory:
    def __init__(self, info: TensorInfo, array: Array) -> None:
        self._info, self._array = TensorInfo(info), array

    def get_memory_area(self) -> Array:
        return self._array

    def GetInfo(self) -> TensorInfo:
        return self._info

    def GetShape(self) -> TensorShape:
        return self._info.GetShape()

    def GetDataType(self) -> int:
        return self._info.GetDataType()

    def GetNumDimensions(self) -> int:
        return self._info.GetNumDimensions()

    def GetNumElements(self) -> int:
        return self._info.GetNumElements()

    def GetNumBytes(self) -> int:
        return self._info.GetNumBytes()

    def __str__(self) -> str:
        return (
            f"{type(self).__name__}{{DataType: {self.GetDataType()}, "
            f"NumBytes: {self.GetNumBytes()}, "
            f"NumDimensions: {self.GetNumDimensions()}, NumElements: {self.GetNumElements()}}}"
        )


class Tensor(_Memory):
    """Room for an output. A copy shares it."""

    def __init__(self, source: "TensorInfo | Tensor") -> None:
        if isinstance(source, Tensor):
            super().__init__(source._info, source._array)
        else:
            super().__init__(
                source, np.zeros(source.GetNumElements(), DTYPES[source.GetDataType()])
            )


class ConstTensor(_Memory):
    """An input, which refers to the array. That may have any shape of the same size."""

    def __init__(self, source: TensorInfo | _Memory, data: Array | None = None) -> None:
        if isinstance(source, _Memory):
            data, source = source._array, source._info
        if not isinstance(data, np.ndarray):
            raise TypeError("the data must be a NumPy array")
        if data.dtype != (dtype := DTYPES[source.GetDataType()]):
            raise TypeError(f"the data is {data.dtype}, but must be {dtype}; use astype")
        if data.size != source.GetNumElements():
            raise ValueError(
                f"the data has {data.size} elements, but needs {source.GetNumElements()}"
            )
        super().__init__(source, data)


Binding: TypeAlias = tuple[int, TensorInfo]


def make_input_tensors(
    inputs_binding_info: Sequence[Binding], input_data: Sequence[Array]
) -> list[tuple[int, ConstTensor]]:
    pairs = zip(inputs_binding_info, input_data, strict=True)
    return [(binding, ConstTensor(info, data)) for (binding, info), data in pairs]


def make_output_tensors(outputs_binding_info: Sequence[Binding]) -> list[tuple[int, Tensor]]:
    return [(binding, Tensor(info)) for binding, info in outputs_binding_info]


def workload_tensors_to_ndarray(
    workload_tensors: Sequence[tuple[int, Tensor | ConstTensor]],
) -> list[Array]:
    return [each.get_memory_area().reshape(tuple(each.GetShape())) for _, each in workload_tensors]


def _range_of(dtype: str) -> range:
    if dtype not in ("uint8", "int8", "int16", "int32"):
        raise ValueError(f"{dtype!r} is not uint8, int8, int16 or int32")
    return range(np.iinfo(dtype).min, np.iinfo(dtype).max + 1)


def quantize(value: float, scale: float, offset: int, target_dtype: str) -> int:
    """Ties go away from zero."""
    limits, steps = _range_of(target_dtype), float(np.float32(value) / np.float32(scale))
    rounded = math.copysign(np.floor(abs(steps) + 0.5), steps)
    return int(min(max(rounded + offset, limits[0]), limits[-1]))


def dequantize(value: int, scale: float, offset: int, from_dtype: str) -> float:
    if int(value) not in _range_of(from_dtype):
        raise ValueError(f"{value} is beyond the range of {from_dtype}")
    return float(np.float32(int(value) - offset) * np.float32(scale))
