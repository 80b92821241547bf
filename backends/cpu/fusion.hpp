#pragma once

#include <vector>

#include "backends/cpu/workload.hpp"

namespace ulna::cpu {

/// Joins each layer with its epilogue, and then layers that are faster depth first. This is where
/// a fusion for this back end alone belongs.
std::vector<Substitution> fuse(const SubgraphView& subgraph, const Target& target);

/// For the node that a substitution from `fuse` became.
WorkloadPointer make_fused(const NodeView& node, const Target& target);

}  // namespace ulna::cpu
