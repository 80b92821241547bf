#pragma once

#include <optional>

#include "backends/cpu/products/epilogue_tables.hpp"
#include "backends/cpu/products/schedule.hpp"

namespace ulna::cpu {

/// A layer over a whole batch.
class LayerRunner {
 public:
  LayerRunner(const Context& context, LayerSpec spec, const Target& target);

  const Layer& layer() const { return *layer_; }
  std::string name() const { return layer_->name(); }
  uint64_t scratch_bytes() const { return sums_bytes_ + schedule_.scratch_bytes(); }
  void run(const Context& context, Batch input, Batch residual, Batch output, std::byte* scratch,
           const DynamicTables& dynamic = {}, std::span<const TensorHandle* const> head = {}) const;

 private:
  std::optional<ScalarEpilogue> scalar_epilogue_;
  LayerPointer layer_;
  LayerSchedule schedule_;
  uint64_t sums_bytes_;
};

/// Checks the operands of any product.
Support check_product(const NodeView& node);

/// The layer that a supported `Conv`, or `MatMul` by one constant matrix, is. Otherwise nothing.
std::optional<LayerSpec> layer_of(const NodeView& node);

/// The parts of a spec that every product takes from its node.
LayerSpec base_spec(const NodeView& node, const Bounds& bounds, Rounding rounding);

/// The step for a node whose first input is the layer's, and whose second is its residual if it has
/// one. The rest are its `DynamicOperands`, the other operands of its head, or constants.
WorkloadPointer make_layer_workload(const LayerSpec& spec, const NodeView& node,
                                    const Target& target);

}  // namespace ulna::cpu
