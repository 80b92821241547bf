#pragma once

#include <vector>

#include "backends/cpu/workload.hpp"

namespace ulna::cpu {

/// Joins each product with its epilogue, with any gate and normalisation if it runs on strips, and
/// then joins layers that are faster depth first. This is where
/// a fusion for this back end alone belongs.
std::vector<Substitution> fuse(const SubgraphView& subgraph, const Target& target);

/// For the node that a substitution from `fuse` became.
WorkloadPointer make_fused(const NodeView& node, const Target& target);

}  // namespace ulna::cpu
