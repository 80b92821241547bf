#pragma once

#include "backends/cpu/kernels/generic/inner_loops.hpp"

// A `Unit` names a vector of sums, `Sum`, and the `InnerLoop` by which its products are added to
// them.

namespace ulna::kernels::ULNA_ISA {

/// Where a product has got to.
struct Progress {
  const std::byte* input;
  const std::byte* upcoming;
  int64_t upcoming_step;
  int64_t row = 0;
  int64_t column = 0;

  ULNA_INLINE const std::byte* next_row(const Gemm& gemm) {
    const std::byte* const current = input;
    input += gemm.stride;
    if (++column == gemm.width) {
      column = 0;
      input += gemm.gap;
    }
    return current;
  }
};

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
  for (; progress.row < end; progress.row += Rows) {
    const int64_t count = end - progress.row;
    const std::byte* rows[Rows];
    ULNA_UNROLL
    for (int r = 0; r < Rows; ++r)
      rows[r] = r == 0 || r < count ? progress.next_row(gemm) : rows[0];

    Tile<typename Unit::Sum, Rows, Vectors> tile(epilogue, gemm.results, 0);
    InnerLoop::arrange(tile);
    const std::byte* weights = gemm.weights;
    const Run* run = gemm.runs;
    do {
      const int64_t stop = run->offset + run->units * unit_bytes;
      InnerLoop::template add<Unit>(tile, rows, run->offset, stop, weights, fetch);
    } while (++run != gemm.runs + gemm.run_count);
    InnerLoop::arrange(tile);
    tile.store_results(progress.row, count, gemm.results.columns - (Vectors - 1) * lanes);
  }
  shared = progress;
}

template <class Unit, int Vectors>
void gemm_panel(const Gemm& gemm, const EpilogueParams& epilogue) {
  constexpr int rows = Unit::InnerLoop::tile_rows(Vectors);
  constexpr int64_t cache_line = 64;
  Progress progress{gemm.input, gemm.weights, 0};
  if (gemm.upcoming_bytes > 0 && gemm.rows >= rows) {
    int64_t steps = 0;
    for (int64_t i = 0; i < gemm.run_count; ++i) steps += gemm.runs[i].units;
    steps *= gemm.rows / rows;
    progress.upcoming = gemm.upcoming;
    progress.upcoming_step = least((gemm.upcoming_bytes + steps - 1) / steps, cache_line);
  }

  // The last few rows go to the smallest tile that holds them.
  const int64_t rest = gemm.rows % rows > 4 ? 0 : gemm.rows % rows;
  gemm_tiles<Unit, rows, Vectors>(gemm, epilogue, progress, gemm.rows - rest);
  if (rest == 1) {
    gemm_tiles<Unit, Unit::InnerLoop::fewest_rows, Vectors>(gemm, epilogue, progress, gemm.rows);
  } else if (rest == 2) {
    gemm_tiles<Unit, 2, Vectors>(gemm, epilogue, progress, gemm.rows);
  } else if (rest > 2) {
    gemm_tiles<Unit, 4, Vectors>(gemm, epilogue, progress, gemm.rows);
  }
}

template <class Unit, int Vectors = Unit::widest_panel>
void gemm(const Gemm& call, const EpilogueParams& epilogue) {
  if constexpr (Vectors > 1) {
    if (call.results.columns <= (Vectors - 1) * lanes) {
      return gemm<Unit, Vectors - 1>(call, epilogue);
    }
  }
  gemm_panel<Unit, Vectors>(call, epilogue);
}

}  // namespace ulna::kernels::ULNA_ISA
