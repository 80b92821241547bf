#pragma once

#include "backends/cpu/kernels/aarch64/finishers.hpp"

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

/// The first `Size` bytes of a vector. Unlike a broadcast, this needs no arithmetic unit.
template <class Vector, int Size>
ULNA_INLINE Vector load_low(const std::byte* row, int64_t offset) {
  Vector vector;
  if constexpr (Size == 8) {  // NOLINT(bugprone-branch-clone): it doesn't read assembly
    asm volatile("ldr %d0, [%1, %2]" : "=w"(vector) : "r"(row), "r"(offset));
  } else if constexpr (Size == 4) {
    asm volatile("ldr %s0, [%1, %2]" : "=w"(vector) : "r"(row), "r"(offset));
  } else {
    asm volatile("ldr %h0, [%1, %2]" : "=x"(vector) : "r"(row), "r"(offset));
  }
  return vector;
}

/// For loops that keep each row's sums in its own vectors, and take one unit for each multiply.
struct PlainLoop {
  static constexpr int fewest_rows = 1;
  static constexpr int step_units = 1;

  template <class Sums>
  ULNA_INLINE static void arrange(Sums& /*sums*/) {}
};

/// Loads a vector from each row, for `Unit::dot_by_lane<Lane>(sums, inputs, weights)`. A lane has
/// `LaneBytes`.
template <Packing Layout, int LaneBytes = unit_bytes>
struct ByLane : PlainLoop {
  static constexpr Packing packing = Layout;
  static constexpr int lane_bytes = LaneBytes;

  template <class Unit, class Sum>
  ULNA_INLINE static Sum step(Sum sums, Sum x) {
    return Unit::template dot_by_lane<0>(sums, x, x);
  }

  /// Each row also holds its input in a register.
  static constexpr int tile_rows(int vectors) {
    return least((vector_registers - 2 - vectors) / (vectors + 1), most_tile_rows);
  }

  template <class Unit, class Sum, int Rows, int Vectors>
  ULNA_INLINE static void add(Sum (&sums)[Rows][Vectors], const std::byte* const (&rows)[Rows],
                              int64_t offset, int64_t stop, const std::byte*& weights, auto fetch) {
    constexpr int input_lanes = vector_bytes / LaneBytes;
    for (; offset <= stop - vector_bytes; offset += vector_bytes) {
      Sum inputs[Rows];
      Sum factors[Vectors];
      unrolled<Rows>([&](int r) ULNA_INLINED { inputs[r] = load<Sum>(rows[r] + offset); });
      unrolled<Vectors>([&](int v) ULNA_INLINED { factors[v] = next<Sum>(weights); });
      unrolled<input_lanes>([&]<int Lane>(Index<Lane>) ULNA_INLINED {
        unrolled<Vectors>([&](int v) ULNA_INLINED {
          add_column<Unit, Lane>(sums, v, inputs, factors[v]);
          // Each lane's weights are loaded during the lane before, or an in-order core would wait.
          if (Lane + 1 < input_lanes) factors[v] = next<Sum>(weights);
        });
      });
      fetch(lanes);
    }
    add_lanes<Unit>(sums, rows, offset, stop, weights);
  }

  /// The same a lane at a time, for the end of a run.
  template <class Unit, class Sum, int Rows, int Vectors>
  ULNA_INLINE static void add_lanes(Sum (&sums)[Rows][Vectors],
                                    const std::byte* const (&rows)[Rows], int64_t offset,
                                    int64_t stop, const std::byte*& weights) {
    for (; offset != stop; offset += LaneBytes) {
      Sum inputs[Rows];
      Sum factors[Vectors];
      unrolled<Vectors>([&](int v) ULNA_INLINED { factors[v] = next<Sum>(weights); });
      unrolled<Rows>([&](int r)
                         ULNA_INLINED { inputs[r] = load_low<Sum, LaneBytes>(rows[r], offset); });
      unrolled<Vectors>([&](int v)
                            ULNA_INLINED { add_column<Unit, 0>(sums, v, inputs, factors[v]); });
    }
  }

 private:
  template <class Vector>
  ULNA_INLINE static Vector next(const std::byte*& weights) {
    weights += vector_bytes;
    return load<Vector>(weights - vector_bytes);
  }

  template <class Unit, int Lane, class Sum, int Rows, int Vectors>
  ULNA_INLINE static void add_column(Sum (&sums)[Rows][Vectors], int v, const Sum (&inputs)[Rows],
                                     Sum factors) {
    unrolled<Rows>([&](int r) ULNA_INLINED {
      sums[r][v] = Unit::template dot_by_lane<Lane>(sums[r][v], inputs[r], factors);
    });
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
  ULNA_INLINE static void arrange(Sum (&sums)[Rows][Vectors]) {
    for_each_sum(sums, [&](Sum& sum, int r, int v) ULNA_INLINED {
      if (r % 2 == 1) transpose(sums[r - 1][v], sum);
    });
  }

  template <class Unit, class Sum, int Rows, int Vectors>
  ULNA_INLINE static void add(Sum (&sums)[Rows][Vectors], const std::byte* const (&rows)[Rows],
                              int64_t offset, int64_t stop, const std::byte*& weights, auto fetch) {
    Sum inputs[Rows];
    const auto read = [&](auto load_input) ULNA_INLINED {
      unrolled<Rows>([&](int r) ULNA_INLINED { inputs[r] = load_input(rows[r] + offset); });
      unrolled<Rows / 2>([&](int i) ULNA_INLINED { transpose(inputs[2 * i], inputs[2 * i + 1]); });
    };
    const auto add_half = [&](int half) ULNA_INLINED {
      unrolled<Vectors>([&](int v) ULNA_INLINED {
        const Sum factors[] = {load<Sum>(weights), load<Sum>(weights + vector_bytes)};
        unrolled<Rows>([&](int r) ULNA_INLINED {
          sums[r][v] = Unit::dot_blocks(sums[r][v], inputs[r / 2 * 2 + half], factors[r % 2]);
        });
        weights += 2 * vector_bytes;
      });
    };
    for (; offset + vector_bytes <= stop; offset += vector_bytes) {
      read([](const std::byte* from) ULNA_INLINED { return load<Sum>(from); });
      add_half(0);
      add_half(1);
      fetch(lanes);
    }
    for (; offset < stop; offset += 2 * unit_bytes) {
      const bool pair = offset + unit_bytes < stop;
      read([&](const std::byte* from) ULNA_INLINED {
        return as<Sum>(Longs{pair ? load<uint64_t>(from) : load<uint32_t>(from)});
      });
      add_half(0);
    }
  }

 private:
  /// Leaves the first halves of both in `a`, and the second halves in `b`.
  template <class Vector>
  ULNA_INLINE static void transpose(Vector& a, Vector& b) {
    const Vector firsts = __builtin_shufflevector(a, b, 0, 1, 4, 5);
    b = __builtin_shufflevector(a, b, 2, 3, 6, 7);
    a = firsts;
  }
};

}  // namespace ulna::kernels::ULNA_ISA
