#pragma once

#include <span>

#include "backends/cpu/products/layer.hpp"

// Layers in a row can run depth first, a few lines at a time, so that the large tensors between
// them never exist whole, and never leave the cache of the core that makes them.

namespace ulna::cpu {

/// Whether `layers`, each of which alone reads the one before, would be faster so.
bool pays_depth_first(const Context& context, std::span<const LayerSpec> layers,
                      const Target& target);

/// For a node whose inputs are the first layer's, and then each residual in turn.
WorkloadPointer make_depth_first_workload(const Context& context, std::span<const LayerSpec> layers,
                                          const Target& target);

}  // namespace ulna::cpu
