#pragma once

#include <arm_neon.h>

#include "backends/cpu/kernels/simd/plain_floats.hpp"
#include "backends/cpu/kernels/simd/unmasked.hpp"

// The NEON of 32-bit Arm. It uses nothing of VFPv4, and so suits the Cortex-A8 and A9 too.
// portable.hpp and neon.hpp say what the undocumented ones among these do.
//
// Whatever the flags, GCC may rewrite `a / c + b / c` and products of square roots in these
// kernels, so no integer result may depend on such a formula.

namespace ulna::kernels::ULNA_ISA {

inline constexpr int vector_registers = 16;

/// Rounds twice. VFPv4's fused instruction has no form that takes a lane.
ULNA_INLINE Floats multiply_add(Floats a, Floats b, Floats c) {
  return vmlaq_f32(c, a, b);
}

ULNA_INLINE Floats minimum(Floats a, Floats b) {
  return vminq_f32(a, b);
}

ULNA_INLINE Floats maximum(Floats a, Floats b) {
  return vmaxq_f32(a, b);
}

ULNA_INLINE bool any_greater(Floats a, Floats b) {
  return as<uint64_t>(vmovn_u32(vcgtq_f32(a, b))) != 0;
}

/// The conversion truncates, so adding 2^23 rounds first. What is larger is already whole.
ULNA_INLINE Ints nearest_integer(Floats x) {
  constexpr Floats limit{0x1p23F, 0x1p23F, 0x1p23F, 0x1p23F};
  const Floats rounder = vbslq_f32(splat<Words>(0x80000000), x, limit);
  const auto needed = as<Floats>(as<Words>(rounder) & vcaltq_f32(x, limit));
  return vcvtq_s32_f32(x + needed - needed);
}

ULNA_INLINE Longs multiply_even(Ints a, Ints b) {
  return as<Longs>(vmull_s32(vmovn_s64(as<int64x2_t>(a)), vmovn_s64(as<int64x2_t>(b))));
}

ULNA_INLINE Ints broadcast_unit(const void* from) {
  return splat<Ints>(load<int32_t>(from));
}

// In assembly, `%e` and `%f` name the halves of a vector. Intrinsics would copy those out first.

/// The first int16 of every lane, then the second.
ULNA_INLINE Ints split_units(Ints units) {
  asm("vuzp.16 %e0, %f0" : "+w"(units));
  return units;
}

/// An operand of several of these is split only once.
ULNA_INLINE Ints dot_shorts(Ints sums, Ints a, Ints b) {
  const Ints x = split_units(a);
  const Ints y = split_units(b);
  asm volatile("vmlal.s16 %q0, %e1, %e2" : "+w"(sums) : "w"(x), "w"(y));
  asm volatile("vmlal.s16 %q0, %f1, %f2" : "+w"(sums) : "w"(x), "w"(y));
  return sums;
}

/// Each product of a lane has a sum of its own.
struct NibbleSums {
  Shorts low;
  Shorts high;
};

ULNA_INLINE NibbleSums dot_nibbles(NibbleSums sums, Bytes nibbles, Bytes bytes) {
  const auto a = as<int8x16_t>(nibbles);
  const auto b = as<int8x16_t>(bytes);
  return {vmlal_s8(sums.low, vget_low_s8(a), vget_low_s8(b)),
          vmlal_s8(sums.high, vget_high_s8(a), vget_high_s8(b))};
}

ULNA_INLINE Ints total_of(NibbleSums sums) {
  const auto pairs = [](Shorts x) { return vpadd_s16(vget_low_s16(x), vget_high_s16(x)); };
  return vpaddlq_s16(vcombine_s16(pairs(sums.low), pairs(sums.high)));
}

ULNA_INLINE Floats load_lanes(const void* from, int64_t count) {
  if (count == lanes) [[likely]] {
    return load(from);
  }
  return as<Floats>(load_bytes(from, 4 * count));
}

ULNA_INLINE Shorts widen_bytes_to_shorts(const void* from) {
  return as<Shorts>(vmovl_u8(vld1_u8(static_cast<const uint8_t*>(from))));
}

ULNA_INLINE Ints widen_bytes(const void* from) {
  const uint8x8_t bytes = vreinterpret_u8_u32(vdup_n_u32(load<uint32_t>(from)));
  return as<Ints>(vmovl_u16(vget_low_u16(vmovl_u8(bytes))));
}

ULNA_INLINE Words widen_shorts(const void* from) {
  return vmovl_u16(vreinterpret_u16_u8(vld1_u8(static_cast<const uint8_t*>(from))));
}

ULNA_INLINE Floats widen_float16s(const void* from) {
  return from_float16s(widen_shorts(from));
}

ULNA_INLINE Bytes narrow(Ints a, Ints b, Ints c, Ints d, int16_t offset) {
  const auto join = [&](Ints x, Ints y) {
    return vqmovun_s16(vqaddq_s16(vcombine_s16(vqmovn_s32(x), vqmovn_s32(y)), vdupq_n_s16(offset)));
  };
  return vcombine_u8(join(a, b), join(c, d));
}

/// NEON's own look-up takes 32 entries at a time, and is no faster for eight of those.
ULNA_INLINE Bytes look_up(const std::byte* table, Bytes indices) {
  uint8_t bytes[vector_bytes];
  store(bytes, indices);
  ULNA_UNROLL
  for (uint8_t& byte : bytes) byte = static_cast<uint8_t>(table[byte]);
  return load<Bytes>(bytes);
}

// Each of the `_by_lane` forms takes the unit in one lane of `a` for every sum. Only the first
// eight registers can give a lane of floats, and only the first four a lane of int16.

template <int Lane>
ULNA_INLINE Floats multiply_add_by_lane(Floats sums, Floats a, Floats b) {
  if constexpr (Lane < 2) {
    asm volatile("vmla.f32 %q0, %q1, %e2[%c3]" : "+w"(sums) : "w"(b), "t"(a), "i"(Lane));
  } else {
    asm volatile("vmla.f32 %q0, %q1, %f2[%c3]" : "+w"(sums) : "w"(b), "t"(a), "i"(Lane - 2));
  }
  return sums;
}

/// For a `b` whose units are already split.
template <int Lane>
ULNA_INLINE Ints dot_shorts_by_lane(Ints sums, Ints a, Ints b) {
  constexpr int first = Lane % 2 * 2;
  if constexpr (Lane < 2) {
    asm volatile("vmlal.s16 %q0, %e1, %e2[%c3]" : "+w"(sums) : "w"(b), "x"(a), "i"(first));
    asm volatile("vmlal.s16 %q0, %f1, %e2[%c3]" : "+w"(sums) : "w"(b), "x"(a), "i"(first + 1));
  } else {
    asm volatile("vmlal.s16 %q0, %e1, %f2[%c3]" : "+w"(sums) : "w"(b), "x"(a), "i"(first));
    asm volatile("vmlal.s16 %q0, %f1, %f2[%c3]" : "+w"(sums) : "w"(b), "x"(a), "i"(first + 1));
  }
  return sums;
}

}  // namespace ulna::kernels::ULNA_ISA
