#pragma once

#include <cstddef>
#include <cstdint>

// The contract of the kernels that rewrite each line of a tensor by itself.
namespace ulna::kernels {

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
  /// In "along" kernels, this many neighbours share a scale and a bias. It divides the length.
  int64_t segment = 1;
};

/// A matrix whose columns are too long to walk one vector at a time. The arrays have an entry for
/// each column, and then a vector's worth of padding.
struct Columns {
  const float* input = nullptr;
  float* output = nullptr;
  int64_t rows = 0;
  /// In elements.
  int64_t stride = 0;
  int64_t count = 0;
  float* centres = nullptr;
  float* factors = nullptr;
  float* biases = nullptr;
  double* sums = nullptr;
};

struct NormalizationKernels {
  void (*softmax_along)(const Lines&, const Softmax&);
  void (*softmax_across)(const Lines&, const Softmax&);
  void (*normalize_along)(const Lines&, const Normalization&);
  void (*normalize_across)(const Lines&, const Normalization&);
  /// Adds `x - centre`, or its square, to the sums.
  void (*sum_columns)(const Columns&, bool squares);
  /// `(x - centre) * factor + bias`.
  void (*scale_columns)(const Columns&);
};

}  // namespace ulna::kernels
