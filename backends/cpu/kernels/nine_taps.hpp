#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cpu/kernels/dots.hpp"

// The contract of the kernel for 8-bit depthwise windows of 3 by 3, on x86 processors without VNNI.
// It slides along a line with the window in registers, as five pairs of int16 for each channel.

namespace ulna::kernels {

/// Part of one output line. Its results are `Rescaling::nearest`, by multipliers below 1.
struct NineTaps {
  /// A block has two vectors of each of these. In each 128 bits, the first vector has four
  /// channels, and the second has the next four.
  enum Field : uint8_t {
    /// Three columns of the upper two lines.
    upper_taps,
    /// The first two taps of the last line. Then 0, and the last tap.
    lower_taps = 3,
    /// These make up for the zero point of the input, as it is stored.
    biases = 5,
    multipliers,
    field_count
  };

  const std::byte* lines[3]{};
  int64_t width = 0;
  /// A pixel of the input has just these, and they fill a block at least.
  int64_t channels = 0;
  bool is_signed = false;
  /// What lies beyond the width.
  int16_t padding = 0;

  int64_t pixels = 0;
  /// The column under the first tap of the first output pixel. It is at least -1.
  int64_t origin = 0;
  /// 1 or 2.
  int64_t stride = 1;
  /// The last overlaps the one before, so that it ends with the last channel.
  const std::byte* blocks = nullptr;

  std::byte* results = nullptr;
  int64_t result_stride = 0;
  ByteEncoding encoding{};
};

}  // namespace ulna::kernels
