#pragma once

#include "backends/cpu/products/layer.hpp"

// Matrix products whose second operand is computed, or is a batch of matrices.

namespace ulna::cpu {

/// The pairs of matrices that a `MatMul` multiplies. If all share their second, they are one pair.
class MatrixBatch {
 public:
  explicit MatrixBatch(const NodeView& node);

  int64_t count() const { return batch_.elements(); }
  int64_t rows() const { return rows_; }
  /// Which matrix of the first operand, and of the second, a pair has.
  int64_t a_of(int64_t pair) const { return matrix_of(pair, a_strides_); }
  int64_t b_of(int64_t pair) const { return matrix_of(pair, b_strides_); }

 private:
  int64_t matrix_of(int64_t pair, const Shape& strides) const;

  int64_t rows_;
  Shape batch_;
  Shape a_strides_;
  Shape b_strides_;
};

/// Packs the second operand, once if it is constant and otherwise in each run. `spec` is for one
/// pair of matrices.
WorkloadPointer make_batched_product(LayerSpec spec, const NodeView& node, const Target& target);

/// Reads both operands where they lie. It takes floats, and integers of 32 or 64 bits.
WorkloadPointer make_unpacked_product(const op::MatMul& op, const NodeView& node,
                                      const Target& target);

}  // namespace ulna::cpu
