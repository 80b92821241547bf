// Vectors of four sums, from their bias until they are stored. With INTEGER the input is 8-bit.
// Otherwise FLOAT16_INPUT, FLOAT16_WEIGHTS and FLOAT16_OUTPUT say which floats have 16 bits.

PARAMETERS(Product);
const int inputs = 0, weights = 1, table = 2, results = 3, residuals = 4;

// No pragma unrolls a loop, and a tile stays in registers only if its indices are constants.
#if ROWS == 1
#define EACH_ROW(f) f(0)
#elif ROWS == 2
#define EACH_ROW(f) f(0) f(1)
#elif ROWS == 4
#define EACH_ROW(f) f(0) f(1) f(2) f(3)
#elif ROWS == 8
#define EACH_ROW(f) f(0) f(1) f(2) f(3) f(4) f(5) f(6) f(7)
#endif

#if INTEGER
#define Sums ivec4
#define SUMS_OF_BITS ivec4
#else
#define Sums vec4
#define SUMS_OF_BITS uintBitsToFloat
#endif

vec4 unpack_halves(uint first, uint second) {
  return vec4(unpackHalf2x16(first), unpackHalf2x16(second));
}

/// Four channels, less their zero point.
Sums load_inputs(int i) {
#if INTEGER
  return (unpack_bytes(load_bytes(inputs, i)) ^ p.flip) - p.input_zero;
#elif FLOAT16_INPUT
  return unpack_halves(load_bytes(inputs, 2 * i), load_bytes(inputs, 2 * i + 4));
#else
  return uintBitsToFloat(load_words(inputs, i));
#endif
}

/// `vector` counts fours of weights.
Sums load_weights(int vector) {
#if INTEGER
  int first = load_int(weights, 2 * vector), second = load_int(weights, 2 * vector + 1);
  return ivec4(first << 16, first, second << 16, second) >> 16;
#elif FLOAT16_WEIGHTS
  return unpack_halves(load_word(weights, 2 * vector), load_word(weights, 2 * vector + 1));
#else
  return uintBitsToFloat(load_words(weights, 4 * vector));
#endif
}

Sums load_biases(int channel) {
  return SUMS_OF_BITS(load_words(table, channel));
}

/// Stores the first `count` sums as the results from `index` on.
void epilogue(Sums sums, int channel, int index, int count) {
  vec4 factors = uintBitsToFloat(load_words(table, p.factors + channel));
#if INTEGER
  if (p.rescales == 0) {
    store_words(results, index, count, uvec4(sums));
    return;
  }
  vec4 steps = roundEven(nearest_product(EACH(nearest_float, sums), factors));
  store_bytes(results, index, count, pack_bytes(ivec4(clamp(steps + p.output_zero, p.min, p.max))));
#else
  if (p.has_residual != 0) sums += uintBitsToFloat(load_words(residuals, index));
  sums = limit(sums, p.min, p.max);
  if (p.activation == sloped_activation) sums = mix(sums, sums * factors, lessThan(sums, vec4(0.0)));
  if (p.activation == hard_swish_activation) sums *= clamp(sums * (1.0 / 6.0) + 0.5, 0.0, 1.0);
#if FLOAT16_OUTPUT
  store_bytes(results, 2 * index, 2 * count, nearest_half(sums.x) | nearest_half(sums.y) << 16);
  if (count > 2) {
    store_bytes(results, 2 * index + 4, 2 * count - 4, nearest_half(sums.z) | nearest_half(sums.w) << 16);
  }
#else
  store_words(results, index, count, floatBitsToUint(sums));
#endif
#endif
}
