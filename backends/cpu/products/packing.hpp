#pragma once

#include "backends/cpu/workload.hpp"

namespace ulna::cpu {

/// Weights that every run streams from memory, which `fill` packs. They are shared with whoever has
/// the same key, and come from the user's cache folder if there is one.
Buffer streamed_weights(const Context& context, const Key& key, uint64_t bytes,
                        const Constant::Fill& fill);

}  // namespace ulna::cpu
