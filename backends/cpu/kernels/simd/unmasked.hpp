#pragma once

#include "backends/cpu/kernels/simd/vectors.hpp"

// Parts of a vector, for instruction sets that have no fast masks for bytes.

namespace ulna::kernels::ULNA_ISA {

inline constexpr bool has_masked_stores = false;

/// The first `count` bytes, then zeros.
ULNA_INLINE Bytes load_bytes(const void* from, int64_t count) {
  if (count > vector_bytes) __builtin_unreachable();
  Bytes bytes{};
  copy_few(&bytes, from, count);
  return bytes;
}

/// Stores `count` of the bytes, from `first` on.
ULNA_INLINE void store_bytes(void* to, Bytes bytes, int first, int64_t count) {
  if (count > vector_bytes - first) __builtin_unreachable();
  copy_few(to, reinterpret_cast<const char*>(&bytes) + first, count);
}

}  // namespace ulna::kernels::ULNA_ISA
