#pragma once

#include <cstdint>

// The contract of the kernels that read between the pixels of an image.
namespace ulna::kernels {

/// A position that is `fraction` of the way from index `low` to index `high`.
struct Sample {
  int32_t low = 0;
  int32_t high = 0;
  float fraction = 0;
};

struct ResamplingKernels {
  /// Writes a pixel of `channels` for each of `count` positions in a line.
  void (*resample)(const float* line, int64_t channels, const Sample* samples, int64_t count,
                   float* to);
  /// `a + (b - a) * fraction`, with no fused multiply.
  void (*blend)(const float* a, const float* b, float fraction, int64_t count, float* to);
};

}  // namespace ulna::kernels
