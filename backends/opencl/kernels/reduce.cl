kernel void reduce(TENSOR(parameters), TENSOR(input), TENSOR(output)) {
  local float shared[TEAM];
  const struct Reduction p = *AT(struct Reduction, parameters);
  SKIP_BEYOND(p.lines);
  float result;
  FOLD_LINE(result, p.fold, p.lines,
            load_real(p.input_type, AT(uchar, input), place_of(p.lines, i)) - p.input_zero);
  result *= p.multiplier;
  if (p.output_type != of_float) result = rint(result) + p.output_zero;
  if (MEMBER == 0) store_real(p.output_type, AT(uchar, output), LINE, result);
}
