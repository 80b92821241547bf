#pragma once

#include <span>
#include <vector>

#include "backends/cpu/workloads/map.hpp"

namespace ulna::cpu {

/// Element-wise nodes of one shape, of which only the last gives anything to the rest of the graph.
/// As one step, they go through memory once.
struct Chain {
  std::vector<NodeView> nodes;
  std::vector<TensorView> inputs;
  TensorView output;
  MapStages stages;
};

/// The chains of two nodes or inputs or more, among the nodes whose ids `is_taken` doesn't mark.
std::vector<Chain> find_chains(const SubgraphView& subgraph, const std::vector<bool>& is_taken,
                               const Target& target);

}  // namespace ulna::cpu
