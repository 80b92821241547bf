// Even at a weight of 0, a masked value that isn't finite spoils the product of weights and values.
// This sums each spoilt result again, without the masked keys. The grid is [lines, depth].

PARAMETERS(MaskedSums);
DEFINE_LOOPS(p.lines)
const int weights = 0, mask = 1, values = 2, results = 3;

void run() {
  int line = ID.x;
  int rank = p.lines.rank;
  if (line >= count_of(rank)) return;
  int place = offset_in(rank, 2, line) + ID.y;
  if (is_finite(load_float(results, place))) return;
  int entries = offset_in(rank, 0, line);
  int column = offset_in(rank, 1, line) + ID.y;
  float sum = 0.0;
  for (int key = 0; key < p.keys; ++key) {
    float weight = load_float(weights, line * p.keys + key);
    bool is_masked = load_float(mask, entries + key * p.mask_step) < p.masked_below;
    if (!is_masked || floatBitsToUint(weight) << 1 != 0u)
      sum += weight * load_float(values, column + key * p.value_step);
  }
  store_float(results, place, sum);
}
