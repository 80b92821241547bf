#pragma once

#include "backends/cpu/kernels/simd/simd.hpp"

// Ways to fill vectors from data that is scattered, or narrower than they are.
namespace ulna::kernels::ULNA_ISA {

/// The extent of a vector that covers one element, which needs no mask.
struct OneLane {};

ULNA_INLINE Floats load(const void* from, OneLane /*extent*/) {
  return floats(load<float>(from));
}

ULNA_INLINE void store(void* to, Floats value, OneLane /*extent*/) {
  store(to, value[0]);
}

/// The floats `element(lane)`. Few processors have an instruction that is faster than this.
template <class Element>
ULNA_INLINE Floats gather_lanes(Element element) {
  return [&]<int... Lane>(std::integer_sequence<int, Lane...>) {
    return Floats{element(Lane)...};
  }(std::make_integer_sequence<int, lanes>{});
}

/// Calls `visit(index)` for vectors of `width` that go from `first` to `count`, which is at least
/// `width`. The last ends with the data, and so may overlap the one before.
template <class Visit>
ULNA_INLINE void cover(int64_t first, int64_t count, int64_t width, Visit visit) {
  for (int64_t index = first; index < count; index += width) visit(least(index, count - width));
}

}  // namespace ulna::kernels::ULNA_ISA
