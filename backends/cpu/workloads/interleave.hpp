#pragma once

#include <vector>

#include "backends/cpu/workload.hpp"

namespace ulna::cpu {

/// Two tensors are concatenated along their channels, which are then shuffled in two groups. As one
/// step, that takes a channel from each in turn.
struct Shuffle {
  std::vector<NodeView> nodes;
  std::vector<TensorView> inputs;
  TensorView output;
};

/// The recipe for such a step, which needs nothing but its operands.
struct Interleaving {};

std::vector<Shuffle> find_shuffles(const SubgraphView& subgraph);

WorkloadPointer make_interleaving(const NodeView& node, const Target& target);

}  // namespace ulna::cpu
