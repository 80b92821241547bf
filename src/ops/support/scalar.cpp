#include "ops/support/scalar.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <type_traits>

#include "base/enum_names.hpp"
#include "base/fail.hpp"
#include "ops/support/portable_math.hpp"

namespace ulna {
namespace {

[[noreturn]] void fail_kind(std::string_view name) {
  fail(ErrorKind::internal, "{} met a type that its shape rule refuses", name);
}

double sigmoid(double x) {
  return 1 / (1 + portable::exp(-x));
}

double gelu_tanh(double x) {
  constexpr double root_of_2_over_pi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return 0.5 * x * (1 + portable::tanh(root_of_2_over_pi * (x + 0.044715 * x * x * x)));
}

double sign(double x) {
  if (x > 0) return 1;
  return x < 0 ? -1 : x;
}

/// Turns a remainder with the dividend's sign into one with the divisor's.
template <class Number>
Number towards_divisor(Number remainder, Number divisor) {
  if constexpr (std::is_unsigned_v<Number>) {
    return remainder;
  } else {
    return remainder != 0 && (remainder < 0) != (divisor < 0) ? remainder + divisor : remainder;
  }
}

template <class Integer>
bool is_negative(Integer x) {
  return std::is_signed_v<Integer> && static_cast<int64_t>(x) < 0;
}

template <class Integer>
Integer divide(BinaryKind kind, Integer a, Integer b) {
  check_argument(b != 0, "an integer is divided by zero");
  // The least value over -1 wraps, where the processor would trap.
  const bool negates = is_negative(b) && b == Integer(-1);
  const Integer quotient = negates ? Integer(0 - static_cast<uint64_t>(a)) : a / b;
  const Integer remainder = negates ? 0 : a % b;
  const Integer modulo = towards_divisor(remainder, b);
  switch (kind) {
    case BinaryKind::divide: return quotient;
    case BinaryKind::floor_divide: return modulo == remainder ? quotient : quotient - 1;
    case BinaryKind::remainder: return remainder;
    default: return modulo;
  }
}

template <class Integer>
Integer power(Integer base, Integer exponent) {
  if (is_negative(exponent)) {
    check_argument(base != 0, "the integer 0 is raised to a negative power");
    if (base != 1 && base != Integer(-1)) return 0;
  }
  uint64_t result = 1;
  auto square = static_cast<uint64_t>(base);
  for (auto bits = static_cast<uint64_t>(exponent); bits != 0; bits >>= 1) {
    if ((bits & 1) != 0) result *= square;
    square *= square;
  }
  return static_cast<Integer>(result);
}

template <class Number>
Number compare(BinaryKind kind, Number a, Number b) {
  switch (kind) {
    case BinaryKind::equal: return a == b;
    case BinaryKind::not_equal: return a != b;
    case BinaryKind::less: return a < b;
    case BinaryKind::less_equal: return a <= b;
    default: fail_kind(name_of(kind));
  }
}

template <class Integer>
Integer apply_to_integers(BinaryKind kind, Integer a, Integer b) {
  // Unsigned arithmetic wraps, where signed overflow is undefined.
  const auto x = static_cast<uint64_t>(a);
  const auto y = static_cast<uint64_t>(b);
  switch (kind) {
    case BinaryKind::add: return x + y;
    case BinaryKind::subtract: return x - y;
    case BinaryKind::multiply: return x * y;
    case BinaryKind::divide:
    case BinaryKind::floor_divide:
    case BinaryKind::remainder:
    case BinaryKind::modulo: return divide(kind, a, b);
    case BinaryKind::power: return power(a, b);
    case BinaryKind::minimum: return std::min(a, b);
    case BinaryKind::maximum: return std::max(a, b);
    case BinaryKind::prelu: return is_negative(a) ? x * y : x;
    case BinaryKind::bitwise_and: return x & y;
    case BinaryKind::bitwise_or: return x | y;
    case BinaryKind::bitwise_xor: return x ^ y;
    case BinaryKind::shift_left: return y < 64 ? x << y : 0;
    case BinaryKind::shift_right: return y < 64 ? a >> y : a >> 63 >> 1;
    default: return compare(kind, a, b);
  }
}

}  // namespace

double apply_unary(const op::Unary& op, double x) {
  switch (op.kind) {
    case UnaryKind::abs: return std::fabs(x);
    case UnaryKind::negate: return -x;
    case UnaryKind::sign: return sign(x);
    case UnaryKind::bitwise_not: break;
    case UnaryKind::ceil: return std::ceil(x);
    case UnaryKind::floor: return std::floor(x);
    case UnaryKind::round: return std::nearbyint(x);
    case UnaryKind::reciprocal: return 1 / x;
    case UnaryKind::sqrt: return std::sqrt(x);
    case UnaryKind::rsqrt: return 1 / std::sqrt(x);
    case UnaryKind::exp: return portable::exp(x);
    case UnaryKind::log: return portable::log(x);
    case UnaryKind::erf: return portable::erf(x);
    case UnaryKind::sin: return std::sin(x);
    case UnaryKind::cos: return std::cos(x);
    case UnaryKind::tan: return std::tan(x);
    case UnaryKind::asin: return std::asin(x);
    case UnaryKind::acos: return std::acos(x);
    case UnaryKind::atan: return std::atan(x);
    case UnaryKind::sinh: return std::sinh(x);
    case UnaryKind::cosh: return std::cosh(x);
    case UnaryKind::tanh: return portable::tanh(x);
    case UnaryKind::asinh: return std::asinh(x);
    case UnaryKind::acosh: return std::acosh(x);
    case UnaryKind::atanh: return std::atanh(x);
    case UnaryKind::sigmoid: return sigmoid(x);
    case UnaryKind::softplus:
      return std::max(x, 0.0) + portable::log1p(portable::exp(-std::fabs(x)));
    case UnaryKind::gelu: return 0.5 * x * (1 + portable::erf(x / std::numbers::sqrt2));
    case UnaryKind::gelu_tanh: return gelu_tanh(x);
    case UnaryKind::swish: return x * sigmoid(x);
    case UnaryKind::hard_swish: return x * std::clamp(x / 6 + 0.5, 0.0, 1.0);
    case UnaryKind::hard_sigmoid: return std::clamp(op.alpha * x + op.beta, 0.0, 1.0);
    case UnaryKind::leaky_relu: return x < 0 ? op.alpha * x : x;
    case UnaryKind::elu: return x < 0 ? op.alpha * portable::expm1(x) : x;
  }
  fail_kind(name_of(op.kind));
}

int64_t apply_unary(const op::Unary& op, int64_t x, DataType type) {
  const bool negative = x < 0 && type != DataType::uint64;
  const auto negated = static_cast<int64_t>(0 - static_cast<uint64_t>(x));
  switch (op.kind) {
    case UnaryKind::abs: return negative ? negated : x;
    case UnaryKind::negate: return negated;
    case UnaryKind::sign: return negative ? -1 : int64_t{x != 0};
    case UnaryKind::bitwise_not: return type == DataType::boolean ? x ^ 1 : ~x;
    default: fail_kind(name_of(op.kind));
  }
}

double apply_binary(BinaryKind kind, double a, double b) {
  switch (kind) {
    case BinaryKind::add: return a + b;
    case BinaryKind::subtract: return a - b;
    case BinaryKind::multiply: return a * b;
    case BinaryKind::divide: return a / b;
    case BinaryKind::floor_divide: return std::floor(a / b);
    case BinaryKind::remainder: return std::fmod(a, b);
    case BinaryKind::modulo: return towards_divisor(std::fmod(a, b), b);
    case BinaryKind::power: return std::pow(a, b);
    case BinaryKind::minimum: return std::isnan(b) ? b : std::min(a, b);
    case BinaryKind::maximum: return std::isnan(b) ? b : std::max(a, b);
    case BinaryKind::prelu: return a < 0 ? a * b : a;
    case BinaryKind::atan2: return std::atan2(a, b);
    default: return compare(kind, a, b);
  }
}

int64_t apply_binary(BinaryKind kind, int64_t a, int64_t b) {
  return apply_to_integers(kind, a, b);
}

uint64_t apply_binary(BinaryKind kind, uint64_t a, uint64_t b) {
  return apply_to_integers(kind, a, b);
}

void apply_softmax(std::span<double> line, double beta, bool log) {
  double largest = -HUGE_VAL;
  for (double& x : line) {
    x *= beta;
    largest = std::max(largest, x);
  }
  if (log) {
    // The sum less the largest element's 1, beside which a small remainder would be lost.
    double excess = static_cast<double>(std::ranges::count(line, largest)) - 1;
    for (const double x : line) excess += x == largest ? 0 : std::exp(x - largest);
    const double log_sum = std::isfinite(largest) ? std::log1p(excess) : NAN;
    for (double& x : line) x = x - largest - log_sum;
    return;
  }
  double sum = 0;
  for (const double x : line) sum += std::exp(x - largest);
  for (double& x : line) x = std::exp(x - largest) / sum;
}

void round_to_int8(std::span<double> values, bool asymmetric) {
  float least = 0;
  float greatest = 0;
  for (const double value : values) {
    least = std::min(least, static_cast<float>(value));
    greatest = std::isnan(value) ? HUGE_VALF : std::max(greatest, static_cast<float>(value));
  }
  const float range =
      std::max(asymmetric ? greatest - least : std::max(greatest, -least), 0x1p-100F);
  if (std::isinf(range)) return static_cast<void>(std::ranges::fill(values, NAN));
  const float steps = asymmetric ? 255 : 127;
  const float inverse = steps / range;
  const float zero_point = asymmetric ? INT8_MIN - std::nearbyint(least * inverse) : 0;
  for (double& value : values) {
    const float rounded = std::nearbyint(static_cast<float>(value) * inverse);
    value = double{std::min(rounded, INT8_MAX - zero_point)} * (range / steps);
  }
}

}  // namespace ulna
