// The output may be the input.

kernel void softmax(TENSOR(parameters), TENSOR(input), TENSOR(mask), TENSOR(output)) {
  local float shared[TEAM];
  global const struct Softmax* p = AT(struct Softmax, parameters);
  const struct Lines lines = p->lines;
  SKIP_BEYOND(lines);
  global float* results = AT(float, output);
  const int mask_start = p->mask.rank == 0 ? -1 : offset_in(&p->mask, p->mask.rank, 0, LINE);
#define MASK(i) (mask_start < 0 ? 0 : AT(float, mask)[mask_start + i * p->mask_step])
  FOR_EACH(i, lines) {
    const float x = AT(float, input)[place_of(lines, i)] * p->beta;
    const float entry = MASK(i);
    results[place_of(lines, i)] = mask_start < 0 ? x : entry < p->masked_below ? entry : x + entry;
  }

  float largest, sum;
  FOLD_LINE(largest, by_maximum, lines, results[place_of(lines, i)]);
  FOR_EACH(i, lines) {
    const float shifted = results[place_of(lines, i)] - largest;
    results[place_of(lines, i)] = p->is_log ? shifted : exp(shifted);
  }
  if (p->is_log) {
    // The sum less the largest element's 1, beside which a small remainder would be lost.
    float ties;
    FOLD_LINE(ties, by_sum, lines, results[place_of(lines, i)] == 0);
    FOLD_LINE(sum, by_sum, lines, results[place_of(lines, i)] == 0 ? 0 : exp(results[place_of(lines, i)]));
    const float log_sum = log1p(sum + (ties - 1));
    FOR_EACH(i, lines) results[place_of(lines, i)] -= log_sum;
    return;
  }

  FOLD_LINE(sum, by_sum, lines, results[place_of(lines, i)]);
  bool zeroes = isnan(sum) && (p->zeroes_undefined || p->zeroes_masked);
  for (int i = 0; zeroes && !p->zeroes_undefined && i < lines.length; ++i) zeroes = MASK(i) == -INFINITY;
  const float scale = 1 / sum;
  FOR_EACH(i, lines) results[place_of(lines, i)] = zeroes ? 0 : results[place_of(lines, i)] * scale;
}
