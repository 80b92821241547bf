#include "backends/cpu/kernels/generic/dot_table.hpp"

// Products of bytes for cores with no dot product. Eight are multiplied at once, where int16 allows
// four, and two of them are summed in 16 bits before they are widened.

namespace ulna::kernels::ULNA_ISA {
namespace {

ULNA_INLINE Shorts multiply_low_bytes(Shorts a, Shorts b) {
  Shorts products;
  asm volatile("smull %0.8h, %1.8b, %2.8b" : "=w"(products) : "w"(a), "w"(b));
  return products;
}

ULNA_INLINE Shorts multiply_add_high_bytes(Shorts sums, Shorts a, Shorts b) {
  asm volatile("smlal2 %0.8h, %1.16b, %2.16b" : "+w"(sums) : "w"(a), "w"(b));
  return sums;
}

ULNA_INLINE Ints add_pairs(Ints sums, Shorts pairs) {
  asm volatile("sadalp %0.4s, %1.8h" : "+w"(sums) : "w"(pairs));
  return sums;
}

struct ByPairs : PlainLoop {
  static constexpr Packing packing = Packing::swapped_pairs;

  template <class Unit>
  ULNA_INLINE static Ints step(Ints sums, Ints x) {
    Ints column[1][1]{{sums}};
    const Shorts inputs[] = {as<Shorts>(x)};
    add_column<0>(column, inputs, inputs, as<Shorts>(x));
    return column[0][0];
  }

  /// Each row holds its input too, and four products are on their way at a time.
  static constexpr int tile_rows(int vectors) { return least(16 / vectors, most_tile_rows); }

  template <class Unit, int Rows, int Vectors>
  ULNA_INLINE static void add(Ints (&sums)[Rows][Vectors], const std::byte* const (&rows)[Rows],
                              int64_t offset, int64_t stop, const std::byte*& weights, auto fetch) {
    const auto add_all = [&](const Shorts(&low)[Rows], const Shorts(&high)[Rows]) ULNA_INLINED {
      unrolled<Vectors>([&]<int V>(Index<V>) ULNA_INLINED {
        add_column<V>(sums, low, high, load<Shorts>(weights));
        weights += vector_bytes;
      });
    };
    for (; offset <= stop - vector_bytes; offset += vector_bytes) {
      Shorts inputs[Rows];
      unrolled<Rows>([&](int r) ULNA_INLINED { inputs[r] = load<Shorts>(rows[r] + offset); });
      // Three swaps bring each pair to every lane, where broadcasts would take eight.
      unrolled<4>([&](int turn) ULNA_INLINED {
        add_all(inputs, inputs);
        unrolled<Rows>([&](int r) ULNA_INLINED {
          inputs[r] = turn % 2 == 0 ? as<Shorts>(vrev32q_s16(inputs[r]))
                                    : as<Shorts>(vrev64q_s32(as<Ints>(inputs[r])));
        });
      });
      fetch(lanes);
    }
    for (; offset != stop; offset += unit_bytes) {
      Shorts firsts[Rows];
      Shorts seconds[Rows];
      unrolled<Rows>([&](int r) ULNA_INLINED {
        const auto unit = load_low<Shorts, unit_bytes>(rows[r], offset);
        // So many rows have no registers for two vectors each.
        if constexpr (Rows == most_tile_rows) {
          firsts[r] = seconds[r] = __builtin_shufflevector(unit, unit, 0, 0, 0, 0, 1, 1, 1, 1);
        } else {
          firsts[r] = vdupq_laneq_s16(unit, 0);
          seconds[r] = vdupq_laneq_s16(unit, 1);
        }
      });
      add_all(firsts, seconds);
    }
  }

 private:
  /// The lower half of `weights` meets that of `low`, and the upper half that of `high`. Rows take
  /// each instruction in turn, or an in-order core would wait.
  template <int V, int First = 0, int Rows, int Vectors>
  ULNA_INLINE static void add_column(Ints (&sums)[Rows][Vectors], const Shorts (&low)[Rows],
                                     const Shorts (&high)[Rows], Shorts weights) {
    constexpr int together = Rows == 8 ? 4 : Rows;
    Shorts products[together];
    unrolled<together>([&]<int I>(Index<I>) ULNA_INLINED {
      products[I] = multiply_low_bytes(low[First + I], weights);
    });
    unrolled<together>([&]<int I>(Index<I>) ULNA_INLINED {
      products[I] = multiply_add_high_bytes(products[I], high[First + I], weights);
    });
    unrolled<together>([&]<int I>(Index<I>) ULNA_INLINED {
      sums[First + I][V] = add_pairs(sums[First + I][V], products[I]);
    });
    if constexpr (First + together < Rows)
      add_column<V, First + together>(sums, low, high, weights);
  }
};

struct PairUnit : ByteStaging {
  using Sum = Ints;
  using InnerLoop = ByPairs;
  using Taps = PairTaps;
  static constexpr int numbers = 4;
  static constexpr int widest_panel = 4;
  static constexpr bool signed_bytes = true;
};

}  // namespace

const DotKernels pair_dots = dot_kernels<PairUnit>("i8 pairs");

}  // namespace ulna::kernels::ULNA_ISA
