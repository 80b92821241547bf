#pragma once

#include <cstddef>
#include <cstdint>

// The contract of the kernels that give one result for each line of a tensor.

namespace ulna::kernels {

/// `count` lines of `length` elements, whose results are written side by side.
struct Fold {
  const std::byte* input = nullptr;
  std::byte* output = nullptr;
  int64_t count = 0;
  int64_t length = 0;
  /// In bytes: between lines for `along`, and between a line's elements for `across`.
  int64_t stride = 0;
  /// Multiplies sums of floats.
  float scale = 1;
  /// Whether to find the least, in place of the greatest.
  bool least = false;
  /// Makes bytes unsigned, as that of `ByteEncoding` does.
  uint8_t flip = 0;
};

struct FoldKernels {
  /// For lines that are dense.
  void (*along)(const Fold&);
  /// For lines that are neighbours.
  void (*across)(const Fold&);
};

struct Folds {
  /// On float32. A NaN is the extreme of its line.
  FoldKernels sum, extreme;
  /// Gives the int32 sums of the flipped bytes.
  FoldKernels byte_sum;
  FoldKernels byte_extreme;
  /// These give the int64 index of the first extreme, in lines of at most 2^30 elements. NaN is the
  /// greatest float.
  FoldKernels position, byte_position;
};

}  // namespace ulna::kernels
