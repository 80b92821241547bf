#pragma once

#include "backends/cpu/kernels/simd/simd.hpp"

// Primitives of the element-wise kernels that some instruction sets have, and that the others make
// from plainer ones.

namespace ulna::kernels::ULNA_ISA {

/// Whether any lane is above `limit`, or is NaN. The lanes are the bits of floats with no sign.
ULNA_INLINE bool any_above(Ints sizes, float limit) {
  return any_greater(as<Floats>(least(sizes, as<Ints>(floats(infinity)))), floats(limit));
}

/// 1 / sqrt(x), to within three units in the last place.
ULNA_INLINE Floats reciprocal_root(Floats x) {
#if defined(__AVX2__)
#if defined(__AVX512F__)
  const Floats estimate = _mm512_rsqrt14_ps(x);
#else
  const Floats estimate = _mm256_rsqrt_ps(x);
#endif
  const Floats shortfall = multiply_add(x * estimate, -estimate, floats(1));
  // Where the estimate is 0 or infinite it is right, and Newton's step would make it NaN.
  return shortfall < 1 ? multiply_add(estimate * 0.5F, shortfall, estimate) : estimate;
#else
  return 1 / square_root(x);
#endif
}

/// Stores a float16 for each lane.
ULNA_INLINE void store_float16s(void* to, Floats x) {
#if defined(__AVX512F__)
  store(to, _mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
#elif defined(__AVX2__)
  store(to, _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
#elif defined(ULNA_NEON)
  store(to, vcvt_f16_f32(x));
#else
  using Float16s [[gnu::vector_size(vector_bytes / 2)]] = uint16_t;
  const Floats size = minimum(floats(65536), as<Floats>(as<Ints>(x) & INT32_MAX));
  const Words bits = as<Words>(size);
  const Words normal = (bits - (112U << 23) + 0xFFF + (bits >> 13 & 1)) >> 13;
  // Adding one half leaves a denormal's bits at the bottom, already rounded.
  const Words denormal = as<Words>(size + 0.5F) - as<uint32_t>(0.5F);
  const Words result = size < 0x1p-14F ? denormal : size <= 65536 ? normal : splat<Words>(0x7E00);
  store(to, __builtin_convertvector(result | (as<Words>(x) >> 16 & 0x8000), Float16s));
#endif
}

/// The lanes of two vectors in order, which int16 must be able to hold.
ULNA_INLINE Shorts narrow_to_shorts(Ints a, Ints b) {
#if defined(__AVX2__) && !defined(__AVX512F__)
  return as<Shorts>(_mm256_permute4x64_epi64(_mm256_packs_epi32(raw(a), raw(b)), 0xD8));
#else
  return [&]<int... Lane>(std::integer_sequence<int, Lane...>) {
    return __builtin_shufflevector(as<Shorts>(a), as<Shorts>(b), 2 * Lane...);
  }(std::make_integer_sequence<int, 2 * lanes>{});
#endif
}

}  // namespace ulna::kernels::ULNA_ISA
