#pragma once

#include "operators/weights.hpp"

namespace ulna::opencl {

/// Where one group, or one matrix of a batch, is. The kernel reads this as an `int4`.
struct Part {
  int input = 0;
  /// The index of its matrix of weights, until that is packed.
  int weights = 0;
  int output = 0;
  int channel = 0;
};

/// A convolution or a matrix product, and the float work after it that is done in its registers.
class Layer {
 public:
  static bool suits(const NodeView& node);
  /// Declines a node that no kernel can run.
  explicit Layer(const NodeView& node);

  /// Adds a node that alone reads the result so far, if it fits: a residual, a clamp, and then an
  /// activation.
  bool extend(const NodeView& next);

  const std::vector<NodeView>& nodes() const { return nodes_; }
  /// The step's inputs: those of the product, in order, and then any residual.
  const std::vector<TensorView>& inputs() const { return inputs_; }
  bool is_float() const { return !problem_.storage.integer; }
  void read_halves() { problem_.storage.half_input = true; }
  void write_halves() { problem_.storage.half_output = true; }

  Recipe recipe(const Target& target) const;

 private:
  void describe_convolution(const NodeView& node);
  void describe_matrices(const NodeView& node);
  bool add_slopes(const NodeView& next);
  bool is_depthwise() const;
  Argument channel_table(const Target& target) const;

  std::vector<NodeView> nodes_;
  std::vector<TensorView> inputs_;
  Problem problem_{};
  Matrices matrices_{};
  std::vector<Part> parts_;
  /// Of all the groups.
  int filters_ = 0;
  /// One, or one for each filter.
  std::vector<float> slopes_;
};

/// Dense rows by a matrix, with nothing to follow.
Product plain_product(int64_t rows, int64_t depth, int64_t filters);

/// Once each matrix has `packed_size` elements.
Argument part_table(std::vector<Part> parts, int64_t packed_size, const Target& target);

/// The entries for each kind of number in a table of channels, from which kernels load whole
/// panels.
inline int table_length(int filters) {
  return filters + 64;
}

}  // namespace ulna::opencl
