#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <unordered_map>
#include <vector>

#include <ulna/backend/graph_view.hpp>
#include <ulna/export.hpp>

// An epilogue is the work after a product that a kernel does while the sums are still in its
// registers. Every back end that fuses one finds it here, so none can drop a clamp.

namespace ulna {

/// What happens to a product's results, in this order. Integer results have only the bounds.
struct Epilogue {
  enum class Activation : uint8_t { none, prelu, hard_swish };

  /// A residual is added to this many of the first channels.
  int64_t residual_channels = 0;
  Bounds bounds{};
  Activation activation = Activation::none;
  /// For `prelu`, the float32 factors for negative values: one, or one for each channel.
  Constant slopes{};
};

/// A product, and the nodes after it that have become its epilogue.
struct FusedProduct {
  /// The product comes first.
  std::vector<NodeView> nodes;
  TensorView output;
  Epilogue epilogue{};
  std::optional<TensorView> residual{};
  /// If set, int32 sums become the floats `sum * scales + addends`, and nothing else is fused.
  /// There is one scale, or one for each channel. Addends are for each channel.
  std::optional<TensorView> scales{};
  std::optional<TensorView> addends{};
};

/// How a back end's kernels differ from the common epilogue.
struct EpilogueAbilities {
  /// Add a residual with fewer channels, in place of one that is padded with zeros.
  bool narrow_residual = false;
  /// Apply `scales` and `addends` to the sums of 8-bit products, as dynamic quantisation needs.
  bool scaled_sums = false;
  /// Add a residual at all.
  bool residual = true;
};

/// Finds the epilogues in one subgraph, and gives no node to two of them.
class ULNA_API EpilogueMatcher {
 public:
  explicit EpilogueMatcher(const SubgraphView& subgraph, EpilogueAbilities abilities = {});

  /// For a `Conv`, `TransposedConv` or `MatMul`. Ask from the last node to the first: of two
  /// products that feed one addition, only the later has the other's result to add.
  FusedProduct match(const NodeView& product);

  /// For work of a back end's own. Takes in the only reader of the output so far, if that is an
  /// element-wise node of the same shape and `accepts` it. Says whether it did.
  bool absorb_if(FusedProduct& fused, const std::function<bool(const NodeView&)>& accepts);

 private:
  using Take = bool (EpilogueMatcher::*)(FusedProduct&, const NodeView&) const;

  /// Takes in the only reader of the output so far, if `take` can.
  void absorb(FusedProduct& fused, Take take);
  void absorb_scaling(FusedProduct& fused);
  bool take_scales(FusedProduct& fused, const NodeView& node) const;
  bool take_addends(FusedProduct& fused, const NodeView& node) const;
  bool take_residual(FusedProduct& fused, const NodeView& node) const;
  bool take_clamp(FusedProduct& fused, const NodeView& node) const;
  bool take_activation(FusedProduct& fused, const NodeView& node) const;

  EpilogueAbilities abilities_;
  /// Both are by the id of a tensor that has one use: the node that reads it, and the `Pad` that
  /// computes it.
  std::unordered_map<int32_t, const NodeView*> readers_;
  std::unordered_map<int32_t, const NodeView*> pads_;
};

}  // namespace ulna
