// Each work item computes four channels of one pixel. `samples` has the rows', then the columns'.

PARAMETERS(Resizing);
const int inputs = 0, samples = 1, results = 2;

Sample load_sample(int i) {
  return Sample(load_int(samples, 3 * i), load_int(samples, 3 * i + 1), load_float(samples, 3 * i + 2));
}

vec4 between(vec4 low, vec4 high, float fraction) {
  if (p.type == of_float) return low + (high - low) * fraction;
  return nearest_sum(low, nearest_product(nearest_sum(high, -low), vec4(fraction)));
}

vec4 along_row(int line, Sample column, int channel) {
  int first = line * p.columns.input_ * p.channels + channel;
  vec4 low = load_four(inputs, p.type, first + column.low * p.channels);
  if (column.fraction == 0.0) return low;
  return between(low, load_four(inputs, p.type, first + column.high * p.channels), column.fraction);
}

void run() {
  int vectors = (p.channels + 3) / 4;
  int pixel = ID.x / vectors;
  int channel = ID.x % vectors * 4;
  int image = pixel / p.columns.output_ / p.rows.output_;
  if (image >= p.images) return;
  Sample row = load_sample(pixel / p.columns.output_ % p.rows.output_);
  Sample column = load_sample(p.rows.output_ + pixel % p.columns.output_);

  int top = image * p.rows.input_;
  vec4 result = along_row(top + row.low, column, channel);
  if (row.fraction != 0.0)
    result = between(result, along_row(top + row.high, column, channel), row.fraction);
  store_four(results, p.type, pixel * p.channels + channel, min(p.channels - channel, 4),
             p.type == of_float ? result : roundEven(result));
}
