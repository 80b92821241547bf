#pragma once

#include "backends/cpu/products/layer.hpp"

namespace ulna::cpu {

/// Whether `spec` is a float 3 by 3 convolution for which a quarter of the multiplies is worth the
/// transforms and four times the weights.
bool suits_winograd(const Context& context, const LayerSpec& spec, const Target& target);

LayerPointer make_winograd(const Context& context, const LayerSpec& spec, const Target& target);

}  // namespace ulna::cpu
