#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include <ulna/tensor.hpp>

namespace ulna {

/// Adds to `sums` the 8-bit `weights` of each filter, less its zero point. The sums wrap. Filters
/// lie one after another, or if `filters_last` side by side.
void add_weight_sums(const TensorInfo& info, std::span<const std::byte> weights, bool filters_last,
                     std::span<uint32_t> sums);

}  // namespace ulna
