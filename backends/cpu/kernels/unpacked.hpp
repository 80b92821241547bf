#pragma once

#include <cstddef>
#include <cstdint>

// The contract of the matrix products that read both operands where they lie. They serve products
// with too few rows to repay packing, and float64. Strides are in bytes.

namespace ulna::kernels {

/// Adds `a` [rows, depth] times `b` to `sums` [rows, columns].
struct UnpackedProduct {
  const std::byte* a = nullptr;
  int64_t a_stride = 0;
  const std::byte* b = nullptr;
  int64_t b_stride = 0;
  std::byte* sums = nullptr;
  int64_t sums_stride = 0;
  int64_t rows = 0;
  int64_t depth = 0;
  int64_t columns = 0;
};

/// The bits of a sum don't depend on which other rows and columns a call has.
struct UnpackedKernels {
  struct Orders {
    /// For `b` [depth, columns].
    void (*plain)(const UnpackedProduct&);
    /// For `b` [columns, depth].
    void (*transposed)(const UnpackedProduct&);
  };
  Orders floats;
  Orders doubles;
};

}  // namespace ulna::kernels
