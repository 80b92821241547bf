#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include <ulna/backend/context.hpp>
#include <ulna/backend/ops.hpp>
#include <ulna/tensor.hpp>

#include "ops/fixed_point/multiplier.hpp"

// What quantised operators compute under `Rounding::fixed_point` and `Rounding::double_precision`:
// the results of LiteRT's reference kernels, bit for bit. Unless it says otherwise, a function
// gives a stored value that the caller must still clamp to the output's type and the operator's
// bounds.

namespace ulna::fixed_point {

/// Takes one channel's accumulator to the output's scale. The caller adds the zero point.
struct ChannelRescale {
  enum class Rule : uint8_t {
    twice,             ///< `rescale`, by `fixed`.
    once,              ///< `rescale_once`, by `fixed`.
    wide,              ///< `rescale_wide`, by `fixed`.
    double_precision,  ///< `rescale_double`, by `real`.
  };

  Rule rule = Rule::twice;
  Multiplier fixed;
  double real = 0;

  int32_t operator()(int64_t accumulator) const {
    if (rule == Rule::twice) return rescale(saturate(accumulator), fixed);
    if (rule == Rule::once) return rescale_once(saturate(accumulator), fixed);
    return rule == Rule::wide ? rescale_wide(accumulator, fixed)
                              : rescale_double(accumulator, real);
  }
};

/// One rescale for each of the output's channels, all under the same rule.
std::vector<ChannelRescale> product_rescales(const Context& context, Rounding rounding,
                                             const TensorInfo& input, const TensorInfo& weights,
                                             const TensorInfo& output);

/// Those that a convolution has as its fourth input.
std::vector<ChannelRescale> stated_rescales(std::span<const int32_t> rows);

/// For `op::Rescale`. The caller subtracts the input's zero point.
ChannelRescale tensor_rescale(Rounding rounding, const TensorInfo& input, const TensorInfo& output);

/// Addition and subtraction, which first bring both operands to one finer scale.
struct Addition {
  struct Operand {
    int32_t zero_point = 0;
    Multiplier multiplier;
  };

  Operand a;
  Operand b;
  int left_shift = 0;
  Multiplier multiplier;
  int32_t zero_point = 0;

  static Addition of(const TensorInfo& a, const TensorInfo& b, const TensorInfo& output);

  int64_t add(int32_t x, int32_t y) const { return finish(widen(x, a) + widen(y, b)); }
  int64_t subtract(int32_t x, int32_t y) const { return finish(widen(x, a) - widen(y, b)); }

 private:
  int64_t widen(int64_t x, const Operand& operand) const {
    return rescale(shift_left(saturate(x - operand.zero_point), left_shift), operand.multiplier);
  }
  int64_t finish(int64_t sum) const {
    return int64_t{rescale(saturate(sum), multiplier)} + zero_point;
  }
};

struct Multiplication {
  int32_t a_zero_point = 0;
  int32_t b_zero_point = 0;
  Multiplier multiplier;
  int32_t zero_point = 0;

  static Multiplication of(const TensorInfo& a, const TensorInfo& b, const TensorInfo& output);

  int64_t operator()(int64_t x, int64_t y) const {
    const int64_t product = int64_t{saturate(x - a_zero_point)} * saturate(y - b_zero_point);
    return int64_t{rescale(saturate(product), multiplier)} + zero_point;
  }
};

/// LiteRT multiplies by a reciprocal. Dividing by zero, which it refuses, saturates here.
struct Division {
  int32_t a_zero_point = 0;
  int32_t b_zero_point = 0;
  Multiplier multiplier;
  int32_t zero_point = 0;

  static Division of(const Quantization& a, const Quantization& b, const Quantization& output);

  /// For values of up to 16 bits.
  int64_t operator()(int64_t a, int64_t b) const;
};

/// An average pool, from the sum of `count` stored values. Input and output share an encoding.
inline int64_t pool_average(int64_t sum, int64_t count) {
  return count == 0 ? 0 : (sum > 0 ? sum + count / 2 : sum - count / 2) / count;
}

/// A sum or mean of `count` elements.
struct Reduction {
  /// What the input's zero points add to the sum.
  int64_t excess = 0;
  Multiplier multiplier;
  int32_t zero_point = 0;

  static Reduction of(ReduceKind kind, int64_t count, const TensorInfo& input,
                      const TensorInfo& output);

  /// From the sum of the stored values.
  int64_t operator()(int64_t sum) const {
    return int64_t{rescale(saturate(sum - excess), multiplier)} + zero_point;
  }
};

// Whole operators, which clamp and store their results.

/// As in LiteRT, the output's type fixes its quantisation. Also for the logarithm.
void softmax(const Context& context, const op::Softmax& op, const Tensor& input,
             const Tensor& output);

void resize_linear(const Context& context, const op::Resize& op, const Tensor& input,
                   const Tensor& output);

}  // namespace ulna::fixed_point
