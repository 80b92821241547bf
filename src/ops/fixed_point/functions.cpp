#include "ops/fixed_point/functions.hpp"

#include <bit>

namespace ulna::fixed_point {
namespace {

int leading_zeros(int32_t x) {
  return std::countl_zero(static_cast<uint32_t>(x));
}

/// Fixed-point arithmetic in 16 or 32 bits. Numbers are held in int32 either way.
class Arithmetic {
 public:
  constexpr explicit Arithmetic(int bits) : spare_bits_(32 - bits) {}

  /// As near to 1 as a number with no integer bits gets.
  int32_t almost_one() const { return INT32_MAX >> spare_bits_; }

  /// For `x <= 0`. The result has no integer bits.
  int32_t exp_of_negative(int32_t x, int integer_bits) const {
    // exp(-1/4), exp(-1/2), exp(-1) and so on to exp(-16).
    constexpr std::array factors{1672461947, 1302514674, 790015084, 290630308,
                                 39332535,   720401,     242};
    if (x == 0) return almost_one();
    const int32_t quarter = power_of_two(-2, integer_bits);
    const int32_t rest = (x & (quarter - 1)) - quarter;
    const int32_t quarters = (rest - x) / quarter;
    if (quarters >> factors.size() != 0) return 0;

    int32_t result = exp_near_zero(shift_up(rest, integer_bits));
    for (size_t bit = 0; bit < factors.size(); ++bit) {
      if ((quarters >> bit & 1) != 0) result = multiply(result, constant(factors[bit]));
    }
    return result;
  }

  /// `1 / (1 + x)` for `x` from 0 to 1. Neither has integer bits.
  int32_t inverse_of_successor(int32_t x) const { return shift_up(inverse_of_midpoint(x), 1); }

  /// `(1 - x) / (1 + x)`, likewise.
  int32_t contrast(int32_t x) const {
    return shift_up(inverse_of_midpoint(x) - power_of_two(0, 2), 2);
  }

 private:
  int32_t clamp(int64_t x) const {
    return static_cast<int32_t>(std::clamp<int64_t>(x, -almost_one() - 1, almost_one()));
  }
  /// From its value in 32 bits.
  int32_t constant(int32_t x) const { return shift_right(x, spare_bits_); }
  int32_t power_of_two(int exponent, int integer_bits) const {
    return 1 << (31 - spare_bits_ - integer_bits + exponent);
  }
  int32_t multiply(int32_t a, int32_t b) const {
    return clamp(multiply_high(shift_left(a, spare_bits_), b));
  }
  int32_t shift_up(int32_t x, int shift) const { return clamp(shift_left(x, shift)); }

  /// A Taylor series about -1/8, for `x` from -1/4 to 0.
  int32_t exp_near_zero(int32_t x) const {
    const int32_t exp_at_centre = constant(1895147668);
    const int32_t third = constant(715827883);
    const int32_t d = x + power_of_two(-3, 0);
    const int32_t d2 = multiply(d, d);
    const int32_t d3_and_d4 = multiply(d2, d) + shift_right(multiply(d2, d2), 2);
    const int32_t series = d + shift_right(multiply(d3_and_d4, third) + d2, 1);
    return clamp(int64_t{exp_at_centre} + multiply(exp_at_centre, series));
  }

  /// `2 / (1 + x)` with two integer bits, by Newton's method from `48/17 - 32/17 * midpoint`.
  int32_t inverse_of_midpoint(int32_t x) const {
    const int32_t midpoint = clamp((int64_t{x} + almost_one() + 1) / 2);
    int32_t inverse = constant(1515870810) + multiply(midpoint, constant(-1010580540));
    for (int step = 0; step < 3; ++step) {
      const int32_t error = power_of_two(0, 2) - multiply(midpoint, inverse);
      inverse += shift_up(multiply(inverse, error), 2);
    }
    return inverse;
  }

  int spare_bits_;
};

constexpr Arithmetic narrow(16);
constexpr Arithmetic wide(32);

/// The square root of 1/2, in Q0.31.
constexpr int32_t root_half = 1518500250;

/// A Padé approximant of `log(r / centre)` in Q6.25, where the centre is the fourth root of 1/2.
int32_t log_near_centre(int32_t r) {
  constexpr int32_t centre = 1805811301;
  const auto mean = static_cast<int32_t>((int64_t{r} + centre + 1) / 2);
  const int32_t q = 2 * (r - centre);
  const int32_t q2 = multiply_high(q, q);
  const int32_t numerator = multiply_high(q, r) + multiply_high(multiply_high(q, q2), 117049297);
  const int32_t denominator_less_one =
      multiply_high(mean, 1057819769 + q + multiply_high(127690142, q2)) +
      multiply_high(638450708, q);
  return multiply_high(shift_right(numerator, 6), wide.inverse_of_successor(denominator_less_one));
}

}  // namespace

int32_t exp_of_negative(int32_t x) {
  return wide.exp_of_negative(x, 5);
}

std::optional<int> near_power_of_two(float scale) {
  // 2 to the power of 0.001.
  constexpr double tolerance = 1.000693387;
  const int exponent = std::ilogb(scale * tolerance);
  return scale < std::ldexp(tolerance, exponent) ? std::optional(exponent) : std::nullopt;
}

int32_t logarithm(int32_t x) {
  constexpr int32_t log_of_two = 1488522236;
  constexpr int32_t one = 1 << 25;
  // Write x as r * 2^power in two ways, half a power apart, and take the smaller r.
  const int zeros = leading_zeros(x);
  const int32_t first = shift_left(multiply_high(shift_left(x, zeros - 1), root_half), 1);
  const int32_t first_power = (12 - zeros) * one + one / 4;
  const int headroom = leading_zeros(multiply_high(x, root_half)) - 1;
  const int32_t second = shift_left(x, headroom);
  const int32_t second_power = (12 - headroom) * one - one / 4;

  const int32_t whole = multiply_high(std::max(first_power, second_power), log_of_two);
  return shift_left(whole + log_near_centre(std::min(first, second)), 1);
}

Multiplier reciprocal(int32_t x) {
  const int zeros = leading_zeros(x);
  const auto fraction = static_cast<int32_t>((int64_t{x} << zeros) - (int64_t{1} << 31));
  return {wide.inverse_of_successor(fraction), zeros - 31};
}

Multiplier reciprocal_sqrt(int32_t x) {
  if (x <= 1) return {INT32_MAX, 0};
  // Bring x into [2^27, 2^29) by powers of 4.
  const int pairs = (leading_zeros(x) - 1) / 2 - 1;
  x = pairs < 0 ? x / 4 : x << (2 * pairs);

  // Newton's method, in Q3.28.
  constexpr int32_t one = 1 << 28;
  const int32_t half_x = shift_right(x >> 1, 1);
  int32_t root = one;
  for (int step = 0; step < 5; ++step) {
    const int32_t cube = shift_left(multiply_high(multiply_high(root, root), root), 6);
    root = shift_left(multiply_high(one + one / 2, root) - multiply_high(half_x, cube), 3);
  }
  root = multiply_high(root, root_half);
  const int exponent = pairs - 11;
  return {shift_left(root, std::max(exponent, 0)), std::min(exponent, 0)};
}

int16_t gate_sigmoid(int16_t x) {
  if (x == 0) return 1 << 14;
  const int32_t upper = narrow.inverse_of_successor(narrow.exp_of_negative(-std::abs(x), 3));
  return static_cast<int16_t>(x > 0 ? upper : narrow.almost_one() - upper);
}

int16_t gate_tanh(int16_t x, int integer_bits) {
  if (x == 0) return 0;
  // One more integer bit doubles the argument.
  const int32_t upper = narrow.contrast(narrow.exp_of_negative(-std::abs(x), integer_bits + 1));
  return static_cast<int16_t>(x > 0 ? upper : -upper);
}

template <class Real>
Segments::Segments(FunctionRef<Real(Real)> function, Range<Real> input, Range<Real> output) {
  const Real step = (input.highest - input.lowest) / count;
  const Real per_unit = 65536 / (output.highest - output.lowest);
  const auto stored = [](Real value) {
    return static_cast<int16_t>(value >= INT16_MIN ? std::min<Real>(value, INT16_MAX) : INT16_MIN);
  };
  for (int i = 0; i < count; ++i) {
    const Real x = input.lowest + i * step;
    const Real start = std::round(function(x) * per_unit);
    const Real end = function(input.lowest + (i + 1) * step) * per_unit;
    // Each knot moves by half of the error in the middle of its segment.
    const Real error =
        std::round((end + start) / 2) - std::round(function(x + step / 2) * per_unit);
    knots_[i] = stored(start - std::round(error / 2));
  }
  knots_[count] = stored(std::round(function(input.highest) * per_unit));
}

template Segments::Segments(FunctionRef<float(float)>, Range<float>, Range<float>);
template Segments::Segments(FunctionRef<double(double)>, Range<double>, Range<double>);

}  // namespace ulna::fixed_point
