// The output may be the input.

PARAMETERS(Softmax);
DEFINE_LOOPS(p.mask)
const int inputs = 0, mask = 1, results = 2;

#define MASK(i) load_float(mask, mask_start + i * p.mask_step)
#define RESULT(i) load_float(results, PLACE(i))

bool is_zero(float x) {
  return floatBitsToUint(x) << 1 == 0u;
}

void run() {
  SKIP_BEYOND;
  int mask_start = p.mask.rank == 0 ? -1 : offset_in(p.mask.rank, 0, LINE);
  FOR_EACH(i) {
    float x = load_float(inputs, PLACE(i)) * p.beta;
    if (mask_start >= 0) x = !is_nan(MASK(i)) && MASK(i) < p.masked_below ? MASK(i) : x + MASK(i);
    store_float(results, PLACE(i), x);
  }

  float largest, sum;
  FOLD_LINE(largest, by_maximum, RESULT(i));
  // A device need not make NaN of infinity less itself.
  FOR_EACH(i) {
    float shifted = !is_finite(largest) && RESULT(i) == largest ? NAN : RESULT(i) - largest;
    store_float(results, PLACE(i), p.is_log != 0 ? shifted : exp_of(shifted));
  }
  if (p.is_log != 0) {
    // The sum less the largest element's 1, beside which a small remainder would be lost.
    float ties;
    FOLD_LINE(ties, by_sum, float(is_zero(RESULT(i))));
    FOLD_LINE(sum, by_sum, is_zero(RESULT(i)) ? 0.0 : exp_of(RESULT(i)));
    float log_sum = log1p_of(ties > 1.0 ? sum + (ties - 1.0) : sum);
    FOR_EACH(i) store_float(results, PLACE(i), RESULT(i) - log_sum);
    return;
  }

  FOLD_LINE(sum, by_sum, RESULT(i));
  bool zeroes = is_nan(sum) && p.zeroes_undefined != 0;
  if (p.zeroes_masked != 0) {
    float highest;
    FOLD_LINE(highest, by_maximum, MASK(i));
    zeroes = zeroes || floatBitsToUint(highest) == 0xFF800000u;
  }
  float scale = 1.0 / sum;
  FOR_EACH(i) store_float(results, PLACE(i), zeroes ? 0.0 : RESULT(i) * scale);
}
