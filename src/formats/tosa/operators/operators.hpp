#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "base/function_ref.hpp"
#include "formats/tosa/node.hpp"
#include "formats/tosa/operators/ranges.hpp"

// The operators that are more than one core operator, or have attributes to check.

namespace ulna::tosa {

// windows.cpp

Term lower_conv(const TosaNode& node);
Term lower_transposed_conv(const TosaNode& node);
Term lower_matmul(const TosaNode& node);
Term lower_average_pool(const TosaNode& node);
Term lower_max_pool(const TosaNode& node);
Term lower_resize(const TosaNode& node);

// arithmetic.cpp

Term lower_clamp(const TosaNode& node);
Term lower_arithmetic_shift(const TosaNode& node);
Term lower_left_shift(const TosaNode& node);
Term lower_logical_shift(const TosaNode& node);
/// An add, subtract or divide.
Term lower_arithmetic(const TosaNode& node, BinaryKind kind);
Term lower_abs(const TosaNode& node);
Term lower_extremum(const TosaNode& node);
Term lower_multiply(const TosaNode& node);
Term lower_table(const TosaNode& node);
Term lower_leading_zeros(const TosaNode& node);
Term lower_negate(const TosaNode& node);
Term lower_select(const TosaNode& node);
Term lower_cast(const TosaNode& node);
Term lower_argmax(const TosaNode& node);
Term lower_reduction(const TosaNode& node, ReduceKind kind);

/// `choose(x)`, which takes maxima or minima, as if each NaN were missing. It is NaN only where it
/// had nothing else to choose from.
Term choose_among_numbers(Term x, bool greatest, FunctionRef<Term(Term)> choose);

// movement.cpp

Term lower_concat(const TosaNode& node);
Term lower_pad(const TosaNode& node);
Term lower_reshape(const TosaNode& node);
Term lower_reverse(const TosaNode& node);
Term lower_slice(const TosaNode& node);
Term lower_tile(const TosaNode& node);
Term lower_transpose(const TosaNode& node);
Term lower_gather(const TosaNode& node);
Term lower_scatter(const TosaNode& node);

// rescale.cpp

/// A multiplication by `multiplier / 2^shift`, with ties upwards.
struct Scale {
  int64_t multiplier = 0;
  int shift = 2;
  /// Whether the multiplier is of 32 bits, and not 16.
  bool scale32 = true;

  /// The values that TOSA allows it to be applied to.
  Range domain() const;

  /// Its row of an `op::StatedRescale`.
  std::array<int64_t, 4> row() const { return {multiplier, shift, domain().least, domain().most}; }
};

/// Subtracts a zero point, scales, adds another, and saturates.
struct Rescaling {
  /// One, or one for each index of the last axis.
  std::vector<Scale> scales;
  int32_t input_zero = 0;
  int32_t output_zero = 0;
  DataType type = DataType::int8;
  /// Whether a shift of more than 31 bits rounds after 31 of them too.
  bool twice = false;
};

Term lower_rescale(const TosaNode& node);
/// Joins the convolution or the sum of bytes that gives `x`, where it can.
Term rescale(const TosaNode& node, Term x, const Rescaling& rescaling);

}  // namespace ulna::tosa
