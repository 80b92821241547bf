#include "backends/cpu/products/byte_pairs.hpp"

#include <cstring>

#include "graph/constant_cache.hpp"

namespace ulna::cpu {
namespace {

/// Whether two weights of the same filter are both `lowest`, and near enough to meet. The numbers
/// of a filter are `step` apart.
bool has_lowest_pair(std::span<const std::byte> weights, int64_t step, int64_t depth,
                     std::byte lowest) {
  const std::byte* const end = weights.data() + weights.size();
  for (const std::byte* at = weights.data(); at != end; ++at) {
    at = static_cast<const std::byte*>(std::memchr(at, std::to_integer<int>(lowest), end - at));
    if (at == nullptr) break;
    const int64_t after = depth - 1 - (at - weights.data()) / step % depth;
    for (int64_t i = 1; i <= std::min<int64_t>(after, kernels::pair_distance); ++i) {
      if (at[i * step] == lowest) return true;
    }
  }
  return false;
}

}  // namespace

bool suits_byte_pairs(const Context& context, const LayerSpec& spec) {
  const auto& [info, constant] = spec.weights;
  if (!is_8_bit(spec.input.type) || !constant || has_lowest_zero_point(info)) return false;
  return recall_fact(context, constant.key().with("byte pairs", info, spec.filters_last), [&] {
    return !has_lowest_pair(
        spec.weights.constant.get(context).bytes, spec.filters_last ? spec.filters : 1,
        spec.depth(), spec.weights.info.type == DataType::int8 ? std::byte{0x80} : std::byte{0});
  });
}

}  // namespace ulna::cpu
