#pragma once

#include <cstddef>
#include <cstdint>

namespace ulna::kernels {

/// `count` rows of floats, `stride` bytes apart.
struct FloatRows {
  const std::byte* data = nullptr;
  int64_t columns = 0;
  int64_t count = 1;
  int64_t stride = 0;
};

/// The largest absolute value, which is infinity if any is NaN.
using LargestMagnitude = float(const FloatRows&);

}  // namespace ulna::kernels
