#pragma once

#include "formats/onnx/node.hpp"

// What convolutions and matrix products share: running on integers where their operands allow.

namespace ulna::onnx {

struct Product {
  /// Any of these may be quantised, and the bias, with one element for each channel, omitted.
  Term input;
  Term weights;
  Term bias;
  /// Where the weights hold the output channels.
  int channel_axis = 0;
};

/// Applies the core operator `op`, whose results have their channels last. 8-bit operands stay
/// integers, and give `target` if that is within one step. Otherwise this gives floats.
Term apply_product(const Op& op, const Product& product, const std::optional<Encoding>& target);

/// `a` times `b` as in NumPy, where a vector stands for a row or a column.
Term multiply_matrices(const Product& product, const std::optional<Encoding>& target = {});

/// `x` [..., K] times the transpose of `weights` [N, K], plus an optional `bias` [N].
inline Term project(Term x, Term weights, Term bias = {}) {
  return x.apply(op::MatMul{.transposed_b = true}, {weights, bias});
}

/// 8-bit integers, with a zero point that may be omitted, or be known only at run time.
struct Offset {
  Term values;
  Term zero_point;

  /// The values, labelled with the zero point if it is constant, which then leaves none here.
  /// If it has several elements, they run along `axis`.
  Offset absorbed(int axis) const;
  /// As int32, less the zero point, which must broadcast to the values.
  Term centered() const;
};

/// What a product by 8-bit `weights` must add to each channel, if it leaves the input's zero point
/// in. Filters run along the weights' first axis, or else along their last.
Term zero_point_bias(Term input_zero_point, Term weights, bool filters_last);

/// The int32 product of two matrices, less their zero points.
Term multiply_integers(const Offset& a, const Offset& b);
/// The same in float32, which never wraps, however long the sums are.
Term multiply_integers_to_floats(const Offset& a, const Offset& b);

/// Whether the input and weights are quantised 8-bit integers that the core can multiply as such.
bool has_integer_form(const Product& product);

/// The product from its true integer sums. It is in `target` where that is provably within one step
/// of the float operator, and otherwise in floats.
Term apply_integer_product(const Op& op, const Product& product,
                           const std::optional<Encoding>& target);

}  // namespace ulna::onnx
