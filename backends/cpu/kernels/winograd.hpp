#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cpu/kernels/dots.hpp"

// The transforms of Winograd's F(4x4, 3x3), which gives 4 by 4 outputs of a 3 by 3 convolution from
// 36 products in place of 144. Transformed data lies in 36 planes. Strides are in bytes.
//
// For 8-bit data, transformed inputs and weights are int16, and the result is exact. Its sums wrap,
// and end as 576 times the true ones: dividing by 9 loses nothing, but dividing by 64 leaves 26
// bits.

namespace ulna::kernels {

struct Winograd {
  static constexpr int outputs = 4;
  static constexpr int inputs = 6;
  static constexpr int planes = inputs * inputs;

  /// In each plane, a row of channels for each tile.
  struct Planes {
    std::byte* data = nullptr;
    int64_t plane_stride = 0;
    int64_t tile_stride = 0;
  };

  /// The input under one line of tiles.
  struct Input {
    /// Null for padding, which is also what lies beyond `width` pixels.
    const std::byte* lines[inputs]{};
    int64_t width = 0;
    int64_t pixel_stride = 0;
    int64_t channels = 0;
    /// The first tile's first column.
    int64_t origin = 0;
    int64_t tiles = 0;
    ByteEncoding encoding{};
  };

  /// The output of one line of tiles.
  struct Output {
    Results lines[outputs];
    int64_t line_count = 0;
    int64_t pixels = 0;
  };

  struct Transforms {
    /// The rows of `Planes` are padded to whole vectors.
    void (*input)(const Input&, const Planes&);
    void (*output)(const Planes&, const Output&, const EpilogueParams&);
  };

  /// No integer sum, before its bias, may be this far from 0.
  static constexpr int32_t sum_limit = 1 << 25;

  /// Along each axis, float plane 0 is the first tap divided by this, and plane 5 is the last tap.
  static constexpr float first_tap_divisor = 0.87890625F;

  /// From 9 dense planes of `count` numbers to 36. `count` is whole vectors.
  void (*float_weights)(const float* from, int64_t count, float* to);
  void (*integer_weights)(const int16_t* from, int64_t count, int16_t* to);
  Transforms floats;
  Transforms integers;
};

}  // namespace ulna::kernels
