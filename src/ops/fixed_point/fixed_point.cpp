#include "ops/fixed_point/fixed_point.hpp"

#include <bit>

#include "base/data_type.hpp"
#include "base/fail.hpp"
#include "ops/fixed_point/functions.hpp"

namespace ulna::fixed_point {
namespace {

ChannelRescale channel_rescale(Rounding rounding, double real, bool wide) {
  using Rule = ChannelRescale::Rule;
  const Rule fixed_rule = wide ? Rule::wide : Rule::twice;
  return {rounding == Rounding::double_precision ? Rule::double_precision : fixed_rule,
          quantize_multiplier(real), real};
}

}  // namespace

std::vector<ChannelRescale> product_rescales(const Context& context, Rounding rounding,
                                             const TensorInfo& input, const TensorInfo& weights,
                                             const TensorInfo& output) {
  const double input_scale = input.quantization.scale();
  context.require_room(output.shape.back(), sizeof(ChannelRescale));
  std::vector<ChannelRescale> rescales;
  rescales.reserve(output.shape.back());
  for (int64_t channel = 0; channel < output.shape.back(); ++channel) {
    const double both = input_scale * weights.quantization.scale(channel);
    rescales.push_back(
        channel_rescale(rounding, both / output.quantization.scale(), !is_8_bit(input.type)));
  }
  return rescales;
}

std::vector<ChannelRescale> stated_rescales(std::span<const int32_t> rows) {
  using Rule = ChannelRescale::Rule;
  std::vector<ChannelRescale> rescales;
  for (; !rows.empty(); rows = rows.subspan(3)) {
    check_model(rows[0] >= 0 && rows[1] >= 1 && rows[1] <= 62 && (rows[2] == 1 || rows[2] == 2),
                "({}, {}, {}) is not a multiplier, a shift and a count of roundings", rows[0],
                rows[1], rows[2]);
    rescales.push_back({rows[2] == 1 ? Rule::once : Rule::twice, {rows[0], 31 - rows[1]}});
  }
  return rescales;
}

ChannelRescale tensor_rescale(Rounding rounding, const TensorInfo& input,
                              const TensorInfo& output) {
  const double real = double{input.quantization.scale()} / output.quantization.scale();
  return channel_rescale(rounding, real, input.type == DataType::int64);
}

Addition Addition::of(const TensorInfo& a, const TensorInfo& b, const TensorInfo& output) {
  const double common = 2.0 * std::max(a.quantization.scale(), b.quantization.scale());
  const auto operand = [&](const Quantization& quantization) {
    return Operand{quantization.zero_point(), quantize_multiplier(quantization.scale() / common)};
  };
  const int left_shift = is_8_bit(a.type) ? 20 : 15;
  const double widened_scale = std::ldexp(double{output.quantization.scale()}, left_shift);
  return {operand(a.quantization), operand(b.quantization), left_shift,
          quantize_multiplier(common / widened_scale), output.quantization.zero_point()};
}

Multiplication Multiplication::of(const TensorInfo& a, const TensorInfo& b,
                                  const TensorInfo& output) {
  const double real =
      double{a.quantization.scale()} * b.quantization.scale() / output.quantization.scale();
  return {a.quantization.zero_point(), b.quantization.zero_point(), quantize_multiplier(real),
          output.quantization.zero_point()};
}

Division Division::of(const Quantization& a, const Quantization& b, const Quantization& output) {
  const double real = a.scale() / (double{b.scale()} * output.scale());
  return {a.zero_point(), b.zero_point(), quantize_multiplier(real), output.zero_point()};
}

int64_t Division::operator()(int64_t a, int64_t b) const {
  const int32_t y = saturate(b - b_zero_point);
  const int32_t x = saturate(a - a_zero_point) * (y < 0 ? -1 : 1);
  if (x == 0 || y == 0) return int64_t{x} * INT32_MAX + zero_point;
  const Multiplier inverse = reciprocal(std::abs(y));
  const int headroom = std::countl_zero(static_cast<uint32_t>(x < 0 ? ~x : x)) - 1;
  const int32_t quotient = rescale(x, {inverse.mantissa, headroom});
  const int exponent = std::max(multiplier.exponent + inverse.exponent - headroom, -62);
  return int64_t{rescale(quotient, {multiplier.mantissa, exponent})} + zero_point;
}

Reduction Reduction::of(ReduceKind kind, int64_t count, const TensorInfo& input,
                        const TensorInfo& output) {
  Multiplier multiplier = tensor_rescale(Rounding::fixed_point, input, output).fixed;
  if (kind == ReduceKind::mean && count > 0) {
    // The division goes into the mantissa, which is first shifted up to keep its precision.
    const int count_bits = 63 - std::countl_zero(static_cast<uint64_t>(count));
    const int shift = std::min({count_bits, 32, 31 + multiplier.exponent});
    multiplier.mantissa = saturate(multiplier.mantissa * (int64_t{1} << shift) / count);
    multiplier.exponent -= shift;
  }
  return {count * input.quantization.zero_point(), multiplier, output.quantization.zero_point()};
}

}  // namespace ulna::fixed_point
