#include "ops/support/portable_math.hpp"

#include <array>
#include <cmath>
#include <numbers>

// The only calls into libm here are exact ones: floor, frexp, ldexp, fabs and copysign.

namespace ulna::portable {
namespace {

/// ln 2 in two parts. The first has few enough bits that its product with an exponent is exact.
constexpr double ln2_high = 0x1.62e42feep-1;
constexpr double ln2_low = 0x1.a39ef35793c76p-33;

constexpr auto reciprocals = [] {
  std::array<double, 24> table{};
  for (size_t i = 1; i < table.size(); ++i) table[i] = 1.0 / static_cast<double>(i);
  return table;
}();

/// Taylor's series for exp(x) - 1, for |x| up to 0.5.
double expm1_series(double x) {
  double sum = 1;
  for (int term = 15; term >= 2; --term) sum = 1 + sum * (x * reciprocals[term]);
  return x * sum;
}

/// The series for log((1 + s) / (1 - s)), for |s| up to 0.18.
double log_ratio_series(double s) {
  double sum = 0;
  for (int power = 23; power >= 1; power -= 2) sum = sum * s * s + reciprocals[power];
  return 2 * s * sum;
}

}  // namespace

double exp(double x) {
  if (std::isnan(x)) return x;
  if (x > 710) return HUGE_VAL;
  if (x < -746) return 0;
  const double exponent = std::floor(x * std::numbers::log2e + 0.5);
  const double rest = x - exponent * ln2_high - exponent * ln2_low;
  return std::ldexp(1 + expm1_series(rest), static_cast<int>(exponent));
}

double expm1(double x) {
  return std::fabs(x) < 0.5 ? expm1_series(x) : exp(x) - 1;
}

double log(double x) {
  if (x == 0) return -HUGE_VAL;
  if (x < 0) return NAN;
  if (!std::isfinite(x)) return x;
  int exponent = 0;
  double mantissa = std::frexp(x, &exponent);
  if (mantissa < std::numbers::sqrt2 / 2) {
    mantissa *= 2;
    --exponent;
  }
  const double rest = log_ratio_series((mantissa - 1) / (mantissa + 1));
  return exponent * ln2_high + (rest + exponent * ln2_low);
}

double log1p(double x) {
  return std::fabs(x) < 0.25 ? log_ratio_series(x / (2 + x)) : log(1 + x);
}

double tanh(double x) {
  const double decay = expm1(-2 * std::fabs(x));
  return std::copysign(decay / (decay + 2), x);
}

double erf(double x) {
  if (std::fabs(x) >= 6) return std::copysign(1.0, x);
  // In this series, every term has the sign of x, so nothing cancels.
  double term = x;
  double sum = x;
  for (int odd = 3; std::fabs(term) > 0x1p-56 * std::fabs(sum); odd += 2) {
    term *= 2 * x * x / odd;
    sum += term;
  }
  const double result = 2 * std::numbers::inv_sqrtpi * exp(-x * x) * sum;
  return std::fabs(result) > 1 ? std::copysign(1.0, x) : result;
}

}  // namespace ulna::portable
