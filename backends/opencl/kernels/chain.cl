// Runs a list of element-wise operations on four elements at a time, with nothing stored between
// them. All work items take the same branches, so one program serves every chain at little cost.
// Floats hold quantised values exactly.

INLINE float4 truth(int4 holds) {
  return convert_float4(-holds);
}

INLINE float4 apply(struct Operation op, float4 x, float4 y) {
  switch (op.code) {
    case op_add: return x + y;
    case op_subtract: return x - y;
    case op_multiply: return x * y;
    case op_divide: return divide(x, y);
    case op_power: return pow(x, y);
    case op_minimum: return LEAST(x, y);
    case op_maximum: return GREATEST(x, y);
    case op_prelu: return x < 0 ? x * y : x;
    case op_equal: return truth(x == y);
    case op_not_equal: return truth(x != y);
    case op_less: return truth(x < y);
    case op_less_equal: return truth(x <= y);
    case op_clamp: return LIMIT(x, (float4)op.a, (float4)op.b);
    case op_center_and_scale: return (x - op.a) * op.b;
    case op_encode: return (isnan(x) ? (float4)0 : rint(x)) + op.a;
    case op_hard_sigmoid: x = x * op.a + op.b; return LIMIT(x, (float4)0, (float4)1);
    case op_elu: return x < 0 ? op.a * expm1(x) : x;
    case op_abs: return fabs(x);
    case op_sign: return isnan(x) ? x : sign(x);
    case op_ceil: return ceil(x);
    case op_floor: return floor(x);
    case op_round: return rint(x);
    case op_sqrt: return sqrt(x);
    case op_rsqrt: return 1 / sqrt(x);
    case op_exp: return exp(x);
    case op_log: return log(x);
    case op_erf: return erf(x);
    case op_sin: return sin(x);
    case op_cos: return cos(x);
    case op_tanh: return tanh(x);
    case op_sigmoid: return sigmoid(x);
    case op_softplus: return fmax(x, 0) + log1p(exp(-fabs(x)));
    case op_gelu: return 0.5f * x * (1 + erf(x * M_SQRT1_2_F));
    case op_gelu_tanh: return x * sigmoid(x * (1.59576912f + 0.0713548163f * x * x));
    case op_swish: return x * sigmoid(x);
    case op_hard_swish: return x * clamp(x * (1.0f / 6) + 0.5f, 0.0f, 1.0f);
    default: return y;
  }
}

kernel void chain(TENSOR(parameters), TENSOR(output), TENSOR(first), TENSOR(second), TENSOR(third),
                  TENSOR(fourth)) {
  global const struct Mapping* p = &AT(struct Chain, parameters)->mapping;
  const int last = p->loops.rank - 1;
  const int length = p->loops.extents[last];
  const int vectors = (length + 3) / 4;
  const int row = get_global_id(0) / vectors;
  const int column = get_global_id(0) % vectors * 4;
  if (row >= count_of(&p->loops, last)) return;

  float4 x = 0;
  for (int i = 0; i < p->work; ++i) {
    const struct Operation op = AT(struct Chain, parameters)->operations[i];
    float4 y = op.a;
    if (op.operand >= 0) {
      global const uchar* data = op.operand == 0   ? AT(uchar, first)
                                 : op.operand == 1 ? AT(uchar, second)
                                 : op.operand == 2 ? AT(uchar, third)
                                                   : AT(uchar, fourth);
      const int step = p->loops.strides[op.operand][last];
      const int start = offset_in(&p->loops, last, op.operand, row) + column * step;
      y = (load_reals(p->types[op.operand], data, start, step, length - column) - op.a) * op.b;
    }
    x = apply(op, op.swapped ? y : x, op.swapped ? x : y);
  }
  store_reals(p->output_type, AT(uchar, output), row * length + column, length - column, x);
}
