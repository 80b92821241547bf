#pragma once

#include "backends/cpu/products/layer.hpp"

// The kernels' own epilogues have only what is quick and common. A tail applies the rest, such as a
// GELU, a table or a quantised residual, to each region as soon as it is computed, and so while it
// is still in the cache. Its results are those that separate steps would give.

namespace ulna::cpu {

/// Takes into a product the functions of its result that follow it, and the addition of a residual
/// if it has none yet.
std::vector<TailStage> match_tail(EpilogueMatcher& epilogues, FusedProduct& fused,
                                  const kernels::Kernels& set);

/// `layer`, followed by the `tail` of its spec.
LayerPointer with_tail(const Context& context, LayerPointer layer);

}  // namespace ulna::cpu
