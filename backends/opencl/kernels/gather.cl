// Copies one element of the output. An index that is out of range sets `fault`, and reads nothing.

kernel void gather(TENSOR(parameters), TENSOR(input), TENSOR(indices), TENSOR(output),
                   TENSOR(fault)) {
  global const struct Gathering* p = AT(struct Gathering, parameters);
  const int i = get_global_id(0);
  const int slice = i / p->inner / p->count;
  if (slice >= p->batches * p->outer) return;
  const int tuple = slice / p->outer * p->count + i / p->inner % p->count;

  int from = slice;
  for (int axis = 0; axis < p->depth; ++axis) {
    const int extent = p->extents[axis];
    const long index = load_whole(p->index_type, AT(uchar, indices), tuple * p->depth + axis) + p->bias;
    if (index < -extent || index >= extent) {
      atomic_or(AT(int, fault), 1);
      return;
    }
    from = from * extent + (index < 0 ? index + extent : index);
  }
  store_whole(p->type, AT(uchar, output), i,
              load_whole(p->type, AT(uchar, input), from * p->inner + i % p->inner));
}
