#pragma once

#include "backends/cpu/kernels/simd/vectors.hpp"

// Roots, rounding and float16, for instruction sets whose vectors have no instructions for them.

namespace ulna::kernels::ULNA_ISA {

ULNA_INLINE Floats square_root(Floats x) {
  for (int i = 0; i < lanes; ++i) x[i] = __builtin_sqrtf(x[i]);
  return x;
}

/// Ties go to even.
ULNA_INLINE Floats round_nearest(Floats x) {
  const Ints sign = as<Ints>(x) & INT32_MIN;
  const Floats size = as<Floats>(as<Ints>(x) ^ sign);
  return size < 0x1p23F ? as<Floats>(as<Ints>(size + 0x1p23F - 0x1p23F) | sign) : x;
}

/// Each lane holds the bits of a float16.
ULNA_INLINE Floats from_float16s(Words bits) {
  const auto size = as<Ints>(bits & 0x7FFF);
  const Ints normal = (size << 13) + (size >= 0x7C00 ? 224 << 23 : 112 << 23);
  const Floats denormal = __builtin_convertvector(size, Floats) * 0x1p-24F;
  return as<Floats>(as<Words>(size < 0x0400 ? as<Ints>(denormal) : normal) | (bits & 0x8000) << 16);
}

}  // namespace ulna::kernels::ULNA_ISA
