#include <array>
#include <cmath>

#include "base/data_type.hpp"
#include "base/fail.hpp"
#include "formats/onnx/operators.hpp"
#include "ops/precision.hpp"

namespace ulna::onnx {
namespace {

template <BinaryKind kind>
Term binary(const OnnxNode& c) {
  return c.input(0).apply(kind, c.input(1));
}

template <BinaryKind kind>
Term swapped(const OnnxNode& c) {
  return c.input(1).apply(kind, c.input(0));
}

/// For the operators that have an integer form.
template <BinaryKind kind>
Term quantizable(const OnnxNode& c) {
  const Term a = c.weights(0);
  const Term b = c.weights(1);
  const std::optional<Encoding> target = c.target_for(a);
  const bool folds = target && c.target_for(b) && is_precise(kind, a.info(), b.info(), *target);
  return folds ? a.apply(op::Binary{kind}, {b}, target) : binary<kind>(c);
}

template <BinaryKind kind>
Term variadic(const OnnxNode& c) {
  Term result = c.input(0);
  for (int i = 1; i < c.input_count(); ++i) result = result.apply(kind, c.input(i));
  return result;
}

Term sum(const OnnxNode& c) {
  return c.input_count() == 2 ? quantizable<BinaryKind::add>(c) : variadic<BinaryKind::add>(c);
}

Term mean(const OnnxNode& c) {
  return variadic<BinaryKind::add>(c) / c.input_count();
}

Term power(const OnnxNode& c) {
  const Term base = c.input(0);
  const Term exponent = c.input(1);
  if (base.type() == exponent.type()) return base.apply(BinaryKind::power, exponent);
  const bool fractional = !is_float(base.type()) && is_float(exponent.type());
  const Term wide = fractional ? base.cast(DataType::float64) : base.widen();
  return wide.apply(BinaryKind::power, exponent.cast(wide.type())).cast(base.type());
}

Lower mod(NodeReader& node) {
  return node.flag("fmod") ? binary<BinaryKind::remainder> : binary<BinaryKind::modulo>;
}

Lower bit_shift(NodeReader& node) {
  check_model(node.has("direction"), "it has no direction");
  return node.choice<Lower>("direction", {{"LEFT", binary<BinaryKind::shift_left>},
                                          {"RIGHT", binary<BinaryKind::shift_right>}});
}

Term where(const OnnxNode& c) {
  const std::vector<Term> choices = c.stored_alike(1, 3);
  return c.input(0).select(choices[0], choices[1]);
}

Term is_nan(const OnnxNode& c) {
  const Term x = c.input(0);
  return x.apply(BinaryKind::not_equal, x);
}

Lower is_inf(NodeReader& node) {
  const bool negative = node.flag("detect_negative", true);
  const bool positive = node.flag("detect_positive", true);
  return [=](const OnnxNode& c) {
    Term x = c.input(0);
    if (!negative && !positive) return c.scalar(DataType::boolean, 0).broadcast(x.shape());
    if (negative && positive) x = x.apply(UnaryKind::abs);
    return x.apply(BinaryKind::equal, positive ? HUGE_VAL : -HUGE_VAL);
  };
}

/// These matter only to 8-bit floats, which are refused.
void ignore_float8_attributes(NodeReader& node) {
  node.ignore("saturate");
  node.ignore("round_mode");
}

DataType required_type(NodeReader& node) {
  return data_type(ElementType{node.integer("to")});
}

Lower cast(NodeReader& node) {
  ignore_float8_attributes(node);
  return [type = required_type(node)](const OnnxNode& c) { return c.input(0).cast(type); };
}

Lower cast_like(NodeReader& node) {
  ignore_float8_attributes(node);
  node.refuse_4_bits(1);
  return [](const OnnxNode& c) { return c.input(0).cast(c.input(1).type()); };
}

Lower bit_cast(NodeReader& node) {
  node.refuse_4_bits(0);
  return [type = required_type(node)](const OnnxNode& c) {
    const Term x = c.input(0);
    if (type == DataType::boolean && size_of(x.type()) == 1) return x.cast(type);
    return x.apply(op::Reshape{x.shape()}, {}, Encoding{type});
  };
}

}  // namespace

std::span<const Operator> arithmetic_operators() {
  static constexpr auto operators = std::to_array<Operator>({
      {"Add", 7, takes(2), plain<quantizable<BinaryKind::add>>},
      {"And", 7, takes(2), plain<binary<BinaryKind::bitwise_and>>},
      {"BitCast", 26, takes(1), bit_cast},
      {"BitShift", 11, takes(2), bit_shift},
      {"BitwiseAnd", 18, takes(2), plain<binary<BinaryKind::bitwise_and>>},
      {"BitwiseOr", 18, takes(2), plain<binary<BinaryKind::bitwise_or>>},
      {"BitwiseXor", 18, takes(2), plain<binary<BinaryKind::bitwise_xor>>},
      {"Cast", 6, takes(1), cast},
      {"CastLike", 15, takes(2), cast_like},
      {"Div", 7, takes(2), plain<binary<BinaryKind::divide>>},
      {"Equal", 7, takes(2), plain<binary<BinaryKind::equal>>},
      {"Greater", 7, takes(2), plain<swapped<BinaryKind::less>>},
      {"GreaterOrEqual", 12, takes(2), plain<swapped<BinaryKind::less_equal>>},
      {"IsInf", 10, takes(1), is_inf},
      {"IsNaN", 9, takes(1), plain<is_nan>},
      {"Less", 7, takes(2), plain<binary<BinaryKind::less>>},
      {"LessOrEqual", 12, takes(2), plain<binary<BinaryKind::less_equal>>},
      {"Max", 6, takes(1, any_number), plain<variadic<BinaryKind::maximum>>},
      {"Mean", 6, takes(1, any_number), plain<mean>},
      {"Min", 6, takes(1, any_number), plain<variadic<BinaryKind::minimum>>},
      {"Mod", 10, takes(2), mod},
      {"Mul", 7, takes(2), plain<quantizable<BinaryKind::multiply>>},
      {"Or", 7, takes(2), plain<binary<BinaryKind::bitwise_or>>},
      {"Pow", 7, takes(2), plain<power>},
      {"Sub", 7, takes(2), plain<quantizable<BinaryKind::subtract>>},
      {"Sum", 6, takes(1, any_number), plain<sum>},
      {"Where", 9, takes(3), plain<where>},
      {"Xor", 7, takes(2), plain<binary<BinaryKind::bitwise_xor>>},
  });
  return operators;
}

}  // namespace ulna::onnx
