#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "base/function_ref.hpp"
#include "ops/fixed_point/multiplier.hpp"

// LiteRT's integer approximations of real functions. Qm.n is a signed number with m integer bits
// and n fraction bits.

namespace ulna::fixed_point {

/// The exponent of the power of two that a positive `scale` is, to within LiteRT's tolerance.
std::optional<int> near_power_of_two(float scale);

/// Q5.26, not positive -> Q0.31.
int32_t exp_of_negative(int32_t x);

/// Q12.19, at least 1 -> Q5.26.
int32_t logarithm(int32_t x);

/// For a positive integer.
Multiplier reciprocal(int32_t x);
Multiplier reciprocal_sqrt(int32_t x);

/// Q3.12 -> Q0.15, as in the gates of an LSTM.
int16_t gate_sigmoid(int16_t x);
/// From a number with up to 6 integer bits to Q0.15.
int16_t gate_tanh(int16_t x, int integer_bits);

/// A function from int16 to int16, as 512 straight segments.
class Segments {
 public:
  /// The real values of the least and the greatest stored value.
  template <class Real>
  struct Range {
    Real lowest;
    Real highest;
  };

  /// Defined for float and double: the precision shows in the result.
  template <class Real>
  Segments(FunctionRef<Real(Real)> function, Range<Real> input, Range<Real> output);

  int16_t operator()(int16_t x) const {
    const int segment = count / 2 + (x >> 7);
    const auto rise = static_cast<int16_t>(knots_[segment + 1] - knots_[segment]);
    return static_cast<int16_t>(knots_[segment] + ((rise * (x & 127) + 64) >> 7));
  }

 private:
  static constexpr int count = 512;
  std::array<int16_t, count + 1> knots_{};
};

}  // namespace ulna::fixed_point
