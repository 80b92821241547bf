// Each work item computes four channels of one pixel. `samples` has the rows', then the columns'.

INLINE float4 along_row(const struct Resizing p, global const uchar* input, int line,
                        struct Sample column, int channel) {
  const int first = line * p.columns.input * p.channels + channel;
  const int count = p.channels - channel;
  const float4 low = load_reals(p.type, input, first + column.low * p.channels, 1, count);
  if (column.fraction == 0) return low;
  const float4 high = load_reals(p.type, input, first + column.high * p.channels, 1, count);
  return low + (high - low) * column.fraction;
}

kernel void resize(TENSOR(parameters), TENSOR(input), TENSOR(samples), TENSOR(output)) {
  const struct Resizing p = *AT(struct Resizing, parameters);
  const int vectors = (p.channels + 3) / 4;
  const int pixel = get_global_id(0) / vectors;
  const int channel = get_global_id(0) % vectors * 4;
  const int image = pixel / p.columns.output / p.rows.output;
  if (image >= p.images) return;
  const struct Sample row = AT(struct Sample, samples)[pixel / p.columns.output % p.rows.output];
  const struct Sample column = AT(struct Sample, samples)[p.rows.output + pixel % p.columns.output];

  const int top = image * p.rows.input;
  float4 result = along_row(p, AT(uchar, input), top + row.low, column, channel);
  if (row.fraction != 0) {
    result += (along_row(p, AT(uchar, input), top + row.high, column, channel) - result) * row.fraction;
  }
  store_reals(p.type, AT(uchar, output), pixel * p.channels + channel, p.channels - channel,
              p.type == of_float ? result : rint(result));
}
