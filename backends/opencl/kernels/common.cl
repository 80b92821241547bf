// Comes before every kernel, after parameters.hpp.

// Integer results are the same bits as on the host only if no multiply is fused with an add.
#pragma OPENCL FP_CONTRACT OFF

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("unroll")
#define PASTE_(a, b) a##b
#define PASTE(a, b) PASTE_(a, b)

/// Every argument is a place in a buffer. Unlike a sub-buffer object, it may have any alignment.
#define TENSOR(name) global uchar *name##_buffer, uint name##_offset
#define AT(type, name) ((global type*)(name##_buffer + name##_offset))

/// The offset of `operand` at a flat `index` of the first `rank` loops.
INLINE int offset_in(global const struct Loops* loops, int rank, int operand, int index) {
  int offset = loops->starts[operand];
  for (int axis = rank - 1; axis > 0; --axis) {
    offset += index % loops->extents[axis] * loops->strides[operand][axis];
    index /= loops->extents[axis];
  }
  return offset + index * loops->strides[operand][0];
}

INLINE int count_of(global const struct Loops* loops, int rank) {
  int count = 1;
  for (int axis = 0; axis < rank; ++axis) count *= loops->extents[axis];
  return count;
}

/// The bits of a float, or the value of anything else.
INLINE long load_whole(int type, global const uchar* data, int i) {
  switch (type) {
    case of_char: return ((global const char*)data)[i];
    case of_half:
    case of_short: return ((global const short*)data)[i];
    case of_float:
    case of_int: return ((global const int*)data)[i];
    case of_long: return ((global const long*)data)[i];
    default: return data[i];
  }
}

/// Wraps.
INLINE void store_whole(int type, global uchar* data, int i, long value) {
  switch (type) {
    case of_half:
    case of_short: ((global ushort*)data)[i] = value; break;
    case of_float:
    case of_int: ((global uint*)data)[i] = value; break;
    case of_long: ((global long*)data)[i] = value; break;
    case of_bool: data[i] = value != 0; break;
    default: data[i] = value;
  }
}

INLINE float load_real(int type, global const uchar* data, int i) {
  if (type == of_float) return ((global const float*)data)[i];
  if (type == of_half) return vload_half(i, (global const half*)data);
  return convert_float(load_whole(type, data, i));
}

/// Truncates and saturates.
INLINE void store_real(int type, global uchar* data, int i, float value) {
  const float number = isnan(value) ? 0 : value;
  switch (type) {
    case of_float: ((global float*)data)[i] = value; break;
    case of_half: vstore_half_rte(value, i, (global half*)data); break;
    case of_char: ((global char*)data)[i] = clamp(number, -128.0f, 127.0f); break;
    case of_uchar: data[i] = clamp(number, 0.0f, 255.0f); break;
    case of_short: ((global short*)data)[i] = clamp(number, -32768.0f, 32767.0f); break;
    case of_int: ((global int*)data)[i] = convert_int_sat(number); break;
    case of_long: ((global long*)data)[i] = convert_long_sat(number); break;
    default: data[i] = value != 0;
  }
}

/// The first `count` of four elements that are `step` apart.
INLINE float4 load_reals(int type, global const uchar* data, int i, int step, int count) {
  if (count >= 4 && step == 1) {
    if (type == of_float) return vload4(0, (global const float*)data + i);
    if (type == of_char) return convert_float4(vload4(0, (global const char*)data + i));
    if (type == of_uchar) return convert_float4(vload4(0, data + i));
  }
  if (step == 0) return load_real(type, data, i);
  float values[4] = {0};
  for (int k = 0; k < min(count, 4); ++k) values[k] = load_real(type, data, i + k * step);
  return vload4(0, values);
}

INLINE void store_reals(int type, global uchar* data, int i, int count, float4 x) {
  if (count >= 4 && type == of_float) {
    vstore4(x, 0, (global float*)data + i);
    return;
  }
  float values[4];
  vstore4(x, 0, values);
  for (int k = 0; k < min(count, 4); ++k) store_real(type, data, i + k, values[k]);
}

// Unlike the built-in functions, these let NaN through.
#define LIMIT(x, low, high) ((x) < (low) ? (low) : (x) > (high) ? (high) : (x))
#define LEAST(x, y) (isnan(y) || (y) < (x) ? (y) : (x))
#define GREATEST(x, y) (isnan(y) || (y) > (x) ? (y) : (x))
