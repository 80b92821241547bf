#include <cmath>

#include "formats/common/formulas.hpp"
#include "formats/tflite/node.hpp"
#include "formats/tflite/operators/complex.hpp"

// TensorFlow's own operators, which the converter leaves where TFLite lacks a function or a type.
// These have no attributes but their types.

namespace ulna::tflite {
namespace {

Term operand(const TfliteNode& node, int index) {
  return node.input(index).relabel({});
}

template <UnaryKind Kind>
Term function(const TfliteNode& node) {
  return operand(node, 0).apply(Kind);
}

template <BinaryKind Kind>
Term function(const TfliteNode& node) {
  return operand(node, 0).apply(Kind, operand(node, 1));
}

template <Term (*Formula)(Term)>
Term function(const TfliteNode& node) {
  return Formula(node.input(0).widen()).cast(node.encoding().type);
}

Term not_a_number(Term x) {
  return x.apply(BinaryKind::not_equal, x);
}

Term infinite(Term x) {
  return x.apply(UnaryKind::abs).equals(HUGE_VAL);
}

Term is_bounded(Term x) {
  return x.apply(UnaryKind::abs) < HUGE_VAL;
}

Term softsign(Term x) {
  return x / (x.apply(UnaryKind::abs) + 1);
}

Term selu(Term x) {
  return x.apply(op::Unary{UnaryKind::elu, 1.67326319F}) * 1.05070102F;
}

template <BinaryKind Kind>
Term sum_of_any(const TfliteNode& node) {
  if (!is_complex(node.declared_input(0))) return function<Kind>(node);
  return Complex::of_parts(
      Complex(node.input(0)).parts().apply(Kind, Complex(node.input(1)).parts()));
}

Term product_of_any(const TfliteNode& node) {
  if (!is_complex(node.declared_input(0))) return function<BinaryKind::multiply>(node);
  return Complex(node.input(0)) * Complex(node.input(1));
}

/// 0 wherever the second operand is.
template <BinaryKind Kind>
Term without_nan(const TfliteNode& node) {
  const Term y = node.input(1);
  return y.equals(0).select(y.scalar(0), function<Kind>(node));
}

Term clip_by_value(const TfliteNode& node) {
  return operand(node, 0)
      .apply(BinaryKind::minimum, operand(node, 2))
      .apply(BinaryKind::maximum, operand(node, 1));
}

Term make_complex(const TfliteNode& node) {
  return Complex::of(node.input(0), node.input(1));
}

Term conjugate(const TfliteNode& node) {
  const Complex z(node.input(0));
  return Complex::of(z.real(), z.imaginary().apply(UnaryKind::negate));
}

Term angle(const TfliteNode& node) {
  const Complex z(node.input(0));
  return z.imaginary().apply(BinaryKind::atan2, z.real());
}

template <bool Inverse>
Term fft(const TfliteNode& node) {
  return Complex::of_parts(Complex(node.input(0)).parts().apply(op::Fourier{Inverse}));
}

int64_t transform_length(const TfliteNode& node) {
  const int64_t length = node.known_integer(1);
  check_model(length > 0, "it can't have a transform of length {}", length);
  return length;
}

Term rfft(const TfliteNode& node) {
  const Term x = node.input(0);
  return Complex::of_parts(x.pad(-1, 0, transform_length(node) - x.extent(-1))
                               .unsqueeze(-1)
                               .apply(op::Fourier{.one_sided = true, .real = true}));
}

Term irfft(const TfliteNode& node) {
  return lower::inverse_real_fourier(Complex(node.input(0)).parts(), transform_length(node))
      .squeeze(-1);
}

}  // namespace

std::vector<Rule> flex_rules() {
  using namespace types;
  using enum UnaryKind;
  using Kind = BinaryKind;
  constexpr Types reals = floats | f64;
  constexpr Types integers = quantized | indices | u16 | u32;
  constexpr Types numbers = reals | integers;
  std::vector<Rule> rules{
      {"FlexAcos", 1, reals, function<acos>},
      {"FlexAcosh", 1, reals, function<acosh>},
      {"FlexAddV2", 1, numbers | complex, sum_of_any<Kind::add>},
      {"FlexAngle", 1, complex, angle},
      {"FlexAsin", 1, reals, function<asin>},
      {"FlexAsinh", 1, reals, function<asinh>},
      {"FlexAtan", 1, reals, function<atan>},
      {"FlexAtanh", 1, reals, function<atanh>},
      {"FlexBitwiseAnd", 1, integers, function<Kind::bitwise_and>},
      {"FlexBitwiseOr", 1, integers, function<Kind::bitwise_or>},
      {"FlexClipByValue", 1, numbers, clip_by_value},
      {"FlexComplex", 1, f32, make_complex},
      {"FlexConj", 1, complex, conjugate},
      {"FlexCosh", 1, reals, function<cosh>},
      {"FlexDivNoNan", 1, reals, without_nan<Kind::divide>},
      {"FlexErf", 1, reals, function<erf>},
      {"FlexExp", 1, reals, function<exp>},
      {"FlexExpm1", 1, reals, function<lower::expm1>},
      {"FlexFFT", 1, complex, fft<false>},
      {"FlexFloorDiv", 1, numbers, function<Kind::floor_divide>},
      {"FlexFloorMod", 1, numbers, function<Kind::modulo>},
      {"FlexIFFT", 1, complex, fft<true>},
      {"FlexIRFFT", 1, complex, irfft},
      {"FlexInvert", 1, integers, function<bitwise_not>},
      {"FlexIsFinite", 1, reals, function<is_bounded>},
      {"FlexIsInf", 1, reals, function<infinite>},
      {"FlexIsNan", 1, reals, function<not_a_number>},
      {"FlexLog", 1, reals, function<log>},
      {"FlexLog1p", 1, reals, function<lower::log1p>},
      {"FlexMaximum", 1, numbers, function<Kind::maximum>},
      {"FlexMinimum", 1, numbers, function<Kind::minimum>},
      {"FlexMul", 1, numbers | complex, product_of_any},
      {"FlexMulNoNan", 1, reals, without_nan<Kind::multiply>},
      {"FlexPow", 1, reals | indices, function<Kind::power>},
      {"FlexRFFT", 1, f32, rfft},
      {"FlexRealDiv", 1, reals, function<Kind::divide>},
      {"FlexReciprocal", 1, reals, function<reciprocal>},
      {"FlexRint", 1, reals, function<round>},
      {"FlexSelu", 1, reals, function<selu>},
      {"FlexSinh", 1, reals, function<sinh>},
      {"FlexSoftplus", 1, reals, function<softplus>},
      {"FlexSoftsign", 1, reals, function<softsign>},
      {"FlexSqrt", 1, reals, function<sqrt>},
      {"FlexSub", 1, numbers | complex, sum_of_any<Kind::subtract>},
      {"FlexTan", 1, reals, function<tan>},
      {"FlexTruncateDiv", 1, integers, function<Kind::divide>},
      {"FlexTruncateMod", 1, numbers, function<Kind::remainder>},
  };
  for (Rule& rule : rules) rule.custom = true;
  return rules;
}

}  // namespace ulna::tflite
