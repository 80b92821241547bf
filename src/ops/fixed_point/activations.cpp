#include "ops/fixed_point/activations.hpp"

#include <numbers>

#include "base/data_type.hpp"
#include "base/enum_names.hpp"
#include "base/fail.hpp"
#include "ops/fixed_point/functions.hpp"
#include "ops/support/portable_math.hpp"

namespace ulna::fixed_point {
namespace {

using Stored = std::function<int64_t(int32_t)>;
using Real = std::function<float(float)>;

/// One side of an activation.
struct Scale {
  explicit Scale(const Encoding& encoding)
      : step(encoding.quantization.scale()),
        zero(encoding.quantization.zero_point()),
        range{real(static_cast<int32_t>(lowest_value(encoding.type))),
              real(static_cast<int32_t>(highest_value(encoding.type)))} {}

  float real(int32_t stored) const { return step * static_cast<float>(stored - zero); }
  /// From a whole number of steps, which may be anything.
  int64_t stored(float steps) const {
    return static_cast<int64_t>(steps > -0x1p30F ? std::min(steps, 0x1p30F) : -0x1p30F) + zero;
  }

  float step;
  int32_t zero;
  Segments::Range<float> range;
};

/// What a correctly rounded libm gives in float32.
float single(double (*function)(double), float x) {
  return static_cast<float>(function(x));
}

float gelu(float x) {
  const float argument = x * -static_cast<float>(std::numbers::sqrt2 / 2);
  return 0.5F * x * static_cast<float>(1 - portable::erf(argument));
}

float gelu_tanh(float x) {
  constexpr auto factor = static_cast<float>(std::numbers::sqrt2 * std::numbers::inv_sqrtpi);
  return 0.5F * x * (1 + single(portable::tanh, factor * (x + 0.044715F * x * x * x)));
}

/// The functions that LiteRT tabulates from floats.
Real real_function(UnaryKind kind, const Scale& out) {
  switch (kind) {
    case UnaryKind::exp: return [](float x) { return single(portable::exp, x); };
    case UnaryKind::tanh: return [](float x) { return single(portable::tanh, x); };
    case UnaryKind::sigmoid: return [](float x) { return 1 / (1 + single(portable::exp, -x)); };
    case UnaryKind::elu: return [](float x) { return x < 0 ? single(portable::expm1, x) : x; };
    case UnaryKind::gelu: return gelu;
    case UnaryKind::gelu_tanh: return gelu_tanh;
    case UnaryKind::log:
      return [out](float x) { return x > 0 ? single(portable::log, x) : out.range.lowest; };
    case UnaryKind::rsqrt:
      return [out](float x) { return x > 0 ? 1 / std::sqrt(x) : INT16_MAX * out.step; };
    default:
      fail(ErrorKind::unsupported, "{} is not implemented for quantised input", name_of(kind));
  }
}

Stored sampled(const Real& function, const Scale& in, const Scale& out) {
  return [=](int32_t x) { return out.stored(std::round(function(in.real(x)) * (1 / out.step))); };
}

Stored interpolated(const Real& function, const Scale& in, const Scale& out) {
  const Segments segments(FunctionRef<float(float)>(function), in.range, out.range);
  return [segments](int32_t x) { return segments(static_cast<int16_t>(x)); };
}

Stored leaky_relu(float alpha, const Scale& in, const Scale& out) {
  const Multiplier above = quantize_multiplier(double{in.step} / out.step);
  const Multiplier below = quantize_multiplier(std::abs(double{in.step} * alpha / out.step));
  return [=](int32_t stored) {
    const int32_t x = stored - in.zero;
    const int64_t magnitude = rescale(x, x < 0 ? below : above);
    return (x < 0 && alpha < 0 ? -magnitude : magnitude) + out.zero;
  };
}

Stored absolute(const Scale& in, const Scale& out) {
  const Multiplier multiplier = quantize_multiplier(double{in.step} / out.step);
  return [=](int32_t x) { return int64_t{rescale(std::abs(x - in.zero), multiplier)} + out.zero; };
}

Stored square_root(const Scale& in, const Scale& out) {
  return [=](int32_t x) { return out.stored(std::sqrt(std::max(in.real(x), 0.0F)) / out.step); };
}

Stored narrow_reciprocal_sqrt(const Scale& in, const Scale& out) {
  constexpr int extra_bits = 20;
  const Multiplier multiplier = quantize_multiplier(1.0 / (std::sqrt(in.step) * out.step));
  return [=](int32_t x) -> int64_t {
    if (x <= in.zero) return INT32_MAX;
    const Multiplier root = reciprocal_sqrt(x - in.zero);
    const int32_t whole = rescale(1, {root.mantissa, root.exponent + extra_bits});
    return int64_t{rescale(whole, {multiplier.mantissa, multiplier.exponent - extra_bits})} +
           out.zero;
  };
}

/// All in 16 bits: the input with 7 more bits, times a gate from 0 to 1.
Stored hard_swish(const Scale& in, const Scale& out) {
  const auto narrow = [](int64_t x) -> int32_t { return saturate<int16_t>(x); };
  const auto times = [narrow](int32_t x, Multiplier multiplier) {
    return narrow((x * narrow((int64_t{multiplier.mantissa} + 0x8000) >> 16) + 0x4000) >> 15);
  };
  const float fine_step = in.step / 128;
  const Multiplier to_output = quantize_multiplier(fine_step / out.step);
  const Multiplier to_gate = quantize_multiplier(fine_step / (3.0F / 32768));
  return [=](int32_t stored) {
    const int32_t x = (stored - in.zero) * 128;
    const int left = to_gate.exponent;
    int32_t gate = times(left > 0 ? narrow(shift_left(x, left - 1)) : x, to_gate);
    gate = left > 0 ? narrow(int64_t{gate} * 2) : shift_right(gate, -left);
    const int32_t y = ((gate + 0x8000) >> 1) * times(x, to_output) / 0x8000;
    const int shift = to_output.exponent;
    return int64_t{shift > 0 ? shift_left(y, shift) : shift_right(y, -shift)} + out.zero;
  };
}

/// The sigmoid of `index / 24` in Q0.16, raised by half of the sag in the segment after it.
int64_t sigmoid_knot(int64_t index) {
  if (index == 255) return 0xFFFF;
  const auto sigmoid = [](double place) { return 65536 / (1 + portable::exp(-place / 24)); };
  const auto place = static_cast<double>(index);
  const double sag = sigmoid(place + 0.5) - (sigmoid(place) + sigmoid(place + 1)) / 2;
  return std::llround(sigmoid(place) + sag / 2);
}

/// Sigmoid and tanh from 16 bits to Q0.15, which interpolate between the same knots.
Stored wide_sigmoid(bool tanh, const Scale& in) {
  static const auto knots = [] {
    std::array<int64_t, 256> all{};
    for (size_t i = 0; i < all.size(); ++i) all[i] = sigmoid_knot(static_cast<int64_t>(i));
    return all;
  }();
  // The input goes to units of 1 / (3 * 4096). A step near enough to Q3.12's is taken for that.
  const std::optional<int> exponent = near_power_of_two(in.step);
  const bool usual = exponent == -12 || (tanh && exponent == -11);
  double real = std::min((usual ? std::ldexp(1.0, *exponent) : in.step) * 4096 * 3, 0x1p30);
  int shift = 0;
  for (; real <= 32767.0 / 2 && shift <= 30; ++shift) real *= 2;
  const auto multiplier = static_cast<int64_t>(real);

  return [=](int32_t stored) -> int64_t {
    const int64_t x = (stored * multiplier + (int64_t{1} << shift) / 2) >> shift;
    const int bits = tanh ? 8 : 9;
    const int64_t segment = std::abs(x) >> bits;
    int64_t y = tanh ? 0xFFFF << 8 : 0x7FFF << 10;
    if (segment < 255) {
      const int64_t along = std::abs(x) - (segment << bits);
      y = (knots[segment] << bits) + along * (knots[segment + 1] - knots[segment]);
    }
    if (tanh) return ((x >= 0 ? y - (1 << 23) : (1 << 23) - y - 1) + (1 << 7)) >> 8;
    return ((x >= 0 ? y : (1 << 25) - y - 1) + (1 << 9)) >> 10;
  };
}

}  // namespace

Stored activation(const op::Unary& unary, const Encoding& input, const Encoding& output) {
  const Scale in(input);
  const Scale out(output);
  const UnaryKind kind = unary.kind;
  if (kind == UnaryKind::leaky_relu) return leaky_relu(unary.alpha, in, out);
  if (kind == UnaryKind::abs) return absolute(in, out);
  if (kind == UnaryKind::sqrt) return square_root(in, out);
  if (is_8_bit(input.type)) {
    if (kind == UnaryKind::hard_swish) return hard_swish(in, out);
    if (kind == UnaryKind::rsqrt) return narrow_reciprocal_sqrt(in, out);
    return sampled(real_function(kind, out), in, out);
  }
  if (kind == UnaryKind::sigmoid || kind == UnaryKind::tanh) {
    check_model(in.zero == 0 && out.zero == 0 && near_power_of_two(out.step) == -15,
                "16-bit {} needs zero points of 0, and an output scale of 1/32768", name_of(kind));
    return wide_sigmoid(kind == UnaryKind::tanh, in);
  }
  return interpolated(real_function(kind, out), in, out);
}

}  // namespace ulna::fixed_point
