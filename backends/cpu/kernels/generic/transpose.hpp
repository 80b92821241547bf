#pragma once

#include "backends/cpu/kernels/simd/simd.hpp"

namespace ulna::kernels::ULNA_ISA {

/// Transposes `Count` vectors, `stride` apart, as squares of items that have `Width` lanes. Each
/// perfect shuffle of a square rotates the bits of an item's index by one.
template <int Count, int Width>
ULNA_INLINE void transpose_items(Floats* vectors, int stride) {
  static constexpr auto zip_low = [](int lane) {
    const int item = lane / Width % Count;
    return lane + (item / 2 - item) * Width + item % 2 * lanes;
  };
  constexpr auto zip_high = [](int lane) { return zip_low(lane) + Count / 2 * Width; };
  ULNA_UNROLL
  for (int round = 0; round < __builtin_ctz(Count); ++round) {
    Floats next[Count];
    ULNA_UNROLL
    for (int i = 0; i < Count / 2; ++i) {
      const Floats upper = vectors[i * stride];
      const Floats lower = vectors[(i + Count / 2) * stride];
      next[2 * i] = shuffle<zip_low>(upper, lower);
      next[2 * i + 1] = shuffle<zip_high>(upper, lower);
    }
    ULNA_UNROLL
    for (int i = 0; i < Count; ++i) vectors[i * stride] = next[i];
  }
}

/// First within each 128 bits, where shuffles are cheapest, and then those as wholes.
ULNA_INLINE void transpose_square(Floats (&square)[lanes]) {
  ULNA_UNROLL
  for (int first = 0; first < lanes; first += 4) transpose_items<4, 1>(square + first, 1);
  if constexpr (lanes > 4) {
    ULNA_UNROLL
    for (int first = 0; first < 4; ++first) transpose_items<lanes / 4, 4>(square + first, 4);
  }
}

}  // namespace ulna::kernels::ULNA_ISA
