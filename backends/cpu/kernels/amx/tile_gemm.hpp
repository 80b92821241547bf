#pragma once

#include "backends/cpu/kernels/generic/stored_sums.hpp"

// A GEMM over the `Tiles` of tiles.hpp or plain_tiles.hpp, for weights in `Packing::units`. All the
// tiles of a call have one shape, which is chosen so that none reaches beyond its operand.

namespace ulna::kernels::ULNA_ISA {

/// The most units that a tile can have, and still divide every run.
template <class Tiles>
int tile_units(const Gemm& gemm) {
  for (int units = Tiles::most_units;; --units) {
    int64_t run = 0;
    while (run < gemm.run_count && gemm.runs[run].units % units == 0) ++run;
    if (run == gemm.run_count) return units;
  }
}

/// Cuts rows into blocks of one height. A tile's rows must be evenly spaced, so no block crosses a
/// gap, and the last before one overlaps its neighbour.
class RowBlocks {
 public:
  struct Block {
    const std::byte* input;
    /// The first row that no earlier block has, and how many of this block's come before it.
    int64_t row;
    int64_t repeated;
  };

  /// If there is a gap, the rows must be whole lines.
  ULNA_INLINE RowBlocks(const Gemm& gemm, int most_rows)
      : gemm_(gemm),
        line_(gemm.gap == 0 ? gemm.rows : least(gemm.width, gemm.rows)),
        per_line_((line_ + most_rows - 1) / most_rows),
        height_((line_ + per_line_ - 1) / per_line_) {}

  ULNA_INLINE int height() const { return static_cast<int>(height_); }
  ULNA_INLINE int64_t count() const { return gemm_.rows / line_ * per_line_; }

  ULNA_INLINE Block operator[](int64_t index) const {
    const int64_t line = index / per_line_;
    const int64_t fresh = index % per_line_ * height_;
    const int64_t first = least(fresh, line_ - height_);
    return {gemm_.input + (line * line_ + first) * gemm_.stride + line * gemm_.gap,
            line * line_ + fresh, fresh - first};
  }

 private:
  const Gemm& gemm_;
  int64_t line_;
  int64_t per_line_;
  int64_t height_;
};

template <class Tiles>
class TileGemm {
 public:
  using Sum = typename Tiles::Sum;

  /// `units` is what `tile_units` gives.
  ULNA_INLINE TileGemm(const Gemm& gemm, const EpilogueParams& epilogue, int units)
      : gemm_(gemm),
        epilogue_(epilogue),
        blocks_(gemm, Tiles::most_rows),
        tiles_(blocks_.height(), units),
        units_(units),
        vectors_((gemm.results.columns + lanes - 1) / lanes) {}

  ULNA_INLINE void run() {
    int64_t block = 0;
    for (; block + 2 <= blocks_.count(); block += 2) run_blocks<2>(block);
    if (block < blocks_.count()) run_blocks<1>(block);
  }

 private:
  /// Calls `visit.operator()<I, J>()` for each tile of sums.
  template <int Blocks, int Vectors, class Visit>
  ULNA_INLINE static void for_each_tile(Visit visit) {
    [&]<int... Index>(std::integer_sequence<int, Index...>) {
      (visit.template operator()<Index / Vectors, Index % Vectors>(), ...);
    }(std::make_integer_sequence<int, Blocks * Vectors>{});
  }

  template <int Blocks>
  ULNA_INLINE void run_blocks(int64_t first) {
    const RowBlocks::Block blocks[] = {blocks_[first], blocks_[first + Blocks - 1]};
    int64_t vector = 0;
    for (; vector + 2 <= vectors_; vector += 2) run_tiles<Blocks, 2>(blocks, vector);
    if (vector < vectors_) run_tiles<Blocks, 1>(blocks, vector);
  }

  template <int Blocks, int Vectors>
  ULNA_INLINE void run_tiles(const RowBlocks::Block (&blocks)[2], int64_t vector) {
    Tile<Sum, 1, Vectors> biases(epilogue_, gemm_.results, vector * lanes);
    for_each_tile<Blocks, Vectors>(
        [&]<int I, int J>() { tiles_.template load_sums<I, J>(&biases.at(0, J), 0); });

    const int64_t weight_stride = vectors_ * vector_bytes;
    const std::byte* weights = gemm_.weights + vector * vector_bytes;
    for (const Run* run = gemm_.runs; run != gemm_.runs + gemm_.run_count; ++run) {
      for (int64_t unit = 0; unit < run->units; unit += units_) {
        const int64_t offset = run->offset + unit * unit_bytes;
        for_each_tile<Blocks, Vectors>([&]<int I, int J>() {
          if (J == 0) tiles_.template load_input<I>(blocks[I].input + offset, gemm_.stride);
          if (I == 0) tiles_.template load_weights<J>(weights + J * vector_bytes, weight_stride);
          tiles_.template multiply<I, J>();
        });
        weights += units_ * weight_stride;
      }
    }

    Sum sums[Blocks][Tiles::most_rows][2];
    for_each_tile<Blocks, Vectors>([&]<int I, int J>() {
      tiles_.template store_sums<I, J>(&sums[I][0][J], sizeof sums[I][0]);
    });
    for (int i = 0; i < Blocks; ++i)
      finish(sums[i] + blocks[i].repeated, blocks[i], vector * lanes);
  }

  /// For the rows that are the block's own.
  ULNA_INLINE void finish(Sum (*sums)[2], const RowBlocks::Block& block, int64_t column) const {
    const int64_t rows = blocks_.height() - block.repeated;
    const int64_t columns = least<int64_t>(gemm_.results.columns - column, 2 * lanes);
    if (std::is_same_v<Sum, Ints> && gemm_.row_sums != nullptr) {
      for (int64_t v = 0; v * lanes < columns; ++v) {
        const auto offsets =
            load<Words>(epilogue_.weight_offsets + gemm_.results.channel + column + v * lanes);
        for (int64_t r = 0; r < rows; ++r) {
          sums[r][v] = as<Sum>(as<Words>(sums[r][v]) +
                               offsets * splat<Words>(gemm_.row_sums[block.row + r]));
        }
      }
    }
    finish_sums<Sum>(
        {reinterpret_cast<const std::byte*>(sums), sizeof *sums, block.row, rows, column, columns},
        gemm_.results, epilogue_);
  }

  const Gemm& gemm_;
  const EpilogueParams& epilogue_;
  RowBlocks blocks_;
  Tiles tiles_;
  int units_;
  int64_t vectors_;
};

}  // namespace ulna::kernels::ULNA_ISA
