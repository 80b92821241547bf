#include "backends/cpu/kernels/pooling.hpp"

#include "backends/cpu/kernels/generic/folds.hpp"
#include "backends/cpu/kernels/generic/lanes.hpp"

namespace ulna::kernels::ULNA_ISA {
namespace {

// Each kind of pool names its `Input` element and the `Vector` that it works in. It says how to
// `read` a vector or `read_one` element, what an `empty` window gives, how to `combine` two
// vectors, and how to `finish` a result.

template <class Combine>
struct FloatPool {
  using Input = float;
  using Vector = Floats;
  Floats scale, min, max;

  ULNA_INLINE explicit FloatPool(const Windows& windows)
      : scale(floats(windows.scale)), min(floats(windows.min)), max(floats(windows.max)) {}
  ULNA_INLINE static Floats read(const std::byte* from) { return load(from); }
  ULNA_INLINE static Floats read_one(const std::byte* from) { return floats(load<float>(from)); }
  ULNA_INLINE static Floats empty() { return floats(Combine::identity); }
  ULNA_INLINE static Floats combine(Floats a, Floats b) { return Combine{}(a, b); }
  ULNA_INLINE Floats finish(Floats x) const { return minimum(max, maximum(min, x * scale)); }
};

struct ByteMaxPool {
  using Input = uint8_t;
  using Vector = Bytes;
  Bytes flip, min, max;

  ULNA_INLINE explicit ByteMaxPool(const Windows& windows)
      : flip(splat<Bytes>(windows.encoding.flip)),
        min(splat<Bytes>(windows.encoding.min)),
        max(splat<Bytes>(windows.encoding.max)) {}
  ULNA_INLINE Bytes read(const std::byte* from) const { return load<Bytes>(from) ^ flip; }
  ULNA_INLINE Bytes read_one(const std::byte* from) const {
    return as<Bytes>(Ints{load<uint8_t>(from)}) ^ flip;
  }
  ULNA_INLINE static Bytes empty() { return Bytes{}; }
  ULNA_INLINE static Bytes combine(Bytes a, Bytes b) { return greatest(a, b); }
  ULNA_INLINE Bytes finish(Bytes x) const { return least(greatest(x, min), max) ^ flip; }
};

struct ShortMaxPool {
  using Input = int16_t;
  using Vector = Shorts;
  Shorts min, max;

  ULNA_INLINE explicit ShortMaxPool(const Windows& windows)
      : min(splat<Shorts>(greatest<float>(windows.min, INT16_MIN))),
        max(splat<Shorts>(least<float>(windows.max, INT16_MAX))) {}
  ULNA_INLINE static Shorts read(const std::byte* from) { return load<Shorts>(from); }
  ULNA_INLINE static Shorts read_one(const std::byte* from) {
    return as<Shorts>(Ints{load<uint16_t>(from)});
  }
  ULNA_INLINE static Shorts empty() { return splat<Shorts>(INT16_MIN); }
  ULNA_INLINE static Shorts combine(Shorts a, Shorts b) { return greatest(a, b); }
  ULNA_INLINE Shorts finish(Shorts x) const { return least(greatest(x, min), max); }
};

template <class Integer>
struct IntegerSumPool {
  using Input = Integer;
  using Vector = Ints;
  Ints flip, bias;

  ULNA_INLINE explicit IntegerSumPool(const Windows& windows)
      : flip(splat<Ints>(windows.encoding.flip)), bias(splat<Ints>(windows.bias)) {}
  ULNA_INLINE Ints read(const std::byte* from) const {
    if constexpr (sizeof(Input) == 1) return widen_bytes(from) ^ flip;
    if constexpr (sizeof(Input) == 2) return as<Ints>(widen_shorts(from) << 16) >> 16;
    return load<Ints>(from);
  }
  ULNA_INLINE Ints read_one(const std::byte* from) const {
    const Ints element{load<Input>(from)};
    return sizeof(Input) == 1 ? element ^ flip : element;
  }
  ULNA_INLINE static Ints empty() { return Ints{}; }
  ULNA_INLINE static Ints combine(Ints a, Ints b) { return a + b; }
  ULNA_INLINE Ints finish(Ints x) const { return x + bias; }
};

/// Calls `visit(input, output)` for each round of `loop`.
template <class Visit>
ULNA_INLINE void repeat(Windows::Loop loop, const std::byte* from, std::byte* to, Visit visit) {
  for (int64_t i = 0; i < loop.count; ++i) {
    visit(from + i * loop.input_stride, to + i * loop.output_stride);
  }
}

/// Calls `write(i, result)` for `Count` windows, whose taps are `read(tap, i)`.
template <int Count, class Pool, class Read, class Write>
ULNA_INLINE void pool_windows(const Pool& pool, const Windows& windows, const std::byte* tap,
                              Read read, Write write) {
  typename Pool::Vector totals[Count];
  ULNA_UNROLL
  for (int i = 0; i < Count; ++i) totals[i] = windows.taps > 0 ? read(tap, i) : pool.empty();
  for (int64_t left = windows.taps - 1; left > 0; --left) {
    tap += windows.tap_stride;
    ULNA_UNROLL
    for (int i = 0; i < Count; ++i) totals[i] = pool.combine(totals[i], read(tap, i));
  }
  ULNA_UNROLL
  for (int i = 0; i < Count; ++i) write(i, pool.finish(totals[i]));
}

template <int Count, class Pool>
ULNA_INLINE void pool_vectors(const Pool& pool, const Windows& windows, const std::byte* from,
                              std::byte* to) {
  constexpr int read_bytes = vector_bytes / sizeof(pool.empty()[0]) * sizeof(typename Pool::Input);
  pool_windows<Count>(
      pool, windows, from,
      [&](const std::byte* tap, int i) { return pool.read(tap + i * read_bytes); },
      [&](int i, auto result) { store(to + i * vector_bytes, result); });
}

/// For planes of floats and a stride of 2, each lane is a pixel.
template <class Pool>
ULNA_INLINE void pool_every_other(const Pool& pool, const Windows& windows) {
  const auto read = [](const std::byte* tap, int /*i*/) {
    // The second load starts one early, so that it ends with the last pixel.
    return shuffle<[](int lane) { return 2 * lane + (2 * lane >= lanes ? 1 : 0); }>(
        load(tap), load(tap + vector_bytes - 4));
  };
  repeat(windows.lines, windows.input, windows.output, [&](const std::byte* from, std::byte* to) {
    cover(0, windows.pixels.count, lanes, [&](int64_t pixel) {
      pool_windows<1>(pool, windows, from + 8 * pixel, read,
                      [&](int /*i*/, Floats result) { store(to + 4 * pixel, result); });
    });
  });
}

template <class Pool>
[[gnu::flatten]] void slide_pool(const Windows& shared) {
  const Windows windows = shared;
  const Pool pool(windows);
  constexpr int64_t input_bytes = sizeof(typename Pool::Input);
  constexpr int64_t output_bytes = sizeof(pool.empty()[0]);
  constexpr int64_t width = vector_bytes / output_bytes;
  if constexpr (std::is_same_v<typename Pool::Input, float>) {
    const auto& [count, input_stride, output_stride] = windows.pixels;
    if (windows.elements == 1 && count >= lanes && input_stride == 8 && output_stride == 4)
      return pool_every_other(pool, windows);
  }
  repeat(windows.lines, windows.input, windows.output, [&](const std::byte* line, std::byte* out) {
    if (windows.elements >= width) {
      return repeat(windows.pixels, line, out, [&](const std::byte* from, std::byte* to) {
        int64_t i = 0;
        for (; i + 4 * width <= windows.elements; i += 4 * width)
          pool_vectors<4>(pool, windows, from + i * input_bytes, to + i * output_bytes);
        cover(i, windows.elements, width, [&](int64_t first) {
          pool_vectors<1>(pool, windows, from + first * input_bytes, to + first * output_bytes);
        });
      });
    }
    // These use only one lane, which unlike scalar code never branches on the data.
    for (int64_t i = 0; i < windows.elements; ++i) {
      repeat(windows.pixels, line + i * input_bytes, out + i * output_bytes,
             [&](const std::byte* from, std::byte* to) {
               pool_windows<1>(
                   pool, windows, from,
                   [&](const std::byte* tap, int /*i*/) { return pool.read_one(tap); },
                   [&](int /*i*/, auto result) { store(to, result[0]); });
             });
    }
  });
}

[[gnu::flatten]] void long_sum(const Windows& shared) {
  const Windows windows = shared;
  const FloatPool<Sum> pool(windows);
  repeat(windows.lines, windows.input, windows.output, [&](const std::byte* line, std::byte* out) {
    repeat(windows.pixels, line, out, [&](const std::byte* from, std::byte* to) {
      // The order of a sum mustn't depend on how many windows a thread's tile has.
      if (windows.tap_stride == 4) {
        for (int64_t i = 0; i < windows.elements; ++i) {
          const auto taps = [&](int64_t t, auto extent) {
            return load(from + 4 * (i + t), extent);
          };
          store(to + 4 * i, pool.finish(fold_line<Sum>(windows.taps, taps))[0]);
        }
        return;
      }
      for (int64_t i = 0; i < windows.elements; i += lanes) {
        const Part extent{least<int64_t>(windows.elements - i, lanes)};
        const auto tap = [&](int64_t t) {
          return load(from + t * windows.tap_stride + 4 * i, extent);
        };
        store(to + 4 * i, pool.finish(fold<Sum>(Floats{}, windows.taps, tap)), extent);
      }
    });
  });
}

/// How far each lane's first maximum is from its first tap. `read` takes such a distance.
template <class Read>
ULNA_INLINE Ints find_maxima(const PlacedWindows& windows, Read read) {
  const auto& [planes, rows, columns] = windows.taps;
  Floats best = read(0);
  Ints found{};
  for (int32_t plane = 0; plane < planes.count; ++plane) {
    for (int32_t row = 0; row < rows.count; ++row) {
      for (int32_t column = 0; column < columns.count; ++column) {
        const int32_t distance = plane * planes.step + row * rows.step + column * columns.step;
        const Floats x = read(distance);
        found = x > best ? splat<Ints>(distance) : found;
        best = x > best ? x : best;
      }
    }
  }
  return found;
}

[[gnu::flatten]] void arg_maximum(const PlacedWindows& shared) {
  const PlacedWindows windows = shared;
  const int64_t channels = windows.channels;
  // Lanes are channels if there are enough of those, and otherwise pixels.
  for (int64_t i = 0; channels >= lanes && i < windows.count; ++i) {
    const int64_t first = windows.first + i * windows.step;
    cover(0, channels, lanes, [&](int64_t channel) {
      const Ints found = find_maxima(windows, [&](int32_t distance) {
        return load(windows.image + (first + distance) * channels + channel);
      });
      ULNA_UNROLL
      for (int lane = 0; lane < lanes; ++lane)
        windows.places[i * channels + channel + lane] = first + found[lane];
    });
  }
  for (int64_t i = 0; channels < lanes && i < windows.count; i += lanes) {
    const auto count = static_cast<int32_t>(least<int64_t>(windows.count - i, lanes));
    const Ints pixels = least(lane_numbers, splat<Ints>(count - 1)) + static_cast<int32_t>(i);
    const Ints firsts = windows.first + pixels * windows.step;
    for (int64_t channel = 0; channel < channels; ++channel) {
      const Ints found =
          firsts + find_maxima(windows, [&](int32_t distance) {
            const float* tap = windows.image + distance * channels + channel;
            return gather_lanes([&](int lane) { return tap[firsts[lane] * channels]; });
          });
      for (int lane = 0; lane < count; ++lane)
        windows.places[(i + lane) * channels + channel] = found[lane];
    }
  }
}

void overlap_add(const Overlap& shared) {
  const Overlap overlap = shared;
  for (int64_t row = 0; row < overlap.rows; ++row) {
    const float* from = overlap.from + row * overlap.from_stride;
    float* to = overlap.to + row * overlap.to_stride;
    int64_t i = 0;
    for (; overlap.step == 1 && i + lanes <= overlap.columns; i += lanes)
      store(to + i, load(to + i) + load(from + i));
    for (; i < overlap.columns; ++i) to[i * overlap.step] += from[i];
  }
}

}  // namespace

const PoolingKernels pooling{
    .maximum = slide_pool<FloatPool<Maximum>>,
    .maximum_bytes = slide_pool<ByteMaxPool>,
    .maximum_shorts = slide_pool<ShortMaxPool>,
    .sum = slide_pool<FloatPool<Sum>>,
    .long_sum = long_sum,
    .sum_bytes = slide_pool<IntegerSumPool<uint8_t>>,
    .sum_shorts = slide_pool<IntegerSumPool<int16_t>>,
    .sum_ints = slide_pool<IntegerSumPool<int32_t>>,
    .arg_maximum = arg_maximum,
    .overlap_add = overlap_add,
};

}  // namespace ulna::kernels::ULNA_ISA
