#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cpu/kernels/dots.hpp"

// The contract of the kernels that multiply bytes exactly on x86 processors without VNNI.
//
// Their instruction adds two products of bytes into 16 bits, and saturates. It can't, whatever the
// input, if the positive weights that meet in those 16 bits total at most 128, and so do the
// negative ones. Trained weights are mostly far smaller than their largest, so that usually holds
// even for several units together. Such a *burst* of units is summed in 16 bits and widened once.
// Whatever a weight has beyond its burst's limit is a *spill*, which is multiplied afterwards.

namespace ulna::kernels {

/// Where one more vector of weights belongs in a panel.
struct Spill {
  int32_t run = 0;
  int32_t unit = 0;
  int32_t vector = 0;
};

struct Bursts {
  /// In each burst, and at least 2. Those that are left over at the end of a run are all spilt.
  int64_t units = 0;
  int64_t spill_count = 0;
  const Spill* spills = nullptr;
  /// A vector for each spill.
  const std::byte* spilt_weights = nullptr;
};

/// A panel of signed bytes that still have their zero points.
struct Splitting {
  std::byte* panel = nullptr;
  int64_t vectors = 0;
  int64_t runs = 0;
  int64_t run_units = 0;
  /// For each column of those vectors.
  const int32_t* zero_points = nullptr;
  int64_t burst_units = 0;
  /// If these are null, spills are only counted, and the panel is left as it is.
  Spill* spills = nullptr;
  std::byte* spilt_weights = nullptr;
};

struct BurstKernels {
  /// It has only `gemm`, which needs `Gemm::bursts`, and `stage`.
  DotKernels dots;
  /// Subtracts the zero points, leaves in the panel what its bursts can take, and counts the
  /// spills.
  int64_t (*split)(const Splitting&);
};

}  // namespace ulna::kernels
