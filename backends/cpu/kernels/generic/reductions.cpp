#include "backends/cpu/kernels/generic/folds.hpp"

namespace ulna::kernels::ULNA_ISA {
namespace {

/// Calls `visit(window, output)` for each pixel.
template <class Visit>
ULNA_INLINE void for_each_window(const Pooling& pooling, Visit visit) {
  for (int64_t pixel = 0; pixel < pooling.pixels; ++pixel) {
    visit(pooling.input + pixel * pooling.input_stride,
          pooling.output + pixel * pooling.output_stride);
  }
}

template <class Visit>
ULNA_INLINE void for_each_tap(const Pooling& pooling, const std::byte* window, Visit visit) {
  for (int64_t row = 0; row < pooling.rows; ++row) {
    const std::byte* tap = window + row * pooling.row_stride;
    for (int64_t i = 0; i < pooling.columns; ++i, tap += pooling.column_stride) visit(tap);
  }
}

template <class Combine>
[[gnu::flatten]] void pool(const Pooling& shared) {
  const Pooling pooling = shared;
  for_each_window(pooling, [&](const std::byte* window, std::byte* to) {
    for_each_vector(pooling.channels, [&](int64_t channel, auto extent) {
      Floats total = floats(Combine::identity);
      for (int64_t row = 0; row < pooling.rows; ++row) {
        const std::byte* first = window + row * pooling.row_stride + 4 * channel;
        total = fold<Combine>(total, pooling.columns, [&](int64_t column) {
          return load(first + column * pooling.column_stride, extent);
        });
      }
      store(to + 4 * channel, clamp(total * pooling.scale, pooling.min, pooling.max), extent);
    });
  });
}

void pool_maximum_bytes(const Pooling& shared) {
  const Pooling pooling = shared;
  const ByteEncoding encoding = pooling.encoding;
  for_each_window(pooling, [&](const std::byte* window, std::byte* to) {
    for (int64_t channel = 0; channel < pooling.channels; channel += vector_bytes) {
      const int64_t count = least<int64_t>(pooling.channels - channel, vector_bytes);
      Bytes best = splat<Bytes>(encoding.min);
      for_each_tap(pooling, window + channel, [&](const std::byte* tap) {
        const Bytes bytes = count == vector_bytes ? load<Bytes>(tap) : load_bytes(tap, count);
        best = greatest(best, bytes ^ encoding.flip);
      });
      store_bytes(to + channel, least(best, splat<Bytes>(encoding.max)) ^ encoding.flip, 0, count);
    }
  });
}

[[gnu::flatten]] void pool_sum_bytes(const Pooling& shared) {
  const Pooling pooling = shared;
  const int64_t excess = pooling.rows * pooling.columns * pooling.encoding.zero_point;
  for_each_window(pooling, [&](const std::byte* window, std::byte* to) {
    for_each_vector(pooling.channels, [&](int64_t channel, auto extent) {
      Ints total = splat<Ints>(-excess);
      for_each_tap(pooling, window + channel, [&](const std::byte* tap) {
        total += widen_bytes(tap, extent) ^ pooling.encoding.flip;
      });
      store(to + 4 * channel, total, extent);
    });
  });
}

template <class Combine>
[[gnu::flatten]] void reduce_along(const Lines& lines, float scale) {
  for (int64_t line = 0; line < lines.count; ++line) {
    const float* from = lines.input + line * lines.length;
    const auto element = [&](int64_t i, auto extent) { return load(from + i, extent); };
    lines.output[line] = fold_line<Combine>(lines.length, element)[0] * scale;
  }
}

}  // namespace

const Reductions reductions{
    .pool_sum = pool<Sum>,
    .pool_minimum = pool<Minimum>,
    .pool_maximum = pool<Maximum>,
    .pool_maximum_bytes = pool_maximum_bytes,
    .pool_sum_bytes = pool_sum_bytes,
    .sum_along = reduce_along<Sum>,
    .minimum_along = reduce_along<Minimum>,
    .maximum_along = reduce_along<Maximum>,
};

}  // namespace ulna::kernels::ULNA_ISA
