#pragma once

#include "backends/cpu/kernels/aarch64/inner_loops.hpp"
#include "backends/cpu/kernels/generic/windows.hpp"

// Depthwise convolutions that read every type of input where it lies. A tile is up to eight
// neighbouring pixels by two vectors of channels.
//
// `Unit::Taps` says how its numbers are multiplied:
//
// - `lines` of the window are taken at once, and each element has `size` bytes.
// - `read<Flips>` makes an `Input` of one column of those, from an address in each line. `Flips`
//   says whether the encoding has a bit to flip.
// - `load` gives the `Weights` for one column, which have `tap_bytes`.
// - `add` adds the products of one tap to a pixel's sums, or also of two if it `pairs` them.

namespace ulna::kernels::ULNA_ISA {

inline constexpr int most_depthwise_pixels = 8;
inline constexpr int most_wide_window_pixels = 6;

/// The input under one tile, in the lines that are being added.
template <class Taps, bool Flips>
class Strip {
 public:
  ULNA_INLINE Strip(const Depthwise& line, const std::byte* const* lines, int64_t offset)
      : line_(line), offset_(offset) {
    unrolled<Taps::lines>([&](int i) ULNA_INLINED { lines_[i] = lines[i]; });
  }

  /// Reads the next column, which is the line's `x`, and moves `step` bytes on.
  template <bool MayBePadding>
  ULNA_INLINE typename Taps::Input read(int64_t x, int64_t step) {
    const std::byte* from[Taps::lines];
    unrolled<Taps::lines>([&](int i) ULNA_INLINED {
      from[i] = lines_[i] + offset_;
      if (MayBePadding) from[i] = or_padding(from[i], x);
    });
    const auto input = Taps::template read<Flips>(from, line_.encoding);
    advance(offset_, step);
    return input;
  }

 private:
  /// The compiler would branch, and split the tile's code at each side.
  ULNA_INLINE const std::byte* or_padding(const std::byte* address, int64_t x) const {
    asm("cmp %1, %2\n\tcsel %0, %0, %3, lo"
        : "+r"(address)
        : "r"(x), "r"(line_.width), "r"(line_.padding_line)
        : "cc");
    return address;
  }

  const Depthwise& line_;
  const std::byte* lines_[Taps::lines];
  int64_t offset_;
};

/// A window whose shape is known, so that each input is loaded once for all its taps.
template <int Width, int Stride, int Dilation = 1>
struct SlidingWindow : WindowShape<Width, Stride, Dilation> {
  template <class Taps, bool Flips, class Sum, int Pixels>
  ULNA_INLINE static void add(Sum (&sums)[Pixels][2], Strip<Taps, Flips> strip,
                              const Depthwise& line, int64_t origin, const std::byte*& weights) {
    constexpr int margin = SlidingWindow::margin;
    constexpr int columns = (Pixels - 1) * Stride + 2 * margin + 1;
    typename Taps::Weights taps[Width];
    unrolled<Width>([&]<int Tap>(Index<Tap>)
                        ULNA_INLINED { taps[Tap] = Taps::load(weights + Tap * Taps::tap_bytes); });
    weights += Width * Taps::tap_bytes;
    typename Taps::Input inputs[columns];
    const auto read = [&]<int Column>(Index<Column>) ULNA_INLINED {
      constexpr bool may_be_padding = Column < margin || Column >= columns - margin;
      inputs[Column] = strip.template read<may_be_padding>(origin + Column, line.pixel_stride);
    };
    // Each column is loaded during the one before, or an in-order core would wait. A wide
    // window has no registers for that.
    constexpr int lead = Width * Taps::tap_bytes <= 6 * vector_bytes ? 1 : 0;
    unrolled<lead>(read);
    unrolled<columns>([&]<int Column>(Index<Column>) ULNA_INLINED {
      if constexpr (Column + lead < columns) read(Index<Column + lead>{});
      unrolled<Width>([&]<int Tap>(Index<Tap>)
                          ULNA_INLINED { add_tap<Taps, Column, Tap>(sums, inputs, taps); });
    });
  }

 private:
  /// For the pixel, if there is one, that has this column under this tap. Of a pair of taps, the
  /// first waits for the second.
  template <class Taps, int Column, int Tap, class Sum, int Pixels>
  ULNA_INLINE static void add_tap(Sum (&sums)[Pixels][2], const auto& inputs, const auto& taps) {
    constexpr int start = Column - Tap * Dilation;
    if constexpr (start >= 0 && start % Stride == 0 && start / Stride < Pixels) {
      Sum(&pixel)[2] = sums[start / Stride];
      if constexpr (!Taps::pairs || (Tap == Width - 1 && Tap % 2 == 0)) {
        Taps::add(pixel, inputs[Column], taps[Tap]);
      } else if constexpr (Tap % 2 == 1) {
        Taps::add(pixel, inputs[Column - Dilation], taps[Tap - 1], inputs[Column], taps[Tap]);
      }
    }
  }
};

struct AnyWindow {
  template <class Taps, bool Flips, class Sum, int Pixels>
  ULNA_INLINE static void add(Sum (&sums)[Pixels][2], Strip<Taps, Flips> strip,
                              const Depthwise& line, int64_t origin, const std::byte*& weights) {
    const int64_t step = line.stride * line.pixel_stride;
    const int64_t back = line.dilation * line.pixel_stride - (Pixels - 1) * step;
    for (int64_t tap = 0; tap < line.window_width; ++tap, origin += line.dilation) {
      const auto factors = Taps::load(weights);
      weights += Taps::tap_bytes;
      int64_t x = origin;
      unrolled<Pixels>([&](int pixel) ULNA_INLINED {
        Taps::add(sums[pixel], strip.template read<true>(x, pixel + 1 < Pixels ? step : back),
                  factors);
        x += line.stride;
      });
    }
  }
};

template <class... Others>
using Windows =
    WindowList<SlidingWindow<3, 1>, SlidingWindow<3, 2>, SlidingWindow<5, 1>, SlidingWindow<5, 2>,
               SlidingWindow<3, 1, 2>, SlidingWindow<3, 1, 4>, Others..., AnyWindow>;

/// Only the narrowest lines have tiles of one or two pixels, and those don't repay the code.
template <int Pixels>
using WindowsFor = std::conditional_t<
    Pixels <= 2, WindowList<AnyWindow>,
    std::conditional_t<Pixels <= most_wide_window_pixels, Windows<SlidingWindow<7, 1>>, Windows<>>>;

/// Computes the pixels from `pixel` up to `end`, which are whole tiles.
template <class Unit, bool Flips, int Pixels>
[[gnu::noinline, gnu::flatten]] void depthwise_tiles(const Depthwise& line,
                                                     const EpilogueParams& epilogue, int64_t pixel,
                                                     int64_t end) {
  using Sum = typename Unit::Sum;
  using Taps = typename Unit::Taps;
  using Choices = WindowsFor<Pixels>;
  constexpr int tile_channels = 2 * lanes_of<Sum>;
  const int window = Choices::choose(line);
  const int64_t last_channel = line.results.columns - tile_channels;
  Finisher<Sum> finisher(epilogue, line.results, true);
  // A copy, which the stores can't alias.
  const Depthwise own = line;
  Sum sums[Pixels][2];
  finisher.start(sums, 0);
  for (; pixel < end; pixel += Pixels) {
    const int64_t origin = own.origin + pixel * own.stride;
    const std::byte* weights = own.weights;
    int64_t channel = 0;
    do {
      const int64_t offset = origin * own.pixel_stride + channel * Taps::size;
      Choices::with(window, [&]<class Window>() ULNA_INLINED {
        const std::byte* const* const last = own.lines + own.line_count;
        const std::byte* taps = weights;
        for (const std::byte* const* lines = own.lines; lines != last; lines += Taps::lines)
          Window::add(sums, Strip<Taps, Flips>(own, lines, offset), own, origin, taps);
      });
      weights += own.weight_stride;
      const Place place{pixel, Pixels, channel, lanes_of<Sum>};
      channel = channel == last_channel ? 0 : least(channel + tile_channels, last_channel);
      finisher.finish(sums, place, channel);
    } while (channel != 0);
  }
}

template <class Unit, bool Flips>
void depthwise_pixels(const Depthwise& line, const EpilogueParams& epilogue, int64_t first,
                      int64_t end, int64_t tile_pixels) {
  unrolled<most_depthwise_pixels>([&]<int I>(Index<I>) ULNA_INLINED {
    if (tile_pixels == I + 1) depthwise_tiles<Unit, Flips, I + 1>(line, epilogue, first, end);
  });
}

/// Cuts the line into tiles of two neighbouring sizes, so that none has a pixel to spare.
template <class Unit>
void depthwise(const Depthwise& line, const EpilogueParams& epilogue) {
  auto compute = depthwise_pixels<Unit, false>;
  if constexpr (Unit::numbers == 4) {
    if (line.encoding.flip != 0) compute = depthwise_pixels<Unit, true>;
  }
  // The weights of seven taps leave registers for fewer pixels.
  const int64_t most = line.window_width == 7 ? most_wide_window_pixels : most_depthwise_pixels;
  const int64_t tiles = (line.pixels + most - 1) / most;
  const int64_t size = line.pixels / tiles;
  const int64_t in_wider = line.pixels % tiles * (size + 1);
  if (in_wider > 0) compute(line, epilogue, 0, in_wider, size + 1);
  compute(line, epilogue, in_wider, line.pixels, size);
}

template <class Unit>
constexpr void add_depthwise(DotKernels& all) {
  all.depthwise = depthwise<Unit>;
  all.depthwise_channels = 2 * lanes_of<typename Unit::Sum>;
  all.depthwise_lines = Unit::Taps::lines;
}

}  // namespace ulna::kernels::ULNA_ISA
