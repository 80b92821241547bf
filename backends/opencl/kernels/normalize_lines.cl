kernel void normalize_lines(TENSOR(parameters), TENSOR(input), TENSOR(scale), TENSOR(bias),
                            TENSOR(output)) {
  local float shared[TEAM];
  const struct Normalization p = *AT(struct Normalization, parameters);
  SKIP_BEYOND(p.lines);
#define CENTERED(i) (AT(float, input)[place_of(p.lines, i)] - mean)
  float mean = 0, sum;
  FOLD_LINE(sum, by_sum, p.lines, CENTERED(i));
  if (p.centered) mean = sum / p.lines.length;
  FOLD_LINE(sum, by_sum, p.lines, CENTERED(i) * CENTERED(i));
  const float factor = 1 / sqrt(sum / p.lines.length + p.epsilon);
  FOR_EACH(i, p.lines) {
    float x = CENTERED(i) * factor;
    if (p.parameters > 0) x *= AT(float, scale)[i];
    if (p.parameters > 1) x += AT(float, bias)[i];
    AT(float, output)[place_of(p.lines, i)] = x;
  }
}
