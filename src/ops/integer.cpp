#include <algorithm>
#include <bit>
#include <vector>

#include <ulna/backend/ops/integer.hpp>

#include "base/interruptible.hpp"
#include "ops/definition.hpp"
#include "ops/fixed_point/fixed_point.hpp"
#include "ops/fixed_point/functions.hpp"
#include "ops/support/portable_math.hpp"

namespace ulna::op {
namespace {

/// The steps of each element from the zero point.
std::vector<int64_t> load_centered(const Context& context, const Tensor& tensor) {
  std::vector<int64_t> steps = load_all<int64_t>(context, tensor);
  for (int64_t& step : steps) step -= tensor.quantization().zero_point();
  return steps;
}

/// The result of an operator on stored integers, all of which an int64 holds.
ValueInfo integer_result(const Inputs& in) {
  const ValueInfo result = in.encoded(in[0].shape);
  for (const ValueInfo& info : {in[0], result}) {
    check_type(info, is_integer(info.type) && info.type != DataType::uint64);
  }
  return result;
}

void check_within(int64_t value, int64_t least, int64_t greatest, std::string_view role) {
  check_argument(value >= least && value <= greatest, "its {} is {}, and must be from {} to {}",
                 role, value, least, greatest);
}

/// Unsigned arithmetic wraps, where signed overflow is undefined.
int64_t multiply_and_shift(int64_t x, uint64_t multiplier, int64_t shift, bool rounds_twice) {
  const int64_t nudge = rounds_twice && shift > 31 ? int64_t{1} << 30 : 0;
  const auto product = static_cast<int64_t>(x * multiplier + (x < 0 ? -nudge : nudge));
  return (product >> shift) + (product >> (shift - 1) & 1);
}

}  // namespace

Results infer(const QuantizedDivide& /*op*/, const Inputs& in) {
  in.expect(2);
  check_activation(in[1]);
  check_shape(in[1], in[0].shape);
  return {requantized(in, in[0].shape)};
}

void evaluate(const Context& context, const QuantizedDivide& /*op*/, Tensors in, Tensors out) {
  const auto divide =
      fixed_point::Division::of(in[0].quantization(), in[1].quantization(), out[0].quantization());
  const std::vector<int64_t> divisors = load_all<int64_t>(context, in[1]);
  auto y = divisors.begin();
  map_elements<int64_t>(context, in[0], out[0],
                        [&](int64_t x) { return static_cast<double>(divide(x, *y++)); });
}

Results infer(const QuantizedProduct& /*op*/, const Inputs& in) {
  in.expect(1);
  check_rank(in[0], 2);
  check_supported(in[0].shape[1] > 0, "is not implemented for empty rows");
  return {requantized(in, {in[0].shape[0]})};
}

void evaluate(const Context& context, const QuantizedProduct& /*op*/, Tensors in, Tensors out) {
  // The change of scale is spread over the factors, so that the running product stays in range.
  const int64_t count = in[0].shape()[1];
  const Quantization& result = out[0].quantization();
  const double root = portable::exp(portable::log(result.scale()) / static_cast<double>(count));
  const auto multiplier = fixed_point::quantize_multiplier(in[0].quantization().scale() / root);
  const std::vector<int64_t> factors = load_centered(context, in[0]);
  std::vector<double> products = context.workspace<double>(out[0].size());
  auto factor = factors.begin();
  for (double& stored : products) {
    int64_t product = *factor++;
    for (int64_t i = 1; i < count; ++i) {
      product = fixed_point::rescale_wide(product * *factor++, multiplier);
    }
    stored =
        static_cast<double>(fixed_point::rescale_wide(product, multiplier)) + result.zero_point();
  }
  store_all(context, out[0], products);
}

Results infer(const QuantizedL2Normalize& /*op*/, const Inputs& in) {
  in.expect(1);
  check_quantized(in[0]);
  check_type(in[0], is_8_bit(in[0].type));
  return {{DataType::int32, in[0].shape, {1.0F / 128, 0}}};
}

void evaluate(const Context& context, const QuantizedL2Normalize& /*op*/, Tensors in, Tensors out) {
  // For uint8, LiteRT adds the 7 fraction bits before it multiplies.
  const int early_bits = in[0].type() == DataType::uint8 ? 7 : 0;
  const size_t depth = in[0].shape().back();
  std::vector<int64_t> values = load_centered(context, in[0]);
  for (std::span rest(values); !rest.empty(); rest = rest.subspan(depth)) {
    auto inverse =
        fixed_point::reciprocal_sqrt(fixed_point::saturate(dot(rest.data(), rest.data(), depth)));
    inverse.exponent += 7 - early_bits;
    for (int64_t& x : rest.first(depth)) {
      x = fixed_point::rescale(static_cast<int32_t>(x << early_bits), inverse);
    }
  }
  store_all(context, out[0], values);
}

Results infer(const StatedRescale& op, const Inputs& in) {
  in.expect(2);
  check_type(in[1], in[1].type == DataType::int64);
  check_shape(in[1], {in[1].shape.elements() / 4, 4});
  check_model(in[0].shape.elements() == 0 || (op.run > 0 && in[1].shape[0] > 0),
              "rows {} can't serve runs of {}", in[1], op.run);
  check_model(op.input_zero_point == 0 || in[0].type != DataType::int64,
              "int64 can't have a zero point");
  return {integer_result(in)};
}

void evaluate(const Context& context, const StatedRescale& op, Tensors in, Tensors out) {
  const std::span rows = in[1].values<int64_t>();
  for (size_t i = 0; i < rows.size(); i += 4) check_within(rows[i + 1], 1, 63, "shift");
  // No result of a shift is beyond 2^62, which a double holds exactly.
  const auto lowest = static_cast<int64_t>(std::max(lowest_value(out[0].type()), -0x1p62));
  const auto highest = static_cast<int64_t>(std::min(highest_value(out[0].type()), 0x1p62));
  auto row = rows.begin();
  int64_t served = 0;
  map_elements<int64_t>(context, in[0], out[0], [=](int64_t x) mutable {
    x -= op.input_zero_point;
    if (x < row[2] || x > row[3]) {
      if (op.strict) check_within(x, row[2], row[3], "input, less its zero point,");
      x = x < row[2] ? row[2] : row[3];
    }
    const int64_t y = multiply_and_shift(x, row[0], row[1], op.rounds_twice);
    if (++served == op.run) {
      served = 0;
      row = rows.end() - row == 4 ? rows.begin() : row + 4;
    }
    return std::clamp(y + op.output_zero_point, lowest, highest);
  });
}

Results infer(const LeadingZeros& /*op*/, const Inputs& in) {
  in.expect(1);
  check_type(in[0], in[0].type == DataType::int32);
  return {{DataType::int32, in[0].shape}};
}

void evaluate(const Context& /*context*/, const LeadingZeros& /*op*/, Tensors in, Tensors out) {
  std::ranges::transform(in[0].values<int32_t>(), out[0].mutable_values<int32_t>().begin(),
                         [](uint32_t x) { return std::countl_zero(x); });
}

Results infer(const CheckRange& /*op*/, const Inputs& in) {
  in.expect(1);
  return {integer_result(in)};
}

void evaluate(const Context& context, const CheckRange& op, Tensors in, Tensors out) {
  map_elements<int64_t>(context, in[0], out[0], [op, role = name_of(op.role)](int64_t x) {
    check_within(x, op.least, op.greatest, role);
    return x;
  });
}

Results infer(const CheckDistinct& /*op*/, const Inputs& in) {
  in.expect(1);
  check_type(in[0], in[0].type == DataType::int32);
  return {in[0]};
}

void evaluate(const Context& context, const CheckDistinct& /*op*/, Tensors in, Tensors out) {
  const size_t width = in[0].shape().back();
  std::vector<int64_t> indices = load_all<int64_t>(context, in[0]);
  store_all(context, out[0], indices);
  for (std::span rest(indices); !rest.empty(); rest = rest.subspan(width)) {
    const std::span row = rest.first(width);
    std::ranges::sort(row, Interruptible(context, std::less()).ref());
    const auto twice = std::ranges::adjacent_find(row);
    if (twice != row.end()) fail(ErrorKind::invalid_argument, "it has index {} twice", *twice);
  }
}

Family integer_family() {
  return family_of<QuantizedDivide, QuantizedProduct, QuantizedL2Normalize, StatedRescale,
                   LeadingZeros, CheckRange, CheckDistinct>();
}

}  // namespace ulna::op
