#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include <armnn/Tensor.hpp>

// NOLINTBEGIN(readability-identifier-naming, performance-*): Arm NN sets these signatures.
namespace armnn {

constexpr const char* GetStatusAsCString(Status status) {
  return status == Status::Success ? "Status::Success" : "Status::Failure";
}

constexpr unsigned GetDataTypeSize(DataType type) {
  switch (type) {
    case DataType::Signed64: return 8;
    case DataType::Float32:
    case DataType::Signed32: return 4;
    case DataType::Float16:
    case DataType::BFloat16:
    case DataType::QSymmS16: return 2;
    default: return 1;
  }
}

constexpr const char* GetDataTypeName(DataType type) {
  switch (type) {
    case DataType::Float16: return "Float16";
    case DataType::Float32: return "Float32";
    case DataType::QAsymmU8: return "QAsymmU8";
    case DataType::Signed32: return "Signed32";
    case DataType::Boolean: return "Boolean";
    case DataType::QSymmS16: return "QSymm16";
    case DataType::QSymmS8: return "QSymmS8";
    case DataType::QAsymmS8: return "QAsymmS8";
    case DataType::BFloat16: return "BFloat16";
    case DataType::Signed64: return "Signed64";
  }
  return "Unknown";
}

constexpr bool IsQuantized8BitType(DataType type) {
  return GetDataTypeSize(type) == 1 && type != DataType::Boolean;
}

constexpr bool IsQuantizedType(DataType type) {
  return IsQuantized8BitType(type) || type == DataType::QSymmS16;
}

inline Compute ParseComputeDevice(const std::string& name) {
  for (const Compute compute : {Compute::CpuRef, Compute::CpuAcc, Compute::GpuAcc}) {
    if (name == GetComputeDeviceAsCString(compute)) return compute;
  }
  return Compute::Undefined;
}

/// Ties go away from zero.
template <class Stored>
Stored Quantize(float value, float scale, int32_t offset) {
  if (std::isnan(value / scale)) throw InvalidArgumentException("NaN can't be quantised");
  const double stored = double{std::round(value / scale)} + offset;
  const double limited = std::max<double>(stored, std::numeric_limits<Stored>::lowest());
  return static_cast<Stored>(std::min<double>(limited, std::numeric_limits<Stored>::max()));
}

template <class Stored>
float Dequantize(Stored value, float scale, int32_t offset) {
  return static_cast<float>(int64_t{value} - offset) * scale;
}

inline std::ostream& operator<<(std::ostream& out, Status status) {
  return out << GetStatusAsCString(status);
}

inline std::ostream& operator<<(std::ostream& out, const TensorShape& shape) {
  out << '[';
  for (unsigned axis = 0; axis < shape.GetNumDimensions(); ++axis)
    out << (axis > 0 ? "," : "") << shape[axis];
  return out << ']';
}

}  // namespace armnn
// NOLINTEND(readability-identifier-naming, performance-*)
