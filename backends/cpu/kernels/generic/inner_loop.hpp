#pragma once

#include "backends/cpu/kernels/generic/tile.hpp"

namespace ulna::kernels::ULNA_ISA {

/// More rows than this would use up the pointers.
inline constexpr int most_tile_rows = 8;

/// An inner loop that puts each unit of input in every lane, for
/// `Unit::dot(sums, inputs, weights)`.
struct ByBroadcast {
  static constexpr Packing packing = Packing::units;
  static constexpr int fewest_rows = 1;
  static constexpr int step_units = 1;

  /// One bare multiply, which adds `step_units` to each sum.
  template <class Unit, class Sum>
  ULNA_INLINE static Sum step(Sum sums, Sum x) {
    return Unit::dot(sums, x, x);
  }

  /// As many as leave registers for a step's weights and input.
  static constexpr int tile_rows(int vectors) {
    return least((vector_registers - 1) / vectors - 1, most_tile_rows);
  }

  /// Takes the units of `rows` from `offset` up to `stop`, moves `weights` past theirs, and calls
  /// `fetch(units)` as it goes.
  template <class Unit, class Sum, int Rows, int Vectors>
  ULNA_INLINE static void add(Tile<Sum, Rows, Vectors>& tile, const std::byte* const (&rows)[Rows],
                              int64_t offset, int64_t stop, const std::byte*& weights, auto fetch) {
    do {
      Sum factors[Vectors];
      ULNA_UNROLL
      for (int v = 0; v < Vectors; ++v) factors[v] = load<Sum>(weights + v * vector_bytes);
      ULNA_UNROLL
      for (int r = 0; r < Rows; ++r) {
        const Sum input = Unit::broadcast(rows[r] + offset);
        ULNA_UNROLL
        for (int v = 0; v < Vectors; ++v) {
          tile.at(r, v) = Unit::dot(tile.at(r, v), input, factors[v]);
        }
      }
      fetch(1);
      weights += Vectors * vector_bytes;
      offset += unit_bytes;
    } while (offset != stop);
  }
};

}  // namespace ulna::kernels::ULNA_ISA
