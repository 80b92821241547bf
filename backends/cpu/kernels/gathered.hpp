#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cpu/kernels/dots.hpp"

// The contract of the kernels that multiply bytes exactly on x86 processors without VNNI, by
// weights that are too large for bursts.hpp. Here it is the input that must be small.
//
// Rows are first gathered, less a *centre* that most of their numbers lie near. A burst is two
// units, of which four products meet in each 16 bits. They can't overflow if the four numbers total
// at most 256, or, around a centre above 0, at most 127 on each side. Calibrated activations are
// mostly far smaller than their largest, so that usually holds. A burst that is too large is left
// as zeros, and becomes a *spill* of int16.
//
// Rows that would have too many spills are gathered with their *signs split* off instead. The size
// of a number less 128 then meets the complement of its weight wherever the number is negative, and
// no two such products can saturate. That takes eight instructions for a burst in place of five.

namespace ulna::kernels {

inline constexpr int burst_bytes = 2 * unit_bytes;

struct GatheredRows {
  struct Row {
    /// What each of its sums lacks, and the sum of its numbers.
    int32_t shortfall;
    int32_t total;
    /// The next row's first spill is past its last.
    int32_t first_spill;
  };
  struct Spill {
    int32_t burst;
    /// For each unit, its first and third numbers. Then its second and fourth.
    int16_t even[4];
    int16_t odd[4];
  };

  /// If it is above 0, the weights in panels have their top bit flipped, and are unsigned.
  uint8_t center = 0;
  /// For a row. Each of its runs is padded to whole bursts.
  int64_t bytes = 0;
  /// Both have room for all the rows, and a vector more.
  std::byte* numbers = nullptr;
  std::byte* signs = nullptr;
  /// One more than there are.
  Row* rows = nullptr;
  /// Room for `most_spills`, and those of one more row.
  Spill* spills = nullptr;
  int64_t most_spills = 0;
  bool has_split_signs = false;
};

struct GatheredKernels {
  /// It has only `stage`, `gemm` and `gemv`. Those read gathered rows in place of their input, and
  /// `gemv` takes only the widest panels.
  DotKernels dots;
  /// From staged bytes. It may read a vector beyond each run.
  void (*gather)(const Gemm&, GatheredRows&);
};

}  // namespace ulna::kernels
