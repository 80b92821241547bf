#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "base/function_ref.hpp"
#include "formats/tosa/operators/ranges.hpp"
#include "formats/tosa/rules.hpp"

// What the families of operators share.

namespace ulna::tosa {

/// `choose(x)`, which takes maxima or minima, as if each NaN were missing. It is NaN only where it
/// had nothing else to choose from.
Term choose_among_numbers(Term x, bool greatest, FunctionRef<Term(Term)> choose);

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

/// Joins the convolution or the sum of bytes that gives `x`, where it can.
Term rescale(const TosaNode& node, Term x, const Rescaling& rescaling);

}  // namespace ulna::tosa
