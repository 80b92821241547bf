#pragma once

#include <cstdint>
#include <vector>

#include <ulna/backend/elements.hpp>

#include "base/fail.hpp"
#include "formats/common/indices.hpp"
#include "formats/tflite/rules.hpp"
#include "formats/tflite/structure.hpp"
#include "graph/term.hpp"
#include "program/traced_node.hpp"

namespace ulna::tflite {

/// One node while it is lowered. LiteRT takes each operand's quantisation from its declaration,
/// even where the operator only copies bytes, and so do the inputs and outputs here.
class TfliteNode {
 public:
  /// The outputs of `lowering` are the node's own, and then one for each of its `state_inputs`.
  TfliteNode(TracedNode& operands, const Operator& stated);

  TracedNode& lowering;
  const Operator& source;
  const Settings& settings;

  Builder& builder() const { return lowering.builder(); }
  Term term(ValueId id) const { return {builder(), id}; }
  int input_count() const { return lowering.input_count(); }
  int output_count() const { return static_cast<int>(source.outputs.size()); }
  bool has_input(int index) const { return lowering.has_input(index); }

  /// Integers of 32 and 64 bits come without quantisation, which only conversions heed.
  Term input(int index) const;
  /// Empty if the input is omitted.
  Term optional(int index) const { return has_input(index) ? input(index) : Term(); }
  /// The input in float32, whether it is stored quantised or in another width.
  Term real_input(int index) const;
  /// An input of weights for float arithmetic. Old converters labelled int8 ones as uint8.
  Term weights(int index) const;

  /// As `TracedNode::known_input`: only for values that a shape depends on.
  Term known(int index) const { return term(lowering.known_input(index)); }
  std::vector<int64_t> known_integers(int index) const { return known(index).read_integers(); }
  int64_t known_integer(int index) const { return known_extent(index); }
  /// These leave integers free to move, as `TracedNode::extents_input` does.
  Term extents(int index) const { return term(lowering.extents_input(index)); }
  ExtentList known_extents(int index) const { return extents(index).read_extents(); }
  Extent known_extent(int index) const;
  Extents known_shape(int index) const { return Extents(known_extents(index)); }

  Term scalar(DataType type, double value) const { return term(builder().scalar({type}, value)); }
  Term iota(Extent count, DataType type) const { return lower::iota(builder(), type, count); }

  const Declaration& declared_input(int index) const;
  const Declaration& declared_output(int index = 0) const;
  /// The encoding of the first output, without the quantisation that `input` drops.
  Encoding encoding() const;

  void set_output(int index, Term value) const;
  /// Keeps `value` in the variable tensor that is input `index`.
  void update(int index, Term value) const;

 private:
  std::vector<int> states_;
};

/// Which inputs are variable tensors.
std::vector<int> state_inputs(const Operator& source);

/// The format's fused activations, by their codes.
enum class Activation : uint8_t { none, relu, relu_n1_to_1, relu6, tanh, sign_bit };

/// Throws `unsupported` for those after `last`.
Activation fused_activation(const Operator& source, Activation last = Activation::relu6);
void check_activation(const Operator& source);

/// What an activation other than tanh does to real numbers.
Bounds real_bounds(Activation activation);
/// The same limits on stored values.
Bounds stored_bounds(const Bounds& real, const Encoding& encoding);
/// The limits that the node's fused activation puts on its first output.
Bounds fused_bounds(const TfliteNode& node);

/// LiteRT's usual rounding, if `x` is quantised.
Rounding usual_rounding(Term x);

/// `x` in float32.
Term to_real(Term x);

}  // namespace ulna::tflite
