// Lays out weights that a run computes as panels. The grid is [padded filters, depth, matrices].

PARAMETERS(Packing);
const int inputs = 0, matrices = 1, results = 2;

void run() {
  int column = ID.x;
  int panels = (p.filters + p.panel_width - 1) / p.panel_width;
  if (column >= panels * p.panel_width) return;
  int panel = ID.z * panels + column / p.panel_width;
  int to = (panel * p.depth + ID.y) * p.panel_width + column % p.panel_width;
  int from = load_int(matrices, ID.z) + min(column, p.filters - 1) * p.filter_stride + ID.y * p.depth_stride;
#if INTEGER
  int weight = (int(load_whole(inputs, of_uchar, from).x) ^ p.flip) - p.zero;
  store_bytes(results, 2 * to, 2, column < p.filters ? uint(weight) : 0u);
#else
  store_word(results, to, column < p.filters ? load_word(inputs, from) : 0u);
#endif
}
