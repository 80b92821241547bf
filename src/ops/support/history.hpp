#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "base/fail.hpp"
#include "ops/support/checks.hpp"

// The history that an SVDF keeps of each of its filters.

namespace ulna::op {

/// Checks the shapes of an SVDF's operands, and gives that of its sums.
inline Extents check_history(const Inputs& in) {
  check_rank(in[0], 3);
  const Extents& history = in[0].shape;
  check_shape(in[1], {history[1], history[2]});
  check_shape(in[2], {history[1]});
  if (in.size() > 3) {
    check_rank(in[3], 2);
    check_same_type(in[0], in[3]);
    const int64_t units = history[1];
    const int64_t length = history[2];
    const int64_t filters = in[3].shape[1];
    check_shape(in[3], {history[0], filters});
    check_model(filters > 0 && units > 0 && length > 0 && filters % units == 0 &&
                    length % (filters / units) == 0,
                "a history of {} can't be shared by {} filters", history, filters);
  }
  return {history[0], history[1]};
}

/// Of `total` elements of `size` bytes, each of `filters` equal stretches loses its first, and
/// gains its feature.
inline void advance_history(const std::byte* history, const std::byte* features, int64_t total,
                            int64_t filters, size_t size, std::byte* to) {
  const int64_t memory = total / filters;
  std::memcpy(to, history + size, (total - 1) * size);
  for (int64_t i = 0; i < filters; ++i)
    std::memcpy(to + ((i + 1) * memory - 1) * size, features + i * size, size);
}

}  // namespace ulna::op
