#pragma once

#include <cstdint>

#include <ulna/tensor.hpp>

#include "base/arithmetic.hpp"

namespace ulna {

/// Whether per-channel quantisation, if any, has one scale for each index of its axis.
bool quantization_fits(const TensorInfo& info);

inline TensorInfo with_shape(TensorInfo info, const Shape& shape) {
  info.shape = shape;
  return info;
}

/// The distance between neighbours along each axis of a dense tensor, in units of `element`.
inline Shape dense_strides(const Shape& shape, int64_t element = 1) {
  Shape strides = shape;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    strides[axis] = element;
    element *= shape[axis];
  }
  return strides;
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

/// Maps an element's flat index to its quantisation channel.
class ChannelOf {
 public:
  explicit ChannelOf(const TensorInfo& info) {
    if (!info.quantization.per_channel()) return;
    channels_ = info.shape[info.quantization.axis()];
    inner_ = info.shape.elements(info.quantization.axis() + 1, info.shape.rank());
  }

  int64_t operator()(int64_t index) const { return index / inner_ % channels_; }

 private:
  int64_t channels_ = 1;
  int64_t inner_ = 1;
};

}  // namespace ulna
