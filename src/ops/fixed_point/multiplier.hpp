#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>

// The primitives of LiteRT's integer arithmetic. Where LiteRT would overflow, these saturate.

namespace ulna::fixed_point {

/// The real number `mantissa * 2^(exponent - 31)`. The exponent is from -31 to 31.
struct Multiplier {
  int32_t mantissa = 0;
  int exponent = 0;
};

template <class T = int32_t>
T saturate(int64_t value) {
  using Limits = std::numeric_limits<T>;
  return static_cast<T>(std::clamp<int64_t>(value, Limits::min(), Limits::max()));
}

inline Multiplier quantize_multiplier(double real) {
  if (std::isnan(real)) return {};
  int exponent = 0;
  int64_t mantissa =
      std::llround(std::frexp(std::clamp(real, -0x1p30, 0x1p30), &exponent) * 0x1p31);
  if (mantissa == int64_t{1} << 31) {
    mantissa /= 2;
    ++exponent;
  }
  return exponent < -31 ? Multiplier{} : Multiplier{static_cast<int32_t>(mantissa), exponent};
}

/// `a * b / 2^31`, with ties upwards.
inline int32_t multiply_high(int32_t a, int32_t b) {
  return saturate((int64_t{a} * b + (int64_t{1} << 30)) >> 31);
}

/// `x / 2^shift`, with ties away from zero, for a shift from 0 to 62.
inline int32_t shift_right(int32_t x, int shift) {
  if (shift == 0) return x;
  return static_cast<int32_t>((x + (int64_t{1} << (shift - 1)) - (x < 0 ? 1 : 0)) >> shift);
}

/// `x * 2^shift`, for a shift from 0 to 32.
inline int32_t shift_left(int32_t x, int shift) {
  return saturate(x * (int64_t{1} << shift));
}

/// The product, rounded twice: once by the multiply and once by the shift.
inline int32_t rescale(int32_t x, Multiplier multiplier) {
  const int32_t widened = shift_left(x, std::max(multiplier.exponent, 0));
  return shift_right(multiply_high(widened, multiplier.mantissa),
                     std::max(-multiplier.exponent, 0));
}

/// The product, rounded once with ties upwards, for an exponent below 31.
inline int32_t rescale_once(int32_t x, Multiplier multiplier) {
  const int shift = 31 - multiplier.exponent;
  return saturate((int64_t{x} * multiplier.mantissa + (int64_t{1} << (shift - 1))) >> shift);
}

/// The mantissa, rounded to 15 bits.
inline int64_t short_mantissa(Multiplier multiplier) {
  return std::min<int64_t>((multiplier.mantissa + int64_t{0x8000}) >> 16, 0x7FFF);
}

/// The product for an int64 accumulator: a short mantissa, and ties upwards.
inline int32_t rescale_wide(int64_t x, Multiplier multiplier) {
  constexpr int64_t limit = int64_t{1} << 47;
  const int64_t product = std::clamp(x, -limit, limit) * short_mantissa(multiplier);
  const int shift = 15 - multiplier.exponent;
  if (shift <= 0) return shift_left(saturate(product), -shift);
  return saturate((product + (int64_t{1} << (shift - 1))) >> shift);
}

/// The product in double precision, with ties away from zero.
inline int32_t rescale_double(int64_t x, double multiplier) {
  const double product = std::round(static_cast<double>(x) * multiplier);
  return std::isnan(product) ? 0 : static_cast<int32_t>(std::clamp(product, -0x1p31, 0x1p31 - 1));
}

}  // namespace ulna::fixed_point
