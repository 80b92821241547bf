#pragma once

#include "backends/cpu/kernels/generic/math.hpp"

// Trigonometric and hyperbolic functions and powers, each within a few units in the last place.

namespace ulna::kernels::ULNA_ISA {

using Doubles [[gnu::vector_size(2 * vector_bytes)]] = double;

inline constexpr float pi = 3.14159265F;
inline constexpr float not_a_number = __builtin_nanf("");

/// `x - turns * pi`, however small that is, for up to 2^20 turns or halves of one.
ULNA_INLINE Floats less_multiple_of_pi(Floats x, Floats turns) {
#if defined(__FMA__) || defined(ULNA_NEON)
  x = multiply_add(turns, floats(-0x1.921fb6p1F), x);
  x = multiply_add(turns, floats(0x1.777a5cp-24F), x);
  return multiply_add(turns, floats(0x1.ee59dap-49F), x);
#else
  const Doubles n = __builtin_convertvector(turns, Doubles);
  const Doubles rest = __builtin_convertvector(x, Doubles) - n * 0x1.921fb544p1;
  return __builtin_convertvector(rest - n * 0x1.0b4611a626331p-33, Floats);
#endif
}

/// Beyond this, `sine` is wrong.
inline constexpr float largest_angle = 0x1p20F;

/// The sine, or else the cosine.
template <bool Cosine>
ULNA_INLINE Floats sine(Floats x) {
  // Adding this rounds to an integer, and leaves it in the low bits.
  constexpr float rounder = 0x1.8p23F;
  const Floats size = abs(x);
  const Floats rounded = Cosine ? multiply_add(size, floats(1 / pi), floats(0.5F)) + rounder
                                : multiply_add(size, floats(1 / pi), floats(rounder));
  const Floats turns = rounded - rounder;
  const Floats r = less_multiple_of_pi(size, Cosine ? turns - 0.5F : turns);
  const Floats tail =
      polynomial(r * r, 2.58832189e-06F, -0.000198016896F, 0.00833295899F, -0.166666555F);
  const Words sign = as<Words>(rounded) << 31 ^ (Cosine ? Words{} : as<Words>(x) ^ as<Words>(size));
  return as<Floats>(as<Words>(multiply_add(tail, r * r * r, r)) ^ sign);
}

ULNA_INLINE Floats atan2(Floats y, Floats x) {
  const Ints steep = abs(y) > abs(x);
  const Floats low = steep ? abs(x) : abs(y);
  const Floats high = steep ? abs(y) : abs(x);
  // Two zeros or two infinities have no quotient.
  const Floats t = low != high ? low / high : low == 0 ? Floats{} : floats(1);
  const Floats tail = polynomial(t * t, -0.00482253387F, 0.0247340619F, -0.0602031281F,
                                 0.0996847295F, -0.140413277F, 0.199742141F, -0.333323916F);
  const Floats flat = multiply_add(tail, t * t * t, t);
  const Floats acute = steep ? pi / 2 - flat : flat;
  return with_sign_of(y, as<Ints>(x) < 0 ? pi - acute : acute);
}

/// sqrt(1 - x^2).
ULNA_INLINE Floats other_leg(Floats x) {
  return square_root((1 - x) * (1 + x));
}

/// log(1 + x), with what rounding the sum loses put back.
ULNA_INLINE Floats log1p(Floats x) {
  const Floats sum = 1 + x;
  return log(sum) + (x < infinity ? (x - (sum - 1)) / sum : Floats{});
}

/// The hyperbolic sine, or else the cosine.
template <bool Cosine>
ULNA_INLINE Floats hyperbolic(Floats x) {
  // In two factors, because exp(x) overflows before its half does.
  const Floats root = exp(abs(x) * 0.5F);
  const Floats rest = expm1_of_negative(abs(x) * -2);
  return root * 0.5F * root * (Cosine ? rest + 2 : with_sign_of(x, rest));
}

/// From here on, asinh and acosh are log(2 * x), and their squares would soon overflow.
inline constexpr float far_out = 0x1p30F;

ULNA_INLINE Floats asinh(Floats x) {
  const Floats a = abs(x);
  const Floats near = a + a * a / (1 + square_root(1 + a * a));
  return with_sign_of(x, log1p(a > far_out ? a : near) + (a > far_out ? floats(ln2) : Floats{}));
}

ULNA_INLINE Floats acosh(Floats x) {
  const Floats t = x < 1 ? floats(not_a_number) : x - 1;
  const Floats near = t + square_root(t * (t + 2));
  return log1p(t > far_out ? t : near) + (t > far_out ? floats(ln2) : Floats{});
}

ULNA_INLINE Floats atanh(Floats x) {
  return with_sign_of(x, 0.5F * log1p(2 * abs(x) / (1 - abs(x))));
}

/// x^y for a finite x above 0. It works in doubles, so that whole results come out whole.
ULNA_INLINE Floats power_of_positive(Floats x, Floats y) {
  const Logarithm parts(x);
  const Doubles mantissa = __builtin_convertvector(parts.mantissa, Doubles);
  const Doubles s = (mantissa - 1) / (mantissa + 1);
  const Doubles z = s * s;
  const Doubles series = (0.340735145946641 * z + 0.411672450857806) * (z * z * z) +
                         ((0.577083589433835 * z + 0.961796673317164) * z + 2.88539008179011);
  const Doubles t = (__builtin_convertvector(parts.exponent, Doubles) + s * series) *
                    __builtin_convertvector(y, Doubles);

  constexpr float out_of_range = 160;
  const Floats rough = __builtin_convertvector(t, Floats);
  const Ints n = nearest_integer(abs(rough) < out_of_range ? rough : Floats{});
  const Doubles r = t - __builtin_convertvector(n, Doubles);
  const Doubles q = r * r;
  const Doubles high =
      (1.519593138452e-05 * r + 0.0001546700853421) * q + (0.00133339380717 * r + 0.00961803740603);
  const Doubles low = (0.0555041035997 * r + 0.24022651071) * q + (0.6931471807069 * r + 1);
  const auto two_to = [](Ints exponent) { return as<Floats>((exponent + 127) << 23); };
  const Floats result =
      __builtin_convertvector(high * (q * q) + low, Floats) * two_to(n >> 1) * two_to(n - (n >> 1));
  return abs(rough) < out_of_range ? result : rough > 0 ? floats(infinity) : Floats{};
}

/// As C's `pow`.
ULNA_INLINE Floats power(Floats x, Floats y) {
  const Floats size = abs(x);
  const Ints extreme = (size == 0) | (size == infinity);
  const Floats limit = (size > 1) == (y > 0) ? floats(infinity) : Floats{};
  Floats result = extreme ? limit : power_of_positive(size, y);
  result = ((x == x) & (y == y)) ? result : x + y;  // NOLINT(misc-redundant-expression)
  result = ((size == 1) & (abs(y) == infinity)) ? floats(1) : result;
  const Ints whole = round_nearest(y) == y;
  const Ints odd = whole & (round_nearest(y * 0.5F) != y * 0.5F);
  result = odd ? with_sign_of(x, result) : result;
  result = ((x < 0) & ~(whole | extreme)) ? floats(not_a_number) : result;
  return ((y == 0) | (x == 1)) ? floats(1) : result;
}

}  // namespace ulna::kernels::ULNA_ISA
