#pragma once

#include <cstdint>
#include <optional>

#include <ulna/tensor.hpp>

// Integers of fewer than 8 bits, and floats of 8 or fewer.

namespace ulna {

constexpr bool is_narrow(DataType type) {
  return type >= DataType::int4 && type <= DataType::float4_e2m1fn;
}

constexpr bool is_narrow_integer(DataType type) {
  return type >= DataType::int4 && type <= DataType::uint2;
}

constexpr bool is_minifloat(DataType type) {
  return is_narrow(type) && !is_narrow_integer(type);
}

struct NarrowFormat {
  int bits;
  bool is_signed;
  // The rest is for floats. Codes have no sign.
  int mantissa_bits = 0;
  int bias = 0;
  /// The code of the largest finite number.
  int largest = 0;
  std::optional<int> infinity{};
  /// If it has the sign's bit, there is no negative zero.
  std::optional<int> nan{};

  int sign_bit() const { return is_signed ? 1 << (bits - 1) : 0; }
};

const NarrowFormat& narrow_format(DataType type);

/// The number that the low bits of `code` stand for.
double narrow_value(DataType type, uint8_t code);

}  // namespace ulna
