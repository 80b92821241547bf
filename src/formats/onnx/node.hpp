#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include <ulna/backend/elements.hpp>

#include "graph/term.hpp"
#include "program/traced_node.hpp"

// In ONNX, a quantised operator is a float one between DequantizeLinear and QuantizeLinear nodes.
// Here DequantizeLinear computes nothing: it labels its integers with their quantisation, and they
// stand for the floats. An operator that has an integer form asks for them as they are, and any
// other gets real floats. Its `target` tells it what the QuantizeLinear after it will make.

namespace ulna::onnx {

/// What is known at load about the nodes that read one output.
struct Readers {
  /// They all quantise it to this.
  std::optional<Encoding> target{};
  /// It leaves the operators' world, as an output or through a branch, loop or custom operator.
  bool need_floats = false;
};

/// What an ONNX operator sees of its node while it is lowered.
class OnnxNode {
 public:
  OnnxNode(TracedNode& lowering, std::span<const Readers> readers)
      : lowering_(lowering), readers_(readers) {}

  /// For running one operator inside another. It has these inputs, and only its first output.
  OnnxNode inner(std::vector<Term> inputs, std::optional<Encoding> target = {}) const;
  /// The same node with other inputs.
  OnnxNode with_inputs(std::vector<Term> inputs) const;

  Builder& builder() const { return lowering_.builder(); }
  Term term(ValueId id) const { return {builder(), id}; }
  int input_count() const;
  bool has_input(int index) const;
  bool has_output(int index) const { return !inner_ && lowering_.has_output(index); }

  Term input(int index) const;
  /// Empty if the input is omitted.
  Term optional(int index) const { return has_input(index) ? input(index) : Term(); }
  /// The input, left as integers if they are quantised per tensor.
  Term stored(int index) const;
  /// The same for any quantisation.
  Term weights(int index) const;
  /// The input, left as integers if they are quantised as the result will be.
  Term stored_as_target(int index) const;
  /// The inputs from `first` up to `last` in one encoding: integers if that costs no accuracy.
  std::vector<Term> stored_alike(int first, int last) const;
  std::optional<Encoding> target() const;
  /// The target, if the core's integer operators can get there from `x`.
  std::optional<Encoding> target_for(Term x) const;

  /// As `TracedNode::known_input`: only for values that a shape depends on.
  Term known(int index) const;
  std::vector<int64_t> known_integers(int index) const { return known(index).read_integers(); }
  std::vector<double> known_reals(int index) const { return known(index).read_reals(); }
  int64_t known_integer(int index) const { return known_extent(index); }
  /// These leave integers free to move, as `TracedNode::extents_input` does.
  Term extents(int index) const;
  ExtentList known_extents(int index) const;
  Extent known_extent(int index) const;
  Extents known_shape(int index) const;

  void set_output(int index, Term value) const;
  void set_trimmed_output(int index, Term padded, int axis, Term count) const;

  /// int64 values, which are constants unless they move.
  Term integers(std::span<const int64_t> values) const;
  Term integer(Extent value) const;
  Term iota(Extent count, DataType type = DataType::int64) const;
  Term scalar(DataType type, double value) const { return term(builder().scalar({type}, value)); }

 private:
  TracedNode& lowering_;
  std::span<const Readers> readers_;
  std::optional<std::vector<Term>> inputs_;
  /// Set for an inner node, and then all that is known of its only output.
  std::optional<Readers> inner_;
};

/// Returns the node's first output, or an empty term if it has set that itself.
using Lower = std::function<Term(const OnnxNode&)>;

/// The floats that `x` stands for, if it is quantised.
Term real(Term x);

/// Floats or quantised integers, in `encoding`.
Term requantize(Term x, const Encoding& encoding);

}  // namespace ulna::onnx
