#pragma once

#include <cstddef>
#include <cstdint>

// The contract of the kernels that move elements. Strides are in bytes.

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

struct Moves {
  /// The elements are bytes.
  void (*copy)(const Block&);
  /// The elements are four bytes each. Row `i` of `from` becomes column `i` of `to`.
  void (*transpose)(const Block&);
  /// The same for elements of one byte, and of two.
  void (*transpose_bytes)(const Block&);
  void (*transpose_shorts)(const Block&);
  /// Each row of `to` takes an element from that of `from`, then one from that of `second`, and so
  /// on. The elements are four bytes each, or else one.
  void (*interleave)(const Block&, const std::byte* second, int64_t second_stride);
  void (*interleave_bytes)(const Block&, const std::byte* second, int64_t second_stride);
};

}  // namespace ulna::kernels
