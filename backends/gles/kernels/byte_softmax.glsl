// The formula divides in double precision, so this does those two divisions in integers.

PARAMETERS(ByteSoftmax);
/// `weights` has one for each distance below the largest element.
const int inputs = 0, weights = 1, results = 2;

/// `mantissa * 2^exponent`.
struct Wide {
  uvec2 mantissa;
  int exponent;
};

Wide widen(uvec2 mantissa, int exponent) {
  int shift = 60 - top_bit(mantissa);
  return Wide(shift_left(mantissa, shift), exponent - shift);
}

/// Rounds to 53 bits, with ties to even.
Wide divide(Wide a, Wide b) {
  if (is_less(a.mantissa, b.mantissa)) a = Wide(shift_left(a.mantissa, 1), a.exponent - 1);
  uvec2 quotient = uvec2(0u);
  for (int bit = 0; bit < 53; ++bit) {
    bool fits = !is_less(a.mantissa, b.mantissa);
    quotient = shift_left(quotient, 1) | uvec2(fits, 0);
    a.mantissa = shift_left(fits ? subtract_long(a.mantissa, b.mantissa) : a.mantissa, 1);
  }
  bool rises = is_less(b.mantissa, a.mantissa) || (a.mantissa == b.mantissa && (quotient.x & 1u) == 1u);
  return widen(add_long(quotient, uvec2(rises, 0)), a.exponent - b.exponent - 52);
}

#define ELEMENT(i) int(load_whole(inputs, p.input_type, PLACE(i)).x)

void run() {
  SKIP_BEYOND;
  int largest = -256;
  FOR_EACH(i) largest = max(largest, ELEMENT(i));
  largest = int(fold_team(by_maximum, float(largest)));
  uvec2 own = uvec2(0u), sum = uvec2(0u);
  FOR_EACH(i) own = add_long(own, uvec2(load_word(weights, largest - ELEMENT(i)), 0u));
  // Floats hold a team's sum of 16 bits exactly.
  for (int shift = 0; shift < 64; shift += 16) {
    float bits = float((shift < 32 ? own.x : own.y) >> (shift & 31) & 0xFFFFu);
    sum = add_long(sum, shift_left(uvec2(uint(fold_team(by_sum, bits)), 0u), shift));
  }

  uint scale = floatBitsToUint(p.output_scale);
  Wide wide = divide(divide(widen(uvec2(1u, 0u), 0), widen(sum, 0)),
                     widen(uvec2(max(mantissa_of(scale), 1u), 0u), exponent_of(scale)));
  float multiplier = nearest_float(0u, wide.mantissa, wide.exponent);
  FOR_EACH(i) {
    float weight = nearest_float(load_int(weights, largest - ELEMENT(i)));
    float steps = roundEven(nearest_product(weight, multiplier));
    store_real(results, p.output_type, PLACE(i), steps + p.output_zero);
  }
}
