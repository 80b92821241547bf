#pragma once

#include "backends/cpu/kernels/generic/stored_sums.hpp"
#include "backends/cpu/kernels/generic/windows.hpp"

// A tile is neighbouring pixels of one vector of channels.

namespace ulna::kernels::ULNA_ISA {

template <class Unit, int Pixels>
using DepthwiseTile = Tile<typename Unit::Sum, Pixels, 1>;

/// The columns under a tile, in one line of the input.
template <class Sum, class Reader>
struct Strip {
  const std::byte* next;
  /// Of the first column, and of the line.
  int64_t origin;
  int64_t width;
  Sum padding;
  Reader reader;

  ULNA_INLINE Sum read(int64_t column, bool may_be_padding, int64_t step) {
    Sum value = padding;
    if (!may_be_padding || static_cast<uint64_t>(origin + column) < static_cast<uint64_t>(width))
      value = reader(next);
    keep_in_register(value);
    next += step;
    keep_in_register(next);
    return value;
  }
};

/// A window whose shape is known, so that each input is loaded once for all its taps.
template <int Width, int Stride, int Dilation = 1>
struct SlidingWindow : WindowShape<Width, Stride, Dilation> {
  template <class Unit, int Pixels>
  ULNA_INLINE static void add(DepthwiseTile<Unit, Pixels>& tile, const Depthwise& line, auto strip,
                              const std::byte*& weights) {
    if constexpr (Pixels + Width + 3 <= vector_registers) {
      add_taps<Unit, Pixels, 0, Width>(tile, line.pixel_stride, strip, weights);
    } else {
      add_taps<Unit, Pixels, 0, Width / 2>(tile, line.pixel_stride, strip, weights);
      strip.next += Width / 2 * Dilation * line.pixel_stride;
      add_taps<Unit, Pixels, Width / 2, Width>(tile, line.pixel_stride, strip, weights);
    }
  }

 private:
  template <class Unit, int Pixels, int First, int End>
  ULNA_INLINE static void add_taps(DepthwiseTile<Unit, Pixels>& tile, int64_t step, auto strip,
                                   const std::byte*& weights) {
    constexpr int margin = SlidingWindow::margin;
    constexpr int columns = (Pixels - 1) * Stride + 2 * margin + 1;
    using Sum = typename Unit::Sum;
    Sum taps[End];
    ULNA_UNROLL
    for (int tap = First; tap < End; ++tap, weights += vector_bytes) taps[tap] = load<Sum>(weights);
    ULNA_UNROLL
    for (int column = First * Dilation; column < columns - (Width - End) * Dilation; ++column) {
      const Sum value = strip.read(column, column < margin || column >= columns - margin, step);
      ULNA_UNROLL
      for (int tap = First; tap < End; ++tap) {
        const int start = column - tap * Dilation;
        const int pixel = start / Stride;
        if (start < 0 || start % Stride != 0 || pixel >= Pixels) continue;
        tile.at(pixel, 0) = Unit::dot(tile.at(pixel, 0), value, taps[tap]);
      }
    }
  }
};

struct AnyWindow {
  template <class Unit, int Pixels>
  ULNA_INLINE static void add(DepthwiseTile<Unit, Pixels>& tile, const Depthwise& line, auto strip,
                              const std::byte*& weights) {
    const int64_t step = line.stride * line.pixel_stride;
    for (int64_t tap = 0; tap < line.window_width; ++tap, weights += vector_bytes) {
      const auto weight = load<typename Unit::Sum>(weights);
      const auto add_tap = [&](auto own, bool may_be_padding) {
        ULNA_UNROLL
        for (int pixel = 0; pixel < Pixels; ++pixel) {
          const auto value = own.read(pixel * line.stride, may_be_padding, step);
          tile.at(pixel, 0) = Unit::dot(tile.at(pixel, 0), value, weight);
        }
      };
      const int64_t last = strip.origin + (Pixels - 1) * line.stride;
      strip.origin >= 0 && last < line.width ? add_tap(strip, false) : add_tap(strip, true);
      strip.origin += line.dilation;
      strip.next += line.dilation * line.pixel_stride;
    }
  }
};

/// For a `Unit` whose lanes each read their own channel, from lines of units.
template <class Sum>
struct OwnChannels {
  static constexpr int most_pixels = 8;

  struct Reader {
    /// How often each line is added.
    static constexpr int passes = 1;
    static constexpr int element_bytes = unit_bytes;

    ULNA_INLINE Reader(const Depthwise& /*line*/, int /*pass*/) {}
    ULNA_INLINE Sum operator()(const std::byte* from) const { return load<Sum>(from); }
  };

  /// Narrow lines don't repay the code for many shapes.
  template <int Pixels>
  using Windows = std::conditional_t<
      Pixels >= 7,
      WindowList<SlidingWindow<3, 1>, SlidingWindow<3, 2>, SlidingWindow<5, 1>, SlidingWindow<5, 2>,
                 SlidingWindow<3, 1, 2>, SlidingWindow<3, 1, 4>, SlidingWindow<7, 1>, AnyWindow>,
      std::conditional_t<
          Pixels >= 3,
          WindowList<SlidingWindow<3, 1>, SlidingWindow<3, 2>, SlidingWindow<5, 1>, AnyWindow>,
          WindowList<AnyWindow>>>;
};

/// The line has at least `Pixels`. Its last tile may overlap the one before.
template <class Unit, int Pixels, class Lanes>
[[gnu::noinline, gnu::flatten]] void depthwise_line(const Depthwise& call,
                                                    const EpilogueParams& epilogue) {
  using Sum = typename Unit::Sum;
  using Reader = typename Lanes::Reader;
  using Windows = typename Lanes::template Windows<Pixels>;
  // A copy, which the stores can't alias.
  const Depthwise line = call;
  const int window = Windows::choose(line);
  const Sum padding = Unit::numbers == 4 ? as<Sum>(splat<Words>(line.padding)) : Sum{};
  const int64_t channels = line.results.columns;
  for (int64_t done = 0; done < line.pixels; done += Pixels) {
    const int64_t pixel = least(done, line.pixels - Pixels);
    const int64_t origin = line.origin + pixel * line.stride;
    const std::byte* block = line.weights;
    for (int64_t next = 0; next < channels; next += lanes, block += line.weight_stride) {
      const int64_t channel = least(next, channels - lanes);
      const int64_t offset = origin * line.pixel_stride + channel * Reader::element_bytes;
      DepthwiseTile<Unit, Pixels> tile(epilogue, call.results, channel);
      Windows::with(window, [&]<class Window>() {
        const std::byte* weights = block;
        for (int64_t i = 0; i < line.line_count; ++i) {
          for (int pass = 0; pass < Reader::passes; ++pass) {
            const Strip<Sum, Reader> strip{
                line.lines[i] + offset, origin, line.width, padding, {line, pass}};
            Window::template add<Unit, Pixels>(tile, line, strip, weights);
          }
        }
      });
      finish_tile(tile, pixel, Pixels, lanes);
    }
  }
}

template <class Unit, class Lanes = OwnChannels<typename Unit::Sum>>
void depthwise(const Depthwise& line, const EpilogueParams& epilogue) {
  const int64_t pixels = line.pixels;
  // Starting and finishing a tile takes about as long as two pixels do.
  const bool in_sevens = pixels == 7 || (pixels + 6) / 7 * 9 < (pixels + 7) / 8 * 10;
  const auto compute = pixels >= 7   ? (in_sevens ? depthwise_line<Unit, 7, Lanes>
                                                  : depthwise_line<Unit, Lanes::most_pixels, Lanes>)
                       : pixels == 6 ? depthwise_line<Unit, 6, Lanes>
                       : pixels >= 3 ? depthwise_line<Unit, 3, Lanes>
                                     : depthwise_line<Unit, 1, Lanes>;
  compute(line, epilogue);
}

template <class Unit>
constexpr void add_depthwise(DotKernels& all) {
  all.depthwise = depthwise<Unit>;
  all.depthwise_channels = lanes;
  all.depthwise_lines = Unit::numbers;
  all.interleave = Unit::interleave;
}

}  // namespace ulna::kernels::ULNA_ISA
