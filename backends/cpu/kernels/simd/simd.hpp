#pragma once

#include <utility>

#include "backends/cpu/kernels/kernels.hpp"

#if defined(__AVX512F__)
#include "backends/cpu/kernels/simd/avx512.hpp"
#elif defined(__AVX2__)
#include "backends/cpu/kernels/simd/avx2.hpp"
#elif defined(ULNA_NEON)
#include "backends/cpu/kernels/simd/neon.hpp"
#elif defined(ULNA_ARMV7)
#include "backends/cpu/kernels/simd/armv7.hpp"
#else
#include "backends/cpu/kernels/simd/portable.hpp"
#endif

ULNA_DECLARE_KERNELS(ULNA_ISA)

// What every instruction set builds from its own few primitives.

namespace ulna::kernels::ULNA_ISA {

#if defined(ULNA_NEON) || defined(ULNA_ARMV7)
inline constexpr bool is_arm = true;
#else
inline constexpr bool is_arm = false;
#endif

inline constexpr float infinity = __builtin_inff();

ULNA_INLINE Floats floats(float value) {
  return splat<Floats>(value);
}

ULNA_INLINE Floats to_floats(Ints x) {
  return __builtin_convertvector(x, Floats);
}

/// NaN passes through.
ULNA_INLINE Floats clamp(Floats x, float min, float max) {
  return minimum(floats(max), maximum(floats(min), x));
}

/// Hides where a value came from. The compiler then can't load a vector again for each use, or work
/// out all of an unrolled loop's addresses ahead and spill them.
ULNA_INLINE void keep_in_register(const std::byte*& address) {
  asm("" : "+r"(address));
}

template <class Vector>
ULNA_INLINE void keep_in_register(Vector& value) {
#if defined(__x86_64__)
  asm volatile("" : "+v"(value));
#elif defined(__aarch64__) || defined(ULNA_ARMV7)
  asm volatile("" : "+w"(value));
#else
  asm volatile("" : "+m"(value));
#endif
}

// How much of a vector an operand covers. As types, they keep masks out of the main loops.

struct Whole {
  static constexpr int64_t count = lanes;
};
struct Part {
  int64_t count;
};

ULNA_INLINE Floats load(const void* from, Whole /*extent*/) {
  return load(from);
}

ULNA_INLINE Floats load(const void* from, Part extent) {
  return load_lanes(from, extent.count);
}

template <class Vector>
ULNA_INLINE void store(void* to, Vector value, Whole /*extent*/) {
  store(to, value);
}

template <class Vector>
ULNA_INLINE void store(void* to, Vector value, Part extent) {
  store_bytes(to, as<Bytes>(value), 0, 4 * extent.count);
}

ULNA_INLINE Ints widen_bytes(const void* from, Whole /*extent*/) {
  return widen_bytes(from);
}

ULNA_INLINE Ints widen_bytes(const void* from, Part extent) {
  const Bytes bytes = load_bytes(from, extent.count);
  return widen_bytes(&bytes);
}

/// Calls `visit(index, extent)` for each vector of `count` 32-bit lanes.
template <class Visit>
ULNA_INLINE void for_each_vector(int64_t count, Visit visit) {
  int64_t index = 0;
  for (; index + lanes <= count; index += lanes) visit(index, Whole{});
  if (index < count) visit(index, Part{count - index});
}

/// The same for a `visit` so quick that, with NEON's short vectors, the loop would take as long.
template <class Visit>
ULNA_INLINE void for_each_quick_vector(int64_t count, Visit visit) {
  int64_t index = 0;
  if constexpr (is_arm) {
    for (; index + 4 * lanes <= count; index += 4 * lanes) {
      ULNA_UNROLL
      for (int i = 0; i < 4; ++i) visit(index + i * lanes, Whole{});
    }
  }
  for (; index + lanes <= count; index += lanes) visit(index, Whole{});
  if (index < count) visit(index, Part{count - index});
}

/// Stores `change(bytes)` for each vector of `count` bytes.
template <class Change>
ULNA_INLINE void map_bytes(const std::byte* from, std::byte* to, int64_t count, Change change) {
  int64_t i = 0;
  if constexpr (is_arm) {
    for (; i + 4 * vector_bytes <= count; i += 4 * vector_bytes) {
      Bytes four[4];
      ULNA_UNROLL
      for (int j = 0; j < 4; ++j) four[j] = load<Bytes>(from + i + j * vector_bytes);
      ULNA_UNROLL
      for (int j = 0; j < 4; ++j) store(to + i + j * vector_bytes, change(four[j]));
    }
  }
  for (; i + vector_bytes <= count; i += vector_bytes) store(to + i, change(load<Bytes>(from + i)));
  if (i < count) store_bytes(to + i, change(load_bytes(from + i, count - i)), 0, count - i);
}

/// Lane `i` of the result is lane `Pick(i)` of `a` and `b` laid end to end.
template <auto Pick, class Vector>
ULNA_INLINE Vector shuffle(Vector a, Vector b) {
  return [&]<int... Lane>(std::integer_sequence<int, Lane...>) {
    return __builtin_shufflevector(a, b, Pick(Lane)...);
  }(std::make_integer_sequence<int, lanes>{});
}

inline constexpr Ints lane_numbers = []<int... Lane>(std::integer_sequence<int, Lane...>) {
  return Ints{Lane...};
}(std::make_integer_sequence<int, lanes>{});

/// `x` within the extent, and `rest` beyond it.
template <class Extent>
ULNA_INLINE Floats within(Extent extent, Floats x, float rest) {
  if constexpr (std::is_same_v<Extent, Whole>) {
    return x;
  } else {
    return lane_numbers < static_cast<int32_t>(extent.count) ? x : floats(rest);
  }
}

/// Combines all the lanes, and leaves the result in each.
template <int Distance = lanes / 2, class Combine>
ULNA_INLINE Floats fold_lanes(Floats x, Combine combine) {
  x = combine(x, shuffle<[](int lane) { return lane ^ Distance; }>(x, x));
  if constexpr (Distance > 1) x = fold_lanes<Distance / 2>(x, combine);
  return x;
}

}  // namespace ulna::kernels::ULNA_ISA
