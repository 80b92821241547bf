#pragma once

#include <optional>
#include <vector>

#include "backends/cpu/products/strip_product.hpp"
#include "base/hash_map.hpp"

namespace ulna::cpu {

/// Nodes that become one step which reads strips: a product, or else a gather from `table`.
struct StripFusion {
  std::vector<NodeView> nodes;
  std::vector<TensorView> inputs;
  TensorView output;
  std::optional<StripProductSpec> product{};
  StripSource table{};
};

/// Finds the products of a subgraph that run on strips, with the nodes round them: those whose
/// weights are narrow, and any in a gated MLP.
class StripMatcher {
 public:
  StripMatcher(const SubgraphView& subgraph, const Target& target);

  /// Ask for each node, from the last to the first. Says whether it is part of a fusion.
  bool take(const NodeView& node, EpilogueMatcher& epilogues);

  std::vector<StripFusion> finish() &&;

 private:
  /// One side of a gate.
  struct Side {
    const NodeView* product = nullptr;
    /// Set if it is only some of the product's columns.
    const NodeView* slice = nullptr;
  };

  /// The node that computes `tensor`, if that has so many `uses`.
  const NodeView* producer(const TensorView& tensor, int uses = 1) const;
  Side side_of(const TensorView& tensor) const;
  std::optional<StripProductSpec> spec_of(const Side& part) const;

  std::optional<StripFusion> match_gate(const NodeView& node, size_t gate_input) const;
  std::optional<StripFusion> match_product(const NodeView& node, EpilogueMatcher& epilogues) const;
  /// The fusion's products read its first input so many times.
  void take_normalization(StripFusion& fusion, int uses) const;
  /// A lookup in a table of 16-bit floats that a product has packed too.
  std::optional<StripFusion> match_tied_gather(const NodeView& node) const;

  const SubgraphView& subgraph_;
  /// Whether float weights are better off as bfloat16, which takes as few bytes.
  bool prefers_bfloat16_;
  /// By the ids of their outputs, only the nodes that could be part of a fusion.
  HashMap<int32_t, const NodeView*> producers_;
  std::vector<bool> taken_;
  std::vector<StripFusion> fusions_;
};

}  // namespace ulna::cpu
