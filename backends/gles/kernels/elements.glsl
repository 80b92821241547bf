// Loads and stores for tensors whose `Element` is a parameter.

int size_of(int type) {
  if (type == of_long) return 8;
  return type == of_float || type == of_int ? 4 : type == of_half || type == of_short ? 2 : 1;
}

/// The bits of a float, or the value of anything else.
uvec2 load_whole(int tensor, int type, int i) {
  int size = size_of(type);
  if (size == 8) return uvec2(load_word(tensor, 2 * i), load_word(tensor, 2 * i + 1));
  int byte = i * size;
  uint raised = load_word(tensor, byte >> 2) << (32 - 8 * (size + (byte & 3)));
  if (type == of_uchar || type == of_bool) return uvec2(raised >> 24, 0u);
  return uvec2(int(raised) >> (32 - 8 * size), int(raised) >> 31);
}

/// Wraps.
void store_whole(int tensor, int type, int i, uvec2 value) {
  int size = size_of(type);
  if (size == 8) {
    store_words(tensor, 2 * i, 2, value.xyxy);
  } else {
    store_bytes(tensor, i * size, size, type == of_bool ? uint(value != uvec2(0u)) : value.x);
  }
}

float load_real(int tensor, int type, int i) {
  uvec2 value = load_whole(tensor, type, i);
  if (type == of_float) return uintBitsToFloat(value.x);
  if (type == of_half) return widen_half(value.x);
  return nearest_float(value.y, value.y < sign_bit ? value : subtract_long(uvec2(0u), value), 0);
}

/// Truncates and saturates.
void store_real(int tensor, int type, int i, float x) {
  int bits = 8 * size_of(type) - (type == of_uchar ? 0 : 1);
  float end = uintBitsToFloat(uint(127 + bits) << 23);
  float size = is_nan(x) ? 0.0 : abs(clamp(x, type == of_uchar ? 0.0 : -end, end));
  uint high = uint(size * 2.3283064365386962890625e-10);
  uvec2 value = uvec2(uint(size - float(high) * 4294967296.0), high);
  if (x < 0.0) {
    value = subtract_long(uvec2(0u), value);
  } else if (size == end) {
    value = subtract_long(value, uvec2(1u, 0u));
  }
  if (type == of_float) value.x = floatBitsToUint(x);
  if (type == of_half) value.x = nearest_half(x);
  if (type == of_bool) value = uvec2(floatBitsToUint(x) << 1, 0u);
  store_whole(tensor, type, i, value);
}

/// Four neighbours, which are floats or have 8 bits.
vec4 load_four(int tensor, int type, int i) {
  if (type == of_float) return uintBitsToFloat(load_words(tensor, i));
  int flip = type == of_char ? 0x80 : 0;
  return vec4((unpack_bytes(load_bytes(tensor, i)) ^ flip) - flip);
}

/// The first `count` of four, as `of_float`, `of_char` or `of_uchar`.
void store_four(int tensor, int type, int i, int count, vec4 x) {
  if (type == of_float) {
    store_words(tensor, i, count, floatBitsToUint(x));
    return;
  }
  float lowest = type == of_char ? -128.0 : 0.0;
  vec4 numbers = clamp(mix(x, vec4(0.0), is_nan(x)), lowest, lowest + 255.0);
  store_bytes(tensor, i, count, pack_bytes(ivec4(numbers)));
}
