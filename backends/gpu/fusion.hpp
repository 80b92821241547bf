#pragma once

#include "gpu/operators/target.hpp"

namespace ulna::gpu {

/// Joins products to their epilogues, and element-wise nodes into chains. Each blob is a `Recipe`.
std::vector<Substitution> fuse(const SubgraphView& subgraph, const Target& target);

}  // namespace ulna::gpu
