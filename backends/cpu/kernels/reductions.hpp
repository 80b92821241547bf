#pragma once

#include <cstddef>
#include <cstdint>

// The contract of the kernels that combine elements along an axis.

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

struct Reductions {
  /// One result for each line, times `scale`.

  void (*minimum_along)(const Lines&, float scale);
  void (*maximum_along)(const Lines&, float scale);
};

}  // namespace ulna::kernels
