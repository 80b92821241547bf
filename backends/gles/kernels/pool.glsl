// Each work item computes four channels of one pixel. Floats hold 8-bit sums exactly.

PARAMETERS(Pooling);
/// `multipliers` has what turns a sum into a mean, for each count of taps.
const int inputs = 0, multipliers = 1, results = 2;

int taps_between(Slide s, int place, int first, int end) {
  int taps = 0;
  for (int tap = 0; tap < s.size; ++tap) {
    int index = place * s.stride - s.padding + tap * s.dilation;
    taps += int(index >= first && index < end);
  }
  return taps;
}

void run() {
  int vectors = (p.channels + 3) / 4;
  int pixel = ID.x / vectors;
  int channel = ID.x % vectors * 4;
  int x = pixel % p.columns.output_;
  int y = pixel / p.columns.output_ % p.rows.output_;
  int image = pixel / p.columns.output_ / p.rows.output_;
  if (image >= p.images) return;

  vec4 result = vec4(p.averages != 0 ? 0.0 : -INFINITY);
  for (int down = 0; down < p.rows.size; ++down) {
    int row = y * p.rows.stride - p.rows.padding + down * p.rows.dilation;
    if (uint(row) >= uint(p.rows.input_)) continue;
    for (int across = 0; across < p.columns.size; ++across) {
      int column = x * p.columns.stride - p.columns.padding + across * p.columns.dilation;
      if (uint(column) >= uint(p.columns.input_)) continue;
      int from = ((image * p.rows.input_ + row) * p.columns.input_ + column) * p.channels;
      vec4 value = load_four(inputs, p.input_type, from + channel);
      result = p.averages != 0 ? result + (value - p.input_zero) : greatest(result, value);
    }
  }
  if (p.averages != 0) {
    int taps = taps_between(p.rows, y, p.counted[0], p.counted[1]) *
               taps_between(p.columns, x, p.counted[2], p.counted[3]);
    vec4 multiplier = vec4(load_float(multipliers, taps));
    result = p.output_type == of_float ? result * multiplier
                                       : roundEven(nearest_product(result, multiplier)) + p.output_zero;
  }
  store_four(results, p.output_type, pixel * p.channels + channel, min(p.channels - channel, 4),
             limit(result, p.min, p.max));
}
