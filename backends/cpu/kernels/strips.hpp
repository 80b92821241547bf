#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cpu/kernels/dots.hpp"

// The contract of the kernels that multiply floats by weights which keep their width in memory, and
// are widened in registers. Strides are in bytes.
//
// A matrix is packed as strips, each of which has one column for each lane of a vector:
//
//   for each strip
//     for each block of rows
//       a scale for each column, and then a zero point for each
//       for each word of the block
//         that word of each column
//
// A word is one float, or four bytes of integer codes with the first in the lowest bits. A weight
// is `(code - zero point) * scale`. Strips stand alone, so a kernel may read any few side by side.

namespace ulna::kernels {

/// How numbers are stored. Integers are unsigned.
enum class Storage : uint8_t { none, nibbles, bytes, float16, bfloat16, float32 };

/// Blocks of integer codes are padded to whole steps of this many rows.
inline constexpr int step_rows = 16;

struct StripFormat {
  Storage codes = Storage::nibbles;
  /// Without any, they are all 1.
  Storage scales = Storage::none;
  /// Without any, they are all `zero_point`.
  Storage zero_points = Storage::none;
  float zero_point = 0;
  /// The rows of the matrix, and of each block but the last.
  int64_t depth = 0;
  int64_t block = 0;
  /// Where a block has its zero points and its words, and its size.
  int64_t zero_points_offset = 0;
  int64_t words_offset = 0;
  int64_t block_bytes = 0;
  int64_t strip_bytes = 0;
};

/// Rows of floats, each as long as the matrix is deep.
struct InputRows {
  const std::byte* data = nullptr;
  int64_t stride = 0;
  int64_t count = 0;
};

/// Some rows, by as many strips from `weights` on as cover `results.columns`.
struct StripProduct {
  InputRows input;
  const std::byte* weights = nullptr;
  /// For rows with zero points: the sum of each column's weights, from the first strip on.
  const float* column_sums = nullptr;
  Results results;
};

/// The kernels that multiply in float32.
struct FloatStrips {
  /// Widens each weight again for every few rows.
  void (*multiply)(const StripFormat&, const StripProduct&, const EpilogueParams&);
  /// Writes `count` strips as one panel of floats in `Packing::units`, for `DotKernels::gemm`.
  void (*widen)(const StripFormat&, const std::byte* strips, int64_t count, float* panel);
};

/// The kernels that round their input to 8 bits, for integer codes of one width. docs/numerics.md
/// has the formulas.
struct IntegerStrips {
  /// Rows go through the registers this many at a time.
  int tile_rows;
  /// What `quantize` needs for each row, of a whole number of tiles.
  int64_t (*row_bytes)(const StripFormat&);
  /// If `asymmetric`, the matrix must have only one block.
  void (*quantize)(const StripFormat&, const InputRows&, bool asymmetric, std::byte* to);
  /// Its input is what `quantize` made of the same number of rows.
  void (*multiply)(const StripFormat&, const StripProduct&, const EpilogueParams&);
};

}  // namespace ulna::kernels
