#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include <ulna/tensor.hpp>

#include "ops/fixed_point/functions.hpp"

// The multipliers of LiteRT's integer LSTM and SVDF, for every back end.

namespace ulna::fixed_point {

/// What takes each term of a gate to the gate's scale.
struct GateRescales {
  /// From the gate's row of multipliers.
  explicit GateRescales(const float* row)
      : input(quantize_multiplier(row[0])),
        recurrent(quantize_multiplier(row[1])),
        peephole(quantize_multiplier(row[2])),
        norm(quantize_multiplier(row[3] * 0x1p12)),
        least_variance(static_cast<int32_t>(std::fmin(std::fmax(10000 * row[3], 1.0F), 0x1p30F))) {}

  Multiplier input;
  Multiplier recurrent;
  Multiplier peephole;
  Multiplier norm;
  /// Stands in for a variance below 1.
  int32_t least_variance;
};

/// What a gate's layer norm subtracts, which has 10 more bits, and what it then multiplies by.
struct GateSpread {
  GateSpread(int64_t sum, int64_t sum_of_squares, int64_t count, const GateRescales& rescales)
      : mean(static_cast<int32_t>(sum * 1024 / count)) {
    const int32_t variance =
        saturate((sum_of_squares * ((1 << 20) / count) - int64_t{mean} * mean) / (1 << 20));
    inverse_deviation = reciprocal_sqrt(variance < 1 ? rescales.least_variance : variance);
  }

  int32_t mean;
  Multiplier inverse_deviation;
};

/// The power of two that an LSTM cell's scale is, or else 0.
inline int cell_exponent(const Quantization& cell) {
  return near_power_of_two(cell.scale()).value_or(0);
}

/// What takes the sums of an SVDF's time filter to the scale of its `result`.
inline Multiplier svdf_multiplier(const Quantization& history, const Quantization& weights,
                                  const Quantization& result) {
  return quantize_multiplier(double{history.scale()} * weights.scale() / result.scale());
}

}  // namespace ulna::fixed_point
