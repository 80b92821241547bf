PARAMETERS(Reduction);
const int inputs = 0, results = 1;

float element(int i) {
  uint bits = load_whole(inputs, p.input_type, i).x;
  return p.input_type == of_float ? uintBitsToFloat(bits) : float(int(bits)) - p.input_zero;
}

void run() {
  SKIP_BEYOND;
  float result;
  FOLD_LINE(result, p.fold, element(PLACE(i)));
  result = nearest_product(result, p.multiplier);
  if (p.output_type != of_float) result = roundEven(result) + p.output_zero;
  if (MEMBER == 0) store_four(results, p.output_type, LINE, 1, vec4(result));
}
