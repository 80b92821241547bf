// One operation on indices or masks, or a choice between the bits of any type.

PARAMETERS(Mapping);
DEFINE_LOOPS(p.loops)
const int results = 3;

uvec2 multiply_long(uvec2 x, uvec2 y) {
  uint high, low;
  umulExtended(x.x, y.x, high, low);
  return uvec2(low, high + x.x * y.y + x.y * y.x);
}

uvec2 apply(int code, uvec2 x, uvec2 y) {
  switch (code) {
    case op_add: return add_long(x, y);
    case op_subtract: return subtract_long(x, y);
    case op_multiply: return multiply_long(x, y);
    case op_minimum: return is_less(x, y) ? x : y;
    case op_maximum: return is_less(x, y) ? y : x;
    case op_equal: return uvec2(x == y, 0);
    case op_not_equal: return uvec2(x != y, 0);
    case op_less: return uvec2(is_less(x, y), 0);
    case op_less_equal: return uvec2(!is_less(y, x), 0);
    case op_and: return x & y;
    case op_or: return x | y;
    default: return x ^ y;
  }
}

#define OPERAND(index) load_whole(index, p.types[index], offset_in(p.loops.rank, index, ID.x))

void run() {
  if (ID.x >= count_of(p.loops.rank)) return;
  uvec2 x = OPERAND(0);
  if (p.work == op_select) {
    x = x != uvec2(0u) ? OPERAND(1) : OPERAND(2);
  } else if (p.work != op_load) {
    x = apply(p.work, x, OPERAND(1));
  }
  store_whole(results, p.output_type, ID.x, x);
}
