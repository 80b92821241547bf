#pragma once

#include "formats/arm_nn/network.hpp"
#include "graph/term.hpp"
#include "program/traced_node.hpp"

namespace ulna::arm_nn {

/// One layer while it is lowered. Its operands are its inputs, and then the constants that it
/// holds. Arm NN defines every layer in floats, between a dequantisation and a quantisation.
class LayerNode {
 public:
  LayerNode(TracedNode& lowering, const Network& network, const Layer& layer)
      : descriptor(layer.descriptor), lowering_(lowering), network_(network), layer_(layer) {}

  const Descriptor& descriptor;

  const Network& network() const { return network_; }
  Builder& builder() const { return lowering_.builder(); }
  int input_count() const { return static_cast<int>(layer_.inputs.size()); }
  int output_count() const { return static_cast<int>(layer_.outputs.size()); }
  /// The operand that is the layer's own constant `index`.
  int held(int index) const { return input_count() + index; }
  bool has(int operand) const { return lowering_.has_input(operand); }

  const Declaration& declared(int operand) const;
  const Declaration& declared_output(int index = 0) const;
  Encoding encoding() const { return Encoding::of(declared_output().info); }

  /// Without any scales that it has for each channel.
  Term stored(int operand) const;
  /// In float32, except that plain integers and booleans stay as they are.
  Term value(int operand) const;
  Term real(int operand) const { return value(operand).cast(DataType::float32); }
  std::vector<int64_t> known_integers(int operand) const {
    return lowering_.known_integers(operand);
  }
  Term integers(std::span<const int64_t> values) const;

  /// Between the layer's own layout and channels-last.
  bool is_channels_first() const;
  Term channels_last(Term x) const { return is_channels_first() ? x.move_axis(1, -1) : x; }
  Term own_layout(Term y) const { return is_channels_first() ? y.move_axis(-1, 1) : y; }

  /// Converts it to what the output is declared as, whose shape it must have.
  void set_output(int index, Term result) const;

 private:
  TracedNode& lowering_;
  const Network& network_;
  const Layer& layer_;
};

/// float32 for anything that is quantised or a float.
Term to_value(Term x);
Term convert(Term x, const Encoding& encoding);

}  // namespace ulna::arm_nn
