// Each work item computes one vector of channels for ROWS neighbouring pixels. The grid is
// [vectors of channels, tiles of a line, lines of all the images].

kernel void depthwise(TENSOR(parameters), TENSOR(input), TENSOR(weights), TENSOR(table),
                      TENSOR(output), TENSOR(residual)) {
  const struct Product p = *AT(struct Product, parameters);
  const int channel = get_global_id(0) * WIDTH;
  const int first = get_global_id(1) * ROWS;
  const int line = get_global_id(2);
  const int count = p.filters - channel;
  if (count <= 0 || first >= p.columns.output) return;

  Sums sums[ROWS];
  UNROLL for (int r = 0; r < ROWS; ++r) sums[r] = LOAD(0, AT(Number, table) + channel);
  global const Weight* taps = AT(Weight, weights) + channel * p.rows.size * p.columns.size;
  for (int down = 0; down < p.rows.size; ++down) {
    const uint y = line % p.rows.output * p.rows.stride - p.rows.padding + down * p.rows.dilation;
    if (y >= p.rows.input) continue;
    const int start = (line / p.rows.output * p.rows.input + y) * p.columns.input;
    for (int across = 0; across < p.columns.size; ++across) {
      const Sums tap = WEIGHTS(taps + (down * p.columns.size + across) * WIDTH);
      const int left = first * p.columns.stride - p.columns.padding + across * p.columns.dilation;
      UNROLL for (int r = 0; r < ROWS; ++r) {
        const uint x = left + r * p.columns.stride;
        if (x >= p.columns.input) continue;
        global const Input* from = AT(Input, input) + (start + x) * p.input_stride + channel;
        if (count >= WIDTH) {
          sums[r] = MULTIPLY_ADD(INPUTS(WIDTH, from), tap, sums[r]);
        } else {
          Number lanes[WIDTH] = {0};
          for (int i = 0; i < count; ++i) lanes[i] = INPUT(from + i);
          sums[r] = MULTIPLY_ADD(LOAD(0, lanes), tap, sums[r]);
        }
      }
    }
  }
  UNROLL for (int r = 0; r < ROWS; ++r) {
    if (first + r >= p.columns.output) break;
    epilogue(sums[r], p, AT(float, table) + p.factors + channel, AT(float, residual),
             AT(uchar, output), (line * p.columns.output + first + r) * p.output_stride + channel,
             count);
  }
}
