#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include <ulna/tensor.hpp>

// An element's rank is an int64 that sorts as it does, with NaN the greatest and the two zeros
// equal. With ranks, one search or sort serves every type.

namespace ulna::cpu {

inline constexpr int64_t nan_rank = INT64_MAX;

/// Reads elements that are `stride` bytes apart, and inverts the bits of `inversion` in each rank.
using ReadRanks = void (*)(const std::byte* from, int64_t stride, int64_t inversion,
                           std::span<int64_t> ranks);

/// Null for a rare type.
ReadRanks rank_reader(DataType type);

}  // namespace ulna::cpu
