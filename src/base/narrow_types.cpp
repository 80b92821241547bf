#include "base/narrow_types.hpp"

#include <algorithm>
#include <array>
#include <cmath>

namespace ulna {

const NarrowFormat& narrow_format(DataType type) {
  static constexpr auto formats = std::to_array<NarrowFormat>({
      {4, true},
      {4, false},
      {2, true},
      {2, false},
      {8, true, 3, 7, 0x7E, {}, 0x7F},
      {8, true, 3, 8, 0x7F, {}, 0x80},
      {8, true, 2, 15, 0x7B, 0x7C, 0x7E},
      {8, true, 2, 16, 0x7F, {}, 0x80},
      {8, false, 0, 127, 0xFE, {}, 0xFF},
      {6, true, 3, 1, 0x1F},
      {6, true, 2, 3, 0x1F},
      {4, true, 1, 1, 0x7},
  });
  return formats[static_cast<size_t>(type) - static_cast<size_t>(DataType::int4)];
}

double narrow_value(DataType type, uint8_t code) {
  const NarrowFormat& format = narrow_format(type);
  const int sign = code & format.sign_bit();
  const int magnitude = (code & ((1 << format.bits) - 1)) - sign;
  if (is_narrow_integer(type)) return magnitude - sign;

  const double unit = sign != 0 ? -1 : 1;
  if (magnitude == format.infinity) return unit * HUGE_VAL;
  if (magnitude > format.largest || code == format.nan) return NAN;
  if (format.mantissa_bits == 0) return std::ldexp(1, magnitude - format.bias);
  const int exponent = std::max(magnitude >> format.mantissa_bits, 1);
  const int steps = magnitude - ((exponent - 1) << format.mantissa_bits);
  return std::ldexp(unit * steps, exponent - format.bias - format.mantissa_bits);
}

}  // namespace ulna
