#include "backends/cpu/workloads/combiners.hpp"

#include <cstring>
#include <functional>

namespace ulna::cpu {
namespace {

// Each of these takes numbers or vectors of them, and gives NaN if either is NaN.

struct Lesser {
  auto operator()(auto a, auto b) const {
    const auto least = b < a ? b : a;
    return b == b ? least : b;  // NOLINT(misc-redundant-expression)
  }
};

struct Greater {
  auto operator()(auto a, auto b) const {
    const auto greatest = a < b ? b : a;
    return b == b ? greatest : b;  // NOLINT(misc-redundant-expression)
  }
};

template <class T, class Operation>
struct CombinerLoops {
  /// What every processor's baseline has.
  using Vector [[gnu::vector_size(16)]] = T;
  static constexpr int64_t lanes = 16 / sizeof(T);
  static constexpr Operation combine{};

  template <class Value>
  static Value load(const std::byte* from, int64_t index) {
    Value value;
    std::memcpy(&value, from + index * int64_t{sizeof(T)}, sizeof value);
    return value;
  }

  template <class Value>
  static void store(std::byte* to, int64_t index, Value value) {
    std::memcpy(to + index * int64_t{sizeof(T)}, &value, sizeof value);
  }

  static void pairs(const std::byte* a, const std::byte* b, std::byte* to, int64_t count) {
    int64_t i = 0;
#pragma GCC unroll 2
    for (; i + lanes <= count; i += lanes)
      store<Vector>(to, i, combine(load<Vector>(a, i), load<Vector>(b, i)));
    for (; i < count; ++i) store<T>(to, i, combine(load<T>(a, i), load<T>(b, i)));
  }

  static void along(const kernels::Fold& fold) {
    const int64_t length = fold.length;
    for (int64_t line = 0; line < fold.count; ++line) {
      const std::byte* from = fold.input + line * fold.stride;
      T total = load<T>(from, 0);
      int64_t i = 1;
      if (length > 2 * lanes) {
        auto even = load<Vector>(from, 1);
        auto odd = load<Vector>(from, 1 + lanes);
        for (i += 2 * lanes; i + 2 * lanes <= length; i += 2 * lanes) {
          even = combine(even, load<Vector>(from, i));
          odd = combine(odd, load<Vector>(from, i + lanes));
        }
        even = combine(even, odd);
        for (int lane = 0; lane < lanes; ++lane) total = combine(total, T{even[lane]});
      }
      for (; i < length; ++i) total = combine(total, load<T>(from, i));
      store<T>(fold.output, line, total);
    }
  }

  static void running(const std::byte* from, std::byte* to, int64_t count, int64_t step) {
    T total = load<T>(from, 0);
    store<T>(to, 0, total);
    for (int64_t i = 1; i < count; ++i) {
      total = combine(total, load<T>(from, i * step));
      store<T>(to, i * step, total);
    }
  }

  static void scatter(const std::byte* updates, std::span<const int64_t> offsets, std::byte* to) {
    for (size_t i = 0; i < offsets.size(); ++i) {
      store<T>(to + offsets[i], 0, combine(load<T>(to + offsets[i], 0), load<T>(updates, i)));
    }
  }

  static constexpr Combiner combiner{pairs, along, running, scatter};
};

/// Sums and products are of `Wrapping`, since signed overflow is undefined.
template <class T, class Wrapping = T>
const Combiner* combiner_for(BinaryKind kind) {
  switch (kind) {
    case BinaryKind::add: return &CombinerLoops<Wrapping, std::plus<>>::combiner;
    case BinaryKind::multiply: return &CombinerLoops<Wrapping, std::multiplies<>>::combiner;
    case BinaryKind::minimum: return &CombinerLoops<T, Lesser>::combiner;
    default: return &CombinerLoops<T, Greater>::combiner;
  }
}

}  // namespace

const Combiner* combiner_of(BinaryKind kind, DataType type) {
  switch (type) {
    case DataType::float32: return combiner_for<float>(kind);
    case DataType::float64: return combiner_for<double>(kind);
    case DataType::int32: return combiner_for<int32_t, uint32_t>(kind);
    case DataType::int64: return combiner_for<int64_t, uint64_t>(kind);
    default: return nullptr;
  }
}

}  // namespace ulna::cpu
