// Comes before every kernel, after parameters.hpp.
//
// GLSL ES has no types of 8, 16 or 64 bits, so tensors are read and written as words. It leaves `%`
// undefined for negative numbers, and lets a compiler assume that no float is NaN.

layout(local_size_x = LOCAL_X, local_size_y = LOCAL_Y) in;

#define PARAMETERS(type) layout(std140, binding = 0) uniform Parameters { type p; }

/// A grid with more groups than one dispatch may have is done in parts.
uniform ivec3 origin;
#define ID (origin + ivec3(gl_GlobalInvocationID))

/// A kernel's arguments are numbered. Each is a place in a buffer, counted in fours of words.
uniform int starts[5];
layout(std430, binding = 0) buffer Buffer0 { uint words0[]; };
layout(std430, binding = 1) buffer Buffer1 { uint words1[]; };
layout(std430, binding = 2) buffer Buffer2 { uint words2[]; };
layout(std430, binding = 3) buffer Buffer3 { uint words3[]; };
#if ARGUMENTS > 4
layout(std430, binding = 4) buffer Buffer4 { uint words4[]; };
#else
#define words4 words3
#endif

/// Buffers have slack, so this may reach a few words past the end of a tensor.
uint load_word(int tensor, int i) {
  i += 4 * starts[tensor];
  if (tensor == 0) return words0[i];
  if (tensor == 1) return words1[i];
  if (tensor == 2) return words2[i];
  if (tensor == 3) return words3[i];
  return words4[i];
}

void store_word(int tensor, int i, uint word) {
  i += 4 * starts[tensor];
  if (tensor == 0) words0[i] = word;
  if (tensor == 1) words1[i] = word;
  if (tensor == 2) words2[i] = word;
  if (tensor == 3) words3[i] = word;
}

/// Other work items may be writing the rest of the word.
void merge_word(int tensor, int i, uint mask, uint word) {
  i += 4 * starts[tensor];
  if (tensor == 0) atomicAnd(words0[i], ~mask), atomicOr(words0[i], word & mask);
  if (tensor == 1) atomicAnd(words1[i], ~mask), atomicOr(words1[i], word & mask);
  if (tensor == 2) atomicAnd(words2[i], ~mask), atomicOr(words2[i], word & mask);
  if (tensor == 3) atomicAnd(words3[i], ~mask), atomicOr(words3[i], word & mask);
}

uvec4 load_words(int tensor, int i) {
  return uvec4(load_word(tensor, i), load_word(tensor, i + 1), load_word(tensor, i + 2),
               load_word(tensor, i + 3));
}

/// The first `count` of them, which is at least one.
void store_words(int tensor, int i, int count, uvec4 words) {
  store_word(tensor, i, words.x);
  if (count > 1) store_word(tensor, i + 1, words.y);
  if (count > 2) store_word(tensor, i + 2, words.z);
  if (count > 3) store_word(tensor, i + 3, words.w);
}

int load_int(int tensor, int i) {
  return int(load_word(tensor, i));
}

float load_float(int tensor, int i) {
  return uintBitsToFloat(load_word(tensor, i));
}

void store_float(int tensor, int i, float x) {
  store_word(tensor, i, floatBitsToUint(x));
}

/// The four bytes from any one on.
uint load_bytes(int tensor, int byte) {
  int shift = 8 * (byte & 3);
  uint word = load_word(tensor, byte >> 2);
  if (shift == 0) return word;
  return word >> shift | load_word(tensor, (byte >> 2) + 1) << (32 - shift);
}

/// The first `count` of four, which is at least one.
void store_bytes(int tensor, int byte, int count, uint bytes) {
  int shift = 8 * (byte & 3);
  if (shift == 0 && count >= 4) {
    store_word(tensor, byte >> 2, bytes);
    return;
  }
  uint mask = 0xFFFFFFFFu >> (32 - 8 * min(count, 4));
  merge_word(tensor, byte >> 2, mask << shift, bytes << shift);
  if (shift + 8 * min(count, 4) > 32)
    merge_word(tensor, (byte >> 2) + 1, mask >> (32 - shift), bytes >> (32 - shift));
}

ivec4 unpack_bytes(uint bytes) {
  return ivec4(uvec4(bytes, bytes >> 8, bytes >> 16, bytes >> 24) & 0xFFu);
}

uint pack_bytes(ivec4 numbers) {
  uvec4 bytes = uvec4(numbers) & 0xFFu;
  return bytes.x | bytes.y << 8 | bytes.z << 16 | bytes.w << 24;
}

/// Defines two functions over the `Loops` in the parameters, which are too large to pass to one.
/// `offset_in` gives that of `operand` at a flat `index` of the first `rank` loops.
#define DEFINE_LOOPS(loops)                                                        \
  int offset_in(int rank, int operand, int index) {                                \
    int offset = loops.starts[operand];                                            \
    for (int axis = rank - 1; axis > 0; --axis) {                                  \
      offset += index % loops.extents[axis] * loops.strides[operand][axis];        \
      index /= loops.extents[axis];                                                \
    }                                                                              \
    return offset + index * loops.strides[operand][0];                             \
  }                                                                                \
  int count_of(int rank) {                                                         \
    int count = 1;                                                                 \
    for (int axis = 0; axis < rank; ++axis) count *= loops.extents[axis];          \
    return count;                                                                  \
  }
