#pragma once

#include "gpu/operators/target.hpp"

namespace ulna::gpu {

/// Element-wise operations that run in one launch, with their running value in registers.
class OperationList {
 public:
  /// Starts by loading its first operand.
  OperationList(Argument first, const TensorInfo& info);

  /// Gives the new operand's index. There may be `most_operands`.
  int operand(Argument argument, const TensorInfo& info);
  /// There may be `most_operations`.
  void add(const Operation& operation) { operations_.push_back(operation); }
  size_t size() const { return operations_.size(); }
  /// For operations that integers depend on.
  void require_nearest() { needs_nearest_ = true; }
  Launch launch(const TensorInfo& output, const Target& target) const;

 private:
  bool needs_nearest_ = false;
  std::vector<Argument> arguments_;
  std::vector<TensorInfo> operands_;
  std::vector<Operation> operations_;
};

/// Element-wise nodes on floats or quantised values, each of which reads the one before.
class ElementwiseChain {
 public:
  /// Whether the node is for a chain, as opposed to one on indices or masks.
  static bool suits(const NodeView& node);
  /// Declines a node that no chain can run.
  explicit ElementwiseChain(const NodeView& first);

  /// Adds a node that alone reads the result so far, if there is room.
  bool extend(const NodeView& next, const DeviceTraits& device);

  const std::vector<NodeView>& nodes() const { return nodes_; }
  /// The step's inputs: those of the first node, in order, and then any that others add.
  const std::vector<TensorView>& inputs() const { return inputs_; }
  Recipe recipe(const Target& target) const;

 private:
  /// Each takes input `own` of the node from the running value.
  void append(const NodeView& node, size_t own);
  void append_unary(const NodeView& node, const op::Unary& op);
  void append_binary(const NodeView& node, const op::Binary& op, size_t own);
  void encode(const TensorInfo& output, const Bounds& bounds);

  OperationList list_;
  std::vector<NodeView> nodes_;
  std::vector<TensorView> inputs_;
};

}  // namespace ulna::gpu
