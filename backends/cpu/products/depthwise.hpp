#pragma once

#include "backends/cpu/products/layer.hpp"

namespace ulna::cpu {

/// Whether each filter reads only its own channel, in a way that the depthwise kernels cover.
bool is_depthwise(const LayerSpec& spec);

/// The channels must fill a vector of `set`. The input's pixels must be dense.
LayerPointer make_depthwise(const Context& context, const LayerSpec& spec,
                            const kernels::Kernels& set);

}  // namespace ulna::cpu
