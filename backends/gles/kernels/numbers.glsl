// Arithmetic that GLSL ES lacks, or leaves to the device.
//
// A sum or a product of floats is exact if a float holds it, but may otherwise be rounded either
// way, and a quotient may be off by 2.5 of its last places. Integer results must be the same bits
// everywhere, so the `nearest_` functions round in integers. They take denormals for zeros.

#define INFINITY uintBitsToFloat(0x7F800000u)
#define NAN uintBitsToFloat(0x7FC00000u)
const uint sign_bit = 0x80000000u;

bool is_nan(float x) {
  return floatBitsToUint(x) << 1 > 0xFF000000u;
}

bvec4 is_nan(vec4 x) {
  return greaterThan(floatBitsToUint(x) << 1, uvec4(0xFF000000u));
}

bool is_finite(float x) {
  return floatBitsToUint(x) << 1 < 0xFF000000u;
}

/// `y`, unless `x` is NaN.
vec4 unless_nan(vec4 x, vec4 y) {
  return mix(y, x, is_nan(x));
}

// Unlike the built-in functions, these let NaN through.
vec4 limit(vec4 x, float low, float high) {
  return unless_nan(x, min(max(x, low), high));
}

vec4 least(vec4 x, vec4 y) {
  return unless_nan(x, unless_nan(y, min(x, y)));
}

vec4 greatest(vec4 x, vec4 y) {
  return unless_nan(x, unless_nan(y, max(x, y)));
}

// ---- 64-bit integers, with the low word first ----

uvec2 add_long(uvec2 a, uvec2 b) {
  uint low = a.x + b.x;
  return uvec2(low, a.y + b.y + uint(low < a.x));
}

uvec2 subtract_long(uvec2 a, uvec2 b) {
  return uvec2(a.x - b.x, a.y - b.y - uint(a.x < b.x));
}

/// For signed numbers.
bool is_less(uvec2 a, uvec2 b) {
  return a.y == b.y ? a.x < b.x : int(a.y) < int(b.y);
}

/// By 0 to 63 bits.
uvec2 shift_left(uvec2 a, int bits) {
  if (bits >= 32) return uvec2(0u, a.x << (bits - 32));
  return uvec2(a.x << bits, a.y << bits | a.x >> 1 >> (31 - bits));
}

/// -1 for zero.
int top_bit(uvec2 a) {
  int top = findMSB(a.y != 0u ? a.y : a.x);
  return a.y != 0u ? top + 32 : top;
}

// ---- Rounding to nearest, with ties to even ----

/// To `size * 2^exponent`, with the sign bit of `signs`. If `size` has 26 bits or more, its lowest
/// may stand for all that has been dropped below.
float nearest_float(uint signs, uint size, int exponent) {
  int top = findMSB(size | 1u);
  uint bits = size << (31 - top);
  uint kept = bits >> 8;
  kept += uint((bits & 0xFFu) + (kept & 1u) > 0x80u);
  int biased = top + exponent + 127;
  uint word = size == 0u || biased <= 0 ? 0u
              : biased >= 255           ? 0x7F800000u
                                        : (uint(biased - 1) << 23) + kept;
  return uintBitsToFloat(word | (signs & sign_bit));
}

float nearest_float(uint signs, uvec2 size, int exponent) {
  int shift = 63 - max(top_bit(size), 0);
  uvec2 bits = shift_left(size, shift);
  return nearest_float(signs, bits.y | uint(bits.x != 0u), exponent + 32 - shift);
}

float nearest_float(int x) {
  return nearest_float(uint(x), x < 0 ? 0u - uint(x) : uint(x), 0);
}

/// A finite float is `mantissa_of(bits) * 2^exponent_of(bits)`.
uint mantissa_of(uint bits) {
  return bits << 1 < 0x01000000u ? 0u : (bits & 0x7FFFFFu) | 0x800000u;
}

int exponent_of(uint bits) {
  return int(bits >> 23 & 0xFFu) - 150;
}

float nearest_product(float x, float y) {
  uint a = floatBitsToUint(x), b = floatBitsToUint(y);
  uint high, low;
  umulExtended(mantissa_of(a) << 8, mantissa_of(b) << 8, high, low);
  float product = nearest_float(a ^ b, high | uint(low != 0u), exponent_of(a) + exponent_of(b) + 16);
  return is_finite(x) && is_finite(y) ? product : x * y;
}

float nearest_sum(float x, float y) {
  bool swaps = floatBitsToUint(x) << 1 < floatBitsToUint(y) << 1;
  uint a = floatBitsToUint(swaps ? y : x), b = floatBitsToUint(swaps ? x : y);
  int gap = min(exponent_of(a) - exponent_of(b), 31);
  uint larger = mantissa_of(a) << 6, whole = mantissa_of(b) << 6;
  uint smaller = whole >> gap | uint(whole >> gap << gap != whole);
  uint size = (a ^ b) < sign_bit ? larger + smaller : larger - smaller;
  float sum = nearest_float(size == 0u ? a & b : a, size, exponent_of(a) - 6);
  return is_finite(x) && is_finite(y) ? sum : x + y;
}

float nearest_quotient(float x, float y) {
  uint a = floatBitsToUint(x), b = floatBitsToUint(y);
  uint divisor = max(mantissa_of(b), 1u);
  uint quotient = 0u, rest = mantissa_of(a);
  for (int digit = 0; digit < 4; ++digit) {
    quotient = (quotient << 7) + (rest << 7) / divisor;
    rest = (rest << 7) % divisor;
  }
  bool is_undefined = is_finite(x) ? mantissa_of(a) == 0u && mantissa_of(b) == 0u : !is_finite(y);
  if (is_undefined || is_nan(x) || is_nan(y)) return NAN;
  int exponent = exponent_of(a) - exponent_of(b) - 28;
  if (!is_finite(x) || mantissa_of(b) == 0u) return nearest_float(a ^ b, 1u, 128);
  return nearest_float(a ^ b, is_finite(y) ? quotient | uint(rest != 0u) : 0u, exponent);
}

#define EACH(f, x) vec4(f(x[0]), f(x[1]), f(x[2]), f(x[3]))
#define EACH_PAIR(f, x, y) vec4(f(x[0], y[0]), f(x[1], y[1]), f(x[2], y[2]), f(x[3], y[3]))

vec4 nearest_product(vec4 x, vec4 y) {
  return EACH_PAIR(nearest_product, x, y);
}

vec4 nearest_sum(vec4 x, vec4 y) {
  return EACH_PAIR(nearest_sum, x, y);
}

// ---- float16 ----

uint nearest_half(float x) {
  uint signs = floatBitsToUint(x) >> 16 & 0x8000u;
  uint size = floatBitsToUint(x) & ~sign_bit;
  if (size > 0x7F800000u) return signs | 0x7E00u;
  if (size >= 0x477FF000u) return signs | 0x7C00u;
  if (size < 0x38800000u) return signs | uint(roundEven(uintBitsToFloat(size) * 16777216.0));
  return signs | (size - 0x38000000u + 0xFFFu + (size >> 13 & 1u)) >> 13;
}

float widen_half(uint bits) {
  uint size = bits & 0x7FFFu;
  uint wide = size < 0x400u     ? floatBitsToUint(float(size) * 5.9604644775390625e-8)
              : size >= 0x7C00u ? size << 13 | 0x7F800000u
                                : (size << 13) + 0x38000000u;
  return uintBitsToFloat(wide | (bits & 0x8000u) << 16);
}
