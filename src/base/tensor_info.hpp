#pragma once

#include <cstdint>

#include <ulna/backend/elements.hpp>

#include "base/arithmetic.hpp"

namespace ulna {

/// Whether per-channel quantisation, if any, has one scale for each index of its axis.
bool quantization_fits(const TensorInfo& info);

inline TensorInfo with_shape(TensorInfo info, const Shape& shape) {
  info.shape = shape;
  return info;
}

/// The byte strides of a tensor with no gaps.
inline Shape dense_byte_strides(const TensorInfo& info) {
  Shape strides = info.shape;
  auto stride = static_cast<int64_t>(size_of(info.type));
  for (int axis = strides.rank() - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    stride = checked_mul(stride, info.shape[axis]);
  }
  return strides;
}

}  // namespace ulna
