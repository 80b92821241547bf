#pragma once

#include <ulna/backend/epilogue.hpp>

#include "gpu/operators/pack.hpp"

namespace ulna::gpu {

/// A convolution or a matrix product with its epilogue, as GEMMs or as a depthwise convolution.
class DeviceProduct {
 public:
  /// Declines a product that no kernel can run.
  explicit DeviceProduct(FusedProduct fused);

  const std::vector<NodeView>& nodes() const { return fused_.nodes; }
  /// The step's inputs: those of the product, in order, and then any residual.
  const std::vector<TensorView>& inputs() const { return inputs_; }
  bool is_float() const { return !problem_.storage.integer; }
  void read_float16() { problem_.storage.float16_input = true; }
  void write_float16() { problem_.storage.float16_output = true; }

  Recipe recipe(const Target& target) const;

 private:
  void describe_convolution(const NodeView& node, const op::Conv& op);
  void describe_matrices(const NodeView& node);
  bool is_depthwise() const;
  bool suits_byte_dots() const;
  Storage storage_on(const Target& target) const;
  std::vector<uint32_t> channel_table(const Storage& storage) const;
  void make_up_for_zero_point(std::span<uint32_t> biases) const;

  FusedProduct fused_;
  std::vector<TensorView> inputs_;
  GemmProblem problem_{};
  Matrices matrices_{};
  std::vector<Part> parts_;
  /// Of all the groups.
  int filters_ = 0;
};

}  // namespace ulna::gpu
