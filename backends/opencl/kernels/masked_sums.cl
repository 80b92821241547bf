// Even at a weight of 0, a masked value that isn't finite spoils the product of weights and values.
// This sums each spoilt result again, without the masked keys. The grid is [lines, depth].

kernel void masked_sums(TENSOR(parameters), TENSOR(weights), TENSOR(mask), TENSOR(values), TENSOR(output)) {
  global const struct MaskedSums* p = AT(struct MaskedSums, parameters);
  const int line = get_global_id(0);
  const int rank = p->lines.rank;
  if (line >= count_of(&p->lines, rank)) return;
  const int i = get_global_id(1);
  global float* result = AT(float, output) + offset_in(&p->lines, rank, 2, line) + i;
  if (isfinite(*result)) return;
  global const float* entries = AT(float, mask) + offset_in(&p->lines, rank, 0, line);
  global const float* column = AT(float, values) + offset_in(&p->lines, rank, 1, line) + i;
  float sum = 0;
  for (int key = 0; key < p->keys; ++key) {
    const float weight = AT(float, weights)[line * p->keys + key];
    if (weight == 0 && entries[key * p->mask_step] < p->masked_below) continue;
    sum += weight * column[key * p->value_step];
  }
  *result = sum;
}
