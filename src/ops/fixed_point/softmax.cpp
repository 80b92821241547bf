#include "ops/fixed_point/softmax.hpp"

#include <algorithm>
#include <bit>

#include "ops/fixed_point/fixed_point.hpp"
#include "ops/fixed_point/functions.hpp"
#include "ops/support/elements.hpp"
#include "ops/support/portable_math.hpp"
#include "ops/support/strided.hpp"

namespace ulna::fixed_point {
namespace {

/// Softmax of 16-bit input, which interpolates in tables of Q0.15.
void wide_probabilities(RowSoftmax::Row row, Multiplier to_table) {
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

RowSoftmax::RowSoftmax(const op::Softmax& op, const TensorInfo& input, DataType output)
    : log_(op.log),
      is_wide_(!is_8_bit(input.type)),
      multiplier_(quantize_multiplier(double{op.beta} * input.quantization.scale() * 0x1p26)),
      to_table_(quantize_multiplier(double{input.quantization.scale()} * op.beta / (10.0 / 65535))),
      least_difference_(-((31 << 26) >> std::max(multiplier_.exponent, 0))),
      output_bits_(is_8_bit(output) ? 8 : 16),
      lowest_(static_cast<int32_t>(lowest_value(output))) {
  for (int32_t distance = 0; distance < std::ssize(exponentials_); ++distance)
    exponentials_[distance] = compute_exponential(-distance);
}

void RowSoftmax::operator()(Row row) const {
  if (log_) return logarithms(row);
  is_wide_ ? wide_probabilities(row, to_table_) : probabilities(row);
}

void RowSoftmax::probabilities(Row row) const {
  const Multiplier inverse = reciprocal(sum_of_exponentials(row));
  const int shift = 31 - 19 - inverse.exponent - output_bits_;
  for (int32_t& x : row) {
    const int32_t probability = multiply_high(exponential(x), inverse.mantissa);
    x = shift_right(probability, shift) + lowest_;
  }
}

/// In sixteenths, below the type's greatest value.
void RowSoftmax::logarithms(Row row) const {
  const int32_t log_sum = logarithm(sum_of_exponentials(row));
  const int32_t highest = lowest_ + (1 << output_bits_) - 1;
  for (int32_t& x : row) {
    const int32_t log = saturate(int64_t{rescale(x, multiplier_)} - log_sum);
    x = x < least_difference_ ? lowest_ : shift_right(log, 26 - 4) + highest;
  }
}

int32_t RowSoftmax::compute_exponential(int32_t difference) const {
  if (difference < least_difference_) return 0;
  return exp_of_negative(std::min(rescale(difference, multiplier_), 0));
}

int32_t RowSoftmax::exponential(int32_t difference) const {
  return -difference < std::ssize(exponentials_) ? exponentials_[-difference]
                                                 : compute_exponential(difference);
}

int32_t RowSoftmax::sum_of_exponentials(Row row) const {
  int64_t sum = 0;
  for (const int32_t x : row) sum += shift_right(exponential(x), 12);
  return saturate(sum);
}

void softmax(const Context& context, const op::Softmax& op, const Tensor& input,
             const Tensor& output) {
  if (input.size() == 0) return;
  const op::Lines lines(input.shape(), op.axis);
  const auto lowest = static_cast<int64_t>(lowest_value(output.type()));
  const auto highest = static_cast<int64_t>(highest_value(output.type()));
  const RowSoftmax of_row(op, input.info(), output.type());

  std::vector<int64_t> values = op::load_all<int64_t>(context, input);
  std::vector<int32_t> row(lines.length);
  for (int64_t line = 0; line < lines.count; ++line) {
    int64_t* const first = &values[lines.at(line, 0)];
    for (int64_t i = 0; i < lines.length; ++i) row[i] = saturate(first[i * lines.stride]);
    const int64_t greatest = std::ranges::max(row);
    for (int32_t& x : row) x = saturate(x - greatest);

    of_row(row);
    for (int64_t i = 0; i < lines.length; ++i) {
      first[i * lines.stride] = std::clamp<int64_t>(row[i], lowest, highest);
    }
  }
  op::store_all(context, output, values);
}

}  // namespace ulna::fixed_point
