#pragma once

#include <bit>
#include <cstdint>

#include <ulna/backend/elements.hpp>

namespace ulna {

inline float to_float(BFloat16 value) {
  return std::bit_cast<float>(uint32_t{value.bits} << 16);
}

inline float to_float(Float16 value) {
  const uint32_t sign = (value.bits & 0x8000U) << 16;
  const uint32_t magnitude = value.bits & 0x7FFFU;
  uint32_t bits = (magnitude << 13) + ((127U - 15U) << 23);
  if (magnitude >= 0x7C00U) bits |= 0x7F800000U;
  if (magnitude < 0x0400U) bits = std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
  return std::bit_cast<float>(sign | bits);
}

/// Rounds as `to_float16` does.
BFloat16 to_bfloat16(float value);

}  // namespace ulna
