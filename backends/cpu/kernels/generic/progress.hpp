#pragma once

#include "backends/cpu/kernels/simd/simd.hpp"

namespace ulna::kernels::ULNA_ISA {

/// Where a product has got to.
struct Progress {
  const std::byte* input;
  const std::byte* upcoming;
  int64_t upcoming_step;
  int64_t row = 0;
  int64_t column = 0;

  /// Spreads the fetching of what is upcoming over `tiles`.
  static Progress start(const Gemm& gemm, int64_t tiles) {
    constexpr int64_t cache_line = 64;
    if (gemm.upcoming_bytes <= 0 || tiles == 0) return {gemm.input, gemm.weights, 0};
    int64_t steps = 0;
    for (int64_t i = 0; i < gemm.run_count; ++i) steps += gemm.runs[i].units * tiles;
    return {gemm.input, gemm.upcoming,
            least((gemm.upcoming_bytes + steps - 1) / steps, cache_line)};
  }

  ULNA_INLINE const std::byte* next_row(const Gemm& gemm) {
    const std::byte* const current = input;
    input += gemm.stride;
    if (++column == gemm.width) {
      column = 0;
      input += gemm.gap;
    }
    return current;
  }

  /// The next `Rows`. If only `count` are left, the first stands in for the rest.
  template <int Rows>
  ULNA_INLINE void next_rows(const Gemm& gemm, int64_t count, const std::byte* (&rows)[Rows]) {
    if (count >= Rows && (gemm.gap == 0 || column + Rows < gemm.width)) [[likely]] {
      ULNA_UNROLL
      for (int r = 0; r < Rows; ++r, input += gemm.stride) rows[r] = input;
      column += Rows;
      return;
    }
    ULNA_UNROLL
    for (int r = 0; r < Rows; ++r) rows[r] = r == 0 || r < count ? next_row(gemm) : rows[0];
  }
};

}  // namespace ulna::kernels::ULNA_ISA
