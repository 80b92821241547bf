// Vectors of WIDTH sums, from their bias until they are stored. With INTEGER the input is 8-bit.
// Otherwise FLOAT16_INPUT, FLOAT16_WEIGHTS and FLOAT16_OUTPUT say which floats have 16 bits.

typedef PASTE(float, WIDTH) Floats;
#define LOAD PASTE(vload, WIDTH)
#define STORE PASTE(vstore, WIDTH)

#if INTEGER

typedef int Number;
typedef PASTE(int, WIDTH) Sums;
typedef uchar Input;
typedef short Weight;
#define TO_SUMS PASTE(convert_int, WIDTH)
#define INPUT(from) ((*(from) ^ p.flip) - p.input_zero)
#define INPUTS(width, from) \
  ((PASTE(convert_int, width)(PASTE(vload, width)(0, from)) ^ p.flip) - p.input_zero)
#define WEIGHTS(from) TO_SUMS(LOAD(0, from))
#define MULTIPLY_ADD mad24

#else

typedef float Number;
typedef Floats Sums;
#define MULTIPLY_ADD fma
#if FLOAT16_INPUT
typedef half Input;
#define INPUT(from) vload_half(0, from)
#define INPUTS(width, from) PASTE(vload_half, width)(0, from)
#else
typedef float Input;
#define INPUT(from) (*(from))
#define INPUTS(width, from) PASTE(vload, width)(0, from)
#endif
#if FLOAT16_WEIGHTS
typedef half Weight;
#define WEIGHTS(from) PASTE(vload_half, WIDTH)(0, from)
#else
typedef float Weight;
#define WEIGHTS(from) LOAD(0, from)
#endif

#endif

#define STORE_FIRST(type, value, to, count)               \
  if (count >= WIDTH) {                                   \
    STORE(value, 0, to);                                  \
  } else {                                                \
    type lanes[WIDTH];                                    \
    STORE(value, 0, lanes);                               \
    for (int i = 0; i < count; ++i) (to)[i] = lanes[i];   \
  }

/// Stores the first `count` sums as the elements of `output` from `index` on. `factors` are those
/// of the same channels.
INLINE void epilogue(Sums sums, const struct Product p, global const float* factors,
                     global const float* residual, global uchar* output, int index, int count) {
#if INTEGER
  if (!p.rescales) {
    STORE_FIRST(int, sums, (global int*)output + index, count);
    return;
  }
  const Floats steps = rint(PASTE(convert_float, WIDTH)(sums) * LOAD(0, factors));
  const Sums stored = TO_SUMS(clamp(steps + p.output_zero, p.min, p.max));
  STORE_FIRST(uchar, PASTE(convert_uchar, WIDTH)(stored & 255), output + index, count);
#else
  if (p.has_residual && count >= WIDTH) {
    sums += LOAD(0, residual + index);
  } else if (p.has_residual) {
    float lanes[WIDTH] = {0};
    for (int i = 0; i < count; ++i) lanes[i] = residual[index + i];
    sums += LOAD(0, lanes);
  }
  sums = LIMIT(sums, (Floats)p.min, (Floats)p.max);
  if (p.activation == sloped_activation) sums = sums < 0 ? sums * LOAD(0, factors) : sums;
  if (p.activation == hard_swish_activation) sums *= clamp(sums * (1.0f / 6) + 0.5f, 0.0f, 1.0f);
#if FLOAT16_OUTPUT
  ushort bits[WIDTH] __attribute__((aligned(2 * WIDTH)));
  PASTE(vstore_half, WIDTH)(sums, 0, (half*)bits);
  STORE_FIRST(ushort, LOAD(0, bits), (global ushort*)output + index, count);
#else
  STORE_FIRST(float, sums, (global float*)output + index, count);
#endif
#endif
}
