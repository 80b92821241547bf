#pragma once

#include "backends/cpu/kernels/generic/tile.hpp"

namespace ulna::kernels::ULNA_ISA {

/// Neighbouring pixels of one vector of channels: enough sums to hide a multiply's latency.
inline constexpr int depthwise_pixels = 8;

template <class Unit>
using DepthwiseTile = Tile<typename Unit::Sum, depthwise_pixels, 1>;

/// A window whose shape is known, so that each input is loaded once for all its taps.
template <class Unit, int Width, int Stride, int Dilation>
class SlidingWindow {
 public:
  using Sum = typename Unit::Sum;

  ULNA_INLINE SlidingWindow(const Depthwise& line, int64_t origin) {
    const int64_t first = least<int64_t>(greatest<int64_t>(-origin, 0), columns);
    const int64_t last = least<int64_t>(greatest<int64_t>(line.width - origin, 0), columns);
    inside_ = (1U << last) - (1U << first);
  }

  ULNA_INLINE void add(DepthwiseTile<Unit>& tile, const Depthwise& line, const std::byte* input,
                       const std::byte* weights, Sum padding) const {
    if constexpr (depthwise_pixels + Width + 3 <= vector_registers) {
      add_taps<0, Width>(tile, line, input, weights, padding);
    } else {
      add_taps<0, Width / 2>(tile, line, input, weights, padding);
      add_taps<Width / 2, Width>(tile, line, input, weights, padding);
    }
  }

 private:
  template <int First, int End>
  ULNA_INLINE void add_taps(DepthwiseTile<Unit>& tile, const Depthwise& line,
                            const std::byte* input, const std::byte* weights, Sum padding) const {
    Sum taps[End];
    ULNA_UNROLL
    for (int tap = First; tap < End; ++tap) taps[tap] = load<Sum>(weights + tap * vector_bytes);
    input += line.pixel_stride * First * Dilation;
    const auto slide = [&](uint32_t inside) {
      ULNA_UNROLL
      for (int column = First * Dilation; column < columns - (Width - End) * Dilation; ++column) {
        Sum value = padding;
        if (inside >> column & 1) [[likely]] {
          value = load<Sum>(input);
        }
        keep_in_register(value);
        keep_in_register(input);
        ULNA_UNROLL
        for (int tap = First; tap < End; ++tap) {
          const int start = column - tap * Dilation;
          const int pixel = start / Stride;
          if (start < 0 || start % Stride != 0 || pixel >= depthwise_pixels) continue;
          tile.at(pixel, 0) = Unit::dot(tile.at(pixel, 0), value, taps[tap]);
        }
        input += line.pixel_stride;
      }
    };
    inside_ == all ? slide(all) : slide(inside_);
  }

  static constexpr int columns = (depthwise_pixels - 1) * Stride + (Width - 1) * Dilation + 1;
  static constexpr uint32_t all = (1U << columns) - 1;

  /// A bit for each column that is not padding.
  uint32_t inside_;
};

template <class Unit>
class AnyWindow {
 public:
  using Sum = typename Unit::Sum;

  ULNA_INLINE AnyWindow(const Depthwise& /*line*/, int64_t origin) : origin_(origin) {}

  ULNA_INLINE void add(DepthwiseTile<Unit>& tile, const Depthwise& line, const std::byte* input,
                       const std::byte* weights, Sum padding) const {
    const int64_t step = line.stride * line.pixel_stride;
    for (int64_t tap = 0; tap < line.window_width; ++tap) {
      const Sum weight = load<Sum>(weights + tap * vector_bytes);
      const int64_t first = origin_ + tap * line.dilation;
      const std::byte* from = input + tap * line.dilation * line.pixel_stride;
      const auto add_tap = [&](bool all_inside) {
        ULNA_UNROLL
        for (int pixel = 0; pixel < depthwise_pixels; ++pixel, from += step) {
          const bool inside = all_inside || static_cast<uint64_t>(first + pixel * line.stride) <
                                                static_cast<uint64_t>(line.width);
          Sum value = inside ? load<Sum>(from) : padding;
          keep_in_register(from);
          tile.at(pixel, 0) = Unit::dot(tile.at(pixel, 0), value, weight);
        }
      };
      const int64_t last = first + (depthwise_pixels - 1) * line.stride;
      first >= 0 && last < line.width ? add_tap(true) : add_tap(false);
    }
  }

 private:
  int64_t origin_;
};

template <class Unit, class Window>
[[gnu::noinline, gnu::flatten]] void depthwise_line(const Depthwise& call,
                                                    const EpilogueParams& epilogue) {
  using Sum = typename Unit::Sum;
  // A copy, which the stores can't alias.
  const Depthwise line = call;
  const Sum padding = Unit::broadcast(&line.padding);
  const int64_t channels = line.results.columns;
  for (int64_t pixel = 0; pixel < line.pixels; pixel += depthwise_pixels) {
    const int64_t origin = line.origin + pixel * line.stride;
    const Window window(line, origin);
    const std::byte* weights = line.weights;
    for (int64_t next = 0; next < channels; next += lanes, weights += line.weight_stride) {
      const int64_t channel = least(next, channels - lanes);
      const int64_t offset = origin * line.pixel_stride + channel * unit_bytes;
      DepthwiseTile<Unit> tile(epilogue, line.results, channel);
      for (int64_t i = 0; i < line.line_count; ++i) {
        window.add(tile, line, line.lines[i] + offset,
                   weights + i * line.window_width * vector_bytes, padding);
      }
      tile.store_results(pixel, line.pixels - pixel, lanes);
    }
  }
}

template <class Unit, int Width, int Stride, int Dilation = 1>
bool try_sliding(const Depthwise& line, const EpilogueParams& epilogue) {
  if (line.window_width != Width || line.stride != Stride || line.dilation != Dilation)
    return false;
  depthwise_line<Unit, SlidingWindow<Unit, Width, Stride, Dilation>>(line, epilogue);
  return true;
}

template <class Unit>
void depthwise(const Depthwise& line, const EpilogueParams& epilogue) {
  // Seven taps would leave no register for a product that is added in a second instruction.
  if constexpr (vector_registers > 16 || Unit::numbers == 1) {
    if (try_sliding<Unit, 7, 1>(line, epilogue)) return;
  }
  if (try_sliding<Unit, 3, 1>(line, epilogue) || try_sliding<Unit, 3, 2>(line, epilogue) ||
      try_sliding<Unit, 5, 1>(line, epilogue) || try_sliding<Unit, 5, 2>(line, epilogue) ||
      try_sliding<Unit, 3, 1, 2>(line, epilogue) || try_sliding<Unit, 3, 1, 4>(line, epilogue)) {
    return;
  }
  depthwise_line<Unit, AnyWindow<Unit>>(line, epilogue);
}

template <class Unit>
constexpr void add_depthwise(DotKernels& all) {
  all.depthwise = depthwise<Unit>;
  all.depthwise_channels = lanes;
  all.depthwise_lines = Unit::numbers;
  all.interleave = Unit::interleave;
}

}  // namespace ulna::kernels::ULNA_ISA
