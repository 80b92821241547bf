#pragma once

#include <immintrin.h>

#include "backends/cpu/kernels/simd/unmasked.hpp"

// portable.hpp says what each of these does. None is a masked store, which takes dozens of cycles
// on AMD's processors.

namespace ulna::kernels::ULNA_ISA {

inline constexpr int vector_registers = 16;

template <class Vector>
ULNA_INLINE __m256i raw(Vector vector) {
  return as<__m256i>(vector);
}

ULNA_INLINE Floats multiply_add(Floats a, Floats b, Floats c) {
  return _mm256_fmadd_ps(a, b, c);
}

ULNA_INLINE Floats minimum(Floats a, Floats b) {
  return _mm256_min_ps(a, b);
}

ULNA_INLINE Floats maximum(Floats a, Floats b) {
  return _mm256_max_ps(a, b);
}

ULNA_INLINE bool any_greater(Floats a, Floats b) {
  return _mm256_movemask_ps(as<Floats>(a > b)) != 0;
}

ULNA_INLINE Floats square_root(Floats x) {
  return _mm256_sqrt_ps(x);
}

ULNA_INLINE Floats round_nearest(Floats x) {
  return _mm256_round_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}

ULNA_INLINE Ints nearest_integer(Floats x) {
  return as<Ints>(_mm256_cvtps_epi32(x));
}

ULNA_INLINE Longs multiply_even(Ints a, Ints b) {
  return as<Longs>(_mm256_mul_epi32(raw(a), raw(b)));
}

/// As a float, because on AMD's processors the integer broadcast also takes an arithmetic slot.
ULNA_INLINE Ints broadcast_unit(const void* from) {
  Ints units;
  asm("vbroadcastss %1, %0" : "=x"(units) : "m"(*static_cast<const char(*)[4]>(from)));
  return units;
}

ULNA_INLINE Ints dot_shorts(Ints sums, Ints a, Ints b) {
#if defined(__AVXVNNI__)
  return as<Ints>(_mm256_dpwssd_avx_epi32(raw(sums), raw(a), raw(b)));
#else
  // Written as intrinsics, GCC does several of a tile's multiplies first, and spills its sums.
  Ints products;
  asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+x"(sums), "=&x"(products) : "x"(a), "x"(b));
  return sums;
#endif
}

using NibbleSums = Shorts;

ULNA_INLINE NibbleSums dot_nibbles(NibbleSums sums, Bytes nibbles, Bytes bytes) {
  Shorts products;
  asm("vpmaddubsw %3, %2, %1\n\tvpaddw %1, %0, %0"
      : "+x"(sums), "=&x"(products)
      : "x"(nibbles), "x"(bytes));
  return sums;
}

/// The sum of each two products of unsigned `a` and signed `b`, saturated.
ULNA_INLINE Shorts multiply_byte_pairs(Bytes a, Bytes b) {
  return as<Shorts>(_mm256_maddubs_epi16(raw(a), raw(b)));
}
ULNA_INLINE Ints total_of(NibbleSums sums) {
  return as<Ints>(_mm256_madd_epi16(raw(sums), _mm256_set1_epi16(1)));
}

ULNA_INLINE Floats load_lanes(const void* from, int64_t count) {
  constexpr uintptr_t page = 4096;
  const Ints lane{0, 1, 2, 3, 4, 5, 6, 7};
  const auto* first = static_cast<const float*>(from);
  const auto wanted = static_cast<int32_t>(count);
  if (wanted == 0) return Floats{};
  if (reinterpret_cast<uintptr_t>(from) % page <= page - sizeof(Floats)) [[likely]]
    return _mm256_maskload_ps(first, raw(lane < wanted));
  // Emulators fault on a masked lane in an unmapped page, so here the load ends with the data.
  const int32_t before = 8 - wanted;
  return _mm256_permutevar8x32_ps(_mm256_maskload_ps(first - before, raw(lane >= before)),
                                  raw(lane + before));
}

ULNA_INLINE Ints widen_bytes(const void* from) {
  return as<Ints>(_mm256_cvtepu8_epi32(_mm_loadu_si64(from)));
}

ULNA_INLINE Words widen_shorts(const void* from) {
  return as<Words>(_mm256_cvtepu16_epi32(load<__m128i>(from)));
}

ULNA_INLINE Floats widen_float16s(const void* from) {
  return _mm256_cvtph_ps(load<__m128i>(from));
}

ULNA_INLINE Shorts widen_bytes_to_shorts(const void* from) {
  return as<Shorts>(_mm256_cvtepu8_epi16(load<__m128i>(from)));
}

ULNA_INLINE Bytes narrow(Ints a, Ints b, Ints c, Ints d, int16_t offset) {
  const auto join = [&](Ints x, Ints y) {
    return _mm256_adds_epi16(_mm256_packs_epi32(raw(x), raw(y)), _mm256_set1_epi16(offset));
  };
  // Packing works within each 128 bits.
  const Ints order{0, 4, 1, 5, 2, 6, 3, 7};
  const __m256i packed = _mm256_packus_epi16(join(a, b), join(c, d));
  return as<Bytes>(_mm256_permutevar8x32_epi32(packed, raw(order)));
}

ULNA_INLINE Bytes look_up(const std::byte* table, Bytes indices) {
  // The low four bits pick within each 16 entries, and each higher bit between two candidates.
  const __m256i low = raw(indices & 15);
  const auto either = [&](__m256i a, __m256i b, int bit) {
    return _mm256_blendv_epi8(a, b, raw(as<Words>(indices) << (7 - bit)));
  };
  const auto among_32 = [&](int first) {
    const auto among_16 = [&](const std::byte* entries) {
      return _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(load<__m128i>(entries)), low);
    };
    return either(among_16(table + first), among_16(table + first + 16), 4);
  };
  const auto among_128 = [&](int first) {
    return either(either(among_32(first), among_32(first + 32), 5),
                  either(among_32(first + 64), among_32(first + 96), 5), 6);
  };
  return as<Bytes>(either(among_128(0), among_128(128), 7));
}

#if defined(__AVXVNNI__)
// avx512.hpp says what these do.

inline constexpr bool has_signed_byte_dots = false;

ULNA_INLINE Ints dot_bytes(Ints sums, Ints a, Ints b) {
  return as<Ints>(_mm256_dpbusd_avx_epi32(raw(sums), raw(a), raw(b)));
}

ULNA_INLINE void interleave_bytes(Bytes (&rows)[4]) {
  // Unpacking works within each 128 bits.
  const Ints order{0, 2, 4, 6, 1, 3, 5, 7};
  __m256i pairs[2][2];
  ULNA_UNROLL
  for (int i = 0; i < 2; ++i) {
    const __m256i upper = _mm256_permutevar8x32_epi32(raw(rows[2 * i]), raw(order));
    const __m256i lower = _mm256_permutevar8x32_epi32(raw(rows[2 * i + 1]), raw(order));
    pairs[0][i] = _mm256_unpacklo_epi8(upper, lower);
    pairs[1][i] = _mm256_unpackhi_epi8(upper, lower);
  }
  ULNA_UNROLL
  for (int i = 0; i < 2; ++i) {
    rows[2 * i] = as<Bytes>(_mm256_unpacklo_epi16(pairs[i][0], pairs[i][1]));
    rows[2 * i + 1] = as<Bytes>(_mm256_unpackhi_epi16(pairs[i][0], pairs[i][1]));
  }
}
#endif

}  // namespace ulna::kernels::ULNA_ISA
