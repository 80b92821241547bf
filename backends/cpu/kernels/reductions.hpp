#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cpu/kernels/dots.hpp"

// The contract of the kernels that combine elements along an axis. Strides are in bytes.

namespace ulna::kernels {

/// A line of windows of one size, each reduced to a pixel.
struct Pooling {
  const std::byte* input = nullptr;
  int64_t rows = 0;
  int64_t row_stride = 0;
  int64_t columns = 0;
  int64_t column_stride = 0;
  int64_t channels = 0;

  int64_t pixels = 0;
  int64_t input_stride = 0;
  std::byte* output = nullptr;
  int64_t output_stride = 0;

  /// Floats are scaled, then clamped.
  float scale = 1;
  float min = -__builtin_inff();
  float max = __builtin_inff();
  ByteEncoding encoding{};
};

/// Lines of floats, each treated by itself. "Along" kernels take `count` dense lines one after
/// another. "Across" kernels take `count` neighbouring lines whose elements are `stride` apart.
struct Lines {
  const float* input = nullptr;
  float* output = nullptr;
  int64_t count = 0;
  int64_t length = 0;
  /// In elements.
  int64_t stride = 0;
};

struct Reductions {
  void (*pool_sum)(const Pooling&);
  void (*pool_minimum)(const Pooling&);
  void (*pool_maximum)(const Pooling&);
  void (*pool_maximum_bytes)(const Pooling&);
  /// Gives int32 sums, less the zero points.
  void (*pool_sum_bytes)(const Pooling&);

  /// One result for each line, times `scale`.
  void (*sum_along)(const Lines&, float scale);
  void (*minimum_along)(const Lines&, float scale);
  void (*maximum_along)(const Lines&, float scale);
};

}  // namespace ulna::kernels
