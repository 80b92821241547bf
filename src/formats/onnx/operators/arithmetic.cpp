#include <cmath>

#include "base/fail.hpp"
#include "formats/onnx/rules.hpp"
#include "ops/precision.hpp"

namespace ulna::onnx {
namespace {

template <BinaryKind kind>
Term binary(const OnnxNode& node) {
  return node.input(0).apply(kind, node.input(1));
}

template <BinaryKind kind>
Term swapped(const OnnxNode& node) {
  return node.input(1).apply(kind, node.input(0));
}

/// For the operators that have an integer form.
template <BinaryKind kind>
Term quantizable(const OnnxNode& node) {
  const Term a = node.weights(0);
  const Term b = node.weights(1);
  const std::optional<Encoding> target = node.target_for(a);
  const bool folds =
      target && node.target_for(b) && is_precise(kind, a.encoding(), b.encoding(), *target);
  return folds ? a.apply(op::Binary{kind}, {b}, target) : binary<kind>(node);
}

template <BinaryKind kind>
Term variadic(const OnnxNode& node) {
  Term result = node.input(0);
  for (int i = 1; i < node.input_count(); ++i) result = result.apply(kind, node.input(i));
  return result;
}

Term sum(const OnnxNode& node) {
  return node.input_count() == 2 ? quantizable<BinaryKind::add>(node)
                                 : variadic<BinaryKind::add>(node);
}

Term mean(const OnnxNode& node) {
  return variadic<BinaryKind::add>(node) / node.input_count();
}

Term power(const OnnxNode& node) {
  const Term base = node.input(0);
  const Term exponent = node.input(1);
  if (base.type() == exponent.type()) return base.apply(BinaryKind::power, exponent);
  const bool fractional = !is_float(base.type()) && is_float(exponent.type());
  const Term wide = fractional ? base.cast(DataType::float64) : base.widen();
  return wide.apply(BinaryKind::power, exponent.cast(wide.type())).cast(base.type());
}

Lower mod(NodeReader& reader) {
  return reader.flag("fmod") ? binary<BinaryKind::remainder> : binary<BinaryKind::modulo>;
}

Lower bit_shift(NodeReader& reader) {
  check_model(reader.has("direction"), "it has no direction");
  return reader.choice<Lower>("direction", {{"LEFT", binary<BinaryKind::shift_left>},
                                            {"RIGHT", binary<BinaryKind::shift_right>}});
}

Term where(const OnnxNode& node) {
  const std::vector<Term> choices = node.stored_alike(1, 3);
  return node.input(0).select(choices[0], choices[1]);
}

Term is_nan(const OnnxNode& node) {
  const Term x = node.input(0);
  return x.apply(BinaryKind::not_equal, x);
}

Lower is_inf(NodeReader& reader) {
  const bool negative = reader.flag("detect_negative", true);
  const bool positive = reader.flag("detect_positive", true);
  return [=](const OnnxNode& node) {
    Term x = node.input(0);
    if (!negative && !positive) return node.scalar(DataType::boolean, 0).broadcast(x.shape());
    if (negative && positive) x = x.apply(UnaryKind::abs);
    return x.equals(positive ? HUGE_VAL : -HUGE_VAL);
  };
}

Lower equal(NodeReader& reader) {
  // Equal strings have equal numbers.
  if (reader.operand(0).carried == DataType::string) {
    for (const int index : {0, 1}) reader.expect_carried(index, DataType::string);
  }
  return binary<BinaryKind::equal>;
}

}  // namespace

std::vector<Rule> arithmetic_rules() {
  return {
      {"Add", 7, takes(2), plain<quantizable<BinaryKind::add>>},
      {"And", 7, takes(2), plain<binary<BinaryKind::bitwise_and>>},
      {"BitShift", 11, takes(2), bit_shift},
      {"BitwiseAnd", 18, takes(2), plain<binary<BinaryKind::bitwise_and>>},
      {"BitwiseOr", 18, takes(2), plain<binary<BinaryKind::bitwise_or>>},
      {"BitwiseXor", 18, takes(2), plain<binary<BinaryKind::bitwise_xor>>},
      {"Div", 7, takes(2), plain<binary<BinaryKind::divide>>},
      {"Equal", 7, takes(2), equal},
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
  };
}

}  // namespace ulna::onnx
