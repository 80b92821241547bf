#pragma once

#include <span>

#include "backends/cpu/products/layer.hpp"

// Under `fast_math`, layers that each alone read the one before become one step, which multiplies
// in float16 and keeps the tensors between them so. Its own operands stay float32, as does every
// other operator. If float16 can't hold what a run computes, the step does it all again in float32.

namespace ulna::cpu {

inline constexpr size_t longest_float16_chain = 9;

/// Whether `spec` can be part of such a chain.
bool suits_float16(const Context& context, const LayerSpec& spec, const Target& target);

/// For a node whose inputs are the first layer's, then each residual in turn, and then any
/// constants. Null unless all the layers suit float16.
WorkloadPointer make_float16_chain(std::span<const LayerSpec> layers, const NodeView& node,
                                   const Target& target);

}  // namespace ulna::cpu
