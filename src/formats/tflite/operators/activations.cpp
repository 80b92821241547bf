#include "ops/fixed_point/activations.hpp"

#include "formats/tflite/operators/tables.hpp"

namespace ulna::tflite {
namespace {

/// A function of one element, which for quantised input is a table.
Term apply(const TfliteNode& node, const op::Unary& unary) {
  const Term x = node.input(0);
  if (!x.quantization()) return x.apply(unary);
  const Encoding input = x.encoding();
  const Encoding result = node.encoding();
  require_quantized(input);
  require_quantized(result);
  check_model(result.type == input.type, "{} input can't give {}", input.type, result.type);
  return look_up(x, result, Key{}.with("unary", unary.kind, unary.alpha),
                 fixed_point::activation(unary, input, result));
}

template <UnaryKind Kind>
Term unary(const TfliteNode& node) {
  return apply(node, {Kind});
}

Term elu(const TfliteNode& node) {
  return apply(node, {UnaryKind::elu, 1});
}

Term gelu(const TfliteNode& node) {
  return apply(node, {node.settings.flag("approximate") ? UnaryKind::gelu_tanh : UnaryKind::gelu});
}

Term leaky_relu(const TfliteNode& node) {
  return apply(node, {UnaryKind::leaky_relu, node.settings.real("alpha")});
}

Term square(const TfliteNode& node) {
  return node.input(0) * node.input(0);
}

Term clamp_to(const TfliteNode& node, const Bounds& real) {
  const Term x = node.input(0);
  const Encoding result = node.encoding();
  const Bounds bounds = stored_bounds(real, result);
  if (x.encoding() == result) return x.clamp(bounds);
  require_quantized(x.encoding());
  require_quantized(result);
  const auto same = fixed_point::activation({UnaryKind::leaky_relu, 1}, x.encoding(), result);
  return look_up(x, result, Key{}.with("clamp", real.min, real.max), [=](int32_t value) {
    return static_cast<int64_t>(std::clamp<double>(same(value), bounds.min, bounds.max));
  });
}

template <Activation Kind>
Term relu(const TfliteNode& node) {
  return clamp_to(node, real_bounds(Kind));
}

Term relu_0_to_1(const TfliteNode& node) {
  return clamp_to(node, {0, 1});
}

Term prelu(const TfliteNode& node) {
  const Term x = node.input(0);
  if (is_float(x.type())) return x.apply(BinaryKind::prelu, node.real_input(1).cast(x.type()));
  const Encoding result = node.encoding();
  require_quantized(x.encoding());
  require_quantized(result);
  const Term stored_slopes = node.input(1);
  const Term slopes = stored_slopes.cast(x.type()).relabel(stored_slopes.quantization());
  const Term below =
      x.apply(op::Binary{BinaryKind::multiply, {}, Rounding::fixed_point}, {slopes}, result);
  const op::Unary identity{UnaryKind::leaky_relu, 1};
  const Term above = look_up(x, result, Key{}.with("identity"),
                             fixed_point::activation(identity, x.encoding(), result));
  return (x.relabel({}) < x.quantization().zero_point()).select(below, above);
}

template <bool Logarithm>
Term softmax(const TfliteNode& node) {
  const Term x = node.input(0);
  const op::Softmax softmax{x.axis(-1), Logarithm ? 1 : node.settings.real("beta"), Logarithm,
                            usual_rounding(x)};
  return x.apply(softmax, {}, node.encoding());
}

}  // namespace

std::vector<Rule> activation_rules() {
  using namespace types;
  using enum UnaryKind;
  return {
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
}

}  // namespace ulna::tflite
