// The built-in functions are undefined at the ends of their ranges, and some need only be right to
// a few places. These are defined everywhere, and right to five places or more.

float exp_of(float x) {
  float y = x < -87.33 ? 0.0 : x > 88.72283 ? INFINITY : exp(clamp(x, -87.33, 88.72283));
  return is_nan(x) ? x : y;
}

/// Of `(1 + s) / (1 - s)`, for `s` within 0.18 of zero.
float log_of_ratio(float s) {
  float z = s * s;
  return s * (2.0 + z * (2.0 / 3.0 + z * (2.0 / 5.0 + z * (2.0 / 7.0 + z * (2.0 / 9.0)))));
}

float log_of(float x) {
  // The mantissa is then within a factor of the root of two from 1.
  int exponent = (floatBitsToInt(x) - 0x3F3504F3) >> 23;
  float mantissa = intBitsToFloat(floatBitsToInt(x) - (exponent << 23));
  float y = float(exponent) * 0.693147181 + log_of_ratio((mantissa - 1.0) / (mantissa + 1.0));
  if (mantissa_of(floatBitsToUint(x)) == 0u) return -INFINITY;
  return floatBitsToInt(x) < 0 ? NAN : is_finite(x) ? y : x;
}

/// For `x` of 0 or more.
float log1p_of(float x) {
  return !is_nan(x) && x < 0.4 ? log_of_ratio(x / (2.0 + x)) : log_of(1.0 + x);
}

/// For `x` of 0 or less.
float expm1_of(float x) {
  if (is_nan(x) || x < -0.3) return exp_of(x) - 1.0;
  float tail = 1.0 / 24.0 + x * (1.0 / 120.0 + x * (1.0 / 720.0 + x * (1.0 / 5040.0)));
  return x + x * x * (0.5 + x * (1.0 / 6.0 + x * tail));
}

float sqrt_of(float x) {
  if (mantissa_of(floatBitsToUint(x)) == 0u) return 0.0;
  return floatBitsToInt(x) < 0 ? NAN : is_finite(x) ? sqrt(x) : x;
}

float rsqrt_of(float x) {
  if (mantissa_of(floatBitsToUint(x)) == 0u) return INFINITY;
  return floatBitsToInt(x) < 0 || is_nan(x) ? NAN : is_finite(x) ? inversesqrt(x) : 0.0;
}

float with_sign_of(float x, float size) {
  return uintBitsToFloat((floatBitsToUint(size) & ~sign_bit) | (floatBitsToUint(x) & sign_bit));
}

float sigmoid_of(float x) {
  float small = exp_of(-abs(x));
  return is_nan(x) ? x : (x < 0.0 ? small : 1.0) / (1.0 + small);
}

float tanh_of(float x) {
  float less = expm1_of(-2.0 * abs(x));
  return is_nan(x) ? x : with_sign_of(x, less / (2.0 + less));
}

/// Near zero it is the Taylor series, and elsewhere Abramowitz and Stegun's formula 7.1.26.
float erf_of(float x) {
  float z = x * x;
  float series = 1.0 / 216.0 - z * (1.0 / 1320.0 - z * (1.0 / 9360.0));
  series = 1.0 - z * (1.0 / 3.0 - z * (1.0 / 10.0 - z * (1.0 / 42.0 - z * series)));
  float t = 1.0 / (1.0 + 0.3275911 * min(abs(x), 10.0));
  float rest = 1.421413741 + t * (-1.453152027 + t * 1.061405429);
  rest = t * (0.254829592 + t * (-0.284496736 + t * rest)) * exp_of(-z);
  return is_nan(x) ? x : z < 0.36 ? 1.128379167 * x * series : with_sign_of(x, 1.0 - rest);
}

float power_of(float x, float y) {
  if (floatBitsToUint(y) << 1 == 0u || floatBitsToUint(x) == 0x3F800000u) return 1.0;
  if (is_nan(x) || is_nan(y)) return NAN;
  float size = abs(x) == 1.0 ? 1.0 : exp_of(y * log_of(abs(x)));
  if (floatBitsToInt(x) >= 0 || !is_finite(y)) return size;
  if (floor(y) != y) return is_finite(x) && x != 0.0 ? NAN : size;
  return floor(0.5 * y) != 0.5 * y ? -size : size;
}

/// The fraction of a turn that a positive angle leaves, in 32 bits. A compiler could undo any way
/// of finding that in floats.
uint turn_of(uint angle) {
  // The bits of 1 / 2 pi, from 32 before the point.
  const uint bits[7] =
      uint[](0u, 0x28BE60DBu, 0x9391054Au, 0x7F09D5F4u, 0x7D4D3770u, 0x36D8A566u, 0x4F10E410u);
  int first = max(exponent_of(angle) + 32, 0);
  int word = first >> 5;
  uint upper = shift_left(uvec2(bits[word + 1], bits[word]), first & 31).y;
  uint lower = shift_left(uvec2(bits[word + 2], bits[word + 1]), first & 31).y;
  uint high, low;
  umulExtended(mantissa_of(angle), lower, high, low);
  return mantissa_of(angle) * upper + high;
}

/// Of `x` and so many quarters of a turn.
float sine_of(float x, uint quarters) {
  if (!is_finite(x)) return NAN;
  if (abs(x) > 0.785) {
    uint turn = turn_of(floatBitsToUint(x));
    if (x < 0.0) turn = 0u - turn;
    uint nearest = (turn + 0x20000000u) >> 30;
    x = float(int(turn - (nearest << 30))) * 1.46291808e-9;
    quarters += nearest;
  }
  float z = x * x;
  float sine = x - x * z * (1.0 / 6.0 - z * (1.0 / 120.0 - z * (1.0 / 5040.0 - z / 362880.0)));
  float cosine = 1.0 - z * (0.5 - z * (1.0 / 24.0 - z * (1.0 / 720.0 - z / 40320.0)));
  float y = (quarters & 1u) == 0u ? sine : cosine;
  return (quarters & 2u) == 0u ? y : -y;
}
