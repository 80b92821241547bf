#include "backends/cpu/kernels/resampling.hpp"

#include "backends/cpu/kernels/generic/lanes.hpp"
#include "backends/cpu/kernels/generic/math.hpp"

namespace ulna::kernels::ULNA_ISA {
namespace {

// ---- Resizing ----

/// Lane `i` of the result is lane `order[i]` of `x`.
ULNA_INLINE Floats permute(Floats x, Ints order) {
#if defined(__clang__)
  return gather_lanes([&](int lane) { return x[order[lane]]; });
#else
  return __builtin_shuffle(x, order);
#endif
}

/// The elements of a line at a vector of indices, which go only up or only down. When a line is
/// stretched, one load holds them all.
ULNA_INLINE Floats read_ordered(const float* line, int64_t extent, Ints indices) {
  const int64_t first = least<int64_t>(indices[0], extent - lanes);
  const auto is_near = [&](int32_t index) { return index >= first && index < first + lanes; };
  if (first >= 0 && is_near(indices[lanes - 1])) [[likely]]
    return permute(load(line + first), indices - static_cast<int32_t>(first));
  return gather_lanes([&](int lane) { return load<float>(line + indices[lane]); });
}

template <class Pixel>
ULNA_INLINE void pick_pixels(const std::byte* line, const Samples& columns, std::byte* to) {
  _Pragma("GCC unroll 4") for (int64_t i = 0; i < columns.count; ++i) {
    store(to + i * sizeof(Pixel), load<Pixel>(line + columns.lows[i] * sizeof(Pixel)));
  }
}

/// Writes each pixel twice, to each of `copies` lines. The line has at least half a vector.
template <class Pixel>
ULNA_INLINE void double_pixels(const std::byte* line, int64_t bytes, int64_t copies,
                               std::byte* to) {
  using Half [[gnu::vector_size(vector_bytes / 2)]] = Pixel;
  for (; copies > 0; --copies, to += 2 * bytes) {
    cover(0, bytes, vector_bytes / 2, [&](int64_t i) {
      const auto pixels = load<Half>(line + i);
      [&]<int... Lane>(std::integer_sequence<int, Lane...>) {
        store(to + 2 * i, __builtin_shufflevector(pixels, pixels, Lane / 2 ...));
      }(std::make_integer_sequence<int, vector_bytes / sizeof(Pixel)>{});
    });
  }
}

ULNA_INLINE void pick_line(const std::byte* line, int64_t pixel_bytes, const Samples& columns,
                           std::byte* to) {
  if (pixel_bytes == 1) return pick_pixels<uint8_t>(line, columns, to);
  if (pixel_bytes == 2) return pick_pixels<uint16_t>(line, columns, to);
  for (int64_t i = 0; i < columns.count; ++i, to += pixel_bytes) {
    const std::byte* from = line + columns.lows[i] * pixel_bytes;
    if (pixel_bytes < 2 * vector_bytes) {
      copy_few(to, from, pixel_bytes);
    } else {
      __builtin_memcpy(to, from, pixel_bytes);
    }
  }
}

[[gnu::flatten]] void pick(const std::byte* image, int64_t pixel_bytes, const Samples& rows,
                           const Samples& shared, std::byte* to) {
  const Samples columns = shared;
  const int64_t line_bytes = columns.count * pixel_bytes;
  for (int64_t row = 0, copies = 1; row < rows.count; row += copies, to += copies * line_bytes) {
    for (copies = 1; row + copies < rows.count && rows.lows[row + copies] == rows.lows[row];)
      ++copies;
    const std::byte* line = image + rows.lows[row] * columns.extent * pixel_bytes;
    if (columns.doubles && line_bytes >= vector_bytes && (pixel_bytes == 1 || pixel_bytes == 4)) {
      pixel_bytes == 1 ? double_pixels<uint8_t>(line, line_bytes / 2, copies, to)
                       : double_pixels<float>(line, line_bytes / 2, copies, to);
      continue;
    }
    if (pixel_bytes != 4 || columns.count < lanes) {
      pick_line(line, pixel_bytes, columns, to);
      for (int64_t i = 1; i < copies; ++i) __builtin_memcpy(to + i * line_bytes, to, line_bytes);
      continue;
    }
    cover(0, columns.count, lanes, [&](int64_t column) {
      const Floats pixels = read_ordered(reinterpret_cast<const float*>(line), columns.extent,
                                         load<Ints>(columns.lows + column));
      for (int64_t i = 0; i < copies; ++i) store(to + i * line_bytes + 4 * column, pixels);
    });
  }
}

/// An infinity would turn to NaN on its way through the formula.
ULNA_INLINE Floats between(Floats low, Floats high, Floats fraction) {
  return fraction == 0 ? low : low + (high - low) * fraction;
}

[[gnu::noinline, gnu::flatten]] void blend(const float* a, const float* b, float fraction,
                                           int64_t count, float* to) {
  if (fraction == 0) {
    __builtin_memmove(to, a, count * sizeof(float));
    return;
  }
  for_each_quick_vector(count, [&](int64_t i, auto extent) {
    const Floats low = load(a + i, extent);
    store(to + i, low + (load(b + i, extent) - low) * fraction, extent);
  });
}

[[gnu::flatten]] void stretch(const float* line, int64_t channels, const Samples& shared,
                              float* to) {
  const Samples columns = shared;
  if (channels == 1 && columns.count >= lanes) {
    const Ints last = splat<Ints>(columns.extent - 1);
    return cover(0, columns.count, lanes, [&](int64_t i) {
      const auto lows = load<Ints>(columns.lows + i);
      store(to + i, between(read_ordered(line, columns.extent, lows),
                            read_ordered(line, columns.extent, least(lows + 1, last)),
                            load(columns.fractions + i)));
    });
  }
  // Whole vectors spill into the pixel that comes next, except near the end of the line.
  const int64_t last_safe =
      (columns.extent - 1) * channels - (channels + lanes - 1) / lanes * lanes;
  for (int64_t i = 0; i < columns.count; ++i, to += channels) {
    const int64_t offset = columns.lows[i] * channels;
    const float* low = line + offset;
    const float fraction = columns.fractions[i];
    if (offset > last_safe) [[unlikely]] {
      blend(low, low + channels, fraction, channels, to);
      continue;
    }
    for (int64_t c = 0; c < channels; c += lanes)
      store(to + c, between(load(low + c), load(low + channels + c), floats(fraction)));
  }
}

void shorts_to_floats(const int16_t* from, int64_t count, float* to) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) to[i] = from[i];
}

void floats_to_shorts(const float* from, int64_t count, int16_t* to) {
  // Adding this rounds to an integer, and leaves it in the low bits.
  constexpr float rounder = 0x1.8p23F;
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) to[i] = static_cast<int16_t>(as<int32_t>(from[i] + rounder));
}

// ---- Weighted sums ----

/// Finishes `Count` vectors of channels of one point, from `channel` on.
template <int Count, bool Greatest, class Extent>
ULNA_INLINE void weigh_channels(const Weighing& weighing, int64_t point, int64_t channel,
                                Extent extent) {
  float* to = weighing.sums + point * weighing.channels + channel;
  Floats sums[Count];
  ULNA_UNROLL
  for (int i = 0; i < Count; ++i)
    sums[i] = Greatest || weighing.continues ? load(to + i * lanes, extent) : Floats{};
  int64_t entry = point * weighing.point_stride;
  for (int64_t tap = 0; tap < weighing.taps; ++tap, entry += weighing.tap_stride) {
    const int32_t index = weighing.indices[entry];
    if (index < 0) continue;
    const float* pixel = weighing.pixels + index * weighing.channels + channel;
    const Floats weight = floats(weighing.weights[entry]);
    ULNA_UNROLL
    for (int i = 0; i < Count; ++i) {
      const Floats x = load(pixel + i * lanes, extent);
      if constexpr (Greatest) {
        sums[i] = x * weight > sums[i] ? x * weight : sums[i];
      } else {
        sums[i] = multiply_add(x, weight, sums[i]);
      }
    }
  }
  ULNA_UNROLL
  for (int i = 0; i < Count; ++i) store(to + i * lanes, sums[i], extent);
}

template <bool Greatest>
[[gnu::flatten]] void weigh(const Weighing& shared) {
  const Weighing weighing = shared;
  const int64_t channels = weighing.channels;
  for (int64_t point = 0; point < weighing.points; ++point) {
    int64_t c = 0;
    for (; c + 4 * lanes <= channels; c += 4 * lanes)
      weigh_channels<4, Greatest>(weighing, point, c, Whole{});
    for (; c + lanes <= channels; c += lanes)
      weigh_channels<1, Greatest>(weighing, point, c, Whole{});
    if (c + 1 == channels) {
      weigh_channels<1, Greatest>(weighing, point, c, OneLane{});
    } else if (c < channels) {
      weigh_channels<1, Greatest>(weighing, point, c, Part{channels - c});
    }
  }
}

// ---- Locating ----

ULNA_INLINE Floats round_down(Floats x) {
  const Floats nearest = round_nearest(x);
  return nearest > x ? nearest - 1 : nearest;
}

/// For a tap that is `distance` from the point.
ULNA_INLINE Floats filter_weight(int taps, int tap, Floats distance) {
  if (taps < 4) return taps == 1 ? floats(1) : 1 - distance;
  return tap == 1 || tap == 2 ? polynomial(distance, 1.25F, -2.25F, 0.0F, 1.0F)
                              : polynomial(distance, -0.75F, 3.75F, -6.0F, 3.0F);
}

/// The pixel that a tap reads, or -1 for none.
ULNA_INLINE Ints confine(Locating::Outside outside, const Locating::Axis& axis, Floats index) {
  const Floats last = floats(static_cast<float>(axis.extent - 1));
  if (outside == Locating::Outside::zeros)
    return nearest_integer(((index >= 0) & (index <= last)) ? index : floats(-1));
  if (outside == Locating::Outside::reflection) {
    const Floats phase = index - round_down(index / axis.period) * axis.period;
    index = minimum(phase, axis.mirror - phase);
  }
  return nearest_integer(index > 0 ? minimum(index, last) : Floats{});
}

/// Turns each of the `listed` taps of a vector of points into several, along one more axis.
ULNA_INLINE void locate_along(const Locating& locating, const Locating::Axis& axis, Floats place,
                              int listed, int32_t* indices, float* weights) {
  const int taps = locating.taps;
  const Floats whole = taps == 1 ? round_nearest(place) : round_down(place);
  const Floats fraction = place - whole;
  const Ints is_read = locating.fades
                           ? splat<Ints>(-1)
                           : (place >= 0) & (place <= static_cast<float>(axis.extent - 1));
  // Going backwards overwrites the old taps last.
  for (int tap = taps - 1; tap >= 0; --tap) {
    const auto offset = static_cast<float>(tap - (taps == 4 ? 1 : 0));
    const Ints index = confine(locating.outside, axis, whole + offset) | ~is_read;
    const Floats weight = filter_weight(taps, tap, abs(fraction - offset));
    for (int old = 0; old < listed; ++old) {
      const int from = old * Locating::block;
      const int to = (tap * listed + old) * Locating::block;
      const auto outer = load<Ints>(indices + from);
      store(indices + to, (outer | index) < 0 ? splat<Ints>(-1) : outer * axis.extent + index);
      store(weights + to, load(weights + from) * weight);
    }
  }
}

[[gnu::flatten]] void locate(const Locating& locating) {
  for (int64_t first = 0; first < locating.count; first += lanes) {
    int32_t* indices = locating.indices + first;
    float* weights = locating.weights + first;
    store(indices, Ints{});
    store(weights, floats(1));
    for (int i = locating.rank - 1, listed = 1; i >= 0; --i, listed *= locating.taps) {
      const Locating::Axis& axis = locating.axes[i];
      const Floats x = gather_lanes([&](int lane) {
        return locating.points[least(first + lane, locating.count - 1) * locating.rank + i];
      });
      const Floats place = ((x + axis.shift) * axis.factor - axis.margin) * 0.5F;
      locate_along(locating, axis, place, listed, indices, weights);
    }
  }
}

}  // namespace

const ResamplingKernels resampling{
    .pick = pick,
    .stretch = stretch,
    .blend = blend,
    .shorts_to_floats = shorts_to_floats,
    .floats_to_shorts = floats_to_shorts,
    .weigh = weigh<false>,
    .weigh_greatest = weigh<true>,
    .locate = locate,
};

}  // namespace ulna::kernels::ULNA_ISA
