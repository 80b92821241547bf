// Copies one element of the output. An index that is out of range sets `fault`, and reads nothing.

PARAMETERS(Gathering);
const int inputs = 0, indices = 1, results = 2, fault = 3;

void run() {
  int i = ID.x;
  int slice = i / p.inner / p.count;
  if (slice >= p.batches * p.outer) return;
  int tuple = slice / p.outer * p.count + i / p.inner % p.count;

  int from = slice;
  for (int axis = 0; axis < p.depth; ++axis) {
    int extent = p.extents[axis];
    uvec2 whole = load_whole(indices, p.index_type, tuple * p.depth + axis);
    int index = int(whole.x) + p.bias;
    if (int(whole.y) != int(whole.x) >> 31 || index < -extent || index >= extent) {
      store_word(fault, 0, 1u);
      return;
    }
    from = from * extent + (index < 0 ? index + extent : index);
  }
  store_whole(results, p.type, i, load_whole(inputs, p.type, from * p.inner + i % p.inner));
}
