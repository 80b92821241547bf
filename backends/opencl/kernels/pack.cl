// Lays out weights that a run computes as panels. The grid is [padded filters, depth, matrices].

kernel void pack(TENSOR(parameters), TENSOR(input), TENSOR(starts), TENSOR(output)) {
  const struct Packing p = *AT(struct Packing, parameters);
  const int filter = get_global_id(0);
  const int depth = get_global_id(1);
  const int matrix = get_global_id(2);
  const int panels = (p.filters + p.panel_width - 1) / p.panel_width;
  if (filter >= panels * p.panel_width) return;
  const int panel = matrix * panels + filter / p.panel_width;
  const int to = (panel * p.depth + depth) * p.panel_width + filter % p.panel_width;
  const int from = AT(int, starts)[matrix] + filter * p.filter_stride + depth * p.depth_stride;
#if INTEGER
  AT(short, output)[to] = filter < p.filters ? (AT(uchar, input)[from] ^ p.flip) - p.zero : 0;
#else
  AT(float, output)[to] = filter < p.filters ? AT(float, input)[from] : 0;
#endif
}
