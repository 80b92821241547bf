#include "backends/cpu/workloads/ranks.hpp"

#include <bit>
#include <cstring>
#include <limits>
#include <type_traits>

namespace ulna::cpu {
namespace {

template <class T>
int64_t rank_of(T value) {
  if constexpr (std::is_floating_point_v<T>) {
    using Bits = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;
    const auto bits = std::bit_cast<Bits>(value);
    const int64_t size = bits & std::numeric_limits<Bits>::max();
    const int64_t sign = int64_t{bits} >> 63;
    if (size > std::bit_cast<Bits>(std::numeric_limits<T>::infinity())) [[unlikely]]
      return nan_rank;
    return (size ^ sign) - sign;
  } else {
    return value;
  }
}

template <class T>
void read_ranks(const std::byte* from, int64_t stride, int64_t inversion,
                std::span<int64_t> ranks) {
  for (size_t i = 0; i < ranks.size(); ++i) {
    T value;
    std::memcpy(&value, from + i * stride, sizeof value);
    ranks[i] = rank_of(value) ^ inversion;
  }
}

}  // namespace

ReadRanks rank_reader(DataType type) {
  switch (type) {
    case DataType::float32: return read_ranks<float>;
    case DataType::float64: return read_ranks<double>;
    case DataType::int8: return read_ranks<int8_t>;
    case DataType::int16: return read_ranks<int16_t>;
    case DataType::int32: return read_ranks<int32_t>;
    case DataType::int64: return read_ranks<int64_t>;
    case DataType::uint8:
    case DataType::boolean: return read_ranks<uint8_t>;
    default: return nullptr;
  }
}

}  // namespace ulna::cpu
