// Each work item computes four channels of ROWS neighbouring pixels. The grid is
// [vectors of channels, tiles of a line, lines of all the images].

/// Zeros for padding.
Sums inputs_at(int line, int x, int channel) {
  bool is_inside = uint(x) < uint(p.columns.input_);
  Sums numbers = load_inputs((line * p.columns.input_ + (is_inside ? x : 0)) * p.input_stride + channel);
  return is_inside ? numbers : Sums(0);
}

void run() {
  int channel = ID.x * 4;
  int first = ID.y * ROWS;
  int line = ID.z;
  if (channel >= p.filters || first >= p.columns.output_) return;

  Sums sums[ROWS];
#define START(r) sums[r] = load_biases(channel);
  EACH_ROW(START)
  for (int down = 0; down < p.rows.size; ++down) {
    int y = line % p.rows.output_ * p.rows.stride - p.rows.padding + down * p.rows.dilation;
    if (uint(y) >= uint(p.rows.input_)) continue;
    int source = line / p.rows.output_ * p.rows.input_ + y;
    for (int across = 0; across < p.columns.size; ++across) {
      Sums tap = load_weights((ID.x * p.rows.size + down) * p.columns.size + across);
      int left = first * p.columns.stride - p.columns.padding + across * p.columns.dilation;
#define ADD(r) sums[r] += tap * inputs_at(source, left + r * p.columns.stride, channel);
      EACH_ROW(ADD)
    }
  }
  for (int i = 0; i < min(ROWS, p.columns.output_ - first); ++i) {
    Sums own = sums[0];
#define PICK(r) if (i == r) own = sums[r];
    EACH_ROW(PICK)
    epilogue(own, channel, (line * p.columns.output_ + first + i) * p.output_stride + channel,
             min(p.filters - channel, 4));
  }
}
