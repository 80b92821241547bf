#pragma once

#include <armnn_delegate.hpp>
#include <tensorflow/lite/c/common.h>

// NOLINTNEXTLINE(readability-identifier-naming): Arm NN sets this name.
inline armnn::DataType GetDataType(const TfLiteTensor& tensor) {
  switch (tensor.type) {
    case kTfLiteFloat32: return armnn::DataType::Float32;
    case kTfLiteFloat16: return armnn::DataType::Float16;
    case kTfLiteUInt8: return armnn::DataType::QAsymmU8;
    case kTfLiteInt8: return armnn::DataType::QAsymmS8;
    case kTfLiteInt16: return armnn::DataType::QSymmS16;
    case kTfLiteInt32: return armnn::DataType::Signed32;
    case kTfLiteInt64: return armnn::DataType::Signed64;
    case kTfLiteBool: return armnn::DataType::Boolean;
    default: throw armnn::InvalidArgumentException("Arm NN has no such type");
  }
}
