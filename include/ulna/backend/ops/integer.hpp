#pragma once

#include <ulna/backend/ops/attributes.hpp>

// Operators that LiteRT or TOSA defines by its integer arithmetic, so that they have one rounding.

namespace ulna::op {

/// Two quantised tensors of one shape -> their quotients. Dividing by zero saturates. Encoded.
struct QuantizedDivide {
  static constexpr std::string_view name = "quantized_divide";
};

/// Quantised [N, K] -> the product [N] of each row. Encoded.
struct QuantizedProduct {
  static constexpr std::string_view name = "quantized_product";
};

/// Quantised 8-bit input -> int32 in steps of 1/128, divided by its norm along the last axis.
struct QuantizedL2Normalize {
  static constexpr std::string_view name = "quantized_l2_normalize";
};

/// Integers, int64 rows [R, 4] of (multiplier, shift, least, greatest) ->
/// `(x - input_zero_point) * multiplier / 2^shift + output_zero_point`, with ties upwards, and
/// saturated. The difference is held to the row's limits, and its product wraps at 64 bits. A shift
/// is from 1 to 63. Rows take turns to serve `run` elements each. Encoded.
struct StatedRescale {
  static constexpr std::string_view name = "stated_rescale";

  int input_zero_point = 0;
  int output_zero_point = 0;
  /// Whether a shift of more than 31 bits rounds after 31 of them too.
  bool rounds_twice = false;
  /// Whether a difference beyond the limits is an error, instead of being clamped.
  bool strict = false;
  int64_t run = 1;

  void fields(auto& field) {
    field("input_zero_point", input_zero_point);
    field("output_zero_point", output_zero_point);
    field("rounds_twice", rounds_twice);
    field("strict", strict);
    field("run", run);
  }
};

/// Counts those of each int32.
struct LeadingZeros {
  static constexpr std::string_view name = "leading_zeros";
};

/// Converts integers as `Cast` does, but any beyond the limits is an error. Encoded.
struct CheckRange {
  static constexpr std::string_view name = "check_range";
  /// What the error calls the value.
  enum class Role : uint8_t { input, shift, sum, result };

  int64_t least = 0;
  int64_t greatest = 0;
  Role role = Role::input;

  void fields(auto& field) {
    field("limits", least, greatest);
    field("role", role);
  }
};

/// Copies int32 indices. One that comes twice along the last axis is an error.
struct CheckDistinct {
  static constexpr std::string_view name = "check_distinct";
};

}  // namespace ulna::op
