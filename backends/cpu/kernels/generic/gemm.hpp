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
  // A long sum leaves time to bring in what its epilogue reads and writes.
  const bool fetches_results = Rows * Vectors >= 8 && gemm.runs[0].units * gemm.run_count >= 96;
  for (; progress.row < end; progress.row += Rows) {
    const int64_t count = end - progress.row;
    const std::byte* rows[Rows];
    ULNA_UNROLL
    for (int r = 0; r < Rows; ++r)
      rows[r] = r == 0 || r < count ? progress.next_row(gemm) : rows[0];

    Tile<typename Unit::Sum, Rows, Vectors> tile(epilogue, gemm.results, 0);
    if (fetches_results) tile.fetch_results(progress.row);
    if constexpr (Unit::numbers == 4) {
      if (gemm.row_sums != nullptr) tile.add_weight_offsets(gemm.row_sums + progress.row);
    }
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
  Progress progress = Progress::start(gemm, gemm.rows / rows);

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

/// Finishes one row of `results`, from the sums of its vectors. Only integers use `row_sum`.
template <class Sum>
[[gnu::noinline, gnu::flatten]] void store_row(const Sum* sums, int32_t row_sum,
                                               const Results& results,
                                               const EpilogueParams& epilogue) {
  for (int64_t column = 0; column < results.columns; column += lanes) {
    Tile<Sum, 1, 1> tile(epilogue, results, column);
    tile.at(0, 0) = *sums++;
    if constexpr (std::is_same_v<Sum, Ints>) tile.add_weight_offsets(&row_sum);
    tile.store_results(0, 1, least<int64_t>(results.columns - column, lanes));
  }
}

/// For weights in `Packing::units`, of which `Unit::gemv_weights` loads a vector. The last panel
/// stands in for any that are missing.
template <class Unit, int Vectors = Unit::widest_panel>
[[gnu::flatten]] void gemv(const Gemv& call, const EpilogueParams& epilogue) {
  using Sum = typename Unit::Sum;
  if constexpr (Vectors > 1) {
    if (call.results[0].columns <= (Vectors - 1) * lanes)
      return gemv<Unit, Vectors - 1>(call, epilogue);
  }
  const std::byte* weights[Gemv::max_panels];
  Sum sums[Gemv::max_panels][Vectors];
  ULNA_UNROLL
  for (int p = 0; p < Gemv::max_panels; ++p) {
    const int panel = least(p, call.panels - 1);
    weights[p] = call.weights[panel];
    Tile<Sum, 1, Vectors> tile(epilogue, call.results[panel], 0);
    ULNA_UNROLL
    for (int v = 0; v < Vectors; ++v) sums[p][v] = tile.at(0, v);
  }
  Ints row_sum{};
  for (int64_t unit = 0; unit < call.units; ++unit) {
    const Sum input = Unit::broadcast(call.input + unit * unit_bytes);
    if constexpr (std::is_same_v<Sum, Ints>)
      row_sum = Unit::dot(row_sum, input, as<Ints>(splat<Shorts>(1)));
    ULNA_UNROLL
    for (int i = 0; i < Gemv::max_panels * Vectors; ++i) {
      const int p = i / Vectors;
      const int v = i % Vectors;
      sums[p][v] = Unit::dot(sums[p][v], input, Unit::gemv_weights(weights[p], unit * Vectors + v));
    }
  }
  // One copy of the epilogue serves all the panels, so their sums go through memory.
  Sum finished[Gemv::max_panels * Vectors];
  ULNA_UNROLL
  for (int i = 0; i < Gemv::max_panels * Vectors; ++i) finished[i] = sums[i / Vectors][i % Vectors];
  for (int p = 0; p < call.panels; ++p)
    store_row(finished + p * Vectors, row_sum[0], call.results[p], epilogue);
}

}  // namespace ulna::kernels::ULNA_ISA
