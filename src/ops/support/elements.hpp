#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <span>
#include <type_traits>
#include <vector>

#include <ulna/backend/context.hpp>

#include "base/data_type.hpp"

// Operators compute in one of three wide types, instead of once for each of the 13 stored ones.
// Nearly every long loop loads or stores as it goes, so that is where it finds out about
// cancelling.

namespace ulna::op {

/// Long tensors are widened this many elements at a time, so that they stay in the cache.
inline constexpr int64_t chunk_size = 512;

/// Calls `function(Wide{})` with the wide type that holds every value of `type`.
template <class Function>
void visit_wide(DataType type, Function function) {
  if (is_float(type)) {
    function(double{});
  } else if (type == DataType::uint64) {
    function(uint64_t{});
  } else {
    function(int64_t{});
  }
}

template <class Sum>
Sum dot(const Sum* a, const Sum* b, int64_t length) {
  Sum sum = 0;
  for (int64_t i = 0; i < length; ++i) sum += a[i] * b[i];
  return sum;
}

inline int64_t count_of(const Tensor& tensor) {
  return static_cast<int64_t>(tensor.size());
}

inline void clear(std::span<const Tensor> tensors) {
  for (const Tensor& tensor : tensors) std::ranges::fill(tensor.mutable_bytes(), std::byte{0});
}

/// A total order, in which NaN is the greatest.
template <class Wide>
bool precedes(Wide a, Wide b) {
  if constexpr (std::is_floating_point_v<Wide>) {
    if (std::isnan(b)) return !std::isnan(a);
  }
  return a < b;
}

/// Reads stored values, starting at element `first`.
template <class Wide>
void load(const Context& context, const Tensor& tensor, int64_t first, std::span<Wide> values) {
  context.check_cancelled();
  using Loaded = std::conditional_t<std::is_integral_v<Wide>, int64_t, double>;
  load_elements(tensor.type(), tensor.bytes().data() + first * size_of(tensor.type()),
                std::span(reinterpret_cast<Loaded*>(values.data()), values.size()));
}

/// Writes stored values, starting at element `first`. Doubles saturate, and integers wrap.
template <class Wide>
void store(const Context& context, const Tensor& tensor, int64_t first, std::span<Wide> values) {
  context.check_cancelled();
  using Stored = std::conditional_t<std::is_integral_v<Wide>, const int64_t, const double>;
  store_elements(tensor.type(), std::span(reinterpret_cast<Stored*>(values.data()), values.size()),
                 tensor.mutable_bytes().data() + first * size_of(tensor.type()));
}

template <class Wide>
std::vector<Wide> load_all(const Context& context, const Tensor& tensor) {
  std::vector<Wide> values = context.workspace<Wide>(tensor.size());
  load(context, tensor, 0, std::span(values));
  return values;
}

template <class Wide>
void store_all(const Context& context, const Tensor& tensor, const std::vector<Wide>& values) {
  store(context, tensor, 0, std::span(values));
}

/// Writes `function(x)` for each element `x` of `input`, in order. The tensors may be the same.
template <class From, class Function>
void map_elements(const Context& context, const Tensor& input, const Tensor& output,
                  Function function) {
  std::array<From, chunk_size> from;
  std::array<decltype(function(From{})), chunk_size> to;
  const int64_t total = count_of(input);
  for (int64_t first = 0; first < total; first += chunk_size) {
    const int64_t count = std::min(chunk_size, total - first);
    load(context, input, first, std::span(from.data(), count));
    for (int64_t i = 0; i < count; ++i) to[i] = function(from[i]);
    store(context, output, first, std::span(to.data(), count));
  }
}

/// Writes a tensor from start to end, with elements of others of its type.
class Appender {
 public:
  explicit Appender(const Tensor& output)
      : next_(output.mutable_bytes().data()), size_(size_of(output.type())) {}

  void append(const Tensor& from, int64_t first, int64_t count = 1) {
    next_ = std::copy_n(from.bytes().data() + first * size_, count * size_, next_);
  }

 private:
  std::byte* next_;
  size_t size_;
};

}  // namespace ulna::op
