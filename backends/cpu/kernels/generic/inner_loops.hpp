#pragma once

#include "backends/cpu/kernels/generic/tile.hpp"

// The inner loops of a GEMM, which add the products of one run to a tile's sums. Each `Unit` names
// the one that suits its instructions, which decides the tile's shape and the packing of the
// weights.
//
// `add` takes the units of `rows` from `offset` up to `stop`, moves `weights` past theirs, and
// calls `fetch(units)` as it goes. `arrange` comes before the first run and after the last. `step`
// is one bare multiply, which adds `step_units` to each sum.

namespace ulna::kernels::ULNA_ISA {

/// More rows than this would use up the pointers.
inline constexpr int most_tile_rows = 8;

/// Puts each unit of input in every lane, for `Unit::dot(sums, inputs, weights)`.
struct ByBroadcast {
  static constexpr Packing packing = Packing::units;
  static constexpr int fewest_rows = 1;
  static constexpr int step_units = 1;

  template <class Unit, class Sum>
  ULNA_INLINE static Sum step(Sum sums, Sum x) {
    return Unit::dot(sums, x, x);
  }

  /// As many as leave registers for a step's weights and input.
  static constexpr int tile_rows(int vectors) {
    return least((vector_registers - 1) / vectors - 1, most_tile_rows);
  }

  template <class Tile>
  ULNA_INLINE static void arrange(Tile& /*tile*/) {}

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

/// Loads a vector of units from each row, for `Unit::dot_by_lane<Lane>(sums, inputs, weights)`.
template <Packing Layout>
struct ByLane {
  static constexpr Packing packing = Layout;
  static constexpr int fewest_rows = 1;
  static constexpr int step_units = 1;

  template <class Unit, class Sum>
  ULNA_INLINE static Sum step(Sum sums, Sum x) {
    return Unit::template dot_by_lane<0>(sums, x, x);
  }

  /// Each row also holds its input in a register.
  static constexpr int tile_rows(int vectors) {
    return least((vector_registers - 2 - vectors) / (vectors + 1), most_tile_rows);
  }

  template <class Tile>
  ULNA_INLINE static void arrange(Tile& /*tile*/) {}

  template <class Unit, class Sum, int Rows, int Vectors>
  ULNA_INLINE static void add(Tile<Sum, Rows, Vectors>& tile, const std::byte* const (&rows)[Rows],
                              int64_t offset, int64_t stop, const std::byte*& weights, auto fetch) {
    Sum inputs[Rows];
    Sum factors[Vectors];
    const auto next_factors = [&] {
      weights += vector_bytes;
      return load<Sum>(weights - vector_bytes);
    };
    // Each lane's weights are loaded during the lane before, or an in-order core would wait.
    const auto add_lane = [&]<int Lane>(std::integral_constant<int, Lane>, bool is_last) {
      ULNA_UNROLL
      for (int v = 0; v < Vectors; ++v) {
        ULNA_UNROLL
        for (int r = 0; r < Rows; ++r) {
          tile.at(r, v) = Unit::template dot_by_lane<Lane>(tile.at(r, v), inputs[r], factors[v]);
        }
        if (!is_last) factors[v] = next_factors();
      }
    };
    const auto read = [&](auto load_row) {
      ULNA_UNROLL
      for (int r = 0; r < Rows; ++r) inputs[r] = load_row(rows[r] + offset);
      ULNA_UNROLL
      for (Sum& vector : factors) vector = next_factors();
    };
    for (; offset + vector_bytes <= stop; offset += vector_bytes) {
      read([](const std::byte* from) { return load<Sum>(from); });
      [&]<int... Lane>(std::integer_sequence<int, Lane...>) {
        (add_lane(std::integral_constant<int, Lane>{}, Lane == lanes - 1), ...);
      }(std::make_integer_sequence<int, lanes>{});
      fetch(lanes);
    }
    for (; offset != stop; offset += unit_bytes) {
      read(Unit::broadcast);
      add_lane(std::integral_constant<int, 0>{}, true);
    }
  }
};

/// Holds sums in blocks of two rows by two columns, for `Unit::dot_blocks(sums, inputs, weights)`.
struct ByBlock {
  static constexpr Packing packing = Packing::unit_pairs;
  static constexpr int fewest_rows = 2;
  static constexpr int step_units = 2;

  template <class Unit, class Sum>
  ULNA_INLINE static Sum step(Sum sums, Sum x) {
    return Unit::dot_blocks(sums, x, x);
  }

  static constexpr int tile_rows(int vectors) {
    return ByLane<packing>::tile_rows(vectors) / 2 * 2;
  }

  /// Turns pairs of rows into blocks, and blocks back into rows.
  template <class Sum, int Rows, int Vectors>
  ULNA_INLINE static void arrange(Tile<Sum, Rows, Vectors>& tile) {
    ULNA_UNROLL
    for (int r = 0; r < Rows; r += 2) {
      ULNA_UNROLL
      for (int v = 0; v < Vectors; ++v) transpose(tile.at(r, v), tile.at(r + 1, v));
    }
  }

  template <class Unit, class Sum, int Rows, int Vectors>
  ULNA_INLINE static void add(Tile<Sum, Rows, Vectors>& tile, const std::byte* const (&rows)[Rows],
                              int64_t offset, int64_t stop, const std::byte*& weights, auto fetch) {
    Sum inputs[Rows];
    const auto read = [&](auto load_row) {
      ULNA_UNROLL
      for (int r = 0; r < Rows; ++r) inputs[r] = load_row(rows[r] + offset);
      ULNA_UNROLL
      for (int r = 0; r < Rows; r += 2) transpose(inputs[r], inputs[r + 1]);
    };
    const auto add_half = [&](int half) {
      ULNA_UNROLL
      for (int v = 0; v < Vectors; ++v, weights += 2 * vector_bytes) {
        const Sum factors[] = {load<Sum>(weights), load<Sum>(weights + vector_bytes)};
        ULNA_UNROLL
        for (int r = 0; r < Rows; ++r) {
          tile.at(r, v) = Unit::dot_blocks(tile.at(r, v), inputs[r / 2 * 2 + half], factors[r % 2]);
        }
      }
    };
    for (; offset + vector_bytes <= stop; offset += vector_bytes) {
      read([](const std::byte* from) { return load<Sum>(from); });
      add_half(0);
      add_half(1);
      fetch(lanes);
    }
    for (; offset < stop; offset += 2 * unit_bytes) {
      const bool pair = offset + unit_bytes < stop;
      read([&](const std::byte* from) {
        return as<Sum>(Longs{pair ? load<uint64_t>(from) : load<uint32_t>(from)});
      });
      add_half(0);
    }
  }

 private:
  /// Leaves the first halves of both in `a`, and the second halves in `b`.
  template <class Vector>
  ULNA_INLINE static void transpose(Vector& a, Vector& b) {
    static_assert(sizeof(Vector) == 16);
    const Vector firsts = __builtin_shufflevector(a, b, 0, 1, 4, 5);
    b = __builtin_shufflevector(a, b, 2, 3, 6, 7);
    a = firsts;
  }
};

}  // namespace ulna::kernels::ULNA_ISA
