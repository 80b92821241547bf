#pragma once

#include "backends/cpu/products/layer.hpp"

namespace ulna::cpu {

/// For a convolution whose filters would leave most of each vector idle: a layer that computes
/// neighbouring pixels as more channels of one. Null if that wouldn't pay.
LayerPointer make_few_filters(const Context& context, const LayerSpec& spec, const Target& target);

}  // namespace ulna::cpu
