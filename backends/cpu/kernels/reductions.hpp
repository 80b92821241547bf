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

struct Softmax {
  float beta = 1;
  bool log = false;
};

struct Normalization {
  float epsilon = 0;
  bool centered = true;
  /// One for each element of a line or, in "across" kernels, perhaps for each line. May be null.
  const float* scale = nullptr;
  const float* bias = nullptr;
  bool by_line = false;
};

/// One step of an LSTM for one sequence.
struct LstmCell {
  /// Input, forget, cell and output, each `units` long.
  const float* gates = nullptr;
  int64_t units = 0;
  float* cell = nullptr;
  float* hidden = nullptr;
  float min = 0;
  float max = 0;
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

  void (*softmax_along)(const Lines&, const Softmax&);
  void (*softmax_across)(const Lines&, const Softmax&);
  void (*normalize_along)(const Lines&, const Normalization&);
  void (*normalize_across)(const Lines&, const Normalization&);
  void (*lstm_cell)(const LstmCell&);
  /// Transforms a signal in each lane, in place. Real and imaginary vectors alternate, as do the
  /// parts of the first half of the `roots` of unity. `length` is a power of two.
  void (*fourier)(float* signals, int64_t length, const float* roots, float scale);
};

}  // namespace ulna::kernels
