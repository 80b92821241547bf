#pragma once

#include <immintrin.h>

#include "backends/cpu/kernels/simd/vectors.hpp"

// portable.hpp says what each of these does.

namespace ulna::kernels::ULNA_ISA {

inline constexpr int vector_registers = 32;
inline constexpr bool has_masked_stores = true;

template <class Vector>
ULNA_INLINE __m512i raw(Vector vector) {
  return as<__m512i>(vector);
}

ULNA_INLINE uint64_t first_bits(int64_t count) {
  return _bzhi_u64(~uint64_t{0}, count);
}

/// Swaps the roles of 128-bit blocks and of the lanes within them, since packing and unpacking work
/// within blocks.
ULNA_INLINE __m512i transpose_blocks(__m512i x) {
  const Ints order{0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
  return _mm512_permutexvar_epi32(raw(order), x);
}

ULNA_INLINE Floats multiply_add(Floats a, Floats b, Floats c) {
  return _mm512_fmadd_ps(a, b, c);
}

ULNA_INLINE Floats minimum(Floats a, Floats b) {
  return _mm512_min_ps(a, b);
}

ULNA_INLINE Floats maximum(Floats a, Floats b) {
  return _mm512_max_ps(a, b);
}

ULNA_INLINE bool any_greater(Floats a, Floats b) {
  return _mm512_cmp_ps_mask(a, b, _CMP_GT_OQ) != 0;
}

ULNA_INLINE Floats square_root(Floats x) {
  return _mm512_sqrt_ps(x);
}

ULNA_INLINE Floats round_nearest(Floats x) {
  return _mm512_roundscale_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}

ULNA_INLINE Ints nearest_integer(Floats x) {
  return as<Ints>(_mm512_cvtps_epi32(x));
}

ULNA_INLINE Longs multiply_even(Ints a, Ints b) {
  return as<Longs>(_mm512_mul_epi32(raw(a), raw(b)));
}

ULNA_INLINE Ints broadcast_unit(const void* from) {
  return splat<Ints>(load<int32_t>(from));
}

ULNA_INLINE Ints dot_shorts(Ints sums, Ints a, Ints b) {
#if defined(__AVX512VNNI__)
  return as<Ints>(_mm512_dpwssd_epi32(raw(sums), raw(a), raw(b)));
#else
  // Written as intrinsics, GCC does several of a tile's multiplies first, and spills its sums.
  Ints products;
  asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+v"(sums), "=&v"(products) : "v"(a), "v"(b));
  return sums;
#endif
}

using NibbleSums = Shorts;

ULNA_INLINE NibbleSums dot_nibbles(NibbleSums sums, Bytes nibbles, Bytes bytes) {
  Shorts products;
  asm("vpmaddubsw %3, %2, %1\n\tvpaddw %1, %0, %0"
      : "+v"(sums), "=&v"(products)
      : "v"(nibbles), "v"(bytes));
  return sums;
}

/// The sum of each two products of unsigned `a` and signed `b`, saturated.
ULNA_INLINE Shorts multiply_byte_pairs(Bytes a, Bytes b) {
  return as<Shorts>(_mm512_maddubs_epi16(raw(a), raw(b)));
}
ULNA_INLINE Ints total_of(NibbleSums sums) {
  return as<Ints>(_mm512_madd_epi16(raw(sums), _mm512_set1_epi16(1)));
}

ULNA_INLINE Bytes load_bytes(const void* from, int64_t count) {
  return as<Bytes>(_mm512_maskz_loadu_epi8(first_bits(count), from));
}

ULNA_INLINE Floats load_lanes(const void* from, int64_t count) {
  return _mm512_maskz_loadu_ps(first_bits(count), from);
}

ULNA_INLINE void store_bytes(void* to, Bytes bytes, int first, int64_t count) {
  _mm512_mask_storeu_epi8(static_cast<char*>(to) - first, first_bits(count) << first, raw(bytes));
}

ULNA_INLINE Ints widen_bytes(const void* from) {
  return as<Ints>(_mm512_cvtepu8_epi32(load<__m128i>(from)));
}

ULNA_INLINE Words widen_shorts(const void* from) {
  return as<Words>(_mm512_cvtepu16_epi32(load<__m256i>(from)));
}

ULNA_INLINE Floats widen_float16s(const void* from) {
  return _mm512_cvtph_ps(load<__m256i>(from));
}

ULNA_INLINE Shorts widen_bytes_to_shorts(const void* from) {
  return as<Shorts>(_mm512_cvtepu8_epi16(load<__m256i>(from)));
}

ULNA_INLINE Bytes narrow(Ints a, Ints b, Ints c, Ints d, int16_t offset) {
  const auto join = [&](Ints x, Ints y) {
    return _mm512_adds_epi16(_mm512_packs_epi32(raw(x), raw(y)), _mm512_set1_epi16(offset));
  };
  return as<Bytes>(transpose_blocks(_mm512_packus_epi16(join(a, b), join(c, d))));
}

ULNA_INLINE Bytes look_up(const std::byte* table, Bytes indices) {
  // Byte permutes need VBMI, so this fetches the pair of entries that holds each one.
  const auto entry = [&](__m512i index) {
    const auto half = [&](const std::byte* entries) {
      return _mm512_permutex2var_epi16(load<__m512i>(entries), _mm512_srli_epi16(index, 1),
                                       load<__m512i>(entries + 64));
    };
    const auto has = [&](int16_t bit) {
      return _mm512_test_epi16_mask(index, raw(splat<Shorts>(bit)));
    };
    const __m512i pair = _mm512_mask_blend_epi16(has(128), half(table), half(table + 128));
    return _mm512_mask_srli_epi16(pair, has(1), pair, 8);
  };
  const __m512i odd = _mm512_slli_epi16(entry(_mm512_srli_epi16(raw(indices), 8)), 8);
  return as<Bytes>(_mm512_mask_blend_epi8(0xAAAAAAAAAAAAAAAA, entry(raw(indices)), odd));
}

#if defined(__AVX512VNNI__)
/// Whether the bytes in `a` are signed, as those in `b` always are.
inline constexpr bool has_signed_byte_dots = false;

/// Adds to each sum the products of the four bytes in that lane of `a` and `b`.
ULNA_INLINE Ints dot_bytes(Ints sums, Ints a, Ints b) {
  return as<Ints>(_mm512_dpbusd_epi32(raw(sums), raw(a), raw(b)));
}

/// Leaves in the four vectors the first byte of each, then the second byte of each, and so on.
ULNA_INLINE void interleave_bytes(Bytes (&rows)[4]) {
  __m512i pairs[2][2];
  ULNA_UNROLL
  for (int i = 0; i < 2; ++i) {
    const __m512i upper = transpose_blocks(raw(rows[2 * i]));
    const __m512i lower = transpose_blocks(raw(rows[2 * i + 1]));
    pairs[0][i] = _mm512_unpacklo_epi8(upper, lower);
    pairs[1][i] = _mm512_unpackhi_epi8(upper, lower);
  }
  ULNA_UNROLL
  for (int i = 0; i < 2; ++i) {
    rows[2 * i] = as<Bytes>(_mm512_unpacklo_epi16(pairs[i][0], pairs[i][1]));
    rows[2 * i + 1] = as<Bytes>(_mm512_unpackhi_epi16(pairs[i][0], pairs[i][1]));
  }
}
#endif

#if defined(__AVX512BF16__)
/// Adds to each sum the products of the two bfloat16 in the same lane of `a` and `b`.
ULNA_INLINE Floats dot_bfloat16(Floats sums, Floats a, Floats b) {
  return _mm512_dpbf16_ps(sums, as<__m512bh>(a), as<__m512bh>(b));
}

/// Rounds to bfloat16, in the first half of the result.
ULNA_INLINE Bytes to_bfloat16s(Floats x) {
  return as<Bytes>(_mm512_cvtne2ps_pbh(x, x));
}
#endif

}  // namespace ulna::kernels::ULNA_ISA
