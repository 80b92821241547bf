#pragma once

#include "backends/cpu/kernels/aarch64/inner_loops.hpp"
#include "backends/cpu/kernels/generic/progress.hpp"

namespace ulna::kernels::ULNA_ISA {

/// Makes up for the zero points that weights have kept.
template <int Rows, int Vectors>
ULNA_INLINE void add_weight_offsets(Ints (&sums)[Rows][Vectors], const int32_t* offsets,
                                    const int32_t* row_sums) {
  unrolled<Rows>([&](int r) ULNA_INLINED {
    unrolled<Vectors>([&](int v) ULNA_INLINED {
      sums[r][v] = vmlaq_n_s32(sums[r][v], load<Ints>(offsets + v * lanes), row_sums[r]);
    });
  });
}

/// Asks for the memory that float results from `row` on will need.
template <int Rows, int Vectors>
ULNA_INLINE void fetch_results(const Results& results, int64_t row) {
  const auto fetch_rows = [&](const std::byte* data, int64_t stride) ULNA_INLINED {
    // From the end, since the panel before has brought any line that the two share.
    const std::byte* last = data + row * stride + Vectors * vector_bytes - 1;
    unrolled<Rows>([&](int /*row*/) ULNA_INLINED {
      __builtin_prefetch(last, 0, 2);
      advance(last, stride);
    });
  };
  fetch_rows(results.data, results.stride);
  if (results.residual_columns > 0) fetch_rows(results.residual, results.residual_stride);
}

/// The rows of each tile in turn. Within a line of an image, they only need moving on.
template <int Rows>
class TileRows {
 public:
  ULNA_INLINE TileRows(const Gemm& gemm, Progress& progress, int64_t end)
      : gemm_(gemm), progress_(progress), end_(end), step_(Rows * gemm.stride) {}

  /// Gives the next tile's rows, which start at `row`. The first stands in for any beyond the end.
  ULNA_INLINE const auto& next(int64_t row) {
    if (row < straight_end_) [[likely]] {
      unrolled<Rows>([&](int r) ULNA_INLINED { rows_[r] += step_; });
      return rows_;
    }
    const int64_t left = end_ - row;
    const int64_t in_line = gemm_.gap == 0 ? left : least(left, gemm_.width - progress_.column);
    if (in_line < Rows) {
      unrolled<Rows>([&](int r) ULNA_INLINED {
        rows_[r] = r == 0 || r < left ? progress_.next_row(gemm_) : rows_[0];
      });
      return rows_;
    }
    unrolled<Rows>([&](int r) ULNA_INLINED { rows_[r] = progress_.input + r * gemm_.stride; });
    const int64_t straight = in_line / Rows * Rows;
    straight_end_ = row + straight;
    progress_.input += (straight - 1) * gemm_.stride;
    progress_.column += straight - 1;
    progress_.next_row(gemm_);
    return rows_;
  }

 private:
  const Gemm& gemm_;
  Progress& progress_;
  int64_t end_;
  int64_t step_;
  int64_t straight_end_ = 0;
  const std::byte* rows_[Rows]{};
};

/// Computes the rows before `end`.
template <class Unit, int Rows, int Vectors>
[[gnu::noinline, gnu::flatten]] void gemm_tiles(const Gemm& gemm, const EpilogueParams& epilogue,
                                                Progress& progress, int64_t end) {
  using Sum = typename Unit::Sum;
  using InnerLoop = typename Unit::InnerLoop;
  const std::byte* upcoming = progress.upcoming;
  const int64_t step = progress.upcoming_step;
  const auto fetch = [&](int64_t units) ULNA_INLINED {
    if constexpr (Rows * Vectors >= 12) {
      __builtin_prefetch(upcoming, 0, 2);
      upcoming += units * step;
    }
  };
  // A long sum leaves time to bring in what its epilogue reads and writes.
  const bool fetches_results = std::is_same_v<Sum, Floats> && Rows * Vectors >= 8 &&
                               gemm.runs[0].units * gemm.run_count >= 96;
  const int64_t last = gemm.results.columns - (Vectors - 1) * lanes_of<Sum>;
  const Run* const runs_end = gemm.runs + gemm.run_count;
  const int64_t spare_bytes = InnerLoop::packing == Packing::numbers ? gemm.spare_bytes : 0;
  Finisher<Sum> finisher(epilogue, gemm.results, last == lanes_of<Sum>);
  TileRows<Rows> tiles(gemm, progress, end);
  Sum sums[Rows][Vectors];
  finisher.start(sums, 0);
  for (int64_t row = progress.row; row < end; row += Rows) {
    const auto& rows = tiles.next(row);
    if (fetches_results) fetch_results<Rows, Vectors>(gemm.results, row);
    if constexpr (Unit::numbers == 4) {
      if (gemm.row_sums != nullptr) [[unlikely]]
        add_weight_offsets(sums, epilogue.weight_offsets + gemm.results.channel,
                           gemm.row_sums + row);
    }
    InnerLoop::arrange(sums);
    const std::byte* weights = gemm.weights;
    const Run* run = gemm.runs;
    do {
      finisher.add_run(sums, run->offset, run->offset + run->units * unit_bytes - spare_bytes,
                       [&](int64_t offset, int64_t stop) ULNA_INLINED {
                         InnerLoop::template add<Unit>(sums, rows, offset, stop, weights, fetch);
                       });
    } while (++run != runs_end);
    InnerLoop::arrange(sums);
    finisher.finish(sums, {row, end - row, 0, last}, 0);
  }
  progress.row = end;
  progress.upcoming = upcoming;
}

}  // namespace ulna::kernels::ULNA_ISA
