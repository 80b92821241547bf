#pragma once

#include "backends/cpu/kernels/simd/plain_floats.hpp"
#include "backends/cpu/kernels/simd/unmasked.hpp"

// What each instruction set provides. This version is plain C++, and says what the others must do.

namespace ulna::kernels::ULNA_ISA {

inline constexpr int vector_registers = 16;

/// May round once or twice.
ULNA_INLINE Floats multiply_add(Floats a, Floats b, Floats c) {
  return a * b + c;
}

/// These two give NaN if `b` is NaN. If only `a` is, they may give either.
ULNA_INLINE Floats minimum(Floats a, Floats b) {
  return a < b ? a : b;
}

ULNA_INLINE Floats maximum(Floats a, Floats b) {
  return a > b ? a : b;
}

ULNA_INLINE bool any_greater(Floats a, Floats b) {
  const auto halves = as<Longs>(a > b);
  return (halves[0] | halves[1]) != 0;
}

/// For values that int32 can hold.
ULNA_INLINE Ints nearest_integer(Floats x) {
  return __builtin_convertvector(round_nearest(x), Ints);
}

/// The 64-bit signed products of the even lanes.
ULNA_INLINE Longs multiply_even(Ints a, Ints b) {
  Longs products{};
  for (int i = 0; i < lanes / 2; ++i) products[i] = int64_t{a[2 * i]} * b[2 * i];
  return products;
}

/// Four bytes, at any alignment, in every lane.
ULNA_INLINE Ints broadcast_unit(const void* from) {
  return splat<Ints>(load<int32_t>(from));
}

/// Adds to each sum the products of the two int16 in the same lane of `a` and `b`.
ULNA_INLINE Ints dot_shorts(Ints sums, Ints a, Ints b) {
#if defined(__SSE2__)
  // Every x86-64 has it, and no compiler finds it.
  const auto products = __builtin_ia32_pmaddwd128(as<Shorts>(a), as<Shorts>(b));
  return as<Ints>(as<Words>(sums) + as<Words>(products));
#else
  const auto low = [](Ints pairs) { return as<Ints>(as<Words>(pairs) << 16) >> 16; };
  return as<Ints>(as<Words>(sums) + as<Words>(low(a) * low(b)) + as<Words>((a >> 16) * (b >> 16)));
#endif
}

/// What each lane's sum is kept in, for up to eight calls of `dot_nibbles`.
using NibbleSums = Shorts;

/// Adds to each sum the products of four `nibbles`, each in a byte, and four signed `bytes`.
ULNA_INLINE NibbleSums dot_nibbles(NibbleSums sums, Bytes nibbles, Bytes bytes) {
  const auto a = as<Shorts>(nibbles);
  const auto b = as<Shorts>(bytes);
  return sums + (a & 0xFF) * (((b & 0xFF) ^ 0x80) - 0x80) + (a >> 8) * (b >> 8);
}

ULNA_INLINE Ints total_of(NibbleSums sums) {
  return (as<Ints>(as<Words>(sums) << 16) >> 16) + (as<Ints>(sums) >> 16);
}

/// The first `count` lanes, then zeros.
ULNA_INLINE Floats load_lanes(const void* from, int64_t count) {
  return as<Floats>(load_bytes(from, 4 * count));
}

/// One unsigned byte for each lane.
ULNA_INLINE Ints widen_bytes(const void* from) {
  const auto* bytes = static_cast<const uint8_t*>(from);
  return Ints{bytes[0], bytes[1], bytes[2], bytes[3]};
}

/// One unsigned 16-bit number for each lane.
ULNA_INLINE Words widen_shorts(const void* from) {
  using Half [[gnu::vector_size(vector_bytes / 2)]] = uint16_t;
  return __builtin_convertvector(load<Half>(from), Words);
}

/// One float16 for each lane. Its denormals keep their values.
ULNA_INLINE Floats widen_float16s(const void* from) {
  return from_float16s(widen_shorts(from));
}

/// One unsigned byte for each int16.
ULNA_INLINE Shorts widen_bytes_to_shorts(const void* from) {
  using Half [[gnu::vector_size(vector_bytes / 2)]] = uint8_t;
  return __builtin_convertvector(load<Half>(from), Shorts);
}

/// The lanes of four vectors in order, plus `offset`, saturated to unsigned bytes.
ULNA_INLINE Bytes narrow(Ints a, Ints b, Ints c, Ints d, int16_t offset) {
  const auto saturate = [&](Ints x) {
    return as<Shorts>(least(greatest(x, splat<Ints>(-offset)), splat<Ints>(255 - offset)) + offset);
  };
  const auto join = [&](Ints x, Ints y) {
    return as<Bytes>(__builtin_shufflevector(saturate(x), saturate(y), 0, 2, 4, 6, 8, 10, 12, 14));
  };
  return __builtin_shufflevector(join(a, b), join(c, d), 0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22,
                                 24, 26, 28, 30);
}

/// `table` has 256 entries.
ULNA_INLINE Bytes look_up(const std::byte* table, Bytes indices) {
  for (int i = 0; i < vector_bytes; ++i) indices[i] = static_cast<uint8_t>(table[indices[i]]);
  return indices;
}

}  // namespace ulna::kernels::ULNA_ISA
