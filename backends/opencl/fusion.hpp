#pragma once

#include "operators/target.hpp"

namespace ulna::opencl {

/// Joins layers to the work that follows them, and element-wise nodes into chains. Each blob is a
/// `Recipe`.
std::vector<Substitution> fuse(const SubgraphView& subgraph, const Target& target);

}  // namespace ulna::opencl
