#pragma once

#include "backends/cpu/kernels/generic/dot_table.hpp"
#include "os/in_order.hpp"

// The Cortex-A53 and A55 run in order, and load 64 bits in a cycle. Loading a whole vector stops
// their multiplies for two cycles. But half of one can go through an integer register beside a
// multiply, and the other half costs one cycle on the A53 and none on the A55. So this loop loads
// in halves, well ahead, and puts one other instruction after each multiply.

namespace ulna::kernels::ULNA_ISA {

/// A vector on its way from memory.
template <class Vector>
class SplitLoad {
 public:
  ULNA_INLINE void load_whole(const std::byte* base, int64_t offset) {
    asm volatile("ldr %q0, [%1, %2]" : "=w"(vector_) : "r"(base), "r"(offset));
  }
  ULNA_INLINE void load_low_half(const std::byte* base, int64_t offset) {
    // As an update, it keeps its register. Otherwise GCC may copy it to another for the join.
    asm volatile("ldr %d0, [%1, %2]" : "+w"(vector_) : "r"(base), "r"(offset));
  }
  ULNA_INLINE void load_high_half(const std::byte* base, int64_t offset) {
    asm volatile("ldr %0, [%1, %2]" : "=r"(high_) : "r"(base), "r"(offset));
  }
  ULNA_INLINE void join() { asm volatile("mov %0.d[1], %1" : "+w"(vector_) : "r"(high_)); }
  ULNA_INLINE Vector& vector() { return vector_; }

 private:
  Vector vector_{};
  uint64_t high_ = 0;
};

/// One run of a tile of eight rows by two vectors, in the same order of summing as `ByLane`.
///
/// A *stage* is two lanes of input, and has a *block* of eight multiplies for each pair of rows.
/// Each block loads a later one's input, and a quarter of the next stage's weights. A *turn* of the
/// loop is two stages, so that those weights can alternate between two sets of registers.
template <class Unit>
class InOrderRun {
 public:
  using Sum = typename Unit::Sum;
  static constexpr int stage_bytes = 2 * Unit::InnerLoop::lane_bytes;
  static constexpr int turn_bytes = 2 * stage_bytes;
  static constexpr int turn_weight_bytes = 8 * vector_bytes;

  ULNA_INLINE InOrderRun(Sum (&sums)[8][2], const std::byte* const (&rows)[8], int64_t offset,
                         const std::byte* weights, int64_t turns)
      : sums_(sums), low_halves_(weights), high_halves_(weights + 8) {
    const int64_t to_last_turn = (turns - 1) * turn_bytes;
    unrolled<8>([&](int r) ULNA_INLINED { rows_[r] = rows[r] + offset + to_last_turn; });
    unrolled<blocks>([&](int block) ULNA_INLINED {
      places_[block] = 4 * vector_bytes;
      advance(places_[block], block * vector_bytes);
    });
    offsets_[0] = -to_last_turn;
    offsets_[1] = -to_last_turn - stage_bytes;
    unrolled<3>([&](int i)
                    ULNA_INLINED { factors_[i].vector() = load<Sum>(weights + i * vector_bytes); });
    factors_[3].load_low_half(low_halves_, 3 * vector_bytes);
    factors_[3].load_high_half(high_halves_, 3 * vector_bytes);
    unrolled<lead>([&]<int Block>(Index<Block>) ULNA_INLINED {
      load_input<Block, 0>();
      load_input<Block, 1>();
    });
    if constexpr (joins_rows) inputs_[0].join();
  }

  ULNA_INLINE void add() {
    while (offsets_[0] != 0) {
      unrolled<blocks>([&]<int Block>(Index<Block>) ULNA_INLINED { add_block<Block, false>(); });
      step<turn_weight_bytes>(low_halves_, high_halves_);
    }
    unrolled<blocks>([&]<int Block>(Index<Block>) ULNA_INLINED { add_block<Block, true>(); });
  }

 private:
  static constexpr int blocks = 8;
  /// Two rows in one vector save the A53 a cycle. It has only the float kernel.
  static constexpr bool joins_rows = std::is_same_v<Sum, Floats>;
  /// How many blocks ahead input is loaded.
  static constexpr int lead = joins_rows ? 2 : 1;
  /// Reports differ on whether a join can share a dot product's cycle. With one vector in four
  /// loaded whole, the loop is near its best either way.
  static constexpr bool is_split(int factor) {
    return !std::is_same_v<Sum, Ints> || factor % 4 != 0;
  }

  /// Two additions share a cycle.
  template <int Step, class Counter>
  ULNA_INLINE static void step(Counter& a, Counter& b) {
    asm volatile("add %0, %0, %2\n\tadd %1, %1, %2" : "+r"(a), "+r"(b) : "i"(Step));
  }

  template <int Block, int Row>
  ULNA_INLINE void load_input() {
    const std::byte* const row = rows_[Block % 4 * 2 + Row];
    const int64_t offset = offsets_[Block / 4 % 2];
    if constexpr (!joins_rows) {
      inputs_[Block % 2 * 2 + Row].vector() = load_low<Sum, stage_bytes>(row, offset);
    } else if constexpr (Row == 0) {
      inputs_[Block % 4].load_low_half(row, offset);
    } else {
      inputs_[Block % 4].load_high_half(row, offset);
    }
  }

  template <int Block, int Slot>
  ULNA_INLINE void multiply() {
    constexpr int lane = Slot / 4;
    constexpr int row = Slot / 2 % 2;
    Sum& sum = sums_[Block % 4 * 2 + row][Slot % 2];
    sum = Unit::template dot_by_lane<lane + (joins_rows ? 2 * row : 0)>(
        sum, inputs_[joins_rows ? Block % 4 : Block % 2 * 2 + row].vector(),
        factors_[Block / 4 * 4 + lane * 2 + Slot % 2].vector());
  }

  /// The last turn loads nothing beyond the run. Each join follows the load of another half, since
  /// the A53 does the two in one cycle.
  template <int Block, bool IsLast>
  ULNA_INLINE void add_block() {
    constexpr auto exists = [](int block) ULNA_INLINED { return !IsLast || block < blocks; };
    constexpr int factor = Block + 4;
    SplitLoad<Sum>& next = factors_[factor % blocks];
    multiply<Block, 0>();
    if constexpr (exists(factor)) {
      is_split(factor) ? next.load_low_half(low_halves_, places_[Block])
                       : next.load_whole(low_halves_, places_[Block]);
    }
    if constexpr (exists(factor - 1) && is_split(factor - 1))
      factors_[(factor - 1) % blocks].join();
    if constexpr (Block + lead == 4) step<turn_bytes>(offsets_[0], offsets_[1]);
    multiply<Block, 1>();
    if constexpr (exists(factor) && is_split(factor))
      next.load_high_half(high_halves_, places_[Block]);
    multiply<Block, 2>();
    multiply<Block, 3>();
    if constexpr (exists(Block + lead)) load_input<Block + lead, 0>();
    if constexpr (joins_rows && exists(Block + 1)) inputs_[(Block + 1) % 4].join();
    multiply<Block, 4>();
    if constexpr (exists(Block + lead)) load_input<Block + lead, 1>();
    multiply<Block, 5>();
    // The A53 follows few streams by itself, and a panel seldom fits in its first cache.
    if constexpr (joins_rows && Block % 4 == 0)
      asm volatile("prfm pldl1keep, [%0, %1]"
                   :
                   : "r"(low_halves_), "i"(512 + Block * vector_bytes));
    multiply<Block, 6>();
    multiply<Block, 7>();
  }

  Sum (&sums_)[8][2];
  /// Where the last turn's input is, so that the loop ends when its first offset reaches 0.
  const std::byte* rows_[8];
  /// For the even stages and the odd ones.
  int64_t offsets_[2];
  const std::byte* low_halves_;
  const std::byte* high_halves_;
  /// Where each block finds the weights that it loads. In registers, because LLVM's model of the
  /// A55 issues no load with a constant offset beside a dot product.
  int64_t places_[blocks];
  SplitLoad<Sum> factors_[blocks];
  SplitLoad<Sum> inputs_[4];
};

/// `Unit`, with that loop for the main tile of a panel of two vectors.
template <class Unit>
struct InOrder : Unit {
  struct InnerLoop : Unit::InnerLoop {
    template <class, class Sum>
    ULNA_INLINE static void add(Sum (&sums)[8][2], const std::byte* const (&rows)[8],
                                int64_t offset, int64_t stop, const std::byte*& weights,
                                auto /*fetch*/) {
      using Run = InOrderRun<Unit>;
      if (const int64_t turns = (stop - offset) / Run::turn_bytes; turns > 0) {
        Run(sums, rows, offset, weights, turns).add();
        offset += turns * Run::turn_bytes;
        weights += turns * Run::turn_weight_bytes;
      }
      Unit::InnerLoop::template add_lanes<Unit>(sums, rows, offset, stop, weights);
    }
  };
};

/// The same kernels, for a processor of which any core runs in order. All its cores share panels of
/// two vectors, and each multiplies them with the loop that suits it.
template <class Unit>
constexpr DotKernels with_in_order_loop(DotKernels all) {
  all.widest_panel = all.best_panel = 2;
  all.gemm = [](const Gemm& call, const EpilogueParams& epilogue) ULNA_INLINED {
    constexpr int width = lanes_of<typename Unit::Sum>;
    if (call.results.columns > width && call.results.columns <= 2 * width && runs_in_order())
      return gemm_panel<Unit, 2, InOrder<Unit>>(call, epilogue);
    gemm<Unit>(call, epilogue);
  };
  return all;
}

}  // namespace ulna::kernels::ULNA_ISA
