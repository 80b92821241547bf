#pragma once

#include "backends/cpu/products/layer.hpp"
#include "backends/cpu/workloads/chains.hpp"

// A pointwise layer can do the element-wise work before it, such as the scale and shift of a
// pre-activation or the gate of a squeeze-and-excite block. Such a head is computed for each region
// into scratch memory, so its result is never stored whole.

namespace ulna::cpu {

/// Whether it can be one of the other operands of a head: a single row, or one for each image.
bool suits_head(const LayerSpec& spec, const Shape& operand);

/// Whether `chain`, which the layer alone reads, can be its head. If so, this puts the input that
/// has the layer's shape first.
bool make_head(const LayerSpec& spec, Chain& chain);

/// `layer`, after the `head` of its spec.
LayerPointer with_head(const Context& context, LayerPointer layer);

}  // namespace ulna::cpu
