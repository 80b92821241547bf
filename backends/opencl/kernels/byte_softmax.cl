// The formula divides in double precision, which few GPUs have, so this does those two divisions
// in integers.

/// `mantissa * 2^exponent`.
struct Wide {
  ulong mantissa;
  int exponent;
};

INLINE struct Wide widen(ulong mantissa, int exponent) {
  const int shift = clz(mantissa) - 2;
  const struct Wide wide = {mantissa << shift, exponent - shift};
  return wide;
}

/// Rounds to 53 bits, with ties to even.
INLINE struct Wide divide_wide(struct Wide a, struct Wide b) {
  if (a.mantissa < b.mantissa) a.mantissa *= 2, --a.exponent;
  ulong quotient = 0;
  for (int bit = 0; bit < 53; ++bit) {
    const bool fits = a.mantissa >= b.mantissa;
    quotient = 2 * quotient + fits;
    a.mantissa = 2 * (fits ? a.mantissa - b.mantissa : a.mantissa);
  }
  quotient += a.mantissa > b.mantissa || (a.mantissa == b.mantissa && quotient % 2 == 1);
  return widen(quotient, a.exponent - b.exponent - 52);
}

/// `weights` has one for each distance below the largest element.
kernel void byte_softmax(TENSOR(parameters), TENSOR(input), TENSOR(weights), TENSOR(output)) {
  local float shared[TEAM];
  const struct ByteSoftmax p = *AT(struct ByteSoftmax, parameters);
  SKIP_BEYOND(p.lines);
#define ELEMENT(i) (int)load_whole(p.input_type, AT(uchar, input), place_of(p.lines, i))
  int largest = -256;
  FOR_EACH(i, p.lines) largest = max(largest, ELEMENT(i));
  largest = fold_team(by_maximum, largest, shared);
  ulong own = 0, sum = 0;
  FOR_EACH(i, p.lines) own += AT(int, weights)[largest - ELEMENT(i)];
  // Floats hold a team's sum of 16 bits exactly.
  for (int shift = 0; shift < 64; shift += 16)
    sum += (ulong)fold_team(by_sum, own >> shift & 0xFFFF, shared) << shift;

  int exponent;
  const ulong scale = frexp(p.output_scale, &exponent) * 0x1p24f;
  const struct Wide wide = divide_wide(divide_wide(widen(1, 0), widen(sum, 0)), widen(scale, exponent - 24));
  const float multiplier = ldexp(convert_float_rte(wide.mantissa), wide.exponent);
  FOR_EACH(i, p.lines) {
    const float steps = rint(convert_float(AT(int, weights)[largest - ELEMENT(i)]) * multiplier);
    store_real(p.output_type, AT(uchar, output), place_of(p.lines, i), steps + p.output_zero);
  }
}
