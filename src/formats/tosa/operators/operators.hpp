#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "base/function_ref.hpp"
#include "formats/tosa/call.hpp"
#include "formats/tosa/operators/ranges.hpp"

// The operators that are more than one core operator, or have attributes to check.

namespace ulna::tosa {

// windows.cpp

ValueId lower_conv(const Call& call);
ValueId lower_transposed_conv(const Call& call);
ValueId lower_matmul(const Call& call);
ValueId lower_average_pool(const Call& call);
ValueId lower_max_pool(const Call& call);
ValueId lower_resize(const Call& call);

// arithmetic.cpp

ValueId lower_clamp(const Call& call);
ValueId lower_arithmetic_shift(const Call& call);
ValueId lower_left_shift(const Call& call);
ValueId lower_logical_shift(const Call& call);
/// An add, subtract or divide.
ValueId lower_arithmetic(const Call& call, BinaryKind kind);
ValueId lower_abs(const Call& call);
ValueId lower_extremum(const Call& call);
ValueId lower_multiply(const Call& call);
ValueId lower_table(const Call& call);
ValueId lower_leading_zeros(const Call& call);
ValueId lower_negate(const Call& call);
ValueId lower_select(const Call& call);
ValueId lower_cast(const Call& call);
ValueId lower_argmax(const Call& call);
ValueId lower_reduction(const Call& call, ReduceKind kind);

/// `choose(x)`, which takes maxima or minima, as if each NaN were missing. It is NaN only where it
/// had nothing else to choose from.
ValueId choose_among_numbers(Builder& b, ValueId x, bool greatest,
                             FunctionRef<ValueId(ValueId)> choose);

// movement.cpp

ValueId lower_concat(const Call& call);
ValueId lower_pad(const Call& call);
ValueId lower_reshape(const Call& call);
ValueId lower_reverse(const Call& call);
ValueId lower_slice(const Call& call);
ValueId lower_tile(const Call& call);
ValueId lower_transpose(const Call& call);
ValueId lower_gather(const Call& call);
ValueId lower_scatter(const Call& call);

// rescale.cpp

/// A multiplication by `multiplier / 2^shift`, with ties upwards.
struct Scale {
  int64_t multiplier = 0;
  int shift = 2;
  /// Whether a shift of more than 31 bits rounds after 31 of them too.
  bool twice = false;
  /// Whether the multiplier is of 32 bits, and not 16.
  bool scale32 = true;

  /// The values that TOSA allows it to be applied to.
  Range domain() const;

  /// For an `x` in the domain.
  int64_t operator()(int64_t x) const {
    const int64_t nudge = twice && shift > 31 ? int64_t{1} << 30 : 0;
    const int64_t rounding = (int64_t{1} << (shift - 1)) + (x < 0 ? -nudge : nudge);
    return (x * multiplier + rounding) >> shift;
  }
};

/// Subtracts a zero point, scales, adds another, and saturates.
struct Rescaling {
  /// One, or one for each index of the last axis.
  std::vector<Scale> scales;
  int64_t input_zero = 0;
  int64_t output_zero = 0;
  DataType type = DataType::int8;
};

ValueId lower_rescale(const Call& call);
/// Joins the convolution or the sum of bytes that gives `x`, where it can.
ValueId rescale(const Call& call, ValueId x, Rescaling rescaling);

/// Changes some neighbouring elements, of which the first has flat index `first`.
using IntegerMap = std::function<void(std::span<int64_t> values, int64_t first)>;
/// An element-wise node of host code, for what would take many passes of core operators.
ValueId map_integers(Builder& b, std::string name, ValueId x, DataType type, IntegerMap map);

}  // namespace ulna::tosa
