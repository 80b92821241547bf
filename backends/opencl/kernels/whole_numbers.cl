// One operation on indices or masks, or a choice between the bits of any type.

INLINE long apply(int code, long x, long y) {
  switch (code) {
    case op_add: return (ulong)x + (ulong)y;
    case op_subtract: return (ulong)x - (ulong)y;
    case op_multiply: return (ulong)x * (ulong)y;
    case op_minimum: return min(x, y);
    case op_maximum: return max(x, y);
    case op_equal: return x == y;
    case op_not_equal: return x != y;
    case op_less: return x < y;
    case op_less_equal: return x <= y;
    case op_and: return x & y;
    case op_or: return x | y;
    default: return x ^ y;
  }
}

#define OPERAND(index, name) \
  load_whole(p->types[index], AT(uchar, name), offset_in(&p->loops, p->loops.rank, index, i))

kernel void whole_numbers(TENSOR(parameters), TENSOR(first), TENSOR(second), TENSOR(third),
                          TENSOR(output)) {
  global const struct Mapping* p = AT(struct Mapping, parameters);
  const int i = get_global_id(0);
  if (i >= count_of(&p->loops, p->loops.rank)) return;
  long x = OPERAND(0, first);
  if (p->work == op_select) {
    x = x != 0 ? OPERAND(1, second) : OPERAND(2, third);
  } else if (p->work != op_load) {
    x = apply(p->work, x, OPERAND(1, second));
  }
  store_whole(p->output_type, AT(uchar, output), i, x);
}
