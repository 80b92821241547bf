#include "formats/common/accumulator.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include <ulna/backend/context.hpp>
#include <ulna/backend/formulas.hpp>

#include "base/data_type.hpp"
#include "base/fail.hpp"
#include "formats/common/axes.hpp"
#include "ops/precision.hpp"
#include "ops/shapes.hpp"

namespace ulna::lower {
namespace {

constexpr double byte_reach = 255;

bool is_product(const Op& op) {
  return op.as<op::Conv>() || op.as<op::TransposedConv>() || op.as<op::MatMul>();
}

Op without_epilogue(const Op& op) {
  return op.with(Bounds{}).with({"rounding", std::string_view("nearest_even")});
}

/// The steps from each zero point, in int64.
ValueId centered_longs(Builder& b, ValueId x) {
  const Quantization& quantization = b.info(x).quantization;
  const ValueId wide = b.cast(x, DataType::int64);
  if (!quantization) return wide;
  const std::span<const int32_t> stored = quantization.zero_points();
  const Shape shape = along_axis(b.rank(x), std::max(quantization.axis(), 0), std::ssize(stored));
  const std::vector<int64_t> zero_points(stored.begin(), stored.end());
  return b.binary(BinaryKind::subtract, wide, b.integers({DataType::int64, shape}, zero_points));
}

/// `count` channels from `first` in each of the groups of `depth` along the last axis.
ValueId slice_groups(Builder& b, ValueId x, int64_t depth, int64_t first, int64_t count) {
  Shape shape = b.shape(x);
  shape[shape.rank() - 1] = shape.back() / depth * count;
  const ValueId rows = b.reshape(x, {b.shape(x).elements() / depth, depth});
  return b.reshape(b.slice(rows, 1, first, count), shape);
}

}  // namespace

Accumulator::Accumulator(Builder& b, Op op, ValueId x, ValueId weights)
    : b_(b), op_(std::move(op)), plain_(without_epilogue(op_)), x_(x), weights_(weights) {
  const std::array operands{&b.info(x), &b.info(weights)};
  const Shape result = plain_.infer(operands, Encoding{DataType::int32}).front().shape;
  const Shape& shape = b.shape(weights);
  const auto* matrices = op_.as<op::MatMul>();
  depth_axis_ = shape.rank() - 1;
  if (matrices) channel_axis_ = shape.rank() - 2;
  if (matrices && !matrices->transposed_b) std::swap(channel_axis_, depth_axis_);
  channels_ = result.back();
  if (result.elements() == 0) return;
  const int64_t length = matrices ? shape[depth_axis_] : shape.elements() / channels_;
  loose_limit_ = static_cast<double>(length) * reach_of(b.info(x)) * byte_reach;
}

void Accumulator::check_bias(ValueId bias) const {
  check_model(b_.shape(bias) == Shape{channels_}, "{} should have shape [{}]", b_.info(bias),
              channels_);
}

void Accumulator::read_weights() {
  const Tensor weights = b_.read(weights_);
  const Shape& shape = weights.shape();
  const int64_t run = shape.elements(channel_axis_ + 1, shape.rank());
  const bool is_signed = weights.type() == DataType::int8;
  std::vector<int64_t> totals = b_.context().workspace<int64_t>(channels_);
  for (std::span rest = weights.bytes(); !rest.empty();) {
    b_.context().check_cancelled();
    for (int64_t channel = 0; channel < channels_; ++channel, rest = rest.subspan(run)) {
      const int32_t zero_point = weights.quantization().zero_point(channel);
      for (const std::byte bits : rest.first(run)) {
        const int32_t weight = is_signed ? static_cast<int8_t>(bits) : static_cast<uint8_t>(bits);
        totals[channel] += std::abs(weight - zero_point);
      }
    }
  }
  const double reach = reach_of(b_.info(x_));
  // The total over a batch of matrices may be the looser of the two.
  for (const int64_t total : totals) {
    limits_.push_back(std::min(static_cast<double>(total) * reach, loose_limit_));
  }
}

double Accumulator::limit(int64_t channel) {
  if (loose_limit_ == 0 || !b_.is_constant(weights_)) return loose_limit_;
  if (limits_.empty()) read_weights();
  return limits_[channel];
}

bool Accumulator::holds(int64_t channel, double bias) {
  const double room = std::min(INT32_MAX - bias, bias - INT32_MIN);
  return loose_limit_ <= room || limit(channel) <= room;
}

bool Accumulator::holds(std::optional<ValueId> bias) {
  if (!bias && (loose_limit_ <= INT32_MAX || !b_.is_constant(weights_))) return holds(0, 0);
  if (bias) check_bias(*bias);
  if (bias && !b_.is_constant(*bias)) return false;
  const std::vector<double> biases =
      bias ? b_.read_reals(*bias) : b_.context().workspace<double>(channels_);
  for (int64_t channel = 0; channel < channels_; ++channel) {
    if (!holds(channel, biases[channel])) return false;
  }
  return true;
}

ValueIds Accumulator::narrow_operands(std::optional<ValueId> bias) const {
  if (!bias) return {x_, weights_};
  const bool is_wide = b_.type(*bias) == DataType::int64;
  return {x_, weights_, is_wide ? b_.cast(*bias, DataType::int32) : *bias};
}

// Each half of the input channels still runs on the 8-bit kernels.
ValueId Accumulator::sums_in_halves() const {
  const int64_t depth = b_.shape(weights_)[depth_axis_];
  if (depth == 1) {
    const ValueId x = centered_longs(b_, x_);
    return b_.add(plain_, {x, centered_longs(b_, weights_)});
  }
  const auto half = [&](int64_t first, int64_t count) {
    const ValueId x = slice_groups(b_, x_, depth, first, count);
    Accumulator part(b_, plain_, x, b_.slice(weights_, depth_axis_, first, count));
    return b_.cast(part.sums(std::nullopt), DataType::int64);
  };
  const ValueId first = half(0, depth / 2);
  return b_.binary(BinaryKind::add, first, half(depth / 2, depth - depth / 2));
}

ValueId Accumulator::sums(std::optional<ValueId> bias) {
  if (holds(bias)) return b_.add(plain_, narrow_operands(bias), Encoding{DataType::int32});
  if (!bias) return sums_in_halves();
  const ValueId products = b_.cast(sums(std::nullopt), DataType::int64);
  return b_.binary(BinaryKind::add, products, b_.cast(*bias, DataType::int64));
}

ValueId Accumulator::rescaled(std::optional<ValueId> bias, const Encoding& result) {
  if (holds(bias)) return b_.add(op_, narrow_operands(bias), result);
  // The operator's own checks, and then its own formula, so that no other result changes.
  op_.infer(std::array{&b_.info(x_), &b_.info(weights_)}, result);
  const Quantization& input = b_.info(x_).quantization;
  const Quantization& weights = b_.info(weights_).quantization;
  std::vector<double> multipliers(std::max<size_t>(weights.scales().size(), 1));
  for (int64_t channel = 0; channel < std::ssize(multipliers); ++channel) {
    multipliers[channel] = product_multiplier(input, weights, result.quantization, channel);
  }
  const ValueId factors = b_.reals({DataType::float32, {std::ssize(multipliers)}}, multipliers);
  const ValueId steps =
      b_.binary(BinaryKind::multiply, b_.cast(sums(bias), DataType::float32), factors);
  const Encoding whole{result.type, {1, result.quantization.zero_point()}};
  const ValueId stored = b_.relabel(b_.add(op::Quantize{}, {steps}, whole), result.quantization);
  return b_.clamp(stored, *op_.bounds());
}

ValueId add_without_wrapping(Builder& b, const Op& op, const ValueIds& operands,
                             const std::optional<Encoding>& result) {
  const auto bias = operands.size() > 2 ? std::optional(operands[2]) : std::nullopt;
  const bool rescales_bytes = is_product(op) && result && result->quantization &&
                              is_8_bit(b.type(operands[0])) && is_8_bit(b.type(operands[1])) &&
                              (!bias || b.type(*bias) == DataType::int32);
  if (!rescales_bytes) return b.add(op, operands, result);
  return Accumulator(b, op, operands[0], operands[1]).rescaled(bias, *result);
}

}  // namespace ulna::lower
