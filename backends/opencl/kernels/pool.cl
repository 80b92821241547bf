// Each work item computes four channels of one pixel. Floats hold 8-bit sums exactly.

INLINE int taps_between(struct Slide s, int output, int first, int end) {
  int taps = 0;
  for (int tap = 0; tap < s.size; ++tap) {
    const int index = output * s.stride - s.padding + tap * s.dilation;
    taps += index >= first && index < end;
  }
  return taps;
}

/// `multipliers` has what turns a sum into a mean, for each count of taps.
kernel void pool(TENSOR(parameters), TENSOR(input), TENSOR(multipliers), TENSOR(output)) {
  const struct Pooling p = *AT(struct Pooling, parameters);
  const int vectors = (p.channels + 3) / 4;
  const int pixel = get_global_id(0) / vectors;
  const int channel = get_global_id(0) % vectors * 4;
  const int x = pixel % p.columns.output;
  const int y = pixel / p.columns.output % p.rows.output;
  const int image = pixel / p.columns.output / p.rows.output;
  if (image >= p.images) return;

  float4 result = p.averages ? 0 : -INFINITY;
  for (int down = 0; down < p.rows.size; ++down) {
    const uint row = y * p.rows.stride - p.rows.padding + down * p.rows.dilation;
    for (int across = 0; across < p.columns.size && row < p.rows.input; ++across) {
      const uint column = x * p.columns.stride - p.columns.padding + across * p.columns.dilation;
      if (column >= p.columns.input) continue;
      const int from = ((image * p.rows.input + row) * p.columns.input + column) * p.channels;
      const float4 value =
          load_reals(p.input_type, AT(uchar, input), from + channel, 1, p.channels - channel);
      result = p.averages ? result + (value - p.input_zero) : GREATEST(result, value);
    }
  }
  if (p.averages) {
    result *= AT(float, multipliers)[taps_between(p.rows, y, p.counted[0], p.counted[1]) *
                                     taps_between(p.columns, x, p.counted[2], p.counted[3])];
    if (p.output_type != of_float) result = rint(result) + p.output_zero;
  }
  store_reals(p.output_type, AT(uchar, output), pixel * p.channels + channel, p.channels - channel,
              LIMIT(result, (float4)p.min, (float4)p.max));
}
