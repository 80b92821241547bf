// Copies one element for each step of some loops, whose operands are the input and the output.

kernel void move(TENSOR(parameters), TENSOR(input), TENSOR(output)) {
  global const struct Mapping* p = AT(struct Mapping, parameters);
  const int i = get_global_id(0);
  if (i >= count_of(&p->loops, p->loops.rank)) return;
  const long bits =
      load_whole(p->output_type, AT(uchar, input), offset_in(&p->loops, p->loops.rank, 0, i));
  store_whole(p->output_type, AT(uchar, output), offset_in(&p->loops, p->loops.rank, 1, i), bits);
}
