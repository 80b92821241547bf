// Vectors of WIDTH sums, from their bias until they are stored. With INTEGER the input is 8-bit.
// Otherwise FLOAT16_INPUT, FLOAT16_WEIGHTS and FLOAT16_OUTPUT say which floats have 16 bits.

typedef PASTE(float, WIDTH) Floats;
#define LOAD PASTE(vload, WIDTH)
#define STORE PASTE(vstore, WIDTH)

// Packed weights are aligned to four. Some compilers load a vector at once only if they know that.
#if WIDTH == 4
#define LOAD_WEIGHTS(type, from) (*(global const type##4 *)(from))
#else
#define LOAD_WEIGHTS(type, from) LOAD(0, from)
#endif

#if INTEGER

typedef int Number;
typedef PASTE(int, WIDTH) Sums;
typedef uchar Input;
#if BYTE_DOTS
typedef char Weight;
#else
typedef short Weight;
#endif
#define TO_SUMS PASTE(convert_int, WIDTH)
#define INPUT(from) ((*(from) ^ p.flip) - p.input_zero)
#define INPUTS(width, from) \
  ((PASTE(convert_int, width)(PASTE(vload, width)(0, from)) ^ p.flip) - p.input_zero)
#define WEIGHTS(from) TO_SUMS(LOAD_WEIGHTS(short, from))
#define MULTIPLY_ADD mad24
#define WRAPPING_ADD(a, b) PASTE(as_int, WIDTH)(PASTE(as_uint, WIDTH)(a) + PASTE(as_uint, WIDTH)(b))

#else

typedef float Number;
typedef Floats Sums;
#define WRAPPING_ADD(a, b) ((a) + (b))
#if HAS_FMA
#define MULTIPLY_ADD fma
#else
#define MULTIPLY_ADD(a, b, c) ((a) * (b) + (c))
#endif
#if FLOAT16_SUMS
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#endif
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
#define WEIGHTS(from) LOAD_WEIGHTS(float, from)
#endif

#endif

#if BYTE_DOTS

#if defined(cl_arm_integer_dot_product_int8)
#pragma OPENCL EXTENSION cl_arm_integer_dot_product_int8 : enable
#define DOT arm_dot
#elif defined(__opencl_c_integer_dot_product_input_4x8bit_packed)
#define DOT(a, b) dot_4x8packed_ss_int(as_uint(a), as_uint(b))
#else
// The driver has the extension, but not for this version of the language.
#define DOT(a, b) ((a).x * (b).x + (a).y * (b).y + (a).z * (b).z + (a).w * (b).w)
#endif

/// For four channels of four filters. Until its last product, a sum may wrap.
INLINE int4 add_dots(char4 x, char16 taps, int4 sums) {
  const int4 dots =
      (int4)(DOT(x, taps.s0123), DOT(x, taps.s4567), DOT(x, taps.s89ab), DOT(x, taps.scdef));
  return as_int4(as_uint4(sums) + as_uint4(dots));
}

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
