#pragma once

#include <cstdint>

#include <ulna/export.hpp>
#include <ulna/tensor.hpp>

// What the stored elements of a tensor are.

namespace ulna {

constexpr bool is_float(DataType type) {
  return type == DataType::float32 || type == DataType::float64 || type == DataType::float16 ||
         type == DataType::bfloat16;
}

constexpr bool is_integer(DataType type) {
  return type >= DataType::int8 && type <= DataType::uint64;
}

/// Whether core operators, and so back ends, may meet it.
constexpr bool is_core_type(DataType type) {
  return type <= DataType::boolean;
}

constexpr bool is_8_bit(DataType type) {
  return type == DataType::int8 || type == DataType::uint8;
}

/// The least and greatest values of a type: infinities for floats.
ULNA_API double lowest_value(DataType type);
ULNA_API double highest_value(DataType type);

/// Rounds to nearest, ties to even.
ULNA_API Float16 to_float16(double value);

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
