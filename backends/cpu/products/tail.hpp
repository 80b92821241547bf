#pragma once

#include "backends/cpu/products/layer.hpp"

// Sums that become floats leave the kernels with no residual or activation. A tail applies those to
// each region as soon as it is computed, and so while it is still in the cache.

namespace ulna::cpu {

/// Takes into a product that has `scales` the clamps, the activations and the one residual that
/// follow it.
std::vector<TailStage> match_tail(EpilogueMatcher& epilogues, FusedProduct& fused,
                                  const kernels::Kernels& set);

/// `layer`, followed by the `tail` of its spec.
LayerPointer with_tail(LayerPointer layer);

}  // namespace ulna::cpu
