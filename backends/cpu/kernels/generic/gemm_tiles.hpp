#pragma once

#include "backends/cpu/kernels/generic/progress.hpp"
#include "backends/cpu/kernels/generic/stored_sums.hpp"

#if defined(ULNA_ARMV7)
#include "backends/cpu/kernels/armv7/inner_loop.hpp"
#else
#include "backends/cpu/kernels/generic/inner_loop.hpp"
#endif

namespace ulna::kernels::ULNA_ISA {

inline constexpr bool takes_small_sums = false;

/// Computes the rows before `end`.
template <class Unit, int Rows, int Vectors>
[[gnu::noinline, gnu::flatten]] void gemm_tiles(const Gemm& gemm, const EpilogueParams& epilogue,
                                                Progress& shared, int64_t end) {
  using InnerLoop = typename Unit::InnerLoop;
  Progress progress = shared;
  const auto fetch = [&](int64_t units) {
    if constexpr (Rows * Vectors >= 12) {
      __builtin_prefetch(progress.upcoming, 0, 2);
      progress.upcoming += units * progress.upcoming_step;
    }
  };
  // A long sum leaves time to bring in what its epilogue reads and writes.
  const bool fetches_results = Rows * Vectors >= 8 && gemm.runs[0].units * gemm.run_count >= 96;
  for (; progress.row < end; progress.row += Rows) {
    const int64_t count = end - progress.row;
    const std::byte* rows[Rows];
    progress.next_rows(gemm, count, rows);

    Tile<typename Unit::Sum, Rows, Vectors> tile(epilogue, gemm.results, 0);
    if (fetches_results) tile.fetch_results(progress.row);
    if constexpr (Unit::numbers == 4) {
      if (gemm.row_sums != nullptr) tile.add_weight_offsets(gemm.row_sums + progress.row);
    }
    const std::byte* weights = gemm.weights;
    const Run* run = gemm.runs;
    do {
      const int64_t stop = run->offset + run->units * unit_bytes;
      InnerLoop::template add<Unit>(tile, rows, run->offset, stop, weights, fetch);
    } while (++run != gemm.runs + gemm.run_count);
    finish_tile(tile, progress.row, count, gemm.results.columns - (Vectors - 1) * lanes);
  }
  shared = progress;
}

}  // namespace ulna::kernels::ULNA_ISA
