#include "ops/support/weight_sums.hpp"

namespace ulna {
namespace {

/// Loops of a fixed length become vector instructions.
constexpr size_t summed_together = 32;

uint32_t sum_along(const uint8_t* weights, size_t count, uint8_t flip) {
  uint32_t sum = 0;
  for (; count >= summed_together; count -= summed_together, weights += summed_together) {
    uint16_t part = 0;
    for (size_t i = 0; i < summed_together; ++i) part += weights[i] ^ flip;
    sum += part;
  }
  for (size_t i = 0; i < count; ++i) sum += weights[i] ^ flip;
  return sum;
}

void add_across(const uint8_t* __restrict weights, size_t count, uint8_t flip,
                uint32_t* __restrict sums) {
  size_t first = 0;
  for (; first + summed_together <= count; first += summed_together) {
    for (size_t i = 0; i < summed_together; ++i) sums[first + i] += weights[first + i] ^ flip;
  }
  for (; first < count; ++first) sums[first] += weights[first] ^ flip;
}

}  // namespace

void add_weight_sums(const TensorInfo& info, std::span<const std::byte> weights, bool filters_last,
                     std::span<uint32_t> sums) {
  if (sums.empty()) return;
  const auto* const bytes = reinterpret_cast<const uint8_t*>(weights.data());
  const uint8_t flip = info.type == DataType::int8 ? 0x80 : 0;
  const size_t depth = weights.size() / sums.size();
  for (size_t row = 0; filters_last && row < depth; ++row)
    add_across(bytes + row * sums.size(), sums.size(), flip, sums.data());
  for (size_t filter = 0; filter < sums.size(); ++filter) {
    if (!filters_last) sums[filter] += sum_along(bytes + filter * depth, depth, flip);
    sums[filter] -= depth * (info.quantization.zero_point(static_cast<int64_t>(filter)) + flip);
  }
}

}  // namespace ulna
