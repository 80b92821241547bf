#pragma once

#include <array>
#include <cstdint>
#include <span>

#include <ulna/backend/ops/normalization.hpp>
#include <ulna/tensor.hpp>

#include "ops/fixed_point/multiplier.hpp"

namespace ulna::fixed_point {

/// LiteRT's softmax, or its logarithm. As there, the output's type fixes its quantisation.
class RowSoftmax {
 public:
  /// Each element less the greatest in its row.
  using Row = std::span<int32_t>;

  RowSoftmax(const op::Softmax& op, const TensorInfo& input, DataType output);

  /// Turns the row into stored values, which the caller must still clamp.
  void operator()(Row row) const;

 private:
  // For 8-bit input, exponents are Q5.26, and their sum is Q12.19.
  void probabilities(Row row) const;
  void logarithms(Row row) const;
  int32_t compute_exponential(int32_t difference) const;
  int32_t exponential(int32_t difference) const;
  int32_t sum_of_exponentials(Row row) const;

  bool log_;
  bool is_wide_;
  Multiplier multiplier_;
  /// For 16-bit input.
  Multiplier to_table_;
  int32_t least_difference_;
  int output_bits_;
  int32_t lowest_;
  /// By distance, for all those between 8-bit values.
  std::array<int32_t, 256> exponentials_{};
};

}  // namespace ulna::fixed_point
