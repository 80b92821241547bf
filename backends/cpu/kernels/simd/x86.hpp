#pragma once

#include "backends/cpu/kernels/simd/simd.hpp"

// Primitives for the kernels that only x86 needs. Products are in assembly, because GCC would do
// several of a tile's multiplies first, and spill its sums.

#if defined(__AVX512F__)
#define ULNA_X86(name) _mm512_##name
#else
#define ULNA_X86(name) _mm256_##name
#endif

namespace ulna::kernels::ULNA_ISA {

/// Adds to each sum the products of two units of unsigned `a` and signed `b`. The four that share
/// 16 bits must fit in them.
ULNA_INLINE Ints dot_burst(Ints sums, const Bytes (&a)[2], const Bytes (&b)[2]) {
  static constexpr Shorts ones = Shorts{} + 1;
  Shorts first;
  Shorts second;
  asm("vpmaddubsw %4, %3, %1\n\tvpmaddubsw %6, %5, %2\n\tvpaddw %2, %1, %1\n\t"
      "vpmaddwd %7, %1, %1\n\tvpaddd %1, %0, %0"
      : "+v"(sums), "=&v"(first), "=&v"(second)
      : "v"(a[0]), "v"(b[0]), "v"(a[1]), "v"(b[1]), "m"(ones));
  return sums;
}

/// Adds to each sum the products of a unit of `sizes`, which are at most 128, and of signed
/// `weights` with the bits of `flips` inverted.
ULNA_INLINE Ints dot_flipped(Ints sums, Bytes sizes, Bytes flips, Bytes weights) {
  Bytes products = flips ^ weights;
  asm volatile("vpmaddubsw %1, %2, %1\n\tvpmaddwd %3, %1, %1\n\tvpaddd %1, %0, %0"
               : "+v"(sums), "+&v"(products)
               : "v"(sizes), "v"(splat<Shorts>(1)));
  return sums;
}

/// The sum of each eight bytes, in every other lane.
ULNA_INLINE Words sum_eights(Bytes bytes) {
  return as<Words>(ULNA_X86(sad_epu8)(raw(bytes), raw(Bytes{})));
}

/// A bit for each eight bytes, which is set if either of its last two numbers is above `limit`.
ULNA_INLINE uint64_t eights_above(Shorts numbers, int16_t limit) {
  const auto above = as<Longs>(limit - numbers);
  const auto either = raw(above | above << 16);
#if defined(__AVX512F__)
  return _mm512_movepi64_mask(either);
#else
  return _mm256_movemask_pd(as<__m256d>(either));
#endif
}

/// As `dot_shorts`, but the compiler may leave `b` in memory.
ULNA_INLINE Ints dot_stored_shorts(Ints sums, Ints a, Ints b) {
  sums = as<Ints>(ULNA_X86(add_epi32)(raw(sums), ULNA_X86(madd_epi16)(raw(a), raw(b))));
  asm("" : "+v"(sums));
  return sums;
}

/// As many bytes as there are lanes, at the start of each 128 bits.
ULNA_INLINE Bytes broadcast_lane_bytes(const void* from) {
#if defined(__AVX512F__)
  return as<Bytes>(_mm512_broadcast_i32x4(load<__m128i>(from)));
#else
  return as<Bytes>(_mm256_set1_pd(load<double>(from)));
#endif
}

/// One signed byte for each int16.
ULNA_INLINE Shorts widen_signed_bytes(const void* from) {
  using Half [[gnu::vector_size(vector_bytes / 2)]] = long long;
  return as<Shorts>(ULNA_X86(cvtepi8_epi16)(load<Half>(from)));
}

/// A lane for each int16 of a vector. Of each eight, the first four are in `low`.
struct Halves {
  Ints low;
  Ints high;
};

ULNA_INLINE Halves pair_up(Shorts a, Shorts b) {
  return {as<Ints>(ULNA_X86(unpacklo_epi16)(raw(a), raw(b))),
          as<Ints>(ULNA_X86(unpackhi_epi16)(raw(a), raw(b)))};
}

/// Saturates.
ULNA_INLINE Shorts join_halves(Halves halves) {
  return as<Shorts>(ULNA_X86(packs_epi32)(raw(halves.low), raw(halves.high)));
}

/// The numbers of two vectors in order, plus `offset`, saturated to unsigned bytes.
ULNA_INLINE Bytes narrow(Shorts a, Shorts b, int16_t offset) {
  const auto moved = [&](Shorts x) {
    return ULNA_X86(adds_epi16)(raw(x), raw(splat<Shorts>(offset)));
  };
  const auto mixed = as<Longs>(ULNA_X86(packus_epi16)(moved(a), moved(b)));
#if defined(__AVX512F__)
  return as<Bytes>(__builtin_shufflevector(mixed, mixed, 0, 2, 4, 6, 1, 3, 5, 7));
#else
  return as<Bytes>(__builtin_shufflevector(mixed, mixed, 0, 2, 1, 3));
#endif
}

ULNA_INLINE void store_half(void* to, Bytes bytes, int half) {
  __builtin_memcpy(to, reinterpret_cast<const char*>(&bytes) + half * vector_bytes / 2,
                   vector_bytes / 2);
}

}  // namespace ulna::kernels::ULNA_ISA
