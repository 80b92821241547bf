#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cpu/kernels/dots.hpp"

// The contract of the kernels that slide windows.
namespace ulna::kernels {

/// Windows of one size along one axis. Strides are in bytes.
///
///   for each line, pixel and element:
///     output[line, pixel, element] = the taps of input[line, pixel, tap, element], combined
struct Windows {
  struct Loop {
    int64_t count = 1;
    int64_t input_stride = 0;
    int64_t output_stride = 0;
  };

  const std::byte* input = nullptr;
  std::byte* output = nullptr;
  Loop lines{};
  Loop pixels{};
  /// These are neighbours, in the input and in the output.
  int64_t elements = 1;
  /// With none, a sum is 0, and a maximum is the lowest value.
  int64_t taps = 0;
  int64_t tap_stride = 0;

  /// Floats are scaled, and then clamped. Maxima of int16 are clamped too.
  float scale = 1;
  float min = -__builtin_inff();
  float max = __builtin_inff();
  /// Sums of bytes use only its `flip`.
  ByteEncoding encoding{};
  /// Sums of integers start from this.
  int32_t bias = 0;
};

/// A line of windows of one size in an image of floats. Places count its pixels.
struct PlacedWindows {
  struct Taps {
    int32_t count = 1;
    int32_t step = 0;
  };

  const float* image = nullptr;
  int64_t channels = 1;
  /// The place of the first window's first tap, and the distance to the next window.
  int32_t first = 0;
  int32_t step = 0;
  int64_t count = 0;
  /// Along each axis, with at least one tap.
  Taps taps[3];
  int64_t* places = nullptr;
};

/// `to[row * to_stride + i * step] += from[row * from_stride + i]`, for each `i` below `columns`.
struct Overlap {
  const float* from = nullptr;
  int64_t from_stride = 0;
  float* to = nullptr;
  int64_t to_stride = 0;
  int64_t step = 1;
  int64_t rows = 0;
  int64_t columns = 0;
};

using PoolingKernel = void (*)(const Windows&);

struct PoolingKernels {
  /// Of floats, where NaN wins, and then of 8 and of 16 bits.
  PoolingKernel maximum, maximum_bytes, maximum_shorts;
  /// `long_sum` adds in blocks, so that the total doesn't drown the terms.
  PoolingKernel sum, long_sum;
  /// These give int32, which must hold every sum.
  PoolingKernel sum_bytes, sum_shorts, sum_ints;
  /// Gives the place of each window's first maximum, for each channel.
  void (*arg_maximum)(const PlacedWindows&);
  void (*overlap_add)(const Overlap&);
};

}  // namespace ulna::kernels
