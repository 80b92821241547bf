#include <cmath>

#include <ulna/backend/formulas.hpp>
#include <ulna/backend/ops/quantization.hpp>

#include "base/tensor_info.hpp"
#include "ops/definition.hpp"
#include "ops/fixed_point/fixed_point.hpp"

namespace ulna::op {
namespace {

/// Gives the scale and zero point of each element of a tensor, in order.
class Channels {
 public:
  struct Channel {
    float scale;
    int32_t zero_point;
  };

  explicit Channels(const TensorInfo& info)
      : scales_(info.quantization.scales()),
        zero_points_(info.quantization.zero_points()),
        length_(info.shape.elements(info.quantization.axis() + 1, info.shape.rank())) {}

  Channel next() {
    if (taken_ == length_) {
      taken_ = 0;
      if (++channel_ == scales_.size()) channel_ = 0;
    }
    ++taken_;
    return {scales_[channel_], zero_points_[channel_]};
  }

 private:
  std::span<const float> scales_;
  std::span<const int32_t> zero_points_;
  /// How many neighbours share a channel.
  int64_t length_;
  int64_t taken_ = 0;
  size_t channel_ = 0;
};

}  // namespace

Results infer(const Quantize& /*op*/, const Inputs& in) {
  in.expect(1);
  check_type(in[0], in[0].type == DataType::float32);
  const ValueInfo result = in.encoded(in[0].shape);
  check_model(static_cast<bool>(result.quantization), "its result {} should be quantised", result);
  check_type(result, is_integer(result.type) && size_of(result.type) <= 4);
  for (const float scale : result.quantization.scales()) {
    check_model(scale > 0, "{} has scale {}, which should be positive", result, scale);
  }
  check_zero_points(result);
  return {result};
}

void evaluate(const Context& context, const Quantize& op, Tensors in, Tensors out) {
  Channels channels(out[0].info());
  map_elements<double>(context, in[0], out[0], [&](double x) -> double {
    const auto [scale, zero_point] = channels.next();
    const float steps = static_cast<float>(x) / scale;
    if (std::isnan(steps)) return zero_point;
    const double whole =
        op.rounding == Rounding::nearest_even ? std::rint(steps) : std::round(steps);
    return whole + zero_point;
  });
}

Results infer(const Dequantize& /*op*/, const Inputs& in) {
  in.expect(1);
  check_model(static_cast<bool>(in[0].quantization), "{} should be quantised", in[0]);
  check_zero_points(in[0]);
  return {{DataType::float32, in[0].shape}};
}

void evaluate(const Context& context, const Dequantize& /*op*/, Tensors in, Tensors out) {
  Channels channels(in[0].info());
  map_elements<double>(context, in[0], out[0], [&](double x) -> double {
    const auto [scale, zero_point] = channels.next();
    return static_cast<float>(x - zero_point) * scale;
  });
}

Results infer(const DynamicQuantize& /*op*/, const Inputs& in) {
  in.expect(1);
  check_type(in[0], in[0].type == DataType::float32);
  return {{DataType::uint8, in[0].shape}, {DataType::float32}, {DataType::uint8}};
}

void evaluate(const Context& context, const DynamicQuantize& /*op*/, Tensors in, Tensors out) {
  DynamicRange range;
  for (const float x : in[0].values<float>()) range.include(x);
  const float scale = out[1].mutable_values<float>()[0] = range.scale();
  const uint8_t zero_point = out[2].mutable_values<uint8_t>()[0] = range.zero_point();
  map_elements<double>(context, in[0], out[0], [&](double x) -> double {
    const float steps = static_cast<float>(x) / scale;
    return (std::isnan(steps) ? 0 : std::rint(steps)) + zero_point;
  });
}

Results infer(const Rescale& op, const Inputs& in) {
  in.expect(1);
  const ValueInfo result = in.encoded(in[0].shape);
  check_quantized(in[0]);
  check_quantized(result);
  check_multiplier(in[0].quantization.scale(), result);
  check_bounds(op.bounds, result.type);
  return {result};
}

void evaluate(const Context& context, const Rescale& op, Tensors in, Tensors out) {
  const int64_t input_zero = in[0].quantization().zero_point();
  const double zero_point = out[0].quantization().zero_point();
  if (op.rounding != Rounding::nearest_even) {
    const auto exact = fixed_point::tensor_rescale(op.rounding, in[0].info(), out[0].info());
    return map_elements<int64_t>(context, in[0], out[0],
                                 [&](int64_t x) { return exact(x - input_zero) + zero_point; });
  }
  // A float's 24 bits can't tell the steps of a 32-bit result apart.
  if (size_of(out[0].type()) > 2) {
    const double ratio = double{in[0].quantization().scale()} / out[0].quantization().scale();
    return map_elements<int64_t>(context, in[0], out[0], [&](int64_t x) {
      return std::rint(static_cast<double>(x - input_zero) * ratio) + zero_point;
    });
  }
  const float multiplier = multiplier_to(out[0].quantization(), in[0].quantization().scale());
  map_elements<int64_t>(context, in[0], out[0], [&](int64_t x) {
    return rescale(x - input_zero, multiplier) + zero_point;
  });
}

Results infer(const Lookup& /*op*/, const Inputs& in) {
  in.expect(2);
  check_type(in[0], is_integer(in[0].type) && size_of(in[0].type) <= 2);
  check_shape(in[1], {is_8_bit(in[0].type) ? 256 : 65536});
  check_not_per_channel(in[1]);
  return {in[1].with(in[0].shape)};
}

void evaluate(const Context& context, const Lookup& /*op*/, Tensors in, Tensors out) {
  const auto lowest = static_cast<int64_t>(lowest_value(in[0].type()));
  Appender appender(out[0]);
  for (const int64_t x : load_all<int64_t>(context, in[0])) appender.append(in[1], x - lowest);
}

Results infer(const LookupPair& /*op*/, const Inputs& in) {
  in.expect(3);
  for (size_t i = 0; i < in.size(); ++i) check_type(in[i], is_8_bit(in[i].type));
  check_shape(in[1], in[0].shape);
  check_shape(in[2], {256, 256});
  check_not_per_channel(in[2]);
  return {in[2].with(in[0].shape)};
}

void evaluate(const Context& /*context*/, const LookupPair& /*op*/, Tensors in, Tensors out) {
  const auto* rows = reinterpret_cast<const uint8_t*>(in[0].bytes().data());
  const auto* columns = reinterpret_cast<const uint8_t*>(in[1].bytes().data());
  const std::byte* table = in[2].bytes().data();
  for (std::byte& result : out[0].mutable_bytes()) result = table[*rows++ * 256 + *columns++];
}

Family quantization_family() {
  return family_of<Quantize, Dequantize, DynamicQuantize, Rescale, Lookup, LookupPair>();
}

}  // namespace ulna::op
