#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "base/hash_map.hpp"
#include "passes/editor.hpp"

// Every rewrite, under the file that defines it. passes.cpp puts them in order.

namespace ulna::passes {

// idle_nodes.cpp

/// Nodes that give their input back, or whose inputs have all become constant.
Replacement drop_idle_node(Editor& editor, const Node& node);
/// Empty parts of a concatenation, and copies made for an operator that can broadcast by itself.
Replacement drop_idle_operands(Editor& editor, const Node& node);

// duplicates.cpp

/// Nodes that compute what an earlier one did. One object serves one sweep.
class DropDuplicates {
 public:
  Replacement operator()(Editor& editor, const Node& node);

 private:
  /// Few nodes share their inputs, and only those are worth describing in full. Null marks inputs
  /// whose readers are in `by_content_`.
  HashMap<uint64_t, const Node*> by_inputs_;
  HashMap<Key, ValueId, Key::Hash> by_content_;
};

// reshapes.cpp

Replacement merge_reshapes(Editor& editor, const Node& node);
/// Moves an element-wise node ahead of a reshape, next to the product that it may fuse with.
Replacement sink_reshape(Editor& editor, const Node& node);

// concatenations.cpp

Replacement merge_concatenations(Editor& editor, const Node& node);
/// A slice that falls within one part of a concatenation reads that part.
Replacement slice_one_part(Editor& editor, const Node& node);

// views.cpp

/// Leaves slices apart from transpositions, so that those can still cancel.
Replacement merge_transpositions(Editor& editor, const Node& node);
Replacement merge_views(Editor& editor, const Node& node);
/// A view that moves nothing is a reshape, which costs no copy.
Replacement view_to_reshape(Editor& editor, const Node& node);
/// A gather of evenly spaced constant indices is a slice.
Replacement gather_to_view(Editor& editor, const Node& node);

// regrouping.cpp
/// Two transpositions around a reshape that only splits axes, or only joins them, as one.
Replacement merge_transpositions_across_reshape(Editor& editor, const Node& node);

// slices.cpp

/// Takes a few rows before the work on them instead of after it. A prompt then computes the logits
/// of just its last token.
Replacement hoist_row_slice(Editor& editor, const Node& node);

// transpositions.cpp

/// Moves transpositions towards the outputs, until they meet their inverse or stop paying.
/// One object serves the sweep that directly follows its making.
class SinkTranspositions {
 public:
  explicit SinkTranspositions(const Editor& editor);
  Replacement operator()(Editor& editor, const Node& node) const;
  /// Whether a transposition of the node's result could go on to meet another.
  bool meets_another(const Node& node) const;

 private:
  /// For each value, whether a transposition that came this far could go on to meet another.
  std::vector<bool> leads_to_transposition_;
};

// planes.cpp

/// A pool or a resize treats every channel alike. So it can take the planes of a channels-first
/// tensor as images of one channel, and leave the transposition for afterwards.
Replacement keep_planes(Editor& editor, const Node& node);
/// A transposed convolution as a matrix product and an overlap-add, which both work on planes. It
/// suits weights that a run computes, and few filters between two transpositions.
Replacement overlap_transposed_conv(Editor& editor, const Node& node, bool meets_another);

// expansions.cpp

/// Whether it is a warp, an interpolation, linear attention, dynamic quantisation, or an exclusive
/// or reversed sum.
bool has_formula(const Node& node);
/// One of those as gathers and arithmetic, for back ends that lack it.
Replacement expand_to_formula(Editor& editor, const Node& node);

// fillers.cpp

/// Rows that are gathered from a tensor with a constant row appended, as padding is, are gathered
/// from the tensor itself. The few constant ones are then written in place.
Replacement scatter_filler(Editor& editor, const Node& node);

// one_hot.cpp

/// The product of one-hot rows with constant weights, as JAX writes an embedding, is a gather.
Replacement one_hot_to_gather(Editor& editor, const Node& node);

// products.cpp

/// Scaling and shifting each channel by constants, such as a batch norm, into weights and bias.
Replacement fold_into_weights(Editor& editor, const Node& node);
/// An addition to each channel of a product's int32 sums, into a bias that the run computes.
Replacement fold_into_integer_bias(Editor& editor, const Node& node);
/// Two multiplications by constants as one.
Replacement merge_scalings(Editor& editor, const Node& node);
/// A matrix product reads its second operand either way round.
Replacement fold_transposed_operand(Editor& editor, const Node& node);

// narrow_weights.cpp

/// Operators on weights in blocks, as others. Constant weights are then expanded once.
struct ExpandBlocks {
  /// Whether it leaves those whose weights are constant.
  bool keeps_constants = false;

  Replacement operator()(Editor& editor, const Node& node) const;
};
/// A product with constants that were dequantised reads their integers.
Replacement multiply_by_blocks(Editor& editor, const Node& node);
/// Of a table that is stored in fewer bits, only the rows that are gathered are widened.
Replacement gather_before_widening(Editor& editor, const Node& node);

// recurrent.cpp

bool is_recurrent(const Node& node);
/// A recurrent layer as the nodes of each of its steps, for back ends that have no such operator.
Replacement unroll_recurrence(Editor& editor, const Node& node);

// upsampling.cpp

/// Runs a pointwise convolution on the smaller side of a resize.
Replacement convolve_before_upsampling(Editor& editor, const Node& node);
/// Channels that are the same at every pixel, such as the image-level features of a pooling
/// pyramid, add the same to every result of a pointwise convolution.
Replacement convolve_repeated_pixel_once(Editor& editor, const Node& node);

// padding.cpp

/// Explicit padding into the window of a convolution or pool.
Replacement fold_padding(Editor& editor, const Node& node);
/// Cropping the result of a transposed convolution into its padding.
Replacement fold_cropping(Editor& editor, const Node& node);
/// Moves padding past a transposition or new axes, towards the window that may absorb it.
Replacement sink_padding(Editor& editor, const Node& node);

// clamps.cpp

/// A clamp into the bounds of the node before it.
Replacement fuse_clamp(Editor& editor, const Node& node);

// activations.cpp

/// Clamps, swish, hard swish, hard sigmoid and leaky ReLUs, from the parts that exporters write.
Replacement recognize_activation(Editor& editor, const Node& node);
/// Squares and cubes as products.
Replacement expand_power(Editor& editor, const Node& node);

// tables.cpp

/// Several element-wise nodes, from one narrow integer to another, as one table.
Replacement tabulate(Editor& editor, const Node& node);

// half_floats.cpp

/// Arithmetic on 16-bit floats runs in float32. One object serves one sweep.
class WidenHalfFloats {
 public:
  Replacement operator()(Editor& editor, const Node& node);

 private:
  /// For each 16-bit result of a widened node, the float32 that it is rounded from.
  std::unordered_map<ValueId, ValueId> unrounded_;
};

// transformers/gelu.cpp

/// GELU, through the error function or its tanh approximation.
Replacement recognize_gelu(Editor& editor, const Node& node);

// transformers/normalization.cpp

/// Layer norm and RMS norm.
Replacement recognize_normalization(Editor& editor, const Node& node);
/// A constant scale or bias into the normalisation before it.
Replacement fold_into_normalization(Editor& editor, const Node& node);

// transformers/softmax.cpp

/// `exp(x - max(x)) / sum(exp(x - max(x)))`.
Replacement recognize_softmax(Editor& editor, const Node& node);
/// `x - max(x) - log(sum(exp(x - max(x))))`, in float64 too. Whole, it keeps results near 0.
Replacement recognize_log_softmax(Editor& editor, const Node& node);

// transformers/attention.cpp

/// Two matrix products around a softmax, with any scalings and masks between them.
Replacement recognize_attention(Editor& editor, const Node& node);
/// The transpositions that split heads before an attention, and join them after it.
Replacement fold_head_transpositions(Editor& editor, const Node& node);

}  // namespace ulna::passes
