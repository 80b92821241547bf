#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cpu/kernels/dots.hpp"

// The contract of the element-wise kernels. Strides are in bytes.

namespace ulna::kernels {

/// Rows of elements. An input may be the output.
struct Map {
  static constexpr int max_inputs = 3;

  struct Input {
    const std::byte* data = nullptr;
    int64_t stride = 0;
    /// Whether one element stands for a whole row. Kernels of one input don't allow that.
    bool repeats = false;
  };

  int64_t rows = 0;
  int64_t columns = 0;
  Input inputs[max_inputs];
  std::byte* output = nullptr;
  int64_t output_stride = 0;
};

/// The real number `mantissa * 2^(exponent - 31)`.
struct FixedMultiplier {
  int32_t mantissa = 0;
  int32_t exponent = 0;
};

/// Each kernel reads the members that it needs.
struct MapConstants {
  /// An 8-bit operand or result, and what it is multiplied by.
  struct Scaled {
    ByteEncoding encoding{};
    float multiplier = 1;
    FixedMultiplier fixed{};
  };

  float alpha = 0;
  float beta = 0;
  /// Limits on the results of float operators with two inputs, and of `clamp`.
  float min = -__builtin_inff();
  float max = __builtin_inff();

  Scaled inputs[2];
  Scaled output;
  int left_shift = 0;
  /// 256 results, by the input's bits.
  const std::byte* table = nullptr;
};

using MapKernel = void (*)(const Map&, const MapConstants&);

/// A kernel that reads or writes float32, under the name of the core operator that it computes.
struct FloatMap {
  const char* name;
  MapKernel kernel;
  /// Roughly, for each element.
  double cycles = 0.25;
};

struct FloatMaps {
  const FloatMap* first;
  size_t count;
};

/// Kernels that read or write integers. Those named `exact` round as LiteRT does.
struct ByteMaps {
  /// A negative multiplier makes `add` subtract. The exact sums take multipliers below 1.
  MapKernel add, multiply;
  MapKernel exact_add, exact_subtract, exact_multiply;
  /// These two take the scale from `alpha`.
  MapKernel quantize, exact_quantize;
  MapKernel dequantize;
  /// From int32, times the output's multiplier.
  MapKernel rescale;
  MapKernel look_up;
  /// Floats to booleans.
  MapKernel equal, not_equal, less, less_equal;
  /// A boolean chooses between two 32-bit elements.
  MapKernel select;
  MapKernel int32_to_float, float16_to_float, float_to_float16;
  /// These two give int32, and make the bias of a dynamically quantised product.
  MapKernel widen, multiply_int32;

  /// On int16 with zero points of 0. Results are limited to `min` and `max`.
  MapKernel add_shorts, multiply_shorts;
  /// These take the scale from `alpha`, the zero point from `beta` and the type's range from `min`
  /// and `max`, and serve int16 and uint16.
  MapKernel quantize_shorts, exact_quantize_shorts, dequantize_shorts;
};

}  // namespace ulna::kernels
