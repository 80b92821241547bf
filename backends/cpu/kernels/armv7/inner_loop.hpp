#pragma once

#include "backends/cpu/kernels/generic/tile.hpp"

namespace ulna::kernels::ULNA_ISA {

/// An inner loop that loads a vector from each row, for `Unit::dot_by_lane<Lane>(sums, inputs,
/// weights)`. A pointer steps through each operand, because a vector load on 32-bit Arm can add to
/// its pointer afterwards, but takes no offset. generic/inner_loop.hpp says what the members do.
template <Packing Layout>
struct ByLane {
  static constexpr Packing packing = Layout;
  static constexpr int fewest_rows = 1;
  static constexpr int step_units = 1;

  template <class Unit, class Sum>
  ULNA_INLINE static Sum step(Sum sums, Sum x) {
    return Unit::template dot_by_lane<0>(sums, x, x);
  }

  /// No more than four registers can give a lane of int16.
  static constexpr int tile_rows(int vectors) {
    return least((vector_registers - vectors) / (vectors + 1), 4);
  }

  template <class Unit, class Sum, int Rows, int Vectors>
  ULNA_INLINE static void add(Tile<Sum, Rows, Vectors>& tile, const std::byte* const (&rows)[Rows],
                              int64_t offset, int64_t stop, const std::byte*& weights, auto fetch) {
    const std::byte* next[Rows];
    ULNA_UNROLL
    for (int r = 0; r < Rows; ++r) next[r] = rows[r] + offset;
    const auto units = static_cast<uint32_t>(stop - offset) / uint32_t{unit_bytes};
    for (uint32_t left = units / lanes; left > 0; --left) {
      add_units<Unit, lanes>(tile, next, weights);
      fetch(lanes);
    }
    for (uint32_t left = units % lanes; left > 0; --left) add_units<Unit, 1>(tile, next, weights);
  }

 private:
  template <class Vector>
  ULNA_INLINE static Vector take(const std::byte*& from) {
    const auto vector = load<Vector>(from);
    from += vector_bytes;
    keep_in_register(from);
    return vector;
  }

  template <class Unit, int Count, class Sum, int Rows, int Vectors>
  ULNA_INLINE static void add_units(Tile<Sum, Rows, Vectors>& tile, const std::byte* (&rows)[Rows],
                                    const std::byte*& weights) {
    Sum factors[Vectors];
    ULNA_UNROLL
    for (int v = 0; v < Vectors; ++v) factors[v] = take<Sum>(weights);
    // Inputs need the first four registers, and GCC would otherwise leave sums there.
    asm volatile("" : : : "q0", "q1", "q2", "q3");
    Sum inputs[Rows];
    ULNA_UNROLL
    for (int r = 0; r < Rows; ++r) {
      const std::byte* from = rows[r];
      inputs[r] = Count == 1 ? Unit::broadcast(from) : take<Sum>(from);
      rows[r] = Count == 1 ? from + unit_bytes : from;
    }
    add_lanes<Unit, 0, Count>(tile, inputs, factors, weights);
  }

  /// Each lane's weights are loaded during the lane before, or an in-order core would wait.
  template <class Unit, int Lane, int End, class Sum, int Rows, int Vectors>
  ULNA_INLINE static void add_lanes(Tile<Sum, Rows, Vectors>& tile, const Sum (&inputs)[Rows],
                                    Sum (&factors)[Vectors], const std::byte*& weights) {
    ULNA_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      ULNA_UNROLL
      for (int r = 0; r < Rows; ++r) {
        tile.at(r, v) = Unit::template dot_by_lane<Lane>(tile.at(r, v), inputs[r], factors[v]);
      }
      if constexpr (Lane + 1 < End) factors[v] = take<Sum>(weights);
    }
    if constexpr (Lane + 1 < End) add_lanes<Unit, Lane + 1, End>(tile, inputs, factors, weights);
  }
};

}  // namespace ulna::kernels::ULNA_ISA
