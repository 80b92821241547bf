#pragma once

#include <ulna/backend/addressing.hpp>
#include <ulna/backend/ops/attributes.hpp>

// A matrix [N, depth] that is quantised in blocks along its rows is three operands:
//
// - codes: uint8 [N, blocks, block_bytes], as unsigned fields from the lowest bits of a byte up.
// - scales: float [N, blocks].
// - zero points: float32 [N, blocks], or [] for one that serves every block.
//
// An element is `(code - zero point) * scale`. Codes past the end of a row are ignored.

namespace ulna::op {

struct BlockFormat {
  /// 2, 4 or 8.
  int bits = 4;
  int64_t block = 32;
  int64_t depth = 0;

  int64_t blocks() const { return ceil_div(depth, block); }
  int64_t block_bytes() const { return ceil_div(block, 8 / bits); }

  void fields(auto& field) {
    field("bits", bits);
    field("block", block);
    field("depth", depth);
  }
};

/// codes, scales, zero points, (indices) -> the matrix, in the type of its scales. With indices, as
/// for `Gather`, it gives only those rows: [..., depth].
struct DequantizeBlocks {
  static constexpr std::string_view name = "dequantize_blocks";

  BlockFormat format;

  void fields(auto& field) { format.fields(field); }
};

/// What a product does with its input. docs/numerics.md has the formulas.
enum class InputPrecision : uint8_t {
  floats,
  /// The file allows each block to be rounded to int8, but doesn't require it.
  int8_blocks,
  /// Each row is rounded to int8, without or with a zero point. The matrix has one block to a row.
  int8_rows,
  asymmetric_int8_rows,
};

/// input [..., depth], codes, scales, zero points, (bias [N]) -> the input times the transpose of
/// the matrix: [..., N]. The input, the scales and the bias have one type.
struct BlockMatMul {
  static constexpr std::string_view name = "block_mat_mul";

  BlockFormat format;
  InputPrecision precision = InputPrecision::floats;
  Bounds bounds{};

  void fields(auto& field) {
    format.fields(field);
    field("precision", precision);
    bounds.fields(field);
  }
};

}  // namespace ulna::op
