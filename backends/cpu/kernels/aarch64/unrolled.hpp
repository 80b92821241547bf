#pragma once

#include "backends/cpu/kernels/simd/simd.hpp"

// GCC keeps an array in registers only if all its indices are constants by an early pass. Within
// nested lambdas, a pragma unrolls a loop too late for that, and `flatten` doesn't always inline.

#define ULNA_INLINED __attribute__((always_inline))

namespace ulna::kernels::ULNA_ISA {

template <int Value>
using Index = std::integral_constant<int, Value>;

/// Calls `visit(Index<i>{})` for each `i` below `Count`.
template <int Count, class Visit>
ULNA_INLINE void unrolled(Visit visit) {
  [&]<int... Value>(std::integer_sequence<int, Value...>)
      ULNA_INLINED { (visit(Index<Value>{}), ...); }(std::make_integer_sequence<int, Count>{});
}

/// Calls `visit(sum, row, vector)` for each sum of a tile, row by row.
template <class Sum, int Rows, int Vectors, class Visit>
ULNA_INLINE void for_each_sum(Sum (&sums)[Rows][Vectors], Visit visit) {
  unrolled<Rows * Vectors>(
      [&](int i) ULNA_INLINED { visit(sums[i / Vectors][i % Vectors], i / Vectors, i % Vectors); });
}

/// Keeps each step where it is written, among the arithmetic that hides it. The compiler would work
/// out all the addresses ahead, and spill some.
template <class Address>
ULNA_INLINE void advance(Address& address, int64_t step) {
  address += step;
  asm volatile("" : "+r"(address));
}

}  // namespace ulna::kernels::ULNA_ISA
