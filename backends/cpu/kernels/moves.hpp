#pragma once

#include <cstddef>
#include <cstdint>

// The contract of the kernels that move and resample elements. Strides are in bytes.

namespace ulna::kernels {

/// `rows` by `columns` elements of `from`.
struct Block {
  const std::byte* from = nullptr;
  int64_t from_stride = 0;
  std::byte* to = nullptr;
  int64_t to_stride = 0;
  int64_t rows = 0;
  int64_t columns = 0;
};

/// A position that is `fraction` of the way from index `low` to index `high`.
struct Sample {
  int32_t low = 0;
  int32_t high = 0;
  float fraction = 0;
};

struct Moves {
  /// The elements are bytes.
  void (*copy)(const Block&);
  /// The elements are four bytes each. Row `i` of `from` becomes column `i` of `to`.
  void (*transpose)(const Block&);
  void (*transpose_bytes)(const Block&);
  /// Writes a pixel of `channels` for each of `count` positions in a line.
  void (*resample)(const float* line, int64_t channels, const Sample* samples, int64_t count,
                   float* to);
  /// `a + (b - a) * fraction`, with no fused multiply.
  void (*blend)(const float* a, const float* b, float fraction, int64_t count, float* to);
};

}  // namespace ulna::kernels
