// What element-wise operations need beyond the built-in functions.

INLINE float4 sigmoid(float4 x) {
  return 1 / (1 + exp(-x));
}

#if DIVIDES_EXACTLY

INLINE float4 divide(float4 x, float4 y) {
  return x / y;
}

#else

/// The nearest float, which a quantised result depends on. Only converting the quotient rounds.
INLINE float nearest_quotient(float x, float y) {
  if (!isnormal(x) || !isnormal(y)) return x / y;
  const uint dividend = as_uint(x) & 0x7FFFFF | 0x800000;
  const uint divisor = as_uint(y) & 0x7FFFFF | 0x800000;
  uint quotient = 0, rest = dividend;
  UNROLL for (int digit = 0; digit < 4; ++digit) {
    quotient = (quotient << 7) + (rest << 7) / divisor;
    rest = (rest << 7) % divisor;
  }
  const int exponent = (int)(as_uint(x) >> 23 & 0xFF) - (int)(as_uint(y) >> 23 & 0xFF) - 28;
  const float size = ldexp(convert_float_rte(quotient | (rest != 0)), exponent);
  return (x < 0) != (y < 0) ? -size : size;
}

INLINE float4 divide(float4 x, float4 y) {
  return (float4)(nearest_quotient(x.x, y.x), nearest_quotient(x.y, y.y),
                  nearest_quotient(x.z, y.z), nearest_quotient(x.w, y.w));
}

#endif
