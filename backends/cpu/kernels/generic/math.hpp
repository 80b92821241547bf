#pragma once

#include "backends/cpu/kernels/simd/simd.hpp"

// Functions of floats, each within a few units in the last place unless it says otherwise.

namespace ulna::kernels::ULNA_ISA {

/// The coefficients go from the highest power down.
template <class... Rest>
ULNA_INLINE Floats polynomial(Floats x, float first, Rest... rest) {
  Floats sum = floats(first);
  ((sum = multiply_add(sum, x, floats(rest))), ...);
  return sum;
}

ULNA_INLINE Floats abs(Floats x) {
  return as<Floats>(as<Ints>(x) & INT32_MAX);
}

ULNA_INLINE Floats with_sign_of(Floats x, Floats magnitude) {
  return as<Floats>((as<Ints>(magnitude) & INT32_MAX) | (as<Ints>(x) & INT32_MIN));
}

/// Unlike `minimum` and `maximum`, these two give NaN if either is NaN.
ULNA_INLINE Floats strict_minimum(Floats a, Floats b) {
  return a == a ? minimum(a, b) : a;  // NOLINT(misc-redundant-expression)
}

ULNA_INLINE Floats strict_maximum(Floats a, Floats b) {
  return a == a ? maximum(a, b) : a;  // NOLINT(misc-redundant-expression)
}

inline constexpr float ln2 = 0.693147181F;
inline constexpr float ln2_high = 0.693359375F;
inline constexpr float ln2_low = -2.12194440e-4F;

/// exp(x) as `power * (1 + excess)`, for x from -88, where `power` is zero, to 88.
struct Exponential {
  Floats power;
  Floats excess;
  /// What is left of x beside the power, so that `excess` is its expm1.
  Floats rest;

  ULNA_INLINE explicit Exponential(Floats x) {
    // Adding this rounds to an integer, and leaves a float's biased exponent in the low bits.
    constexpr float rounder = 0x1.8p23F + 127;
    const Floats rounded = multiply_add(x, floats(1.44269504F), floats(rounder));
    const Floats n = rounded - rounder;
    const Floats r = rest =
        multiply_add(n, floats(-ln2_low), multiply_add(n, floats(-ln2_high), x));
    const Floats tail =
        polynomial(r, 0.00139464811F, 0.0083666016F, 0.0416662816F, 0.166665429F, 0.500000006F);
    power = as<Floats>(as<Words>(rounded) << 23);
    excess = multiply_add(tail, r * r, r);
  }
};

/// These two are for x <= 0.
ULNA_INLINE Floats exp_of_negative(Floats x) {
  const Exponential e(maximum(floats(-88), x));
  return multiply_add(e.power, e.excess, e.power);
}

ULNA_INLINE Floats expm1_of_negative(Floats x) {
  const Exponential e(maximum(floats(-88), x));
  return multiply_add(e.power, e.excess, e.power - 1);
}

ULNA_INLINE Floats exp(Floats x) {
  // The largest finite results need a power of two that a float can't hold.
  const Ints large = x > 80;
  const Exponential e(clamp(large ? x - 1 : x, -88, 88));
  const Floats result = multiply_add(e.power, e.excess, e.power);
  return large ? result * 2.71828183F : result;
}

/// 2 * atanh(s), which is log((1 + s) / (1 - s)), for |s| <= 1/3.
ULNA_INLINE Floats log_of_ratio(Floats s) {
  return s * polynomial(s * s, 2.0F / 13, 2.0F / 11, 2.0F / 9, 2.0F / 7, 2.0F / 5, 2.0F / 3, 2.0F);
}

/// A normal x above 0 as `mantissa * 2^exponent`, where the mantissa is within sqrt(2) of 1.
struct Logarithm {
  Floats mantissa;
  Floats exponent;

  ULNA_INLINE explicit Logarithm(Floats x) {
    constexpr uint32_t root_of_half = 0x3F3504F3;
    const Ints n = as<Ints>(as<Words>(x) - root_of_half) >> 23;
    mantissa = as<Floats>(as<Words>(x) - (as<Words>(n) << 23));
    exponent = to_floats(n);
  }
};

ULNA_INLINE Floats log(Floats x) {
  const auto [mantissa, exponent] = Logarithm(x);
  const Floats s = (mantissa - 1) / (mantissa + 1);
  const Floats series = polynomial(s * s, 0.29871362F, 0.399775595F, 0.666667762F, 2.0F);
  const Floats result = multiply_add(s, series, exponent * ln2);
  // All bits set are a NaN.
  const auto special = as<Floats>(as<Ints>(x == 0 ? floats(-infinity) : x) | (x < 0));
  return ((x > 0) & (x < infinity)) ? result : special;
}

/// It is infinite from x = 88.4 on.
ULNA_INLINE Floats one_plus_exp(Floats x) {
  const Exponential e(clamp(x, -88, 89));
  const Floats series = polynomial(e.rest, 0.00829030814F, 0.0418979644F, 0.166676365F,
                                   0.499991493F, 0.999999707F, 1.0F);
  return multiply_add(e.power, series, floats(1));
}

ULNA_INLINE Floats sigmoid(Floats x) {
  return 1 / one_plus_exp(-x);
}

ULNA_INLINE Floats tanh(Floats x) {
  // The quotient passes 1 before this, as tanh itself rounds to 1.
  x = clamp(x, -10, 10);
  const Floats z = x * x;
  const Floats odd =
      polynomial(z, 1.34196897e-08F, 2.06611656e-05F, 0.0034989902F, 0.133839754F, 1.0F);
  const Floats even =
      polynomial(z, 7.80467465e-07F, 0.000329102874F, 0.0258901841F, 0.467172968F, 1.0F);
  return clamp(x * odd / even, -1, 1);
}

ULNA_INLINE Floats softplus(Floats x) {
  const Floats e = exp_of_negative(-abs(x));
  return maximum(Floats{}, x) + log_of_ratio(e / (e + 2));
}

/// log(erfc(t)) for t >= 0. It is fitted for absolute error in erfc, which is below 1e-7.
ULNA_INLINE Floats log_erfc(Floats t) {
  return t * polynomial(minimum(floats(4), t), -3.05396688e-05F, 0.000315399438F, -0.00109170382F,
                        -0.00039143996F, 0.0194274037F, -0.102841626F, -0.636614016F, -1.12837924F);
}

ULNA_INLINE Floats erf(Floats x) {
  return with_sign_of(x, expm1_of_negative(log_erfc(abs(x))));
}

/// Within 3e-7, where that is more than a few units in the last place.
ULNA_INLINE Floats gelu(Floats x) {
  constexpr float reach = 6;
  const Floats size = minimum(abs(x), floats(reach));
  // The binary logarithm of the normal distribution's tail.
  const Floats t = polynomial(size, 5.00754378e-06F, -2.08958714e-05F, -0.000540737476F,
                              0.00759576922F, -0.0528657063F, -0.459088105F, -1.15111821F, -1.0F);
  constexpr float rounder = 0x1.8p23F;
  const Floats rounded = t + rounder;
  const Floats series = polynomial(t - (rounded - rounder), 0.00132647271F, 0.00967151265F,
                                   0.0555073374F, 0.240222421F, 0.693146978F, 1.0F);
  const auto tail = as<Floats>(as<Words>(series) + (as<Words>(rounded) << 23));
  return multiply_add(size < reach ? -size : Floats{}, tail, maximum(Floats{}, x));
}

ULNA_INLINE Floats gelu_tanh(Floats x) {
  return x / one_plus_exp(x * polynomial(x * x, -0.0713548163F, -1.59576912F));
}

ULNA_INLINE Floats hard_swish(Floats x) {
  return x * clamp(polynomial(x, 1.0F / 6, 0.5F), 0, 1);
}

ULNA_INLINE Floats prelu(Floats x, Floats slope) {
  return x < 0 ? x * slope : x;
}

}  // namespace ulna::kernels::ULNA_ISA
