#include "formats/common/accumulator.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include <ulna/backend/formulas.hpp>

#include "base/data_type.hpp"
#include "base/fail.hpp"
#include "graph/axes.hpp"
#include "ops/precision.hpp"

namespace ulna::lower {
namespace {

constexpr double byte_reach = 255;

bool is_product(const Op& op) {
  return op.is<op::Conv>() || op.is<op::TransposedConv>() || op.is<op::MatMul>();
}

Op without_epilogue(const Op& op) {
  return op.with(Bounds{}).with({"rounding", std::string_view("nearest_even")});
}

Term narrow_bias(Term bias) {
  return bias && bias.type() == DataType::int64 ? bias.cast(DataType::int32) : bias;
}

/// The steps from each zero point, in int64.
Term centered_longs(Term x) {
  const Quantization& quantization = x.quantization();
  const Term wide = x.cast(DataType::int64);
  if (!quantization) return wide;
  const std::span<const int32_t> stored = quantization.zero_points();
  const Shape shape = along_axis(x.rank(), std::max(quantization.axis(), 0), std::ssize(stored));
  const std::vector<int64_t> zero_points(stored.begin(), stored.end());
  return wide - x.integers({DataType::int64, shape}, zero_points);
}

/// `count` channels from `first` in each of the groups of `depth` along the last axis.
Term slice_groups(Term x, int64_t depth, int64_t first, int64_t count) {
  Extents shape = x.shape();
  shape[shape.rank() - 1] = shape.back() / depth * count;
  const Term rows = x.reshape({x.elements() / depth, depth});
  return rows.slice(1, first, count).reshape(shape);
}

}  // namespace

Accumulator::Accumulator(Op op, Term x, Term weights)
    : op_(std::move(op)), plain_(without_epilogue(op_)), x_(x), weights_(weights) {
  const std::array operands{&x.info(), &weights.info()};
  const Extents result = plain_.infer(operands, Encoding{DataType::int32}).front().shape;
  const Extents& shape = weights.shape();
  const auto* matrices = op_.as<op::MatMul>();
  depth_axis_ = shape.rank() - 1;
  if (matrices) channel_axis_ = shape.rank() - 2;
  if (matrices && !matrices->transposed_b) std::swap(channel_axis_, depth_axis_);
  channels_ = result.back();
  if (result.elements() == 0) return;
  const Extent length = matrices ? shape[depth_axis_] : shape.elements() / channels_;
  // A length that moves is held to a bound, which still leaves half of an int32 for a bias.
  constexpr int64_t bound = int64_t{1} << 14;
  const int64_t longest = length.moves() && length <= bound ? bound : int64_t{length};
  loose_limit_ = static_cast<double>(longest) * reach_of(x.encoding()) * byte_reach;
}

void Accumulator::check_bias(Term bias) const {
  check_model(bias.shape() == Shape{channels_}, "{} should have shape [{}]", bias.info(),
              channels_);
}

void Accumulator::read_weights() {
  const Tensor weights = weights_.builder().read(weights_);
  const Shape& shape = weights.shape();
  const int64_t run = shape.elements(channel_axis_ + 1, shape.rank());
  const bool is_signed = weights.type() == DataType::int8;
  std::vector<int64_t> totals = x_.context().workspace<int64_t>(channels_);
  for (std::span rest = weights.bytes(); !rest.empty();) {
    x_.context().check_cancelled();
    for (int64_t channel = 0; channel < channels_; ++channel, rest = rest.subspan(run)) {
      const int32_t zero_point = weights.quantization().zero_point(channel);
      for (const std::byte bits : rest.first(run)) {
        const int32_t weight = is_signed ? static_cast<int8_t>(bits) : static_cast<uint8_t>(bits);
        totals[channel] += std::abs(weight - zero_point);
      }
    }
  }
  const double reach = reach_of(x_.encoding());
  // The total over a batch of matrices may be the looser of the two.
  for (const int64_t total : totals) {
    limits_.push_back(std::min(static_cast<double>(total) * reach, loose_limit_));
  }
}

double Accumulator::limit(int64_t channel) {
  if (loose_limit_ == 0 || !weights_.is_constant()) return loose_limit_;
  if (limits_.empty()) read_weights();
  return limits_[channel];
}

bool Accumulator::holds(int64_t channel, double bias) {
  const double room = std::min(INT32_MAX - bias, bias - INT32_MIN);
  return loose_limit_ <= room || limit(channel) <= room;
}

bool Accumulator::holds(Term bias) {
  if (!bias && (loose_limit_ <= INT32_MAX || !weights_.is_constant())) return holds(0, 0);
  if (bias) check_bias(bias);
  if (bias && !bias.is_constant()) return false;
  const std::vector<double> biases =
      bias ? bias.read_reals() : x_.context().workspace<double>(channels_);
  for (int64_t channel = 0; channel < channels_; ++channel) {
    if (!holds(channel, biases[channel])) return false;
  }
  return true;
}

// Each half of the input channels still runs on the 8-bit kernels.
Term Accumulator::sums_in_halves() const {
  const int64_t depth = weights_.extent(depth_axis_);
  if (depth == 1) return centered_longs(x_).apply(plain_, {centered_longs(weights_)});
  const auto half = [&](int64_t first, int64_t count) {
    const Term x = slice_groups(x_, depth, first, count);
    Accumulator part(plain_, x, weights_.slice(depth_axis_, first, count));
    return part.sums().cast(DataType::int64);
  };
  return half(0, depth / 2) + half(depth / 2, depth - depth / 2);
}

Term Accumulator::sums(Term bias) {
  if (holds(bias))
    return x_.apply(plain_, {weights_, narrow_bias(bias)}, Encoding{DataType::int32});
  if (!bias) return sums_in_halves();
  return sums().cast(DataType::int64) + bias.cast(DataType::int64);
}

Term Accumulator::rescaled(Term bias, const Encoding& result) {
  if (holds(bias)) return x_.apply(op_, {weights_, narrow_bias(bias)}, result);
  // The operator's own checks, and then its own formula, so that no other result changes.
  op_.infer(std::array{&x_.info(), &weights_.info()}, result);
  const Quantization& input = x_.quantization();
  const Quantization& weights = weights_.quantization();
  std::vector<double> multipliers(std::max<size_t>(weights.scales().size(), 1));
  for (int64_t channel = 0; channel < std::ssize(multipliers); ++channel) {
    multipliers[channel] = product_multiplier(input, weights, result.quantization, channel);
  }
  const Term totals = sums(bias).cast(DataType::float32);
  const Term steps = totals * totals.constant({std::ssize(multipliers)}, multipliers);
  const Encoding whole{result.type, {1, result.quantization.zero_point()}};
  const Term stored = steps.apply(op::Quantize{}, {}, whole).relabel(result.quantization);
  return stored.clamp(*op_.bounds());
}

Term apply_without_wrapping(const Op& op, Term x, Term weights, Term bias,
                            const std::optional<Encoding>& result) {
  const bool rescales_bytes = is_product(op) && result && result->quantization &&
                              is_8_bit(x.type()) && is_8_bit(weights.type()) &&
                              (!bias || bias.type() == DataType::int32);
  return rescales_bytes ? Accumulator(op, x, weights).rescaled(bias, *result)
                        : x.apply(op, {weights, bias}, result);
}

}  // namespace ulna::lower
