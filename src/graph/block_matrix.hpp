#pragma once

#include <optional>

#include "graph/term.hpp"

namespace ulna {

/// The operands of a matrix [N, depth] that is quantised in blocks, as
/// <ulna/backend/ops/blocks.hpp> describes them.
struct BlockMatrix {
  /// How a file lays out integers of `bits` that have a byte each, in blocks along `axis`.
  struct Layout {
    int bits = 8;
    int64_t block = 0;
    int axis = 1;
  };

  /// From a constant matrix of int8 or uint8. The scales, and any zero points, have the same axes,
  /// or broadcast to them.
  static BlockMatrix of_integers(Term integers, Layout layout, Term scales, Term zero_points);
  /// From one that is labelled with its quantisation, with one block to a row. Nothing if its
  /// scales vary along `axis`.
  static std::optional<BlockMatrix> of_quantized(Term integers, int axis);
  /// What constant floats were dequantised from, if that has its blocks along `axis` and is worth
  /// keeping.
  static std::optional<BlockMatrix> behind(Term floats, int axis);

  /// All the rows, or those at `indices`.
  Term dequantize(Term indices = {}) const;
  /// `x` times the transpose of the matrix.
  Term multiply(Term x, op::InputPrecision precision, Term bias = {}, Bounds bounds = {}) const;

  op::BlockFormat format;
  Term codes;
  Term scales;
  Term zero_points;
};

/// Gives each field of `bits` along the last axis of uint8 a byte of its own, lowest first.
Term unpack_fields(Term bytes, int bits);

/// What `BlockMatMul` does with an input whose rows it rounds, in other operators: float32 `x`
/// [M, K] times the transpose of plain int8 `weights` [N, K], which are yet to be scaled.
Term multiply_rounded_rows(Term x, Term weights, bool asymmetric);

}  // namespace ulna
