#pragma once

#include "backends/cpu/kernels/simd/simd.hpp"

namespace ulna::kernels::ULNA_ISA {

/// Each perfect shuffle of the square rotates the bits of an element's index by one.
ULNA_INLINE void transpose_square(Floats (&square)[lanes]) {
  constexpr auto zip_low = [](int lane) { return lane / 2 + lane % 2 * lanes; };
  constexpr auto zip_high = [](int lane) { return (lanes + lane) / 2 + lane % 2 * lanes; };
  ULNA_UNROLL
  for (int round = 0; round < __builtin_ctz(lanes); ++round) {
    Floats next[lanes];
    ULNA_UNROLL
    for (int i = 0; i < lanes / 2; ++i) {
      next[2 * i] = shuffle<zip_low>(square[i], square[i + lanes / 2]);
      next[2 * i + 1] = shuffle<zip_high>(square[i], square[i + lanes / 2]);
    }
    ULNA_UNROLL
    for (int i = 0; i < lanes; ++i) square[i] = next[i];
  }
}

}  // namespace ulna::kernels::ULNA_ISA
