#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

// Each instruction set's kernels are compiled in a namespace of their own, and call no inline
// functions from outside it. The linker keeps one copy of a shared inline function, and a wide copy
// would crash an older processor.

#define ULNA_INLINE [[gnu::always_inline]] inline
/// Tiles stay in registers only if their loops vanish. Instrumented, that takes minutes to compile.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__) || defined(ULNA_ROLLED)
#define ULNA_UNROLL
#else
#define ULNA_UNROLL _Pragma("GCC unroll 32")
#endif

namespace ulna::kernels::ULNA_ISA {

#if defined(__AVX512F__)
inline constexpr int vector_bytes = 64;
#elif defined(__AVX2__)
inline constexpr int vector_bytes = 32;
#else
inline constexpr int vector_bytes = 16;
#endif
inline constexpr int lanes = vector_bytes / 4;

using Floats [[gnu::vector_size(vector_bytes)]] = float;
using Ints [[gnu::vector_size(vector_bytes)]] = int32_t;
/// For sums that may wrap.
using Words [[gnu::vector_size(vector_bytes)]] = uint32_t;
using Longs [[gnu::vector_size(vector_bytes)]] = uint64_t;
using Shorts [[gnu::vector_size(vector_bytes)]] = int16_t;
using Bytes [[gnu::vector_size(vector_bytes)]] = uint8_t;

template <class Vector>
inline constexpr int lanes_of = sizeof(Vector) / sizeof(Vector{}[0]);

/// The same bits as another type.
template <class To, class From>
ULNA_INLINE To as(From from) {
  return __builtin_bit_cast(To, from);
}

template <class Vector, class Scalar>
ULNA_INLINE Vector splat(Scalar value) {
  using Element = std::remove_cvref_t<decltype(Vector{}[0])>;
  return static_cast<Element>(value) - Vector{};
}

template <class T = Floats>
ULNA_INLINE T load(const void* from) {
  T value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
ULNA_INLINE void store(void* to, T value) {
  __builtin_memcpy(to, &value, sizeof value);
}

/// For integers, and vectors of them.
template <class T>
ULNA_INLINE constexpr T least(T a, T b) {
  return a < b ? a : b;
}

template <class T>
ULNA_INLINE constexpr T greatest(T a, T b) {
  return a > b ? a : b;
}

/// Copies fewer than `2 * Size` bytes with two moves that may overlap.
template <int Size = vector_bytes>
ULNA_INLINE void copy_few(void* to, const void* from, int64_t count) {
  if (count >= Size) {
    const int64_t last = count - Size;
    __builtin_memcpy(to, from, Size);
    __builtin_memcpy(static_cast<char*>(to) + last, static_cast<const char*>(from) + last, Size);
  } else if constexpr (Size > 1) {
    copy_few<Size / 2>(to, from, count);
  }
}

}  // namespace ulna::kernels::ULNA_ISA
