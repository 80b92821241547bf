#include "ops/fixed_point/activations.hpp"

#include "base/data_type.hpp"
#include "formats/common/axes.hpp"
#include "formats/tflite/operators/tables.hpp"

namespace ulna::tflite {
namespace {

/// A function of one element, which for quantised input is a table.
void apply(Call& call, const op::Unary& unary) {
  Builder& b = call.b;
  const ValueId x = call.input(0);
  if (!b.info(x).quantization) {
    call.set_output(b.add(unary, {x}));
    return;
  }
  const Encoding input = b.encoding(x);
  const Encoding result = call.encoding();
  require_quantized(input);
  require_quantized(result);
  check_model(result.type == input.type, "{} input can't give {}", input.type, result.type);
  call.set_output(look_up(b, x, result, Key{}.with("unary", unary.kind, unary.alpha),
                          fixed_point::activation(unary, input, result)));
}

template <UnaryKind Kind>
void unary(Call& call) {
  apply(call, {Kind});
}

void elu(Call& call) {
  apply(call, {UnaryKind::elu, 1});
}

void gelu(Call& call) {
  apply(call, {call.settings.flag("approximate") ? UnaryKind::gelu_tanh : UnaryKind::gelu});
}

void leaky_relu(Call& call) {
  apply(call, {UnaryKind::leaky_relu, call.settings.real("alpha")});
}

void square(Call& call) {
  const ValueId x = call.input(0);
  call.set_output(call.b.binary(BinaryKind::multiply, x, x));
}

void clamp_to(Call& call, const Bounds& real) {
  Builder& b = call.b;
  const ValueId x = call.input(0);
  const Encoding result = call.encoding();
  const Bounds bounds = stored_bounds(real, result);
  if (b.encoding(x) == result) {
    call.set_output(b.clamp(x, bounds));
    return;
  }
  require_quantized(b.encoding(x));
  require_quantized(result);
  const auto same = fixed_point::activation({UnaryKind::leaky_relu, 1}, b.encoding(x), result);
  call.set_output(
      look_up(b, x, result, Key{}.with("clamp", real.min, real.max), [=](int32_t value) {
        return static_cast<int64_t>(std::clamp<double>(same(value), bounds.min, bounds.max));
      }));
}

template <Activation Kind>
void relu(Call& call) {
  clamp_to(call, real_bounds(Kind));
}

void relu_0_to_1(Call& call) {
  clamp_to(call, {0, 1});
}

void prelu(Call& call) {
  Builder& b = call.b;
  const ValueId x = call.input(0);
  if (is_float(b.type(x))) {
    call.set_output(b.binary(BinaryKind::prelu, x, b.cast(call.real_input(1), b.type(x))));
    return;
  }
  const Encoding result = call.encoding();
  require_quantized(b.encoding(x));
  require_quantized(result);
  const ValueId stored_slopes = call.input(1);
  const ValueId slopes =
      b.relabel(b.cast(stored_slopes, b.type(x)), b.info(stored_slopes).quantization);
  const ValueId below =
      b.add(op::Binary{BinaryKind::multiply, {}, Rounding::fixed_point}, {x, slopes}, result);
  const op::Unary identity{UnaryKind::leaky_relu, 1};
  const ValueId above = look_up(b, x, result, Key{}.with("identity"),
                                fixed_point::activation(identity, b.encoding(x), result));
  const double zero = b.info(x).quantization.zero_point();
  call.set_output(b.select(b.binary(BinaryKind::less, b.relabel(x, {}), zero), below, above));
}

template <bool Logarithm>
void softmax(Call& call) {
  Builder& b = call.b;
  const ValueId x = call.input(0);
  const op::Softmax softmax{lower::checked_axis(-1, b.rank(x)),
                            Logarithm ? 1 : call.settings.real("beta"), Logarithm,
                            usual_rounding(b, x)};
  call.set_output(b.add(softmax, {x}, call.encoding()));
}

}  // namespace

std::span<const Rule> activation_rules() {
  using namespace types;
  using enum UnaryKind;
  static constexpr Rule rules[] = {
      {"ABS", 5, floats | i8 | i16 | i32, unary<abs>},
      {"CEIL", 1, floats, unary<ceil>},
      {"COS", 2, floats, unary<cos>},
      {"ELU", 1, floats | i8, tflite::elu},
      {"EXP", 2, floats | i8 | i16, unary<exp>},
      {"FLOOR", 1, floats, unary<floor>},
      {"GELU", 3, floats | quantized, tflite::gelu},
      {"HARD_SWISH", 1, floats | i8 | u8, unary<hard_swish>},
      {"LEAKY_RELU", 2, floats | quantized, tflite::leaky_relu},
      {"LOG", 2, floats | i8 | i16, unary<log>},
      {"LOGICAL_NOT", 1, boolean, unary<bitwise_not>},
      {"LOGISTIC", 3, floats | quantized, unary<sigmoid>},
      {"LOG_SOFTMAX", 2, floats | i8 | u8, softmax<true>},
      {"NEG", 1, floats | indices, unary<negate>},
      {"PRELU", 1, floats | quantized, prelu},
      {"RELU", 3, floats | quantized, relu<Activation::relu>},
      {"RELU6", 3, floats | quantized, relu<Activation::relu6>},
      {"RELU_0_TO_1", 1, floats | i8 | u8, relu_0_to_1},
      {"RELU_N1_TO_1", 1, floats | i8 | u8, relu<Activation::relu_n1_to_1>},
      {"ROUND", 1, floats, unary<round>},
      {"RSQRT", 3, floats | i8 | i16, unary<rsqrt>},
      {"SIGN", 2, floats | f64 | i32, unary<sign>},
      {"SIN", 2, floats, unary<sin>},
      {"SOFTMAX", 4, floats | quantized, softmax<false>},
      {"SQRT", 2, floats | i8 | i16, unary<sqrt>},
      {"SQUARE", 1, floats, square},
      {"TANH", 3, floats | quantized, unary<tanh>},
  };
  return rules;
}

}  // namespace ulna::tflite
