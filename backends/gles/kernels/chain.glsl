// Runs a list of element-wise operations on four elements at a time, with nothing stored between
// them. All work items take the same branches, so one program serves every chain at little cost.
// Floats hold quantised values exactly.

PARAMETERS(Chain);
DEFINE_LOOPS(p.mapping.loops)
const int results = 0, first_operand = 1;

#if EMULATES_ROUNDING
#define SUM nearest_sum
#define PRODUCT nearest_product
#else
#define SUM(x, y) ((x) + (y))
#define PRODUCT(x, y) ((x) * (y))
#endif

/// For the operations that are too long to have once for each element.
float apply_slowly(int code, float x, float y) {
  switch (code) {
    case op_divide: return nearest_quotient(x, y);
    case op_power: return power_of(x, y);
    case op_elu: return x < 0.0 ? y * expm1_of(x) : x;
    case op_sqrt: return sqrt_of(x);
    case op_rsqrt: return rsqrt_of(x);
    case op_exp: return exp_of(x);
    case op_log: return log_of(x);
    case op_erf: return erf_of(x);
    case op_sin:
    case op_cos: return sine_of(x, uint(code == op_cos));
    case op_tanh: return tanh_of(x);
    case op_softplus: return max(x, 0.0) + log1p_of(exp_of(-abs(x)));
    case op_gelu: return 0.5 * x * (1.0 + erf_of(x * 0.707106781));
    case op_gelu_tanh: return x * sigmoid_of(x * (1.59576912 + 0.0713548163 * x * x));
    case op_swish: return x * sigmoid_of(x);
    default: return sigmoid_of(x);
  }
}

/// 1 where a comparison holds, and `otherwise` where either side is NaN.
vec4 truth(bvec4 holds, vec4 x, vec4 y, float otherwise) {
  return mix(mix(vec4(holds), vec4(otherwise), is_nan(x)), vec4(otherwise), is_nan(y));
}

vec4 apply(Operation op, vec4 x, vec4 y) {
  switch (op.code) {
    case op_load: return y;
    case op_add:
    case op_subtract: return SUM(x, op.code == op_add ? y : -y);
    case op_multiply: return PRODUCT(x, y);
    case op_minimum: return least(x, y);
    case op_maximum: return greatest(x, y);
    case op_prelu: return mix(x, PRODUCT(x, y), lessThan(x, vec4(0.0)));
    case op_equal: return truth(equal(x, y), x, y, 0.0);
    case op_not_equal: return truth(notEqual(x, y), x, y, 1.0);
    case op_less: return truth(lessThan(x, y), x, y, 0.0);
    case op_less_equal: return truth(lessThanEqual(x, y), x, y, 0.0);
    case op_clamp: return limit(x, op.a, op.b);
    case op_center_and_scale: return PRODUCT(x - op.a, vec4(op.b));
    case op_encode: return roundEven(mix(x, vec4(0.0), is_nan(x))) + op.a;
    case op_hard_sigmoid: return limit(x * op.a + op.b, 0.0, 1.0);
    case op_abs: return abs(x);
    case op_sign: return unless_nan(x, sign(x));
    case op_ceil: return ceil(x);
    case op_floor: return floor(x);
    case op_round: return roundEven(x);
    case op_hard_swish: return x * clamp(x * (1.0 / 6.0) + 0.5, 0.0, 1.0);
  }
  for (int k = 0; k < 4; ++k) {
    x = vec4(x.yzw, apply_slowly(op.code, x.x, y.x));
    y = y.yzwx;
  }
  return x;
}

bool is_common(int type) {
  return type == of_float || type == of_char || type == of_uchar;
}

vec4 load_operand(int operand, int i) {
  int type = p.mapping.types[operand];
  if (is_common(type)) return load_four(first_operand + operand, type, i);
  vec4 x = vec4(0.0);
  for (int k = 0; k < 4; ++k) x = vec4(x.yzw, load_real(first_operand + operand, type, i + k));
  return x;
}

void run() {
  int last = p.mapping.loops.rank - 1;
  int extent = p.mapping.loops.extents[last];
  int vectors = (extent + 3) / 4;
  int row = ID.x / vectors;
  int column = ID.x % vectors * 4;
  if (row >= count_of(last)) return;

  vec4 x = vec4(0.0);
  for (int i = 0; i < p.mapping.work; ++i) {
    Operation op = p.operations[i];
    vec4 y = vec4(op.a);
    if (op.operand >= 0) {
      // It is 1, or 0 for an operand that is broadcast.
      int stride = p.mapping.loops.strides[op.operand][last];
      y = load_operand(op.operand, offset_in(last, op.operand, row) + column * stride);
      if (stride == 0) y = y.xxxx;
      if (op.a != 0.0 || op.b != 1.0) y = PRODUCT(y - op.a, vec4(op.b));
    }
    x = apply(op, op.swapped != 0 ? y : x, op.swapped != 0 ? x : y);
  }

  int type = p.mapping.output_type;
  int count = min(extent - column, 4);
  if (is_common(type)) {
    store_four(results, type, row * extent + column, count, x);
    return;
  }
  for (int k = 0; k < count; ++k, x = x.yzwx) store_real(results, type, row * extent + column + k, x.x);
}
