#pragma once

#if defined(ULNA_NEON)
#include "backends/cpu/kernels/aarch64/gemm_tiles.hpp"
#else
#include "backends/cpu/kernels/generic/gemm_tiles.hpp"
#endif

// A `Unit` names a vector of sums, `Sum`, and the `InnerLoop` by which its products are added to
// them.

namespace ulna::kernels::ULNA_ISA {

/// The tallest tiles are those of `MainUnit`.
template <class Unit, int Vectors, class MainUnit = Unit>
void gemm_panel(const Gemm& gemm, const EpilogueParams& epilogue) {
  constexpr int rows = Unit::InnerLoop::tile_rows(Vectors);
  Progress progress = Progress::start(gemm, gemm.rows / rows);

  // The last few rows go to the smallest tile that holds them.
  const int64_t rest = gemm.rows % rows > 4 ? 0 : gemm.rows % rows;
  if (gemm.rows > rest)
    gemm_tiles<MainUnit, rows, Vectors>(gemm, epilogue, progress, gemm.rows - rest);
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
    if (call.results.columns <= (Vectors - 1) * lanes_of<typename Unit::Sum>) {
      return gemm<Unit, Vectors - 1>(call, epilogue);
    }
  }
  gemm_panel<Unit, Vectors>(call, epilogue);
}

/// Finishes one row of `results`, from the sums of its vectors.
template <class Sum>
[[gnu::noinline, gnu::flatten]] void store_row(const Sum* sums, const Results& results,
                                               const EpilogueParams& epilogue) {
  for (int64_t column = 0; column < results.columns; column += lanes) {
    Tile<Sum, 1, 1> tile(epilogue, results, column);
    tile.at(0, 0) = *sums++;
    tile.store_results(0, 1, least<int64_t>(results.columns - column, lanes));
  }
}

/// For weights in `Packing::units`. The last panel stands in for any that are missing.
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
  for (int64_t unit = 0; unit < call.units; ++unit) {
    const Sum input = Unit::broadcast(call.input + unit * unit_bytes);
    ULNA_UNROLL
    for (int i = 0; i < Gemv::max_panels * Vectors; ++i) {
      const int p = i / Vectors;
      const int v = i % Vectors;
      const auto factors = load<Sum>(weights[p] + (unit * Vectors + v) * vector_bytes);
      sums[p][v] = Unit::dot(sums[p][v], input, factors);
    }
  }
  // One copy of the epilogue serves all the panels, so their sums go through memory.
  Sum finished[Gemv::max_panels * Vectors];
  ULNA_UNROLL
  for (int i = 0; i < Gemv::max_panels * Vectors; ++i) finished[i] = sums[i / Vectors][i % Vectors];
  for (int p = 0; p < call.panels; ++p)
    store_row(finished + p * Vectors, call.results[p], epilogue);
}

}  // namespace ulna::kernels::ULNA_ISA
