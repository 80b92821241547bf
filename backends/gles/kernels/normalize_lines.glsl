PARAMETERS(Normalization);
const int inputs = 0, scales = 1, biases = 2, results = 3;

#define CENTERED(i) (load_float(inputs, PLACE(i)) - mean)

void run() {
  SKIP_BEYOND;
  float count = float(p.lines.length_);
  float mean = 0.0, sum;
  FOLD_LINE(sum, by_sum, CENTERED(i));
  if (p.centered != 0) mean = nearest_quotient(sum, count);
  FOLD_LINE(sum, by_sum, CENTERED(i) * CENTERED(i));
  float factor = rsqrt_of(sum / count + p.epsilon);
  FOR_EACH(i) {
    float x = CENTERED(i) * factor;
    if (p.parameters > 0) x *= load_float(scales, i);
    if (p.parameters > 1) x += load_float(biases, i);
    store_float(results, PLACE(i), x);
  }
}
