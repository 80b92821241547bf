#pragma once

#include "backends/cpu/products/layer.hpp"

namespace ulna::cpu {

/// Whether `spec` has constant 8-bit weights that `kernels::Products::pairs` multiplies exactly.
bool suits_byte_pairs(const Context& context, const LayerSpec& spec);

}  // namespace ulna::cpu
