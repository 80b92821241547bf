#pragma once

#include <arm_neon.h>

#include "backends/cpu/kernels/simd/unmasked.hpp"

// portable.hpp and avx512.hpp say what the undocumented ones among these do.

namespace ulna::kernels::ULNA_ISA {

inline constexpr int vector_registers = 32;

ULNA_INLINE Floats multiply_add(Floats a, Floats b, Floats c) {
  return vfmaq_f32(c, a, b);
}

ULNA_INLINE Floats minimum(Floats a, Floats b) {
  return vminq_f32(a, b);
}

ULNA_INLINE Floats maximum(Floats a, Floats b) {
  return vmaxq_f32(a, b);
}

ULNA_INLINE bool any_greater(Floats a, Floats b) {
  return vmaxvq_u32(vcgtq_f32(a, b)) != 0;
}

ULNA_INLINE Floats square_root(Floats x) {
  return vsqrtq_f32(x);
}

ULNA_INLINE Floats round_nearest(Floats x) {
  return vrndnq_f32(x);
}

ULNA_INLINE Ints nearest_integer(Floats x) {
  return vcvtnq_s32_f32(x);
}

ULNA_INLINE Ints broadcast_unit(const void* from) {
  return splat<Ints>(load<int32_t>(from));
}

/// The first int16 of every lane, then the second.
ULNA_INLINE Shorts split_units(Ints units) {
  constexpr Bytes order{0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15};
  return as<Shorts>(vqtbl1q_u8(as<Bytes>(units), order));
}

/// An operand of several of these is split only once.
ULNA_INLINE Ints dot_shorts(Ints sums, Ints a, Ints b) {
  const Shorts x = split_units(a);
  const Shorts y = split_units(b);
  return vmlal_high_s16(vmlal_s16(sums, vget_low_s16(x), vget_low_s16(y)), x, y);
}

/// Each product of a lane has a sum of its own.
struct NibbleSums {
  Shorts low;
  Shorts high;
};

ULNA_INLINE NibbleSums dot_nibbles(NibbleSums sums, Bytes nibbles, Bytes bytes) {
  const auto a = as<int8x16_t>(nibbles);
  const auto b = as<int8x16_t>(bytes);
  return {vmlal_s8(sums.low, vget_low_s8(a), vget_low_s8(b)), vmlal_high_s8(sums.high, a, b)};
}

ULNA_INLINE Ints total_of(NibbleSums sums) {
  return vpaddlq_s16(vpaddq_s16(sums.low, sums.high));
}

ULNA_INLINE Floats load_lanes(const void* from, int64_t count) {
  if (count == lanes) [[likely]] {
    return load(from);
  }
  return as<Floats>(load_bytes(from, 4 * count));
}

ULNA_INLINE Ints widen_bytes(const void* from) {
  constexpr uint8_t zero = 0xFF;
  constexpr Bytes order{0, zero, zero, zero, 1, zero, zero, zero,
                        2, zero, zero, zero, 3, zero, zero, zero};
  // The intrinsic would first clear or fill the rest of the table.
  Ints widened;
  asm("tbl %0.16b, {%1.16b}, %2.16b" : "=w"(widened) : "w"(load<float>(from)), "w"(order));
  return widened;
}

ULNA_INLINE Words widen_shorts(const void* from) {
  return vmovl_u16(load<uint16x4_t>(from));
}

ULNA_INLINE Floats widen_float16s(const void* from) {
  return vcvt_f32_f16(vreinterpret_f16_u16(load<uint16x4_t>(from)));
}

ULNA_INLINE Shorts widen_bytes_to_shorts(const void* from) {
  return as<Shorts>(vmovl_u8(load<uint8x8_t>(from)));
}

ULNA_INLINE Bytes narrow(Ints a, Ints b, Ints c, Ints d, int16_t offset) {
  const auto join = [&](Ints x, Ints y) {
    return vqaddq_s16(vqmovn_high_s32(vqmovn_s32(x), y), vdupq_n_s16(offset));
  };
  return vqmovun_high_s16(vqmovun_s16(join(a, b)), join(c, d));
}

/// The low 16 bits of the lanes of two vectors.
ULNA_INLINE Shorts low_halves(Ints a, Ints b) {
#if defined(__ARM_FEATURE_DOTPROD)
  return vuzp1q_s16(as<Shorts>(a), as<Shorts>(b));
#else
  // On the Cortex-A72, that takes longer than these two. As intrinsics, GCC would join them.
  Shorts both;
  asm("xtn %0.4h, %1.4s" : "=w"(both) : "w"(a));
  asm("xtn2 %0.8h, %1.4s" : "+w"(both) : "w"(b));
  return both;
#endif
}

ULNA_INLINE Shorts saturated_halves(Ints a, Ints b) {
  Shorts both;
  asm("sqxtn %0.4h, %1.4s" : "=w"(both) : "w"(a));
  asm("sqxtn2 %0.8h, %1.4s" : "+w"(both) : "w"(b));
  return both;
}

/// Looking up into zeros takes fewer steps than looking up into what was found before.
ULNA_INLINE Bytes look_up(const std::byte* table, Bytes indices) {
  Bytes found{};
  ULNA_UNROLL
  for (int first = 0; first < 256; first += 64, indices -= 64) {
    found |= vqtbl4q_u8(vld1q_u8_x4(reinterpret_cast<const uint8_t*>(table) + first), indices);
  }
  return found;
}

// Each of the `_by_lane` forms takes the unit in one lane of `a` for every sum, with no broadcast.
// As intrinsics, these and the `_in_place` and `_blocks` forms make GCC reorder a tile, and copy
// or spill its sums.

ULNA_INLINE Floats multiply_add_in_place(Floats sums, Floats a, Floats b) {
  asm volatile("fmla %0.4s, %1.4s, %2.4s" : "+w"(sums) : "w"(a), "w"(b));
  return sums;
}

template <int Lane>
ULNA_INLINE Floats multiply_add_by_lane(Floats sums, Floats a, Floats b) {
  asm volatile("fmla %0.4s, %1.4s, %2.s[%3]" : "+w"(sums) : "w"(b), "w"(a), "i"(Lane));
  return sums;
}

/// For a `b` whose units are already split.
template <int Lane>
ULNA_INLINE Ints dot_shorts_by_lane(Ints sums, Ints a, Ints b) {
  sums = vmlal_laneq_s16(sums, vget_low_s16(as<Shorts>(b)), as<Shorts>(a), 2 * Lane);
  return vmlal_high_laneq_s16(sums, as<Shorts>(b), as<Shorts>(a), 2 * Lane + 1);
}

#if defined(__ARM_FEATURE_DOTPROD)
inline constexpr bool has_signed_byte_dots = true;

ULNA_INLINE Ints dot_bytes(Ints sums, Ints a, Ints b) {
  return vdotq_s32(sums, as<int8x16_t>(a), as<int8x16_t>(b));
}

template <int Lane>
ULNA_INLINE Ints dot_bytes_by_lane(Ints sums, Ints a, Ints b) {
  asm volatile("sdot %0.4s, %1.16b, %2.4b[%3]" : "+w"(sums) : "w"(b), "w"(a), "i"(Lane));
  return sums;
}
#endif

#if defined(__ARM_FEATURE_FP16_VECTOR_ARITHMETIC)
using Halves = float16x8_t;

ULNA_INLINE Halves multiply_add_in_place(Halves sums, Halves a, Halves b) {
  asm volatile("fmla %0.8h, %1.8h, %2.8h" : "+w"(sums) : "w"(a), "w"(b));
  return sums;
}

template <int Lane>
ULNA_INLINE Halves multiply_add_by_lane(Halves sums, Halves a, Halves b) {
  asm volatile("fmla %0.8h, %1.8h, %2.h[%3]" : "+w"(sums) : "w"(b), "x"(a), "i"(Lane));
  return sums;
}
#endif

// Each of the `_blocks` forms takes two units for each of two rows in `a`, and of two columns in
// `b`. It adds to the two sums of the first row, and then to those of the second.

#if defined(__ARM_FEATURE_MATMUL_INT8)
ULNA_INLINE Ints dot_byte_blocks(Ints sums, Ints a, Ints b) {
  asm volatile("smmla %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(a), "w"(b));
  return sums;
}
#endif

#if defined(__ARM_FEATURE_BF16_VECTOR_ARITHMETIC)
ULNA_INLINE Floats dot_bfloat16_blocks(Floats sums, Floats a, Floats b) {
  asm volatile("bfmmla %0.4s, %1.8h, %2.8h" : "+w"(sums) : "w"(a), "w"(b));
  return sums;
}

ULNA_INLINE Bytes to_bfloat16s(Floats x) {
  return as<Bytes>(vcvtq_low_bf16_f32(x));
}
#endif

}  // namespace ulna::kernels::ULNA_ISA
