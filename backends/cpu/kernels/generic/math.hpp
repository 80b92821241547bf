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

inline constexpr float ln2_high = 0.693359375F;
inline constexpr float ln2_low = -2.12194440e-4F;

/// exp(x) as `power * (1 + excess)`, for x from -88, where `power` is zero, to 88.
struct Exponential {
  Floats power;
  Floats excess;

  ULNA_INLINE explicit Exponential(Floats x) {
    // Adding this rounds to an integer, and leaves a float's biased exponent in the low bits.
    constexpr float rounder = 0x1.8p23F + 127;
    const Floats rounded = multiply_add(x, floats(1.44269504F), floats(rounder));
    const Floats n = rounded - rounder;
    const Floats r = multiply_add(n, floats(-ln2_low), multiply_add(n, floats(-ln2_high), x));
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

ULNA_INLINE Floats log(Floats x) {
  constexpr uint32_t root_of_half = 0x3F3504F3;
  const Ints exponent = as<Ints>(as<Words>(x) - root_of_half) >> 23;
  const Floats mantissa = as<Floats>(as<Words>(x) - (as<Words>(exponent) << 23));
  const Floats n = to_floats(exponent);
  const Floats low =
      multiply_add(n, floats(ln2_low), log_of_ratio((mantissa - 1) / (mantissa + 1)));
  const Floats result = x < infinity ? multiply_add(n, floats(ln2_high), low) : x;
  return x > 0 ? result : x == 0 ? floats(-infinity) : floats(__builtin_nanf(""));
}

/// sin(x + quarters * pi / 2).
template <int quarters>
ULNA_INLINE Floats sine(Floats x) {
  // Up to here, a multiple of the high part of pi / 2 is exact in a double.
  const Ints large = abs(x) > 0x1p20F;
  const Ints turns = nearest_integer(abs(x) <= 0x1p20F ? x * 0.636619772F : Floats{});
  using Doubles [[gnu::vector_size(2 * vector_bytes)]] = double;
  const Doubles n = __builtin_convertvector(turns, Doubles);
  const Doubles rest = __builtin_convertvector(x, Doubles) - n * 0x1.921fb544p0;
  const Floats r = __builtin_convertvector(rest - n * 0x1.0b4611a626331p-34, Floats);

  const Floats odd =
      r * polynomial(r * r, 1.0F / 362880, -1.0F / 5040, 1.0F / 120, -1.0F / 6, 1.0F);
  const Floats even =
      polynomial(r * r, -1.0F / 3628800, 1.0F / 40320, -1.0F / 720, 1.0F / 24, -0.5F, 1.0F);
  const Ints quadrant = turns + quarters;
  const Floats size = (quadrant & 1) != 0 ? even : odd;
  Floats result = (quadrant & 2) != 0 ? -size : size;

  const Ints none{};
  if (__builtin_memcmp(&large, &none, vector_bytes) == 0) [[likely]]
    return result;
  for (int i = 0; i < lanes; ++i) {
    if (large[i] != 0) result[i] = quarters == 0 ? __builtin_sinf(x[i]) : __builtin_cosf(x[i]);
  }
  return result;
}

ULNA_INLINE Floats sigmoid(Floats x) {
  const Floats e = exp_of_negative(-abs(x));
  return (x < 0 ? e : floats(1)) / (1 + e);
}

ULNA_INLINE Floats tanh(Floats x) {
  const Floats e = expm1_of_negative(-2 * abs(x));
  return with_sign_of(x, e / (e + 2));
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

ULNA_INLINE Floats gelu(Floats x) {
  const Floats size = minimum(floats(100), abs(x));
  const Floats tail = exp_of_negative(log_erfc(size * 0.707106781F));
  return multiply_add(size * -0.5F, tail, maximum(Floats{}, x));
}

ULNA_INLINE Floats gelu_tanh(Floats x) {
  return x * sigmoid(x * polynomial(x * x, 0.0713548163F, 1.59576912F));
}

ULNA_INLINE Floats hard_swish(Floats x) {
  return x * clamp(polynomial(x, 1.0F / 6, 0.5F), 0, 1);
}

ULNA_INLINE Floats prelu(Floats x, Floats slope) {
  return x < 0 ? x * slope : x;
}

}  // namespace ulna::kernels::ULNA_ISA
