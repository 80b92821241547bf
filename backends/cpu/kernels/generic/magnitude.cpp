#include "backends/cpu/kernels/generic/math.hpp"

namespace ulna::kernels::ULNA_ISA {

[[gnu::flatten]] float largest_magnitude(const FloatRows& shared) {
  const FloatRows rows = shared;
  // Without their signs, the bits of floats are in the order of their sizes, with NaNs at the top.
  Ints largest{};
  for (int64_t row = 0; row < rows.count; ++row) {
    const std::byte* from = rows.data + row * rows.stride;
    for_each_vector(rows.columns, [&](int64_t column, auto extent) {
      largest = greatest(largest, as<Ints>(load(from + 4 * column, extent)) & INT32_MAX);
    });
  }
  int32_t bits = 0;
  for (int lane = 0; lane < lanes; ++lane) bits = greatest(bits, largest[lane]);
  return as<float>(least(bits, as<int32_t>(infinity)));
}

}  // namespace ulna::kernels::ULNA_ISA
