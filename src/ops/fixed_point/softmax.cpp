#include <array>
#include <bit>

#include "ops/fixed_point/fixed_point.hpp"
#include "ops/fixed_point/functions.hpp"
#include "ops/support/elements.hpp"
#include "ops/support/portable_math.hpp"
#include "ops/support/strided.hpp"

namespace ulna::fixed_point {
namespace {

/// Each element's distance below the greatest in its row, which becomes its result.
using Row = std::span<int32_t>;

/// Softmax of 8-bit input. Exponents are Q5.26, and their sum is Q12.19.
class NarrowSoftmax {
 public:
  NarrowSoftmax(float beta, const TensorInfo& input, DataType output)
      : multiplier_(quantize_multiplier(double{beta} * input.quantization.scale() * 0x1p26)),
        least_difference_(-((31 << 26) >> std::max(multiplier_.exponent, 0))),
        output_bits_(is_8_bit(output) ? 8 : 16),
        lowest_(static_cast<int32_t>(lowest_value(output))) {
    exponentials_.fill(unknown);
  }

  void probabilities(Row row) {
    const Multiplier inverse = reciprocal(sum_of_exponentials(row));
    const int shift = 31 - 19 - inverse.exponent - output_bits_;
    for (int32_t& x : row) {
      const int32_t probability = multiply_high(exponential(x), inverse.mantissa);
      x = shift_right(probability, shift) + lowest_;
    }
  }

  /// In sixteenths, below the type's greatest value.
  void logarithms(Row row) {
    const int32_t log_sum = logarithm(sum_of_exponentials(row));
    const int32_t highest = lowest_ + (1 << output_bits_) - 1;
    for (int32_t& x : row) {
      const int32_t log = saturate(int64_t{rescale(x, multiplier_)} - log_sum);
      x = x < least_difference_ ? lowest_ : shift_right(log, 26 - 4) + highest;
    }
  }

 private:
  static constexpr int32_t unknown = -1;

  int32_t exponential(int32_t difference) {
    if (difference < least_difference_) return 0;
    const auto compute = [&] {
      return exp_of_negative(std::min(rescale(difference, multiplier_), 0));
    };
    if (-difference >= std::ssize(exponentials_)) return compute();
    int32_t& known = exponentials_[-difference];
    if (known == unknown) known = compute();
    return known;
  }

  int32_t sum_of_exponentials(Row row) {
    int64_t sum = 0;
    for (const int32_t x : row) sum += shift_right(exponential(x), 12);
    return saturate(sum);
  }

  Multiplier multiplier_;
  int32_t least_difference_;
  int output_bits_;
  int32_t lowest_;
  /// By distance, since a long row has few distinct ones.
  std::array<int32_t, 256> exponentials_{};
};

/// Softmax of 16-bit input, which interpolates in tables of Q0.15.
void wide_probabilities(Row row, Multiplier to_table) {
  constexpr double step = 1.0 / 65535;
  constexpr Segments::Range<double> unit{2 * step * INT16_MIN, 2 * step * INT16_MAX};
  static const Segments exponential(
      FunctionRef<double(double)>([](double x) { return portable::exp(x); }), {-10, 0}, unit);
  static const Segments inverse_of_successor(
      FunctionRef<double(double)>([](double x) { return 1 / (1 + x); }), {0, 1}, unit);

  int64_t total = 0;
  for (int32_t& x : row) {
    x = exponential(saturate<int16_t>(int64_t{rescale(x, to_table)} + INT16_MAX));
    total += x;
  }
  // Bring the sum into [1, 2) as Q1.16, whose fraction then spans the table.
  const int32_t sum = std::max(saturate(total), 2);
  const int headroom = std::countl_zero(static_cast<uint32_t>(sum)) - 1;
  const int32_t normalised = shift_right(sum << headroom, 14);
  const int32_t inverse =
      inverse_of_successor(saturate<int16_t>(normalised - (1 << 16) + INT16_MIN));
  for (int32_t& x : row) x = std::max(shift_right(x * inverse, 30 - headroom), 0);
}

}  // namespace

void softmax(const Context& context, const op::Softmax& op, const Tensor& input,
             const Tensor& output) {
  if (input.size() == 0) return;
  const op::Lines lines(input.shape(), op.axis);
  const auto lowest = static_cast<int64_t>(lowest_value(output.type()));
  const auto highest = static_cast<int64_t>(highest_value(output.type()));
  NarrowSoftmax of_bytes(op.beta, input.info(), output.type());
  const Multiplier to_table =
      quantize_multiplier(double{input.quantization().scale()} * op.beta / (10.0 / 65535));

  std::vector<int64_t> values = op::load_all<int64_t>(context, input);
  std::vector<int32_t> row(lines.length);
  for (int64_t line = 0; line < lines.count; ++line) {
    int64_t* const first = &values[lines.at(line, 0)];
    for (int64_t i = 0; i < lines.length; ++i) row[i] = saturate(first[i * lines.stride]);
    const int64_t greatest = std::ranges::max(row);
    for (int32_t& x : row) x = saturate(x - greatest);

    if (op.log) {
      of_bytes.logarithms(row);
    } else if (is_8_bit(input.type())) {
      of_bytes.probabilities(row);
    } else {
      wide_probabilities(row, to_table);
    }
    for (int64_t i = 0; i < lines.length; ++i) {
      first[i * lines.stride] = std::clamp<int64_t>(row[i], lowest, highest);
    }
  }
  op::store_all(context, output, values);
}

}  // namespace ulna::fixed_point
